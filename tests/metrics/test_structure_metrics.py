import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist, pdist
from scipy.stats import rankdata, spearmanr
from sklearn import metrics as sk
from sklearn.decomposition import PCA
from sklearn.neighbors import kneighbors_graph

from mubench import metrics
from mubench.metrics import _distances


@pytest.fixture(params=[1, 3])
def cells(request, monkeypatch):
    """Overlapping types of very different sizes in two modalities, on one thread and on three."""
    monkeypatch.setenv("OMP_NUM_THREADS", str(request.param))
    rng = np.random.default_rng(request.param)
    labels, sides = rng.permutation(np.repeat(range(4), [520, 200, 60, 20])), np.arange(800) % 2
    return rng.normal(size=(4, 5))[labels] + rng.normal(size=(800, 5)) + 0.5 * sides[:, None], labels, sides


def nearest_others(x, k):
    return cdist(x, x).argsort(axis=1)[:, 1 : k + 1]


def test_silhouette_agrees_with_scikit_learn(cells):
    x, labels, _ = cells
    labels[0] = 9  # a class of one
    expected = sk.silhouette_samples(x, labels)
    np.testing.assert_allclose(metrics.silhouette(x + 1e4, labels), expected, atol=1e-9)
    assert metrics.type_silhouette(x, labels) == pytest.approx(
        np.mean([expected[labels == c].mean() for c in {*labels}])
    )
    assert metrics.pooled_silhouette(x, labels) == pytest.approx((expected.mean() + 1) / 2)


def test_unlabelled_cells_take_no_part(cells):
    x, labels, _ = cells
    holed = np.where(np.arange(800) < 100, None, labels)
    widths = metrics.silhouette(x, holed)
    assert np.isnan(widths[:100]).all()
    np.testing.assert_allclose(widths[100:], sk.silhouette_samples(x[100:], labels[100:]), atol=1e-9)
    shared = metrics.mean_average_precision(x, holed, neighbors=metrics.neighbors(x))
    assert shared == metrics.mean_average_precision(x[100:], labels[100:])


def test_silhouette_of_a_collapsed_embedding_is_zero():
    assert not metrics.silhouette(np.full((50, 3), 0.1), np.arange(50) % 3).any()


def test_modality_silhouette_agrees_with_scikit_learn(cells):
    x, labels, sides = cells
    sides[labels == 3] = 0  # left out
    widths = [sk.silhouette_samples(x[labels == code], sides[labels == code]) for code in range(3)]
    assert metrics.modality_silhouette(x, labels, sides) == pytest.approx(np.mean([1 - abs(w).mean() for w in widths]))


@pytest.mark.parametrize("rounded", [False, True])
def test_c_index_by_sorting_all_distances(cells, rounded):
    x, labels = cells[0].round() if rounded else cells[0], cells[1]
    distances, within = pdist(x), pdist(labels[:, None]) == 0
    smallest, largest = np.sort(distances)[: within.sum()].sum(), np.sort(distances)[-within.sum() :].sum()
    expected = (distances[within].sum() - smallest) / (largest - smallest)
    assert metrics.c_index(x, labels) == pytest.approx(expected, abs=1e-9)


def test_graph_connectivity_on_scikit_learns_graph(cells):
    x, labels, _ = cells
    graph = kneighbors_graph(x, 14)
    parts = [connected_components(graph[labels == c][:, labels == c], directed=False)[1] for c in range(4)]
    expected = np.mean([np.bincount(part).max() / len(part) for part in parts])
    assert expected < 1
    assert metrics.graph_connectivity(x, labels) == pytest.approx(expected)


@pytest.mark.parametrize("most_held", [2**23, 1000])
def test_metrics_of_the_nearest_percent_by_their_formulas(cells, most_held, monkeypatch):
    monkeypatch.setattr(_distances, "_MOST_HELD", most_held)
    x, labels, sides = cells
    found = nearest_others(x, 8)
    precisions = [
        np.mean([hits[: rank + 1].mean() for rank in np.flatnonzero(hits)]) if hits.any() else 0
        for hits in (labels[found] == labels[:, None])
    ]
    same = (sides[found] == sides[:, None]).sum(axis=1).mean()
    pairs = zip(map(set, found), map(set, nearest_others(x[:, :4], 8)), strict=True)
    assert metrics.mean_average_precision(x, labels) == pytest.approx(np.mean(precisions))
    assert metrics.alignment_score(x, sides) == pytest.approx(1 - (same - 4) / 4)
    assert metrics.neighbor_conservation(x, x[:, :4]) == pytest.approx(
        np.mean([len(a & b) / len(a | b) for a, b in pairs])
    )


def test_alignment_score_ignores_unequal_sizes():
    x, sides = np.random.default_rng(0).normal(size=(1200, 3)), np.arange(1200) < 300
    assert metrics.alignment_score(x, sides) > 0.97
    assert metrics.alignment_score(x + 50 * sides[:, None], sides) == 0


def test_gini_is_the_mean_difference_and_random_choice_gives_about_a_half():
    counts = np.bincount(np.random.default_rng(0).integers(2000, size=2000), minlength=2000)
    assert metrics.gini(counts) == pytest.approx(np.abs(counts - counts[:, None]).mean() / 2)
    assert metrics.gini(counts) == pytest.approx(0.52, abs=0.02)


