"""How close an embedding puts the two profiles of the same cell."""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import ArrayLike

from mubench._math.blocks import map_blocks, n_threads, row_blocks
from mubench._math.dense import unit_rows
from mubench._math.neighbors import Metric, Neighbors, check_metric
from mubench.metrics._checks import UndefinedMetricError, as_sides, share_of
from mubench.metrics._distances import ROUNDING, TILE, distance_factors, neighbor_blocks, row_totals, tile_turns
from mubench.metrics._sampling import Rng, Sample, may_sample


class PartnerRanks(NamedTuple):
    """For each profile, the other modality's cells that are closer than its partner. Rows: from x, from y."""

    closer: np.ndarray
    tied: np.ndarray
    sample: Sample

    def foscttm(self) -> float:
        """See :func:`foscttm`."""
        return self.sample.mean((self.closer + self.tied / 2).mean(axis=0) / self.sample.sizes[0])

    def mnn_share(self, k: int | None = None) -> float:
        """See :func:`mnn_share`."""
        k = share_of(self.sample.sizes[0], 0.01) if k is None else k
        return self.sample.mean(np.clip((k - self.closer) / (self.tied + 1), 0, 1).prod(axis=0))


@may_sample
def foscttm(x: ArrayLike, y: ArrayLike, *, metric: Metric = "cosine", exact: bool = False, rng: Rng = 0) -> float:
    """The fraction of samples closer than the true match. Lower is better: 0 is perfect, 0.5 is chance.

    Cells exactly as close as the partner count half, so an embedding that collapses to a point scores chance.

    Parameters
    ----------
    x, y
        The two modalities' coordinates, with partners in equal rows.
    metric
        `"cosine"` or `"euclidean"`.
    exact, rng
        Above 50,000 rows, unless `exact`, the score is estimated from cells that the seed or generator `rng` draws.
        The log then says so, with the standard error.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.foscttm([[1, 0], [0, 1]], [[0, 1], [1, 0]])
    0.5
    """
    return partner_ranks(x, y, metric, exact=exact, rng=rng).foscttm()


@may_sample
def mnn_share(x: ArrayLike, y: ArrayLike, *, k: int | None = None, exact: bool = False, rng: Rng = 0) -> float:
    """The share of pairs whose members are among each other's `k` nearest cells of the other modality, by cosine.

    A tie counts as its expectation over the orders of the tied cells.

    Parameters
    ----------
    x, y
        The two modalities' coordinates, with partners in equal rows.
    k
        By default 1% of the pairs.
    exact, rng
        As in :func:`foscttm`.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.mnn_share([[1, 0], [0, 1]], [[2, 1], [1, 2]])
    1.0
    """
    return partner_ranks(x, y, exact=exact, rng=rng).mnn_share(k)


