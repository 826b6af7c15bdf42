"""What metrics share to visit all pairs of cells, or each cell's neighbours, in memory linear in cells."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from mubench._math.blocks import map_blocks, n_threads, row_blocks
from mubench._math.neighbors import Metric, Neighbors, nearest, without_self
from mubench.metrics import _sampling
from mubench.metrics._checks import UndefinedMetricError, as_points, share_of
from mubench.metrics._sampling import Sample

TILE = 256  # a tile of float64 products stays in the processor's cache
ROUNDING = 1e-14  # of the largest squared length: what a product cannot tell from 0

_FEWEST_SHARED = 50  # the widest fixed neighbourhood that a metric reads
_MOST_HELD = 2**23  # entries of a neighbour list


def distance_factors(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """`left` and `right`, such that `left @ right.T` holds squared distances, and those products' rounding error."""
    centre = x.mean(axis=0, dtype=np.float64)
    left, right = np.ones((len(x), x.shape[1] + 2)), np.ones((len(y), y.shape[1] + 2))
    x, y = np.subtract(x, centre, out=left[:, :-2]), np.subtract(y, centre, out=right[:, :-2])
    left[:, -2], right[:, -1] = np.einsum("ij,ij->i", x, x), np.einsum("ij,ij->i", y, y)
    x *= -2
    return left, right, ROUNDING * float(max(left[:, -2].max(), right[:, -1].max()))


def tile_turns() -> list[slice]:
    """The first rows of all tiles, dealt out to the threads in turn, so that each gets a like part of a triangle."""
    return [slice(turn * TILE, None, n_threads() * TILE) for turn in range(n_threads())]


def row_totals(
    left: np.ndarray, right: np.ndarray, add: Callable[[np.ndarray, slice, int, np.ndarray], None], width: int
) -> np.ndarray:
    """`width` totals for each row of `left @ right.T`, to which `add(tile, rows, first_column, totals)` adds."""
    totals = np.zeros((len(left), width))

    def fill(rows: slice) -> None:
        for column in range(0, len(right), 2 * TILE):
            add(left[rows] @ right[column : column + 2 * TILE].T, rows, column, totals[rows])

    map_blocks(fill, row_blocks(len(left), 1, TILE))
    return totals


def search(
    query: np.ndarray, reference: np.ndarray | None = None, *, k: int, metric: Metric = "euclidean"
) -> Neighbors:
    """`nearest`, exact for as many cells as all scores are."""
    n_cells = len(query if reference is None else reference)
    return nearest(query, reference, k=k, metric=metric, exact=n_cells <= _sampling.MOST_EXACT)


def neighbors(x: ArrayLike) -> Neighbors:
    """One Euclidean neighbour search, to pass as `neighbors=` to every metric that takes it.

    It holds 1% of the cells for each cell, and at least 50. From about 29,000 cells it holds 50, and the metrics
    that read 1% search in blocks themselves. Above 50,000 cells it is approximate.

    Parameters
    ----------
    x
        Cells x dimensions. For metrics of two modalities, `np.vstack([x, y])`.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.neighbors([0.0, 1.0, 5.0]).indices[:, 0].tolist()
    [1, 0, 1]
    """
    points = as_points(x)
    k = share_of(len(points), 0.01)
    return search(points, k=max(k, _FEWEST_SHARED) if k * len(points) <= _MOST_HELD else _FEWEST_SHARED)


def first_neighbors(points: np.ndarray, k: int, shared: Neighbors | None) -> Neighbors:
    """Each cell's `k` nearest others, from the shared search if that reaches far enough."""
    if not _reaches(shared, points, k) or shared is None:
        return search(points, k=k)
    return Neighbors(shared.indices[:, :k], shared.distances[:, :k])


def neighbor_blocks(
    points: np.ndarray, k: int, shared: Neighbors | None, sample: Sample
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of a sample's rows with their `k` nearest of all other cells, for a `k` that may grow with the cells."""
    if _reaches(shared, points, k) and shared is not None:
        yield sample.rows, shared.indices[sample.rows, :k]
    elif sample.is_whole and k * len(points) <= _MOST_HELD:
        yield sample.rows, nearest(points, k=k, exact=True).indices
    else:
        for block in row_blocks(len(sample.rows), k, _MOST_HELD):
            rows = sample.rows[block]
            yield rows, without_self(nearest(points[rows], points, k=k + 1, exact=True).indices, rows)


def _reaches(shared: Neighbors | None, points: np.ndarray, k: int) -> bool:
    if len(points) < 2:
        raise UndefinedMetricError("A single cell has no neighbours.")
    if k < 1:
        raise ValueError(f"`k=` must leave at least one neighbour, but it leaves {k}.")
    if shared is not None and len(shared.indices) != len(points):
        raise ValueError(
            f"`neighbors=` is of {len(shared.indices)} cells, but there are {len(points)}. "
            "Pass `mb.metrics.neighbors` of the same cells."
        )
    return shared is not None and shared.indices.shape[1] >= min(k, len(points) - 1)
