import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import softmax

from mubench._math.graph import fuzzy_graph
from mubench._math.merging import mutual, smooth_shifts
from mubench._math.mofa import mofa
from mubench._math.neighbors import nearest
from mubench._math.spectral import affinity_norms, graph_eigenvectors, spectral, unit_profiles


def dense_affinities(counts):
    n = len(counts)
    weighted = counts * np.log(n / np.clip((counts > 0).sum(axis=0), 1, n - 1))
    return (1 - cdist(weighted, weighted, "cosine")) * (1 - np.eye(n))


@pytest.mark.parametrize("shares", [(1.0,), (0.3, 0.7)])
def test_spectral_equals_the_dense_eigendecomposition(paired, shares):
    counts = [csr_array(paired[name].X, dtype=np.float32) for name in ("atac", "rna")][: len(shares)]
    affinities = sum(share * dense_affinities(x.toarray()) for share, x in zip(shares, counts, strict=True))
    roots = np.sqrt(affinities.sum(axis=1))
    values, vectors = (part[..., ::-1][..., :10] for part in np.linalg.eigh(affinities / np.outer(roots, roots)))
    cells, found = spectral(list(map(unit_profiles, counts)), np.array(shares), 10, np.random.default_rng(0))
    np.testing.assert_allclose(found, values, rtol=2e-3)
    np.testing.assert_allclose(np.abs(cells[:, :6]), np.abs(vectors * np.sqrt(values))[:, :6], atol=2e-4)
    assert np.cos(subspace_angles(cells, vectors)).mean() > 0.99


def test_affinity_norms_are_the_frobenius_norms(paired):
    counts = [csr_array(paired[name].X, dtype=np.float32) for name in ("atac", "rna")]
    exact = [np.linalg.norm(dense_affinities(x.toarray())) for x in counts]
    np.testing.assert_allclose(affinity_norms(list(map(unit_profiles, counts)), np.random.default_rng(0)), exact, 0.02)


def test_cells_with_nothing_in_common_are_refused():
    with pytest.raises(ValueError, match="No two cells"):
        spectral([csr_array(np.eye(12, dtype=np.float32))], np.ones(1), 3, np.random.default_rng(0))


def test_graph_eigenvectors_are_the_laplacians():
    from scipy.sparse.csgraph import laplacian

    rng = np.random.default_rng(0)
    graph = fuzzy_graph(nearest(rng.random((400, 3)) * [3, 2, 1], k=12))
    exact = np.linalg.eigh(laplacian(graph, normed=True).toarray())[1][:, 1:9]
    assert subspace_angles(graph_eigenvectors(graph, 8, rng)[0], exact).max() < 0.01


def test_mutual_neighbours_by_hand():
    first, second = mutual(np.array([[0, 1], [1, 2], [0, 2]]), np.array([[0], [1], [0]]))
    assert list(zip(first, second, strict=True)) == [(0, 0), (1, 1)]


@pytest.mark.parametrize("squared", [True, False])
def test_shifts_are_the_kernel_mean_over_all_matches(squared):
    rng = np.random.default_rng(0)
    x, points, shifts, matched = rng.random((30, 4)), rng.random((9, 4)), rng.random((20, 4)), rng.integers(9, size=20)
    weights = softmax(-(cdist(x, points[matched]) ** (1 + squared)) / 0.2, axis=1)
    np.testing.assert_allclose(smooth_shifts(x, points, matched, shifts, 0.2, squared=squared), weights @ shifts, 1e-4)


def planted_views():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(80, 2))
    shared = factors @ rng.normal(size=(2, 30)) + 0.2 * rng.normal(size=(80, 30))
    return factors, [shared, np.outer(factors[:, 0], rng.normal(size=20)) + 0.2 * rng.normal(size=(80, 20))]


def test_mofa_equals_mofapy2_and_is_quiet(capsys):
    from mofapy2.run.entry_point import entry_point

    views, state = planted_views()[1], np.random.get_state()[1].copy()  # noqa: NPY002
    ours = mofa(views, 2, np.random.default_rng(1))
    assert capsys.readouterr().out == ""
    assert np.array_equal(np.random.get_state()[1], state)  # noqa: NPY002
    direct = entry_point()
    direct.set_data_matrix([[view.copy()] for view in views], ["gaussian"] * 2)
    direct.set_model_options(2)
    direct.set_train_options(seed=np.random.default_rng(1).integers(2**31))
    direct.build()
    direct.run()
    explained = direct.model.calculate_variance_explained()[0]
    order = np.argsort(-explained.sum(axis=0))
    np.testing.assert_allclose(ours.explained, explained[:, order], atol=1e-9)
    np.testing.assert_allclose(ours.factors, direct.model.nodes["Z"].getExpectation()[:, order])
    np.testing.assert_allclose(ours.loadings[1], direct.model.nodes["W"].getExpectation()[1][:, order])


def test_mofa_finds_planted_factors_despite_groups_and_missing_rows():
    factors, views = planted_views()
    groups = np.arange(80) % 2
    views[0] += 5 * groups[:, None]
    views[1][:10] = np.nan
    centred = factors - np.array([factors[groups == group].mean(axis=0) for group in (0, 1)])[groups]
    assert subspace_angles(mofa(views, 2, np.random.default_rng(0), groups=groups).factors, centred).max() < 0.1
