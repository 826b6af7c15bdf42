import numpy as np
import pytest
from scipy.optimize import LinearConstraint, milp
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from mubench._math.hops import closest_within_hops
from mubench._math.matching import full_matching


@pytest.mark.parametrize(("n", "m", "most"), [(12, 12, 1), (10, 17, 2), (15, 15, 3), (20, 6, 10)])
def test_full_matching_is_as_cheap_as_an_integer_program(n, m, most):
    rng = np.random.default_rng(n)
    costs = coo_array(cdist(rng.normal(size=(n, 3)), 1 + rng.normal(size=(m, 3))))
    ends = np.vstack([costs.row == np.arange(n)[:, None], costs.col == np.arange(m)[:, None]]).astype(int)
    best = milp(costs.data, constraints=LinearConstraint(ends, 1, most), integrality=1, bounds=(0, 1))
    chosen = full_matching(costs, most)
    assert costs.data[chosen].sum() == pytest.approx(best.fun)
    assert set(ends @ chosen) <= set(range(1, most + 1))


def test_an_impossible_matching_leaves_out_the_dearest():
    costs = coo_array(([3.0, 0.0, 2.0], ([0, 1, 2], [0, 0, 0])), shape=(3, 2))
    assert full_matching(costs, 2).tolist() == [False, True, True]


@pytest.mark.parametrize("rank", [1, 8, 30])
def test_candidates_are_the_closest_of_those_strictly_fewer_hops_away(rank):
    rng = np.random.default_rng(0)
    plane, points = rng.random((120, 2)), rng.normal(size=(120, 4))
    graph = csr_array(cdist(plane, plane) < 0.2)
    sources, targets = np.arange(50), np.arange(60, 120)
    found = closest_within_hops(graph, points, sources, targets, rank=rank, k=6)
    for source, row, hops in zip(sources, found, shortest_path(graph, unweighted=True)[:, targets], strict=False):
        allowed = targets[hops < max(np.sort(hops)[rank - 1], 2)]
        assert row[row >= 0].tolist() == allowed[np.argsort(cdist(points[[source]], points[allowed])[0])][:6].tolist()
