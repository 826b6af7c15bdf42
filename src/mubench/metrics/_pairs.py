"""How close an embedding puts the two profiles of the same cell."""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import ArrayLike

from mubench._math.blocks import map_blocks, n_threads, row_blocks
from mubench._math.dense import unit_rows
from mubench._math.neighbors import Metric
from mubench.metrics._checks import as_sides

_TILE = 256
_TIE = 1e-13  # of the largest squared length: equal distances differ by rounding


class PartnerRanks(NamedTuple):
    """For each profile, the other modality's cells that are closer than its partner. Rows: from x, from y."""

    closer: np.ndarray
    tied: np.ndarray

    def foscttm(self) -> float:
        """See :func:`foscttm`."""
        return float((self.closer + self.tied / 2).mean() / self.closer.shape[1])


def foscttm(x: ArrayLike, y: ArrayLike, *, metric: Metric = "cosine") -> float:
    """The fraction of samples closer than the true match. Lower is better: 0 is perfect, 0.5 is chance.

    Cells exactly as close as the partner count half, so an embedding that collapses to a point scores chance.

    Parameters
    ----------
    x, y
        The two modalities' coordinates, with partners in equal rows.
    metric
        `"cosine"` or `"euclidean"`.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.foscttm([[1, 0], [0, 1]], [[0, 1], [1, 0]])
    0.5
    """
    return partner_ranks(x, y, metric).foscttm()


def partner_ranks(x: ArrayLike, y: ArrayLike, metric: Metric = "cosine") -> PartnerRanks:
    """Count in both directions from one pass over the distances, which are never held whole."""
    if metric not in ("cosine", "euclidean"):
        raise ValueError(f"`metric=` must be 'cosine' or 'euclidean', not {metric!r}.")
    left, right = (side.astype(np.float64) for side in as_sides(x, y, paired=True))
    if metric == "cosine":
        left, right, tolerance = unit_rows(left), unit_rows(right), _TIE
    else:
        left, right = left - left.mean(axis=0), right - left.mean(axis=0)
        halves = [np.einsum("ij,ij->i", side, side) / 2 for side in (left, right)]
        ones, tolerance = np.ones(len(left)), _TIE * float(np.max(halves))
        # With two more columns, the product is minus half the squared distance.
        left, right = np.column_stack([left, -halves[0], ones]), np.column_stack([right, ones, -halves[1]])
    own = np.einsum("ij,ij->i", left, right)
    high, low = own + tolerance, own - tolerance

    def count(band: slice) -> np.ndarray:
        counts = np.zeros((4, len(own)), np.int64)
        for row in range(band.start, band.stop, _TILE):
            block = left[row : min(row + _TILE, band.stop)]
            for column in range(0, len(own), _TILE):
                _count_closer(block @ right[column : column + _TILE].T, row, column, high, low, counts)
        return counts

    counts = np.sum(map_blocks(count, row_blocks(len(own), 1, -(-len(own) // n_threads()))), axis=0)
    return PartnerRanks(counts[:2], np.maximum(counts[2:] - counts[:2] - 1, 0))


@numba.njit(cache=True, nogil=True)
def _count_closer(
    tile: np.ndarray, first_row: int, first_column: int, high: np.ndarray, low: np.ndarray, counts: np.ndarray
) -> None:
    """Add the similarities above `high` to rows 0 (for x) and 1 (for y), and those from `low` to rows 2 and 3."""
    columns = slice(first_column, first_column + tile.shape[1])
    highs, lows, closer, as_close = high[columns], low[columns], counts[1, columns], counts[3, columns]
    for row in range(len(tile)):
        scores, row_high, row_low = tile[row], high[first_row + row], low[first_row + row]
        above, reached = 0, 0
        for column in range(len(scores)):
            above += scores[column] > row_high
            reached += scores[column] >= row_low
        for column in range(len(scores)):
            closer[column] += scores[column] > highs[column]
            as_close[column] += scores[column] >= lows[column]
        counts[0, first_row + row] += above
        counts[2, first_row + row] += reached
