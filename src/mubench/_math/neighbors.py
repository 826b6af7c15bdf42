"""The nearest-neighbour search: exact for few cells, approximate for many, with memory linear in cells."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Literal, NamedTuple, get_args

import numba
import numpy as np

from mubench._log import logger, progress
from mubench._math.blocks import map_blocks, row_blocks
from mubench._math.dense import unit_rows

Metric = Literal["euclidean", "cosine"]

MOST_EXACT_ROWS, MOST_EXACT_QUERIES = 20_000, 5_000
"""A search is exact unless it has more reference rows and more queries than these."""

_RECALL = 0.96
# In noise of many dimensions, thousands of cells are almost equally near, and a high recall would take quadratic time.
# So once a query is compared with this many rows, neighbours that are this much farther than the true ones will do.
_USUAL_EFFORT, _EXCESS = 8_000, 0.02

_WIDE, _PILOT_STEP = 512, 16
_QUERY_TILE = 256
_REFERENCE_TILE = 1024  # a tile of scores stays in the processor's cache


class Neighbors(NamedTuple):
    """Each query's neighbours, nearest first."""

    indices: np.ndarray
    distances: np.ndarray


class _Search(NamedTuple):
    """Rows made ready for products: the nearest to `left` has the lowest `offsets - right @ left`."""

    left: np.ndarray
    right: np.ndarray
    offsets: np.ndarray
    metric: Metric
    k: int
    within: bool

    def exact(self, rows: np.ndarray) -> Neighbors:
        """Compare these queries with every row."""
        bounds = np.full(len(rows), np.inf, np.float32)
        if self.k >= _WIDE and len(self.right) >= 50 * self.k:  # a pilot search spares a wide heap most of its updates
            expected = self.k / _PILOT_STEP
            pilot = self._replace(right=self.right[::_PILOT_STEP], offsets=self.offsets[::_PILOT_STEP].copy())
            bounds = pilot._replace(k=int(expected + 4 * expected**0.5), within=False).lowest(rows, bounds)[1][:, 0]
        found, costs = self.lowest(rows, bounds)
        if (short := found[:, 0] < 0).any():
            found[short], costs[short] = self.lowest(rows[short], np.full(short.sum(), np.inf, np.float32))
        if self.metric == "cosine":
            return _nearest_first(found, np.clip(costs + 1, 0, 2))
        return self.measured(rows, found)

    def lowest(self, rows: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Heaps of each query's lowest costs under its bound. The first member is -1 if there are too few."""
        found, costs = np.full((len(rows), self.k), -1, np.int32), np.repeat(bounds[:, None], self.k, axis=1)
        left, selves = self.left[rows], rows if self.within else np.full(len(rows), -1)
        for start in range(0, len(self.right), _REFERENCE_TILE):
            tile = slice(start, start + _REFERENCE_TILE)
            _keep_best(left @ self.right[tile].T, self.offsets[tile], start, selves, found, costs)
        return found, costs

    def measured(self, rows: np.ndarray, found: np.ndarray) -> Neighbors:
        """The true distances from these queries to what was found."""
        distances = np.empty(found.shape, np.float32)
        _measure(self.left[rows], self.right, found, self.metric == "cosine", distances)
        return _nearest_first(found, distances)


def nearest(
    query: np.ndarray,
    reference: np.ndarray | None = None,
    *,
    k: int,
    metric: Metric = "euclidean",
    exact: bool = False,
) -> Neighbors:
    """The `k` nearest rows of `reference`, or all of them if there are fewer.

    Without a reference, the nearest *other* rows of the query itself. Unless `exact`, a large search misses some
    neighbours and takes the next nearest; the distances are always those of the rows returned.
    """
    search = _prepare(query, reference, k, metric)
    n_queries, n_rows = len(search.left), len(search.right)
    result = Neighbors(np.zeros((n_queries, search.k), np.int32), np.zeros((n_queries, search.k), np.float32))
    if search.k == 0:
        return result
    find: Callable[[np.ndarray], Neighbors]
    if exact or n_rows <= max(MOST_EXACT_ROWS, 100 * k) or n_queries <= MOST_EXACT_QUERIES:
        find, order, step = search.exact, np.arange(n_queries), _QUERY_TILE // (4 if k >= _WIDE else 1)
    else:
        (find, order), step = _approximate(search), 4 * _QUERY_TILE
    blocks = row_blocks(n_queries, 1, step)

    def fill(block: slice) -> None:
        rows = order[block]
        result.indices[rows], result.distances[rows] = find(rows)
        if bar is not None:
            bar.update()

    with progress(None, "Neighbours", total=len(blocks)) if n_queries > MOST_EXACT_ROWS else nullcontext() as bar:
        map_blocks(fill, blocks)
    return result


def check_metric(metric: str) -> None:
    """Refuse a metric that `nearest` does not know."""
    if metric not in get_args(Metric):
        raise ValueError(f"`metric=` must be one of {get_args(Metric)}, not {metric!r}.")


def without_self(found: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The lists of these rows, which were searched among themselves, each less its own row."""
    itself = found == rows[:, None]
    itself[~itself.any(axis=1), -1] = True  # it is among more copies than the list holds
    return found[~itself].reshape(len(rows), -1)


def _prepare(query: np.ndarray, reference: np.ndarray | None, k: int, metric: Metric) -> _Search:
    within = reference is None
    sides = [np.asarray(side) for side in (query, reference) if side is not None]
    if not all(np.isfinite(side).all() for side in sides):
        raise ValueError("The coordinates hold NaN or infinity, so neighbours are undefined. Remove those cells.")
    if metric == "cosine":
        sides = [unit_rows(side.astype(np.float32, copy=False)) for side in sides]
        offsets = np.zeros(len(sides[-1]), np.float32)
    else:
        centre = sides[-1].mean(axis=0)  # float32 products lose distances far from the origin
        sides = [(side - centre).astype(np.float32, copy=False) for side in sides]
        offsets = np.einsum("ij,ij->i", sides[-1], sides[-1]) / 2
    return _Search(sides[0], sides[-1], offsets, metric, max(min(k, len(offsets) - within), 0), within)


def _approximate(search: _Search) -> tuple[Callable[[np.ndarray], Neighbors], np.ndarray]:
    """A way to answer queries, with as few visits as pass a check against exact search, and the order to ask in."""
    from mubench._math.inverted import InvertedFile

    left, right = search.left, search.right
    if search.metric == "cosine" and not (placed := right.any(axis=1)).all():  # a zero row is at right angles to all
        left, right = np.pad(left, ((0, 0), (0, 1))), np.column_stack([right, ~placed])
    index = InvertedFile(right)

    def find(rows: np.ndarray, n_visits: int) -> Neighbors:
        found = index.search(left[rows], search.k + search.within, n_visits).astype(np.int32)
        if search.within:
            found = without_self(found, rows)
        if (short := found[:, -1] < 0).any():
            found[short] = search.exact(rows[short]).indices
        return search.measured(rows, found)

    checked = np.random.default_rng(0).choice(len(left), _QUERY_TILE, replace=False)
    truth = search.measured(checked, search.exact(checked).indices).distances
    rounding = 1e-6 if search.metric == "cosine" else 1e-6 * float(np.sqrt(search.offsets.mean())) + 1e-30
    n_visits = max(int(8 * search.k / index.cluster_size), 4)
    while (n_seen := n_visits * index.cluster_size) < len(right):
        distances = find(checked, n_visits).distances
        recall = (distances <= truth[:, -1:] + rounding).mean()
        excess = np.mean((distances.mean(axis=1) + rounding) / (truth.mean(axis=1) + rounding)) - 1
        excess /= 2 if search.metric == "cosine" else 1  # a cosine distance is half a squared one
        if recall >= _RECALL or (n_seen >= _USUAL_EFFORT and excess <= _EXCESS):
            logger.debug("Neighbours among %d of %d cells each: recall %.3f", n_seen, len(right), recall)
            return partial(find, n_visits=n_visits), index.visiting_order(left)
        n_visits += -(-n_visits // 4)
    return search.exact, np.arange(len(left))


def _nearest_first(found: np.ndarray, distances: np.ndarray) -> Neighbors:
    # The bits of a float that is not negative rise with it, so one sort of integers does, and breaks ties by row.
    keys = np.sort(np.abs(distances).view(np.int32).astype(np.int64) << 32 | found)
    return Neighbors(keys.astype(np.int32), (keys >> 32).astype(np.int32).view(np.float32))


@numba.njit(cache=True, nogil=True)
def _keep_best(
    products: np.ndarray,
    offsets: np.ndarray,
    first_column: int,
    selves: np.ndarray,
    found: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Merge a tile into each row's heap of lowest costs, whose root is the worst one kept."""
    k = found.shape[1]
    for row in range(len(products)):
        scores, heap, members = products[row], costs[row], found[row]
        itself = selves[row]
        for start in range(0, len(scores), 64):
            run, run_offsets, worst = scores[start : start + 64], offsets[start : start + 64], heap[0]
            hits = np.int32(0)
            for column in range(len(run)):  # vectorises, and most runs hold nothing better
                hits |= np.int32(run_offsets[column] - run[column] < worst)
            if not hits:
                continue
            for column in range(len(run)):
                cost, member = run_offsets[column] - run[column], first_column + start + column
                if cost >= heap[0] or member == itself:
                    continue
                slot = 0
                while 2 * slot + 1 < k:
                    child = 2 * slot + 1
                    if child + 1 < k and heap[child + 1] > heap[child]:
                        child += 1
                    if heap[child] <= cost:
                        break
                    heap[slot], members[slot] = heap[child], members[child]
                    slot = child
                heap[slot], members[slot] = cost, member


@numba.njit(cache=True, nogil=True, fastmath=True)
def _measure(query: np.ndarray, reference: np.ndarray, found: np.ndarray, cosine: bool, out: np.ndarray) -> None:
    for row in range(len(query)):
        for slot in range(found.shape[1]):
            other, total = reference[found[row, slot]], np.float32(0)
            if cosine:
                for dimension in range(query.shape[1]):
                    total += query[row, dimension] * other[dimension]
                out[row, slot] = min(max(1 - total, 0), 2)
            else:
                for dimension in range(query.shape[1]):
                    total += (query[row, dimension] - other[dimension]) ** 2
                out[row, slot] = np.sqrt(total)
