"""Draw cells in proportion to their types, and thin counts."""

import numba
import numpy as np
from scipy.sparse import csr_array

from mubench._math.sparse import row_sums

_SMALLEST_STRATUM = 50
_QUANTILES = (0.2, 0.4, 0.6, 0.8)
_ATTEMPTS = 10
TOLERANCE = 0.05
"""How far a draw's quantiles may lie from those of all cells."""


def draw_from_each(groups: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A mask of `sizes[g]` random members of each group `g`."""
    order = np.lexsort((rng.random(len(groups)), groups))
    rank = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    chosen = np.zeros(len(groups), bool)
    chosen[order] = rank < sizes[groups[order]]
    return chosen


def stratified_split(groups: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """A mask of that share of each group, rounded down but at least one."""
    return draw_from_each(groups, np.maximum(np.floor(share * np.bincount(groups) + 1e-9), 1), rng)


def representative_cells(
    values: csr_array, groups: np.ndarray, n_cells: int, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """`n_cells` rows in proportion to their groups, and the largest relative shift of a quantile of their depths.

    Groups too rare for a stratum of their own share one. The first draw within `TOLERANCE` is taken, else the best.
    """
    if len(groups) <= n_cells:
        return np.arange(len(groups)), 0.0
    rare = np.bincount(groups) * n_cells / len(groups) < _SMALLEST_STRATUM
    strata = np.where(rare[groups], len(rare), groups)
    expected = np.bincount(strata) * n_cells / len(groups)
    sizes = np.floor(expected)
    sizes[np.argsort(sizes - expected, kind="stable")[: n_cells - int(sizes.sum())]] += 1
    depths = np.column_stack([row_sums(values), np.diff(values.indptr)])
    wanted, draws = np.quantile(depths, _QUANTILES, axis=0), []
    for _ in range(_ATTEMPTS):
        cells = np.flatnonzero(draw_from_each(strata, sizes, rng))
        shift = np.abs(np.quantile(depths[cells], _QUANTILES, axis=0) - wanted) / np.maximum(wanted, 1)
        draws.append((cells, float(shift.max())))
        if shift.max() <= TOLERANCE:
            break
    return min(draws, key=lambda draw: draw[1])


def thinned(counts: csr_array, most: int, rng: np.random.Generator) -> csr_array:
    """Every row above `most` counts cut to that many, without replacement."""
    result, totals = counts.copy(), row_sums(counts)
    shallow = totals < 20 * np.diff(counts.indptr)  # there, a cost per count is less than NumPy's per entry
    _thin_by_count(result.indptr, result.data, np.flatnonzero((totals > most) & shallow), totals, most, rng)
    for row in np.flatnonzero((totals > most) & ~shallow):
        entries = result.data[result.indptr[row] : result.indptr[row + 1]]
        entries[:] = rng.multivariate_hypergeometric(entries.astype(np.int64), most)
    result.eliminate_zeros()
    return result


@numba.njit(cache=True, nogil=True)
def _thin_by_count(
    indptr: np.ndarray, data: np.ndarray, rows: np.ndarray, totals: np.ndarray, most: int, rng: np.random.Generator
) -> None:
    """Knuth's selection sampling: a count is kept with the chance of those still wanted among those still to come."""
    for row in rows:
        wanted, left = most, totals[row]
        for entry in range(indptr[row], indptr[row + 1]):
            before = wanted
            for _ in range(int(data[entry])):
                wanted -= rng.random() * left < wanted
                left -= 1
            data[entry] = before - wanted
