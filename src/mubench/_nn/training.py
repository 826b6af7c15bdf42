"""The one training loop: compiled epochs, early stopping, a progress bar and a loss history."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd

from mubench._log import progress
from mubench._nn.compiling import compiled
from mubench._nn.noise import Noise, NoiseTable


class Step(NamedTuple):
    """What changes from one call of a loss to the next.

    Attributes
    ----------
    rows
        For each group of cells, the positions of its batch.
    noise
        Samples and dropout.
    progress
        The share of the planned steps that is done, from 0 to 1, for warm-ups and annealing.
    """

    rows: tuple[jax.Array, ...]
    noise: Noise
    progress: jax.Array


Loss = Callable[[Any, Any, Step], Mapping[str, jax.Array]]
"""`loss(params, data, step)` gives named terms, already weighted. Their sum is minimised, and each is recorded."""


class Fit(NamedTuple):
    """Trained parameters, as NumPy arrays, and a row per epoch: `epoch`, the terms, `loss` and perhaps `held_out`."""

    params: Any
    history: pd.DataFrame


@dataclass(frozen=True)
class Trainer:
    """A loss and how to minimise it. Fitting again with arrays of the same shapes compiles nothing.

    Attributes
    ----------
    name
        The method's, for the progress bar and errors.
    loss
        See :data:`Loss`. Hand it large arrays through `data`: whatever it closes over is compiled in.
    optimizer
        Any optax optimiser.
    batch_size
        The cells of each group in a step; all of them if there are fewer.
    cooldown
        The last share of the planned steps, over which the learning rate falls linearly to zero.
    held_out
        The share of each group that is kept out of training, to be watched for early stopping.
    patience
        Stop after this many epochs without a new lowest watched loss, and return to the best parameters. The loss
        watched is that of the held-out cells, or without any the training loss. None trains to the end.
    warm_up
        The first share of the epochs, in which nothing is watched because the loss is still being annealed.
    unwatched
        Terms left out of the watched loss, such as an adversary's.
    constrain
        Applied to the parameters after each step.
    split_seed
        If given, every fit holds out the same cells, as a fit that continues another must.
    """

    name: str
    loss: Loss
    optimizer: optax.GradientTransformation
    batch_size: int = 128
    cooldown: float = 0
    held_out: float = 0
    patience: int | None = None
    warm_up: float = 0
    unwatched: tuple[str, ...] = ()
    constrain: Callable[[Any], Any] | None = None
    split_seed: int | None = None

    def epochs_for(self, n_cells: Sequence[int], steps: float, fewest: int = 1) -> int:
        """The epochs that make about so many steps."""
        return max(math.ceil(steps / self._steps([n - self._n_held(n) for n in n_cells])), fewest)

    def fit(self, params: Any, data: Any, n_cells: Sequence[int], epochs: int, rng: np.random.Generator) -> Fit:
        """Train for at most `epochs` passes over the largest group of cells; smaller groups are repeated.

        `params` and `data` are any nests of arrays, and `n_cells` the size of each group that is batched on its own.
        """
        if epochs < 1 or self.batch_size < 1:
            raise ValueError(
                f"{self.name!r} needs at least one epoch and one cell a batch, not {epochs} and {self.batch_size}."
            )
        splitter = rng if self.split_seed is None else np.random.default_rng(self.split_seed)
        held, trained = zip(*(np.split(splitter.permutation(n), [self._n_held(n)]) for n in n_cells), strict=True)
        # The same batches and noise every time, so that the held-out loss changes with the parameters alone.
        checks = self._batches(held, rng) if self.held_out else None
        params, data = jax.device_put((params, data))
        state, table = compiled(self.optimizer.init)(params), NoiseTable.draw(rng)
        records: list[dict[str, float]] = []
        best, lowest, best_epoch = None, np.inf, 0
        with progress(range(1, epochs + 1), f"Training {self.name}", unit="epoch") as bar:
            for epoch in bar:
                rows, seeds = self._batches(trained, rng)
                done = ((epoch - 1 + np.arange(len(seeds)) / len(seeds)) / epochs).astype(np.float32)
                params, state, by_step = self._train_epoch(params, state, data, table, (rows, seeds, done))
                terms = self._checked(by_step, epoch)
                records.append({"epoch": epoch, **terms, "loss": sum(terms.values())})
                if checks is not None:
                    terms = self._checked(self._evaluate(params, data, table, checks), epoch)
                watched = sum(value for term, value in terms.items() if term not in self.unwatched)
                if checks is not None:
                    records[-1]["held_out"] = watched
                bar.set_postfix(loss=records[-1]["loss"], refresh=False)
                if self.patience is None or epoch <= self.warm_up * epochs:
                    continue
                if watched < lowest:
                    best, lowest, best_epoch = params, watched, epoch
                elif epoch - best_epoch >= self.patience:
                    break
        return Fit(jax.device_get(params if best is None else best), pd.DataFrame(records))

    @cached_property
    def _train_epoch(self) -> Callable[..., Any]:
        def run(params: Any, state: Any, data: Any, table: NoiseTable, plan: Any) -> Any:
            def total(params: Any, step: Step) -> Any:
                terms = dict(self.loss(params, data, step))
                return sum(terms.values()), terms

            def advance(carried: Any, planned: Any) -> Any:
                (params, state), (rows, seed, done) = carried, planned
                gradient, terms = jax.grad(total, has_aux=True)(params, Step(rows, Noise(table, seed), done))
                updates, state = self.optimizer.update(gradient, state, params)
                rate = jnp.minimum((1 - done) / self.cooldown, 1) if self.cooldown else 1
                params = jax.tree.map(lambda value, update: value + rate * update, params, updates)
                return (params if self.constrain is None else self.constrain(params), state), terms

            (params, state), terms = jax.lax.scan(advance, (params, state), plan)
            return params, state, terms

        return compiled(run)

    @cached_property
    def _evaluate(self) -> Callable[..., Any]:
        def run(params: Any, data: Any, table: NoiseTable, plan: Any) -> Any:
            def terms(planned: Any) -> Any:
                rows, seed = planned
                return dict(self.loss(params, data, Step(rows, Noise(table, seed, training=False), jnp.float32(1))))

            return jax.lax.map(terms, plan)

        return compiled(run)

    def _n_held(self, n_cells: int) -> int:
        return min(max(round(self.held_out * n_cells), 2), n_cells - 1) if self.held_out else 0

    def _steps(self, sizes: Sequence[int]) -> int:
        return math.ceil(max(sizes) / self.batch_size)

    def _batches(self, groups: Sequence[np.ndarray], rng: np.random.Generator) -> tuple[Any, np.ndarray]:
        """Steps x batch positions for each group, and a seed for each step."""
        steps, rows = self._steps([len(cells) for cells in groups]), []
        for cells in groups:
            size = min(self.batch_size, len(cells))
            # Wrapping round one shuffle never puts a cell twice in a batch.
            rows.append(np.resize(rng.permutation(cells).astype(np.int32), (steps, size)))
        return tuple(rows), rng.integers(2**32, size=steps, dtype=np.uint32)

    def _checked(self, by_step: Mapping[str, jax.Array], epoch: int) -> dict[str, float]:
        terms = {term: float(np.mean(values)) for term, values in jax.device_get(by_step).items()}
        if broken := [term for term, value in terms.items() if not math.isfinite(value)]:
            raise ValueError(
                f"Training {self.name!r} failed in epoch {epoch}: the loss is no longer finite (terms: {broken}). "
                "Lower the learning rate, and check the input for extreme values."
            )
        return terms


def join_histories(**phases: pd.DataFrame) -> pd.DataFrame:
    """The histories of successive fits as one table, with a `phase` column and epochs counted through."""
    joined = pd.concat([history.assign(phase=phase) for phase, history in phases.items()], ignore_index=True)
    return joined.assign(epoch=np.arange(1, len(joined) + 1), phase=pd.Categorical(joined["phase"], list(phases)))
