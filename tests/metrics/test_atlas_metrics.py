import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2, ks_2samp

import mubench as mb
from mubench.methods._power import ks_distance
from mubench.metrics._separation import bclisi_change


def test_auc_agrees_with_scikit_learn_and_names_its_gaps():
    from sklearn.metrics import roc_auc_score

    rng = np.random.default_rng(0)
    truth = rng.choice(["a", "b", "new"], 200)
    proba = (rng.random((200, 3)) + 0.4 * (truth[:, None] == ["a", "new", "unseen"])).round(1)
    table = mb.metrics.class_auc(truth, proba, ["a", "b", "unseen"])
    for column, name in enumerate("ab"):
        assert table.loc[name, "auc"] == pytest.approx(roc_auc_score(truth == name, proba[:, column]))
        partial = roc_auc_score(truth == name, proba[:, column], max_fpr=0.1)
        assert table.loc[name, "partial_auc_standardized"] == pytest.approx(partial)
    assert table.loc["b", "auc"] < 0.5  # a bad classifier is not flipped
    assert table.loc[["new", "unseen"], "auc"].isna().all()
    assert table.loc[["new", "unseen"], "reason"].tolist() == [
        "The model lacks this class.",
        "No cell is of this class.",
    ]


@pytest.mark.parametrize(
    ("positives", "area"), [([30, 30], 0.1), ([30, -1], 0.05), ([30, 18.5], 0.075), ([19, 19], 0.075), ([-1, -1], 0)]
)
def test_raw_partial_auc_by_hand(positives, area):
    scores = np.r_[positives, np.arange(20.0)]
    table = mb.metrics.class_auc(["a"] * 2 + ["b"] * 20, scores[:, None], ["a"])
    assert table.loc["a", "partial_auc"] == pytest.approx(area)


def test_class_scores_by_hand():
    table = mb.metrics.class_scores([*"aaaabbc", None], ["a", "a", "b", "unknown", "a", "b", None, "a"])
    assert table.loc["a"].iloc[:6].tolist() == pytest.approx([4, 1 / 2, 2 / 3, 7 / 12, 3 / 4, 1 / 3])
    assert np.isnan(table.loc["c", "error_rate"])
    assert "got a label" in table.loc["c", "reason"]


def test_bclisi_counts_the_cell_itself_and_leaves_small_types_missing():
    from sklearn.neighbors import NearestNeighbors

    labels = np.repeat(["big", "enough", "small"], [100, 41, 40])
    x = np.random.default_rng(0).normal(size=(181, 3)) + (labels == "big")[:, None]
    expected = (labels[NearestNeighbors(n_neighbors=50).fit(x).kneighbors(x)[1]] == labels[:, None]).mean(axis=1)
    np.testing.assert_allclose(mb.metrics.bclisi(x, labels), expected)
    table = mb.metrics.type_separation(x, labels)
    assert table.loc["enough", "bclisi"] == pytest.approx(expected[100:141].mean())
    assert table.loc["big", "silhouette"] == pytest.approx(mb.metrics.silhouette(x, labels)[:100].mean())
    assert table.loc["small", ["bclisi", "identification"]].isna().all()
    assert table.loc["small", "reason"] == "b-cLISI: Fewer than 41 cells."
    apart = x + 100 * pd.factorize(labels)[0][:, None]
    gain = np.mean([1 - expected[:100].mean(), 41 / 50 - expected[100:141].mean()])
    assert bclisi_change([x], [apart], [labels]) == pytest.approx(gain)


def test_mahalanobis_is_the_harmonic_mean_of_both_directions():
    x, labels = [-1, 1] * 3 + [2, 6] * 3 + [9, 9], [*"aaaaaabbbbbbcc"]
    distance, overlap, types = mb.metrics.mahalanobis_separation(x, labels)
    assert distance.loc["a", "b"] == distance.loc["b", "a"] == pytest.approx(2 * 4 * 2 / (4 + 2))
    assert types.loc["a", "separability"] == pytest.approx(chi2.cdf(64 / 9, 1))
    assert overlap["c"].isna().all()
    assert types.loc["c", "reason"] == "Fewer than 5 cells."
    shifted = mb.metrics.mahalanobis_separation(x, labels, offset=True).overlap.loc["a", "b"]
    assert shifted == pytest.approx(chi2.sf(64 / 9 + (1 - np.exp(-64 / 9)) / 3, 1))


