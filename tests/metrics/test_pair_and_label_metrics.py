import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import metrics as sk

from mubench import metrics


@pytest.fixture(params=[1, 3])
def sides(request, monkeypatch):
    """More cells than a tile holds, on one thread and on three."""
    monkeypatch.setenv("OMP_NUM_THREADS", str(request.param))
    rng = np.random.default_rng(request.param)
    x = rng.normal(size=(650, 6))
    return x, x + 0.6 * rng.normal(size=x.shape)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_foscttm_counts_closer_cells(sides, metric):
    distances = cdist(*sides, metric)
    own = np.diag(distances)
    expected = ((distances < own).mean() + (distances < own[:, None]).mean()) / 2
    assert metrics.foscttm(*sides, metric=metric) == pytest.approx(expected, abs=1e-12)


def test_foscttm_by_hand():
    # From x: 0, 1 (another is as close) and 1 cells are closer than the partner. From y: 0, 1 and 1.
    assert metrics.foscttm([0, 10, 20], [1, 19, 12.5], metric="euclidean") == pytest.approx(4.5 / 18)


@pytest.mark.parametrize("point", [0, 0.3])
def test_a_collapsed_embedding_scores_chance(point):
    x = np.full((400, 5), point)
    assert metrics.foscttm(x, x) == metrics.foscttm(x, x, metric="euclidean") == pytest.approx(0.5, abs=0.002)
    assert metrics.mnn_share(x, x) == pytest.approx(0.01**2)


def test_mnn_share_by_sorting(sides):
    distances = cdist(*sides, "cosine")
    near = [np.diag(d.argsort(axis=1).argsort(axis=1)) < 6 for d in (distances, distances.T)]  # 6.5 rounds to even
    assert metrics.mnn_share(*sides) == pytest.approx((near[0] & near[1]).mean())


def test_contrastive_similarity_by_its_formula(sides):
    pooled = np.vstack(sides)
    cosines, cells = 1 - cdist(pooled, pooled, "cosine"), np.arange(len(pooled))
    partners = np.roll(cells, len(pooled) // 2)
    expected = np.mean(
        [row[partners[i]] - np.log(np.exp(np.delete(row, [i, partners[i]])).mean()) for i, row in enumerate(cosines)]
    )
    with_empty = np.vstack([sides[0], np.zeros(6)]), np.vstack([sides[1], np.ones(6)])
    assert metrics.contrastive_similarity(*with_empty) == pytest.approx(expected, abs=1e-5)


def test_neighborhood_overlap_counts_the_cell_itself(sides):
    pooled = np.vstack(sides)
    places = cdist(pooled, pooled).argsort(axis=1).argsort(axis=1)
    expected = (np.diag(np.roll(places, 650, axis=1)) < 30).mean()
    assert metrics.neighborhood_overlap(*sides) == expected
    assert metrics.neighborhood_overlap(*sides, neighbors=metrics.neighbors(pooled)) == expected


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_label_metrics_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth = rng.choice(list("abcde"), 300)
    guess = np.where((rng.random(300) < 0.6) & (truth != "e"), truth, rng.choice(list("abcxy"), 300))
    recall = sk.recall_score(truth, guess, labels=np.unique(truth), average="macro")
    precision = sk.precision_score(truth, guess, labels=np.unique(guess), average="macro")
    assert metrics.accuracy(truth, guess) == pytest.approx(sk.accuracy_score(truth, guess))
    assert metrics.balanced_accuracy(truth, guess) == pytest.approx(sk.balanced_accuracy_score(truth, guess))
    assert metrics.label_consistency(truth, guess) == pytest.approx((recall + precision) / 2)
    assert metrics.ari(truth, guess) == pytest.approx(sk.adjusted_rand_score(truth, guess))
    for average in ("max", "arithmetic"):
        expected = sk.normalized_mutual_info_score(truth, guess, average_method=average)
        assert metrics.nmi(truth, guess, average=average) == pytest.approx(expected)


def test_missing_labels_are_dropped():
    assert metrics.accuracy(["a", None, "b", "b"], ["a", "a", np.nan, "a"]) == 0.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.nmi([1, 1], [2, 2]), "constant"),
        (lambda: metrics.accuracy([None], ["a"]), "No cell"),
        (lambda: metrics.silhouette([1, 2], ["a", "a"]), "two classes"),
        (lambda: metrics.c_index([1, 1, 1], [0, 0, 1]), "one point"),
        (lambda: metrics.pseudotime([*range(20), *range(900, 920)], 0), "2 parts"),
        (lambda: metrics.modality_silhouette([0, 1, 2, 3], list("aabb"), list("rrtt")), "No type"),
    ],
)
def test_an_undefined_score_says_why(call, message):
    with pytest.raises(metrics.UndefinedMetricError, match=message):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.foscttm(np.ones((3, 2)), np.ones((4, 2))), "same shape"),
        (lambda: metrics.foscttm([1, np.nan], [1, 2]), "NaN"),
        (lambda: metrics.silhouette([1, 2, 3], [0, 1]), "each of the 3 cells"),
        (lambda: metrics.accuracy([0, 1], [0]), "one value a cell"),
        (lambda: metrics.pseudotime([1, 2], 2), "root"),
        (lambda: metrics.graph_connectivity([1, 2], [0, 0], neighbors=metrics.neighbors([1, 2, 3])), "same cells"),
    ],
)
def test_bad_arrays_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
