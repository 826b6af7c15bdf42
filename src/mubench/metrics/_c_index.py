"""The C-index of Hubert and Levin (1976)."""

import numba
import numpy as np
from numpy.typing import ArrayLike

from mubench._math.blocks import map_blocks
from mubench.metrics import _sampling
from mubench.metrics._checks import UndefinedMetricError, labelled_points
from mubench.metrics._distances import TILE, distance_factors, tile_turns
from mubench.metrics._sampling import Rng, may_sample, mean_over_subsets, subsets

_BINS = 2**16


@may_sample
def c_index(x: ArrayLike, labels: ArrayLike, *, exact: bool = False, rng: Rng = 0) -> float:
    """How compact the classes are. Lower is better: 0 if pairs within classes are the closest of all, at most 1.

    This is the cluster index, not the concordance of survival analysis. The sums of the smallest and the largest
    distances come from a histogram that is refined where they end, so no distance is kept.

    Parameters
    ----------
    x
        Samples x dimensions.
    labels
        Each sample's class. Samples with None or NaN take no part.
    exact, rng
        As in :func:`foscttm`.

    Examples
    --------
    >>> import mubench as mb
    >>> round(mb.metrics.c_index([0, 1, 3, 7], ["a", "a", "b", "b"]), 6)
    0.2
    """
    points, codes = labelled_points(x, labels)
    if not exact and len(points) > _sampling.MOST_EXACT:
        draws = subsets(codes, rng, keep_rare=False)
        return mean_over_subsets([c_index(points[rows], codes[rows], exact=True) for rows in draws], len(draws[0]))
    sizes = np.bincount(codes)
    n_within = int((sizes * (sizes - 1) // 2).sum())
    if len(sizes) < 2 or not n_within:
        raise UndefinedMetricError("The C-index needs two classes, and one with at least two samples.")
    reach = 2.001 * float(np.linalg.norm(points - points.mean(axis=0, dtype=np.float64), axis=1).max())
    if not np.ptp(points, axis=0).any():
        raise UndefinedMetricError("All samples lie at one point.")
    within = sum(_histogram(points[codes == code], 0, reach)[1].sum() for code in np.flatnonzero(sizes > 1))
    coarse = _histogram(points, 0, reach)
    smallest = _sum_of_smallest(points, coarse, reach, n_within)
    largest = coarse[1].sum() - _sum_of_smallest(points, coarse, reach, int(coarse[0].sum()) - n_within)
    if largest - smallest <= 1e-12 * largest:
        raise UndefinedMetricError("All distances are equal.")
    return float(np.clip((within - smallest) / (largest - smallest), 0, 1))


def _sum_of_smallest(points: np.ndarray, coarse: np.ndarray, reach: float, n_pairs: int) -> float:
    width = reach / _BINS
    counts, sums = _histogram(points, width * np.searchsorted(np.cumsum(coarse[0, 1:]), n_pairs), width)
    return float(np.interp(n_pairs, np.cumsum(np.append(0, counts)), np.cumsum(np.append(0, sums))))


def _histogram(points: np.ndarray, start: float, span: float) -> np.ndarray:
    """The count and the sum of the distances in each bin of a range, and in one bin to either side of it."""
    left, right, rounding = distance_factors(points, points)

    def fill(starts: slice) -> np.ndarray:
        bins = np.zeros((2, _BINS + 2))
        for row in range(len(points))[starts]:
            for column in range(row, len(points), TILE):
                tile = left[row : row + TILE] @ right[column : column + TILE].T
                _add_to_bins(tile, row == column, rounding, float(start), _BINS / span, bins)
        return bins

    return np.sum(map_blocks(fill, tile_turns()), axis=0)


@numba.njit(cache=True, nogil=True)
def _add_to_bins(
    squares: np.ndarray, on_diagonal: bool, rounding: float, start: float, per_unit: float, bins: np.ndarray
) -> None:
    for row in range(len(squares)):
        for square in squares[row, row + 1 if on_diagonal else 0 :]:
            distance = np.sqrt(square) if square > rounding else 0.0
            slot = int(min(max((distance - start) * per_unit + 1, 0), bins.shape[1] - 1))
            bins[0, slot] += 1
            bins[1, slot] += distance
