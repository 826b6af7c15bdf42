"""The implicit and blocked forms against the publications' dense formulas."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.stats import zscore
from sklearn.decomposition import PCA

from mubench.methods._assay import Assay
from mubench.methods._embedding import UnpairedData
from mubench.methods.unpaired import CCA, BindSC, MultiMAP
from mubench.methods.unpaired._reductions import stacked_pca
from mubench.methods.unpaired.coupled_nmf import mix
from mubench.methods.unpaired.inmf import match_quantiles


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    loadings, genes = rng.gamma(0.3, 1, (7, 120)), pd.Index([f"g{i}" for i in range(120)])
    counts = [rng.poisson(rng.gamma(0.5, 1, (n, 7)) @ loadings + 0.1).astype(np.float32) for n in (320, 280)]
    counts[0][:, 0] = np.arange(320) == 5  # its z-score is beyond the cap
    rna, activity = (Assay.of("side", csr_array(x), genes) for x in counts)
    return UnpairedData(rna, activity, activity)


def z_scores(assay):
    x = assay.values.toarray().astype(float)
    return np.minimum(zscore(np.log1p(1e4 * x / x.sum(axis=1, keepdims=True))), 10)


def leading(matrix, k):
    u, _, vt = np.linalg.svd(matrix, full_matrices=False)
    return u[:, :k], vt[:k].T


def test_cca_is_the_svd_of_the_cell_by_cell_product(data):
    x, y = (zscore(z_scores(assay), axis=1, ddof=1) for assay in (data.rna, data.activity))
    u, v = leading(x @ y.T, 5)
    result = CCA(n_comps=5, unit_length=False)(data, np.random.default_rng(0))
    np.testing.assert_allclose(np.vstack([result.rna, result.atac]), np.vstack([u, v]) * np.sign(u[0]), atol=1e-4)


def test_stacked_pca_is_scikit_learns(data):
    sides = [z - z.mean(axis=0) for z in map(z_scores, (data.rna, data.activity))]
    expected = PCA(4, svd_solver="full").fit_transform(np.vstack([sides[0], -sides[1]]))
    ours = stacked_pca(data.rna, data.activity, -1, 4, np.random.default_rng(0))
    np.testing.assert_allclose(ours * np.sign(ours[0]), expected * np.sign(expected[0]), atol=2e-3)


def test_bindsc_follows_the_dense_iteration():
    rng = np.random.default_rng(0)
    x, z0 = (np.linalg.qr(rng.normal(size=(n, 8)))[0].T for n in (70, 60))
    y = rng.normal(size=(10, 60)) + 10 * rng.normal(size=(10, 8)) @ z0
    given = z = z0 / np.linalg.norm(z0)
    u, r = x[:3].T, z0[:3].T
    for _ in range(4):
        s, v = leading(z @ y.T, 3)
        a, b = x @ u @ r.T, s @ v.T @ y
        z = 0.7 * (0.6 * a / np.linalg.norm(a) + 0.4 * b / np.linalg.norm(b)) + 0.3 * given
        u, r = leading(x.T @ z, 3)
    settings = BindSC(n_comps=3, activity_weight=0.3, rna_weight=0.6, max_iter=4, tolerance=0)
    rna, atac, _ = settings._alternate(*(m.T.astype(np.float32) for m in (x, z0, y)), rng)
    np.testing.assert_allclose(rna @ atac.T, u @ r.T, atol=1e-4)


def test_quantile_matching_undoes_a_distortion_within_each_cluster():
    rng = np.random.default_rng(0)
    clusters = np.repeat([0, 1, 2], [101, 101, 15])
    reference = (10 * np.eye(3)[clusters] + rng.random((217, 3))).astype(np.float32)
    distorted = reference * np.array([2, 3, 0.5], np.float32)[clusters, None] + np.float32(0.1)
    same, matched = match_quantiles([reference, distorted], reference=0)
    np.testing.assert_array_equal(same, reference)
    np.testing.assert_allclose(matched[:202], reference[:202], atol=1e-4)
    np.testing.assert_array_equal(matched[202:], distorted[202:])  # too small a cluster


def test_coupled_nmfs_mixing_follows_the_dense_rule():
    cells = np.random.default_rng(0).gamma(1, 1, (150, 6)).astype(np.float32)

    def top(similarity):
        totals = similarity.sum(axis=1)
        modularity = similarity - np.outer(totals, totals) / totals.sum()
        ranks = [(-side).argsort(axis=1).argsort(axis=1) for side in np.split(modularity, [80], axis=1)]
        return np.hstack(ranks) < 10

    first = top(1 - cdist(cells, cells, "cosine"))
    expected = top(1 - cdist(first, first, "jaccard")) @ cells / 20
    assert np.isclose(mix(cells, 80, 10), expected, atol=1e-4).all(axis=1).mean() > 0.97  # ties may fall either way


def test_multimap_calibrates_each_pair_of_modalities_apart():
    rng = np.random.default_rng(0)
    own, shared = ([rng.normal(size=(n, 5)) for n in (200, 100)] for _ in range(2))
    graph = MultiMAP()._graph(own, shared)
    rescaled = MultiMAP()._graph([1000 * own[0], own[1] / 1000], [7 * side for side in shared])
    np.testing.assert_allclose(rescaled.toarray(), graph.toarray(), atol=1e-3)
    assert (graph[:200, 200:] > 0).sum(axis=1).min() >= 10
    assert (graph[200:, :200] > 0).sum(axis=1).min() >= 20


def test_multimaps_strengths_by_hand():
    # 3 RNA cells and 1 ATAC cell. RNA: 0.8 x 3 + 0.2 x 1 = 2.6, and ATAC: 0.8 x 3 + 0.2 x 1 too; both become 4.
    mobility = MultiMAP()._mobility(csr_array(np.ones((4, 4))), 3).reshape(4, 4)
    np.testing.assert_allclose(mobility, np.tile(np.array([0.8, 0.8, 0.8, 0.2]) * 4 / 2.6, (4, 1)))
