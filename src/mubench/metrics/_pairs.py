"""How close an embedding puts the two profiles of the same cell."""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import ArrayLike

from mubench._math.blocks import map_blocks, n_threads, row_blocks
from mubench._math.dense import unit_rows
from mubench._math.neighbors import Metric, Neighbors
from mubench.metrics._checks import UndefinedMetricError, as_sides, share_of
from mubench.metrics._distances import ROUNDING, TILE, distance_factors, first_neighbors, tile_turns


class PartnerRanks(NamedTuple):
    """For each profile, the other modality's cells that are closer than its partner. Rows: from x, from y."""

    closer: np.ndarray
    tied: np.ndarray

    def foscttm(self) -> float:
        """See :func:`foscttm`."""
        return float((self.closer + self.tied / 2).mean() / self.closer.shape[1])

    def mnn_share(self, k: int | None = None) -> float:
        """See :func:`mnn_share`."""
        k = share_of(self.closer.shape[1], 0.01) if k is None else k
        return float(np.clip((k - self.closer) / (self.tied + 1), 0, 1).prod(axis=0).mean())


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


def mnn_share(x: ArrayLike, y: ArrayLike, *, k: int | None = None) -> float:
    """The share of pairs whose members are among each other's `k` nearest cells of the other modality, by cosine.

    A tie counts as its expectation over the orders of the tied cells.

    Parameters
    ----------
    x, y
        The two modalities' coordinates, with partners in equal rows.
    k
        By default 1% of the pairs.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.mnn_share([[1, 0], [0, 1]], [[2, 1], [1, 2]])
    1.0
    """
    return partner_ranks(x, y).mnn_share(k)


def contrastive_similarity(x: ArrayLike, y: ArrayLike) -> float:
    """A profile's cosine to its partner, less the log mean exponential of its cosines to all others; averaged.

    0 is no signal. The score depends on the origin. Pairs with a member at the origin are dropped.

    Parameters
    ----------
    x, y
        The two modalities' coordinates, with partners in equal rows.

    Examples
    --------
    >>> import mubench as mb
    >>> round(mb.metrics.contrastive_similarity([[1, 0], [0, 1]], [[1, 0], [0, 1]]), 3)
    1.0
    """
    first, second = as_sides(x, y, paired=True)
    placed = first.any(axis=1) & second.any(axis=1)
    if placed.sum() < 2:
        raise UndefinedMetricError("Fewer than two pairs lie away from the origin.")
    first, second = unit_rows(first[placed]), unit_rows(second[placed])
    pooled = np.vstack([first, second]).astype(np.float32)

    def add_up(starts: slice) -> np.ndarray:
        totals = np.zeros(len(pooled))
        for row in range(len(pooled))[starts]:
            rows = slice(row, row + TILE)
            for column in range(row, len(pooled), TILE):  # the upper triangle serves both cells
                tile = pooled[rows] @ pooled[column : column + TILE].T
                np.exp(tile, out=tile)
                totals[rows] += tile @ np.ones(tile.shape[1], np.float32)
                if column > row:
                    totals[column : column + TILE] += np.ones(len(tile), np.float32) @ tile
        return totals

    own = np.tile(np.einsum("ij,ij->i", first, second, dtype=np.float64), 2)
    others = np.sum(map_blocks(add_up, tile_turns()), axis=0) - np.e - np.exp(own)
    return float(np.mean(own - np.log(others / (len(pooled) - 2))))


def neighborhood_overlap(x: ArrayLike, y: ArrayLike, *, k: int = 30, neighbors: Neighbors | None = None) -> float:
    """The share of profiles whose partner is among their `k` nearest cells of both modalities (NOS).

    Parameters
    ----------
    x, y
        The two modalities' coordinates, with partners in equal rows.
    k
        The neighbourhood's size, in which the cell itself takes one place.
    neighbors
        The result of :func:`neighbors` for `np.vstack([x, y])`.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.neighborhood_overlap([0, 10], [1, 11], k=2)
    1.0
    """
    pooled = np.vstack(as_sides(x, y, paired=True))
    partners = np.roll(np.arange(len(pooled)), len(pooled) // 2)
    return float((first_neighbors(pooled, k - 1, neighbors).indices == partners[:, None]).any(axis=1).mean())


def partner_ranks(x: ArrayLike, y: ArrayLike, metric: Metric = "cosine") -> PartnerRanks:
    """Count in both directions from one pass over the distances, which are never held whole."""
    if metric not in ("cosine", "euclidean"):
        raise ValueError(f"`metric=` must be 'cosine' or 'euclidean', not {metric!r}.")
    left, right = (side.astype(np.float64) for side in as_sides(x, y, paired=True))
    if metric == "cosine":
        left, right, rounding = -unit_rows(left), unit_rows(right), ROUNDING
    else:
        left, right, rounding = distance_factors(left, right)
    own = np.einsum("ij,ij->i", left, right)
    low, high = own - rounding, own + rounding

    def count(band: slice) -> np.ndarray:
        counts = np.zeros((4, len(own)), np.int64)
        for row in range(band.start, band.stop, TILE):
            block = left[row : min(row + TILE, band.stop)]
            for column in range(0, len(own), TILE):
                _count_closer(block @ right[column : column + TILE].T, row, column, low, high, counts)
        return counts

    counts = np.sum(map_blocks(count, row_blocks(len(own), 1, -(-len(own) // n_threads()))), axis=0)
    return PartnerRanks(counts[:2], np.maximum(counts[2:] - counts[:2] - 1, 0))


@numba.njit(cache=True, nogil=True)
def _count_closer(
    tile: np.ndarray, first_row: int, first_column: int, low: np.ndarray, high: np.ndarray, counts: np.ndarray
) -> None:
    """Count the costs below `low` in rows 0 (for x) and 1 (for y), and those up to `high` in rows 2 and 3."""
    columns = slice(first_column, first_column + tile.shape[1])
    lows, highs, closer, as_close = low[columns], high[columns], counts[1, columns], counts[3, columns]
    for row in range(len(tile)):
        costs, row_low, row_high = tile[row], low[first_row + row], high[first_row + row]
        below, within = 0, 0
        for column in range(len(costs)):
            below += costs[column] < row_low
            within += costs[column] <= row_high
        for column in range(len(costs)):
            closer[column] += costs[column] < lows[column]
            as_close[column] += costs[column] <= highs[column]
        counts[0, first_row + row] += below
        counts[2, first_row + row] += within
