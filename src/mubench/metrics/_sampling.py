"""Scores of very many cells are estimated from some of them, with a standard error."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import NamedTuple, ParamSpec

import numpy as np

from mubench._log import logger
from mubench._math.sampling import draw_from_each

MOST_EXACT = 50_000
"""Up to this many rows, every score is exact."""

N_SCORED = 2_000
"""The cells that are each compared with all others; up to as many again come from small types."""

N_SUBSETS, SUBSET_SIZE = 5, 10_000
_FEWEST_IN_SUBSET = 50

Rng = int | np.random.Generator
Arguments = ParamSpec("Arguments")

_errors_are_kept = ContextVar("errors_are_kept", default=False)


class Estimate(float):
    """A score from `n_cells` sampled cells, with its standard `error`."""

    error: float
    n_cells: int


def estimate(value: float, error: float, n_cells: int) -> float:
    """An `Estimate`, or a plain number if no cell was sampled."""
    if not n_cells:
        return float(value)
    score = Estimate(value)
    score.error, score.n_cells = float(error), n_cells
    return score


def sampling_of(score: float) -> tuple[float, int]:
    """A score's standard error and sampled cells: both 0 if it is exact."""
    return (score.error, score.n_cells) if isinstance(score, Estimate) else (0.0, 0)


def mean_of(scores: Sequence[float], weights: Sequence[float] | None = None) -> float:
    """The mean of independent scores."""
    errors, sizes = np.array([sampling_of(score) for score in scores]).T
    shares = np.ones(len(scores)) if weights is None else np.array(weights, float)
    shares /= shares.sum()
    return estimate(np.average(scores, weights=weights), float(np.linalg.norm(shares * errors)), int(sizes.sum()))


class Sample(NamedTuple):
    """The `rows` that get a score, the group of each, and the groups' sizes among all cells."""

    rows: np.ndarray
    groups: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, groups: np.ndarray | int, exact: bool, rng: Rng) -> "Sample":
        """All cells if they are few, else some of every group. `groups` are codes without gaps, or a count of cells."""
        groups = np.zeros(groups, np.int8) if isinstance(groups, int) else groups
        sizes, rows = np.bincount(groups), np.arange(len(groups))
        if not exact and len(groups) > MOST_EXACT:
            wanted = np.maximum(N_SCORED * sizes / len(groups), max(N_SCORED / len(sizes), 2))
            rows = np.flatnonzero(draw_from_each(groups, wanted, np.random.default_rng(rng)))
        return cls(rows, groups[rows], sizes)

    @property
    def is_whole(self) -> bool:
        """Whether it has every cell."""
        return len(self.rows) == self.sizes.sum()

    def mean(self, values: np.ndarray, weights: np.ndarray | None = None) -> float:
        """The mean over all cells or, with `weights`, the weighted mean of the groups' means. Scores span about 1."""
        shares = self.sizes / self.sizes.sum() if weights is None else weights / weights.sum()
        counts = np.bincount(self.groups)
        means = np.bincount(self.groups, values) / counts
        if self.is_whole:
            return float(shares @ means)
        variances = np.bincount(self.groups, (values - means[self.groups]) ** 2) / np.maximum(counts - 1, 1)
        variance = shares**2 @ (variances * (1 / counts - 1 / self.sizes))
        # Cells so rare that none was drawn leave no trace in the variance.
        return estimate(shares @ means, np.sqrt(variance + 1 / len(values) ** 2), len(values))


def subsets(groups: np.ndarray, rng: Rng, cells_per_row: float = 1, *, keep_rare: bool = True) -> list[np.ndarray]:
    """Independent draws of rows in proportion to their groups, for scores that are no mean over cells."""
    codes, generator = np.unique(groups, return_inverse=True)[1], np.random.default_rng(rng)
    sizes = np.bincount(codes)
    fewest = min(_FEWEST_IN_SUBSET, SUBSET_SIZE / 10 / len(sizes)) if keep_rare else 0
    wanted = np.maximum(SUBSET_SIZE * sizes / len(codes), fewest) / cells_per_row
    draws = (np.floor(wanted + generator.random(len(sizes))) for _ in range(N_SUBSETS))
    return [np.flatnonzero(draw_from_each(codes, counts, generator)) for counts in draws]


def mean_over_subsets(scores: Sequence[float], n_cells: int) -> float:
    """The mean of one score of each subset, of about `n_cells` cells."""
    return estimate(float(np.mean(scores)), np.std(scores, ddof=1) / np.sqrt(len(scores)), n_cells)


@contextmanager
def keeping_errors() -> Iterator[None]:
    """Within this, metrics return an `Estimate` where they sample."""
    token = _errors_are_kept.set(True)
    try:
        yield
    finally:
        _errors_are_kept.reset(token)


def may_sample(metric: Callable[Arguments, float]) -> Callable[Arguments, float]:
    """Users get a plain number, as anndata cannot save an `Estimate`; the log tells them of its error."""

    @wraps(metric)
    def plain(*arguments: Arguments.args, **options: Arguments.kwargs) -> float:
        score = metric(*arguments, **options)
        if _errors_are_kept.get() or not isinstance(score, Estimate):
            return score
        message = "%s is sampled: %.4f, with a standard error of %.2g from %d cells. `exact=True` scores them all."
        logger.warning(message, metric.__name__, score, score.error, score.n_cells)
        return float(score)

    return plain
