"""Optimal full matching of two sets of points."""

import numpy as np
from scipy.sparse import coo_array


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
