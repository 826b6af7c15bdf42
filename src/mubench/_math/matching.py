"""Optimal full matching of two sets of points, and the pairs that a graph allows it."""

import numba
import numpy as np
from scipy.sparse import coo_array, csr_array

from mubench._math.blocks import map_blocks, row_blocks


def full_matching(costs: coo_array, most_partners: int) -> np.ndarray:
    """Which of the stored pairs give every row and column from 1 to `most_partners` partners, at the least cost.

    Where that is impossible, as few as can be stay alone. Stored pairs must be distinct.
    """
    import ot

    # As transport: a point is a node for the partner that it needs and one for those that it may take besides. The
    # last node of each side absorbs whatever the other side does not use, and charges for a needed partner.
    (n, m), spare = costs.shape, most_partners - 1
    rows, columns = costs.row.astype(np.int64), costs.col.astype(np.int64)
    values = costs.data.astype(np.float64) / max(float(costs.data.max(initial=0)), 1e-30)
    fine = float(n + m)  # more than any matching costs
    arcs = [
        (rows, columns, values),
        (rows + n, columns, values),
        (rows, columns + m, values),
        (np.arange(2 * n), np.full(2 * n, 2 * m), np.repeat([fine, 0], n)),
        (np.full(2 * m + 1, 2 * n), np.arange(2 * m + 1), np.repeat([fine, 0, 0], [m, m, 1])),
    ]
    tails, heads, prices = map(np.concatenate, zip(*arcs, strict=True))
    supply = np.repeat([1.0, spare, m * most_partners], [n, n, 1])
    demand = np.repeat([1.0, spare, n * most_partners], [m, m, 1])
    network = coo_array((prices + 1, (tails, heads)), shape=(2 * n + 1, 2 * m + 1))  # the total flow is fixed
    flow = coo_array(ot.emd(supply, demand, network, numItermax=2**31 - 1))
    used = (flow.data > 0.5) & (flow.row < 2 * n) & (flow.col < 2 * m)
    return np.isin(rows * m + columns, flow.row[used].astype(np.int64) % n * m + flow.col[used] % m)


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