def test_neighbor_use_counts_nearest_cells(cells):
    x, y = cells[0][:300], cells[0][300:]
    np.testing.assert_array_equal(metrics.neighbor_use(x, y), np.bincount(cdist(y, x).argmin(axis=1), minlength=300))


def test_cluster_nmi_finds_planted_clusters_and_uses_the_arithmetic_mean():
    rng, blobs = np.random.default_rng(0), np.arange(120) % 4
    x = 30 * np.eye(4)[blobs] + rng.normal(size=(120, 4))
    assert metrics.cluster_nmi(x, blobs) == pytest.approx(1)
    assert metrics.cluster_nmi(x, blobs // 2) == pytest.approx(2 / 3)


def test_pairwise_metrics_hold_no_square_matrix():
    x, labels = np.random.default_rng(0).normal(size=(5000, 4)), np.arange(5000) % 7
    calls = [
        (metrics.silhouette, labels),
        (metrics.c_index, labels),
        (metrics.foscttm, x),
        (metrics.contrastive_similarity, x),
    ]
    for function, second in calls:
        function(x[:20], second[:20])
        tracemalloc.start()
        function(x, second)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 5000**2


def fork(n_cells, rng):
    """A trunk that splits in two, and each cell's time and branch. Cell 0 is the root."""
    times = np.linspace(0, 1, n_cells)
    branches = np.where(times < 0.34, 0, rng.integers(1, 3, n_cells))
    sideways = np.maximum(times - 0.34, 0) * np.where(branches == 1, 1, -1)
    return np.column_stack([times, sideways]) + 0.015 * rng.normal(size=(n_cells, 2)), times, branches


@pytest.mark.parametrize(("n_cells", "agreement"), [(200, 0.99999), (700, 0.999)])
def test_pseudotime_by_inverting_the_transition_matrix(n_cells, agreement):
    x = fork(n_cells, np.random.default_rng(0))[0]
    distances = cdist(x, x)
    kernel = np.exp(-(np.minimum(distances / np.sort(distances, axis=1)[:, [10]], 2) ** 40))
    kernel[kernel < 1e-4] = 0
    kernel += kernel.T
    accumulated = np.linalg.inv(np.eye(n_cells) - kernel / kernel.sum(axis=1, keepdims=True) + 1) - np.eye(n_cells)
    expected = (rankdata(np.linalg.norm(accumulated - accumulated[0], axis=1)) - 1) / (n_cells - 1)
    found = metrics.pseudotime(x, 0)
    assert (found[0], found.max()) == (0, 1)
    assert spearmanr(found, expected)[0] > agreement


def test_pseudotime_correlation_sees_a_reversed_modality():
    x = np.linspace(0, 1, 150)[:, None]
    assert min(metrics.pseudotime_correlation(x, x + 0.001, 0)) > 0.99
    assert max(metrics.pseudotime_correlation(x, x[::-1] + 0.001, 0)) < -0.99


def test_branch_f1_tells_a_fork_from_a_line():
    x, times, branches = fork(900, np.random.default_rng(0))
    assert metrics.branch_f1(x, branches, 0) > 0.75
    # One inferred branch: its Jaccard similarity with each true one is that one's share.
    shares = np.bincount(branches) / 900
    assert metrics.branch_f1(times, branches, 0) == pytest.approx(2 / (1 / shares.mean() + 1 / shares.max()))


def test_lineage_recovery_by_hand():
    x, labels = [[0, 0], [1, 0], [2, 1], [2, -1]], ["stem", "fork", "A", "B"]
    assert metrics.lineage_recovery(x, labels, [("stem", "fork"), ("A", "fork"), ("fork", "B")]) == 1
    assert metrics.lineage_recovery(x, labels, [("stem", "fork"), ("A", "B")]) == 0.5


@pytest.fixture
def matrices():
    rng = np.random.default_rng(0)
    labels = np.arange(200) % 3
    rates = rng.gamma(2, size=(3, 60))[labels]
    return rng.poisson(rates) * rng.uniform(0.9, 1.1, rates.shape), rng.poisson(rates).astype(float), labels


def test_activity_correlation_counts_a_constant_gene_as_zero(matrices):
    expression, activity, _ = matrices
    activity[:, 0] = 0.1
    expected = sum(np.corrcoef(expression[:, gene], activity[:, gene])[0, 1] for gene in range(1, 60)) / 60
    assert metrics.activity_correlation(csr_array(expression), activity) == pytest.approx(expected, abs=1e-6)


def test_neighborhood_consistency_by_its_formula(matrices):
    lists = []
    for matrix in matrices[:2]:
        cosines = 1 - cdist(matrix, matrix, "cosine")
        totals = cosines.sum(axis=0)
        lists.append(map(set, np.argsort(np.outer(totals, totals) / totals.sum() - cosines, axis=1)[:, 1:10]))
    expected = np.mean([len(a & b) for a, b in zip(*lists, strict=True)]) / 10
    assert metrics.neighborhood_consistency(*matrices[:2]) == pytest.approx(expected, abs=1e-3)


def test_activity_silhouette_agrees_with_scikit_learn(matrices):
    _, activity, labels = matrices
    logged = np.log1p(1e4 * activity / activity.sum(axis=1, keepdims=True))
    widths = sk.silhouette_samples(PCA(15).fit_transform((logged - logged.mean(axis=0)) / logged.std(axis=0)), labels)
    expected = np.mean([widths[labels == code].mean() for code in range(3)])
    assert metrics.activity_silhouette(activity, labels) == pytest.approx(expected, abs=1e-3)
