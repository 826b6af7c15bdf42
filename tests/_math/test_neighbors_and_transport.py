import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mubench._math.cluster import kmeans, leiden
from mubench._math.graph import fuzzy_graph
from mubench._math.neighbors import nearest
from mubench._math.transport import sinkhorn


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("n", "m", "k"), [(3, 2, 5), (700, 2500, 12)])
def test_nearest_matches_brute_force(metric, n, m, k):
    rng = np.random.default_rng(0)
    offset = 1e4 if metric == "euclidean" else 0
    query, reference = rng.normal(offset, size=(n, 8)), rng.normal(offset, size=(m, 8))
    distances = cdist(query, reference, metric)
    found = nearest(query, reference, k=k, metric=metric)
    np.testing.assert_allclose(found.distances, np.sort(distances)[:, :k], atol=1e-5)
    np.testing.assert_allclose(np.take_along_axis(distances, found.indices, 1), found.distances, atol=1e-5)


def test_a_cell_is_not_its_own_neighbour_even_among_copies():
    found = nearest(np.ones((300, 3)), k=4)
    assert not (found.indices == np.arange(300)[:, None]).any()
    assert not found.distances.any()


def test_fuzzy_graph_matches_scanpy():
    import anndata as ad
    import scanpy as sc

    adata = ad.AnnData(np.random.default_rng(0).normal(size=(200, 5)).astype(np.float32))
    sc.pp.neighbors(adata, n_neighbors=15)
    ours = fuzzy_graph(nearest(adata.X, k=14))
    np.testing.assert_allclose(ours.toarray(), adata.obsp["connectivities"].toarray(), atol=1e-3)


def test_clusterings_find_planted_groups():
    rng = np.random.default_rng(0)
    truth = np.repeat([0, 1, 2], [60, 40, 20])
    points = rng.normal(size=(120, 10)) + 20 * np.eye(10)[truth]
    np.testing.assert_array_equal(leiden(fuzzy_graph(nearest(points, k=14)), [0.3], rng)[0], truth)
    assert len(set(zip(kmeans(points, 3, rng), truth, strict=True))) == 3


@pytest.mark.parametrize("penalty", [np.inf, 0.3])
def test_sinkhorn_matches_pot(penalty):
    import ot

    rng = np.random.default_rng(0)
    cost, a, b = rng.random((20, 30)), rng.dirichlet(np.ones(20)), rng.dirichlet(np.ones(30))
    kernel, exponent = np.exp(-cost / 0.1), 1 / (1 + 0.1 / penalty)
    scaling = sinkhorn(kernel, a, b, steps=2000, row_exponent=exponent, column_exponent=exponent, tolerance=1e-12)
    expected = ot.sinkhorn_unbalanced(a, b, cost, 0.1, penalty, c=np.ones_like(cost), stopThr=1e-12)
    np.testing.assert_allclose(scaling.rows[:, None] * kernel * scaling.columns, expected, atol=1e-7)
