"""The closest points among those that a few hops in a graph reach."""

import numba
import numpy as np
from scipy.sparse import csr_array

from mubench._math.blocks import map_blocks, row_blocks


def closest_within_hops(
    graph: csr_array, points: np.ndarray, sources: np.ndarray, targets: np.ndarray, *, rank: int, k: int
) -> np.ndarray:
    """Each source's `k` closest targets, of those adjacent or fewer hops away than its `rank`-th; -1 fills a row."""
    is_target = np.zeros(len(points), bool)
    is_target[targets] = True
    found = np.full((len(sources), k), -1)
    arrays = graph.indptr.astype(np.int64), graph.indices.astype(np.uint32), np.ascontiguousarray(points, np.float32)
    map_blocks(
        lambda rows: _search(*arrays, is_target, rank, sources[rows], found[rows]), row_blocks(len(found), 1, 256)
    )
    return found


@numba.njit(cache=True, nogil=True, fastmath=True)
def _search(
    indptr: np.ndarray,
    neighbors: np.ndarray,
    points: np.ndarray,
    is_target: np.ndarray,
    rank: int,
    sources: np.ndarray,
    found: np.ndarray,
) -> None:
    """A breadth-first search from each source, which ends at the first level that brings the targets to `rank`."""
    queue, seen = np.empty(len(points) + 1, np.int64), np.zeros(len(points), np.bool_)
    costs = np.empty(found.shape[1], np.float32)
    for row in range(len(sources)):
        source, best = sources[row], found[row]
        queue[0], seen[source] = source, True
        start, stop, end, n_targets = 0, 1, 1, 0
        while start < stop:
            for position in range(start, stop):
                node = queue[position]
                for neighbor in neighbors[indptr[node] : indptr[node + 1]]:
                    queue[end] = neighbor  # without a branch, which would be mispredicted
                    end += not seen[neighbor]
                    seen[neighbor] = True
            for position in range(stop, end):
                n_targets += is_target[queue[position]]
            if n_targets >= rank and start > 0:
                break
            start, stop = stop, end
        costs[:] = 3e38
        for position in range(end):
            node = queue[position]
            seen[node] = False
            if position >= stop or not is_target[node]:
                continue
            cost = np.float32(0)
            for axis in range(points.shape[1]):
                cost += (points[source, axis] - points[node, axis]) ** 2
            slot = len(costs)
            while slot > 0 and cost < costs[slot - 1]:
                slot -= 1
                if slot + 1 < len(costs):
                    costs[slot + 1], best[slot + 1] = costs[slot], best[slot]
                costs[slot], best[slot] = cost, node
