"""What metrics share to visit all pairs of cells, or each cell's neighbours, in memory linear in cells."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from mubench._math.blocks import n_threads, row_blocks
from mubench._math.neighbors import Neighbors, nearest
from mubench.metrics._checks import UndefinedMetricError, as_points, share_of

TILE = 256  # a tile of float64 products stays in the processor's cache
ROUNDING = 1e-14  # of the largest squared length: what a product cannot tell from 0

_FEWEST_SHARED = 50  # the widest fixed neighbourhood that a metric reads
_MOST_HELD = 2**23  # entries of a neighbour list


def distance_factors(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """`left` and `right`, such that `left @ right.T` holds squared distances, and those products' rounding error."""
    centre = x.mean(axis=0, dtype=np.float64)
    x, y = x - centre, y - centre
    x_squares, y_squares = np.einsum("ij,ij->i", x, x), np.einsum("ij,ij->i", y, y)
    left = np.column_stack([-2 * x, x_squares, np.ones(len(x))])
    right = np.column_stack([y, np.ones(len(y)), y_squares])
    return left, right, ROUNDING * float(max(x_squares.max(), y_squares.max()))


def tile_turns() -> list[slice]:
    """The first rows of all tiles, dealt out to the threads in turn, so that each gets a like part of a triangle."""
    return [slice(turn * TILE, None, n_threads() * TILE) for turn in range(n_threads())]


def neighbors(x: ArrayLike) -> Neighbors:
    """One Euclidean neighbour search, to pass as `neighbors=` to every metric that takes it.

    It holds 1% of the cells for each cell, and at least 50. From about 29,000 cells it holds 50, and the metrics
    that read 1% search in blocks themselves.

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
    return nearest(points, k=max(k, _FEWEST_SHARED) if k * len(points) <= _MOST_HELD else _FEWEST_SHARED)


def first_neighbors(points: np.ndarray, k: int, shared: Neighbors | None) -> Neighbors:
    """Each cell's `k` nearest others, from the shared search if that reaches far enough."""
    if not _reaches(shared, points, k) or shared is None:
        return nearest(points, k=k)
    return Neighbors(shared.indices[:, :k], shared.distances[:, :k])


def neighbor_blocks(points: np.ndarray, k: int, shared: Neighbors | None) -> Iterator[tuple[slice, np.ndarray]]:
    """Blocks of rows with their `k` nearest other cells, for a `k` that grows with the cells."""
    if _reaches(shared, points, k) or k * len(points) <= _MOST_HELD:
        yield slice(0, len(points)), first_neighbors(points, k, shared).indices
        return
    for rows in row_blocks(len(points), k, _MOST_HELD):
        found = nearest(points[rows], points, k=k + 1).indices
        itself = found == np.arange(rows.start, rows.stop)[:, None]
        itself[~itself.any(axis=1), -1] = True  # it is among more than k copies
        yield rows, found[~itself].reshape(len(found), -1)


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