def test_variance_shares_recover_planted_ones():
    rng, planted = np.random.default_rng(0), np.array([0.35, 0.25, 0.15, 0.1, 0.15])
    shapes = [(12, 1, 1), (1, 12, 1), (12, 12, 1), (1, 1, 10), (12, 12, 10)]
    y = sum(rng.normal(0, share**0.5, (*shape, 200)) for share, shape in zip(planted, shapes, strict=True))
    np.testing.assert_allclose(mb.metrics.variance_shares(y).mean(), planted, atol=0.025)


def test_variance_shares_by_hand():
    a, c, d = np.meshgrid(*[[-1, 1]] * 3, indexing="ij")
    y = np.stack([3 * a + 2 * c + a * c + d + a * c * d, 0 * a + 0.1], axis=-1)
    # Mean squares: 72, 32, 8, 8 and 8 / 3.
    variances = np.array([16, 6, 8 / 3, 4 / 3, 8 / 3])
    shares = mb.metrics.variance_shares(y)
    np.testing.assert_allclose(shares.iloc[0], variances / variances.sum())
    assert shares.iloc[1].isna().all()
    with pytest.raises(mb.metrics.UndefinedMetricError, match="two donors"):
        mb.metrics.variance_shares(y[:, :, :1])


def test_entanglement_by_hand():
    pairs, crossed = [[0, 1, 1, 2], [2, 3, 1, 2], [4, 5, 2, 4]], [[2, 0, 1, 2], [3, 1, 1, 2], [5, 4, 2, 4]]
    worst = 2 * 3**1.5 + 2
    assert mb.metrics.entanglement(pairs, crossed, untangle=False) == pytest.approx(2 * 3**1.5 / worst)
    assert mb.metrics.entanglement(pairs, crossed) == pytest.approx(2 / worst)


def test_ks_distance_agrees_with_scipy():
    first, second = np.random.default_rng(0).poisson([[2], [3]], (2, 60))
    assert ks_distance(first, second[:40]) == pytest.approx(ks_2samp(first, second[:40]).statistic)


def test_detection_score_by_hand():
    rows = [
        ("rna", "T", "shared", 2, 1e-10),
        ("atac", "T", "shared", 1, 1e-20),
        ("rna", "T", "own", 3, 0.01),
        ("rna", "B", "own", 9, 0.01),
        ("atac", "T", "muddled", 2, 0.01),
        ("rna", "B", "muddled", 5, 0.01),
    ]
    markers = pd.DataFrame(rows, columns=["assay", "cell_type", "feature", "log2fc", "pvalue"])
    tested = pd.DataFrame({"assay": ["rna", "atac"] * 2, "cell_type": [*"TTBB"], "reason": ["", "", "", "Absent."]})
    table = mb.metrics.detection_score(markers, tested, weights={"atac": 0.3})
    np.testing.assert_allclose(table[["uniqueness", "power", "value"]][:2], [[3, 20, 1], [-3, 6, -0.4 + 0.18]])
    assert table["value"][2:].isna().all()
    assert (table["reason"][2:] != "").all()


def test_detection_rate_counts_markers_outside_the_model():
    importance = pd.Series([12, 3, 10, 1], ["A", "B", "C", "C"])
    table = mb.metrics.marker_detection_rate({"T": ["A", "B", "C", "absent"], "B": []}, importance)
    assert table.loc["T", "value"] == 0.5
    assert np.isnan(table.loc["B", "value"])
    sharing = mb.metrics.marker_sharing({"x": "ABC", "y": "AB", "z": "AD"})
    assert sharing.to_numpy().tolist() == [[1, 1, 1], [1, 1, 0], [1, 0, 1]]


def test_evaluate_reports_the_atlas_metrics(unpaired):
    rng = np.random.default_rng(0)
    for adata in unpaired.mod.values():
        adata.obsm["X_noise"] = rng.normal(size=(adata.n_obs, 6))
        adata.obsm["X_types"] = adata.obsm["X_noise"] + 30 * np.eye(6)[adata.obs["cell_type"].cat.codes]
    mb.tl.evaluate(unpaired, use_rep=["X_types", "X_noise"], label_key="cell_type")
    values = mb.get.evaluation(unpaired).groupby(["embedding", "metric"], observed=True)["value"].mean()
    assert values["X_types"][["bclisi", "mahalanobis_separability"]].tolist() == pytest.approx([1, 1])
    assert (values["X_noise"][["bclisi", "mahalanobis_separability"]] < 0.25).all()
    assert values["X_noise", "average_deviation"] < 0 < values["X_types", "average_deviation"]
