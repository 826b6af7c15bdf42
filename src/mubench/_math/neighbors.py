"""The nearest-neighbour search: exact, in blocks, with memory linear in cells."""

from typing import Literal, NamedTuple

import numba
import numpy as np

from mubench._math.blocks import map_blocks, row_blocks
from mubench._math.dense import unit_rows

Metric = Literal["euclidean", "cosine"]

_QUERY_TILE = 256
_REFERENCE_TILE = 1024  # a tile of scores stays in the processor's cache


class Neighbors(NamedTuple):
    """Each query's neighbours, nearest first."""

    indices: np.ndarray
    distances: np.ndarray


def nearest(
    query: np.ndarray, reference: np.ndarray | None = None, *, k: int, metric: Metric = "euclidean"
) -> Neighbors:
    """The `k` nearest rows of `reference`, or all of them if there are fewer.

    Without a reference, the nearest *other* rows of the query itself.
    """
    within = reference is None
    query, reference = np.asarray(query), np.asarray(query if reference is None else reference)
    if not (np.isfinite(query).all() and np.isfinite(reference).all()):
        raise ValueError("The coordinates hold NaN or infinity, so neighbours are undefined. Remove those cells.")
    k = min(k, len(reference) - within)
    if metric == "cosine":
        left, right = unit_rows(query.astype(np.float32)), unit_rows(reference.astype(np.float32))
        offsets = np.zeros(len(right), np.float32)
    else:
        centre = reference.mean(axis=0)  # float32 products lose distances far from the origin
        left, right = (query - centre).astype(np.float32), (reference - centre).astype(np.float32)
        offsets = np.einsum("ij,ij->i", right, right) / 2
    indices = np.zeros((len(left), k), np.int32)
    distances = np.full((len(left), k), np.inf, np.float32)

    def search(rows: slice) -> None:
        found, costs = indices[rows], distances[rows]
        for start in range(0, len(right), _REFERENCE_TILE):
            tile = slice(start, start + _REFERENCE_TILE)
            _keep_best(left[rows] @ right[tile].T, offsets[tile], start, rows.start if within else -1, found, costs)
        if metric == "cosine":
            np.clip(costs + 1, 0, 2, out=costs)
        else:
            _euclidean(left[rows], right, found, costs)
        order = np.lexsort((found, costs))
        found[:], costs[:] = np.take_along_axis(found, order, 1), np.take_along_axis(costs, order, 1)

    if k > 0:
        map_blocks(search, row_blocks(len(left), 1, _QUERY_TILE))
    return Neighbors(indices, distances)


@numba.njit(cache=True, nogil=True)
def _keep_best(
    products: np.ndarray, offsets: np.ndarray, first_column: int, first_self: int, found: np.ndarray, costs: np.ndarray
) -> None:
    """Merge a tile into each row's heap of lowest costs, whose root is the worst one kept."""
    k = found.shape[1]
    for row in range(len(products)):
        scores, heap, members = products[row], costs[row], found[row]
        itself = first_self + row if first_self >= 0 else -1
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
def _euclidean(query: np.ndarray, reference: np.ndarray, found: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(query)):
        for slot in range(found.shape[1]):
            other, total = reference[found[row, slot]], np.float32(0)
            for dimension in range(query.shape[1]):
                total += (query[row, dimension] - other[dimension]) ** 2
            out[row, slot] = np.sqrt(total)