@may_sample
def contrastive_similarity(x: ArrayLike, y: ArrayLike, *, exact: bool = False, rng: Rng = 0) -> float:
    """A profile's cosine to its partner, less the log mean exponential of its cosines to all others; averaged.

    0 is no signal. The score depends on the origin. Pairs with a member at the origin are dropped.

    Parameters
    ----------
    x, y
        The two modalities' coordinates, with partners in equal rows.
    exact, rng
        As in :func:`foscttm`.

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
    pooled, sample = np.vstack([first, second], dtype=np.float32), Sample.of(len(first), exact, rng)
    if sample.is_whole:
        totals = _exponential_totals(pooled).reshape(2, -1)
    else:
        drawn = np.vstack([pooled[sample.rows], pooled[len(first) + sample.rows]])
        totals = row_totals(drawn, pooled, _add_exponentials, 1).reshape(2, -1)
    own = np.einsum("ij,ij->i", first, second, dtype=np.float64)[sample.rows]
    return sample.mean(own - np.log((totals - np.e - np.exp(own)) / (len(pooled) - 2)).mean(axis=0))


@may_sample
def neighborhood_overlap(
    x: ArrayLike, y: ArrayLike, *, k: int = 30, neighbors: Neighbors | None = None, exact: bool = False, rng: Rng = 0
) -> float:
    """The share of profiles whose partner is among their `k` nearest cells of both modalities (NOS).

    Parameters
    ----------
    x, y
        The two modalities' coordinates, with partners in equal rows.
    k
        The neighbourhood's size, in which the cell itself takes one place.
    neighbors
        The result of :func:`neighbors` for `np.vstack([x, y])`.
    exact, rng
        As in :func:`foscttm`.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.neighborhood_overlap([0, 10], [1, 11], k=2)
    1.0
    """
    pooled = np.vstack(as_sides(x, y, paired=True))
    partners, sample = np.roll(np.arange(len(pooled)), len(pooled) // 2), Sample.of(len(pooled), exact, rng)
    blocks = neighbor_blocks(pooled, k - 1, neighbors, sample)
    return sample.mean(np.concatenate([(found == partners[rows, None]).any(axis=1) for rows, found in blocks]))


def partner_ranks(
    x: ArrayLike, y: ArrayLike, metric: Metric = "cosine", *, exact: bool = False, rng: Rng = 0
) -> PartnerRanks:
    """Count in both directions from one pass over the distances, which are never held whole."""
    check_metric(metric)
    left, right = (side.astype(np.float64) for side in as_sides(x, y, paired=True))
    if metric == "cosine":
        left, right, rounding = -unit_rows(left), unit_rows(right), ROUNDING
    else:
        left, right, rounding = distance_factors(left, right)
    own = np.einsum("ij,ij->i", left, right)
    low, high = own - rounding, own + rounding

    def count(band: slice) -> np.ndarray:
        counts, by_column = np.zeros((2, len(own), 2)), np.zeros((2, len(own)), np.int64)
        for row in range(band.start, band.stop, TILE):
            rows = slice(row, min(row + TILE, band.stop))
            for column in range(0, len(own), TILE):
                columns = slice(column, column + TILE)
                tile = left[rows] @ right[columns].T
                _count_rows(tile, low[rows], high[rows], counts[0, rows])
                _count_columns(tile, low[columns], high[columns], by_column[0, columns], by_column[1, columns])
        counts[1] = by_column.T
        return counts

    def count_drawn(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        lows, highs = low[sample.rows], high[sample.rows]
        return row_totals(
            ours[sample.rows], theirs, lambda tile, rows, _, out: _count_rows(tile, lows[rows], highs[rows], out), 2
        )

    if (sample := Sample.of(len(own), exact, rng)).is_whole:
        counts = np.sum(map_blocks(count, row_blocks(len(own), 1, -(-len(own) // n_threads()))), axis=0)
    else:
        counts = np.array([count_drawn(left, right), count_drawn(right, left)])
    closer, as_close = np.moveaxis(counts, 2, 0)
    return PartnerRanks(closer, np.maximum(as_close - closer - 1, 0), sample)


def _exponential_totals(pooled: np.ndarray) -> np.ndarray:
    def add_up(starts: slice) -> np.ndarray:
        totals = np.zeros(len(pooled))
        for row in range(len(pooled))[starts]:
            rows = slice(row, row + TILE)
            for column in range(row, len(pooled), TILE):  # the upper triangle serves both cells
                tile = pooled[rows] @ pooled[column : column + TILE].T
                _add_exponentials(tile, rows, column, totals[rows, None])
                if column > row:
                    totals[column : column + TILE] += np.ones(len(tile), np.float32) @ tile
        return totals

    return np.sum(map_blocks(add_up, tile_turns()), axis=0)


def _add_exponentials(tile: np.ndarray, rows: slice, first_column: int, totals: np.ndarray) -> None:
    totals[:, 0] += np.exp(tile, out=tile) @ np.ones(tile.shape[1], np.float32)


@numba.njit(cache=True, nogil=True)
def _count_rows(tile: np.ndarray, lows: np.ndarray, highs: np.ndarray, counts: np.ndarray) -> None:
    """Add each row's costs below its low limit, and those up to its high one."""
    for row in range(len(tile)):
        costs, low, high = tile[row], lows[row], highs[row]
        below, within = 0, 0
        for column in range(len(costs)):
            below += costs[column] < low
            within += costs[column] <= high
        counts[row, 0] += below
        counts[row, 1] += within


@numba.njit(cache=True, nogil=True)
def _count_columns(
    tile: np.ndarray, lows: np.ndarray, highs: np.ndarray, below: np.ndarray, within: np.ndarray
) -> None:
    for row in range(len(tile)):
        costs = tile[row]
        for column in range(len(costs)):
            below[column] += costs[column] < lows[column]
            within[column] += costs[column] <= highs[column]
