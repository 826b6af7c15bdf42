"""Layers as plain functions of their parameters. Parameters start in NumPy, so that making them compiles nothing."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mubench._nn.noise import Noise

Layer = dict[str, Any]


def init_linear(rng: np.random.Generator, n_in: int, n_out: int) -> Layer:
    """An affine map, with weights uniform within `1 / sqrt(n_in)`."""
    weight = rng.uniform(-1, 1, (n_in, n_out)) / np.sqrt(n_in)
    return {"weight": weight.astype(np.float32), "bias": np.zeros(n_out, np.float32)}


def linear(layer: Layer, x: Any) -> jax.Array:
    """Apply an affine map."""
    return x @ layer["weight"] + layer["bias"]


def init_norm(width: int) -> Layer:
    """The gain and shift that follow a normalisation."""
    return {"gain": np.ones(width, np.float32), "bias": np.zeros(width, np.float32)}


def normalise(layer: Layer, x: jax.Array, *, axis: int = 0, epsilon: float = 1e-5) -> jax.Array:
    """Batch normalisation, or layer normalisation with `axis=1`.

    No running averages are kept: after training, pass all cells at once, which gives the exact statistics.
    """
    centred = x - x.mean(axis, keepdims=True)
    return centred * (layer["gain"] * jax.lax.rsqrt((centred**2).mean(axis, keepdims=True) + epsilon)) + layer["bias"]


def init_hidden(rng: np.random.Generator, widths: Sequence[int], *, norm: bool = True) -> list[Layer]:
    """Hidden layers from `widths[0]` inputs to `widths[-1]` outputs, with or without batch normalisation."""
    return [init_linear(rng, n_in, n_out) | (init_norm(n_out) if norm else {}) for n_in, n_out in pairwise(widths)]


def hidden(
    layers: Sequence[Layer],
    x: jax.Array,
    noise: Noise | None = None,
    *,
    slope: float = 0.2,
    dropout: float = 0,
    projected: bool = False,
) -> jax.Array:
    """For each layer: its linear map, batch normalisation if it has one, a leaky ReLU, and dropout if there is `noise`.

    `projected` says that `x` has been multiplied by the first weight already, as a whole sparse matrix is best
    multiplied by `_math.sparse.matmul`.
    """
    for depth, layer in enumerate(layers):
        x = x if projected and depth == 0 else x @ layer["weight"]
        x = normalise(layer, x) if "gain" in layer else x + layer["bias"]
        x = jnp.where(x > 0, x, slope * x)
        x = x if noise is None else noise.dropout(x, dropout)
    return x


def gaussian_head(layer: Layer, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A posterior's mean and standard deviation, from an affine map to twice the latent size."""
    mean, raw = jnp.split(linear(layer, x), 2, axis=-1)
    return mean, jax.nn.softplus(raw) + 1e-6


def reverse_gradient(x: jax.Array, strength: Any = 1.0) -> jax.Array:
    """`x` itself, but what made it learns to raise the loss that follows: one update serves both adversaries."""
    fixed = jax.lax.stop_gradient(x)
    return fixed - strength * (x - fixed)
