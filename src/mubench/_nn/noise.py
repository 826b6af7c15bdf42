"""Random draws inside a compiled training step."""

import math
from statistics import NormalDist
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

_WINDOW_BITS = 20
_WINDOW = 2**_WINDOW_BITS


class NoiseTable(NamedTuple):
    """Random numbers drawn once, of which each step reads windows at random places.

    On a CPU, JAX's generator takes longer than a small model's matrix products, and half a second to compile at
    each place where it is called.
    """

    normal: jax.Array
    uniform: jax.Array

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "NoiseTable":
        """A fresh table."""
        return cls(*jax.device_put((rng.standard_normal(2 * _WINDOW, np.float32), rng.random(2 * _WINDOW, np.float32))))


class Noise:
    """One step's source of randomness. Each call gives new values, so there are no keys to split."""

    def __init__(self, table: NoiseTable, seed: jax.Array, *, training: bool = True) -> None:
        self._table, self._state, self.training = table, seed, training

    def normal(self, shape: tuple[int, ...]) -> jax.Array:
        """Standard normal values."""
        return self._read(self._table.normal, shape)

    def uniform(self, shape: tuple[int, ...]) -> jax.Array:
        """Values in [0, 1)."""
        return self._read(self._table.uniform, shape)

    def choice(self, urn: jax.Array | np.ndarray, shape: tuple[int, ...]) -> jax.Array:
        """Rows of `urn`, drawn with replacement."""
        return jnp.take(urn, (self.uniform(shape) * len(urn)).astype(jnp.int32), axis=0, mode="clip")

    def gaussian(self, mean: jax.Array, deviation: jax.Array) -> jax.Array:
        """A sample through which gradients reach both parameters."""
        return mean + deviation * self.normal(mean.shape)

    def dropout(self, x: jax.Array, rate: float) -> jax.Array:
        """Zero a share `rate` of the entries and keep the mean. Held-out cells are left alone."""
        if not self.training or rate == 0:
            return x
        return jnp.where(self.normal(x.shape) > NormalDist().inv_cdf(rate), x / (1 - rate), 0)

    def _read(self, values: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        size, windows = math.prod(shape), []
        for done in range(0, size, _WINDOW):
            self._state = self._state * np.uint32(747796405) + np.uint32(2891336453)  # a full-period congruence
            start = (self._state >> (32 - _WINDOW_BITS)).astype(jnp.int32)
            windows.append(jax.lax.dynamic_slice_in_dim(values, start, min(size - done, _WINDOW)))
        return jnp.concatenate(windows).reshape(shape)
