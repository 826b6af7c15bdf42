import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

import mubench as mb
from mubench.methods import Embedding, register


def table_of(scores, **columns):
    """A long table from `{embedding: {metric: value}}`; NaN is a failure."""
    directions = mb.metrics.available().set_index("name")["higher_is_better"]
    table = pd.DataFrame(
        [(name, metric, value) for name, row in scores.items() for metric, value in row.items()],
        columns=["embedding", "metric", "value"],
    )
    constants = dict.fromkeys(["linking", "transfer", "scenario"], "none") | {"task": "unpaired", "level": np.nan}
    constants |= dict.fromkeys(["reason", "linking_settings", "embedding_settings", "transfer_settings"], "")
    constants |= {"seed": 0, "seconds": 1.0, "memory_mb": 1.0, "supervised": False}
    return table.assign(
        pipeline=table["embedding"],
        status=np.where(table["value"].isna(), "failed", "ok"),
        control=table["embedding"].isin(["random", "unintegrated"]),
        higher_is_better=table["metric"].map(directions),
        **constants | columns,
    )


def rows(metrics, **values):
    return {name: dict(zip(metrics, row, strict=True)) for name, row in values.items()}


def test_balanced_score_by_hand():
    metrics = ["foscttm", "alignment_score", "gini_rna", "cluster_nmi"]
    scores = rows(metrics, a=[0.1, 0.8, 0.6, 0.8], b=[0.3, 0.6, 0.4, 0.4], c=[0.5, 1, 0.8, 0])
    ranking = mb.get.ranking(table_of(scores))
    assert ranking["score"].to_dict() == pytest.approx({"a": 0.5 ** (1 / 3), "b": 0.5, "c": (0.5e-4) ** (1 / 3)})
    assert ranking.loc["a", ["pairing", "mixing", "conservation"]].tolist() == pytest.approx([1, 0.5, 1])


def test_means_by_hand():
    metrics = ["alignment_score", "graph_connectivity", "cluster_nmi", "pooled_silhouette", "gini_rna"]
    ranking = mb.get.ranking(table_of(rows(metrics, a=[1, 0.8, 0.5, 0.7, 0.1])), scheme="means")
    assert ranking["score"].item() == pytest.approx(0.6 * 0.6 + 0.4 * 0.9)


def test_ranks_average_over_data_sets_first_and_a_failure_scores_zero():
    metrics = ["nmi", "label_consistency", "mnn_share", "silhouette_rna"]
    tables = {
        "one": table_of(rows(metrics, a=[0.9, 0.9, 0.9, 0.9], b=[0.5, 0.4, 0.1, 0.1], c=[0.3, 0.6, 0.2, 0.2])),
        "two": table_of(rows(metrics, a=[np.nan] * 4, b=[0.5, 0.6, 0.1, 0.1], c=[0.3, 0.2, 0.2, 0.2])),
    }
    # Means of NMI: 0.45, 0.5, 0.3; of consistency: 0.45, 0.5, 0.4.
    assert mb.get.ranking(tables, scheme="ranks")["score"].to_dict() == {"b": 3, "a": 2, "c": 1}
    assert mb.get.ranking(tables, scheme="ranks", by="embedding")["score"].to_dict() == {"a": 3, "c": 2, "b": 1}


def test_tiers_of_42_are_the_published_ones_and_ties_share_a_rank():
    ranking = mb.get.ranking(table_of({f"m{i}": {"nmi": i / 50} for i in range(42)}), scheme="ranks")
    assert ranking.groupby("tier")["rank"].max().tolist() == [10, 20, 30, 42]
    assert mb.get.ranking(table_of(rows(["nmi"], a=[0.5], b=[0.5], c=[0.1])))["rank"].tolist() == [1, 1, 3]


@pytest.mark.parametrize("replicate", ["dataset", "seed"])
def test_paired_test_agrees_with_scipy(replicate):
    a, b = np.array([0.8, 0.6, 0.7, 0.9]), np.array([0.7, 0.55, 0.62, 0.78])
    table = pd.concat([table_of(rows(["nmi"], a=[a[i]], b=[b[i]]), **{replicate: i}) for i in range(4)])
    ranking = mb.get.ranking(table, scheme="means")
    assert ranking.loc["b", "p_value"] == pytest.approx(ttest_rel(a, b).pvalue)
    assert ranking["significance"].tolist() == ["", "*"]
    assert mb.get.ranking(table, scheme="means", against="b").loc["a", "p_value"] == ranking.loc["b", "p_value"]
    if replicate == "seed":
        assert ranking.loc["a", "spread"] == pytest.approx(a.std(ddof=1))
        assert mb.get.benchmark(table, summary=True)["sd"].tolist() == pytest.approx([a.std(ddof=1), b.std(ddof=1)])


def test_mixing_cannot_lift_an_entry_that_conserves_nothing():
    metrics = ["alignment_score", "cluster_nmi"]
    table = table_of(rows(metrics, weak=[0.2, 0.3], noise=[1, 0.03], random=[1, 0.02]))
    ranking = mb.get.ranking(table, scheme="means")
    assert ranking.loc["noise", "score"] > ranking.loc["weak", "score"]
    assert ranking.index[0] == "weak"


def test_a_metric_that_does_not_apply_is_not_a_failure():
    scores = {"a": {"foscttm": 0.1, "cluster_nmi": 0.5}, "paired": {"cluster_nmi": 0.9}}
    assert mb.get.ranking(table_of(scores | {"c": {"foscttm": 0.5, "cluster_nmi": 0.1}})).loc["paired", "score"] == 1


@pytest.mark.parametrize("knows_truth", [True, False])
def test_random_and_collapsed_embeddings_never_win(small, knows_truth):
    for name, spread in {"noise": 1, "point": 0}.items():

        @register("unpaired", name)
        def embedding(data, rng, spread=spread):
            return Embedding(*(1 + spread * rng.normal(size=(side.n_cells, 2)) for side in (data.rna, data.atac)))

    if not knows_truth:
        small = mb.pp.unpair(small)
        small["atac"].obs = small["atac"].obs[[]]
        small.obs = small.obs[[]]
    mb.tl.benchmark(small, embeddings=["noise", "point", "cca"], transfers="knn", label_key="cell_type")
    table = mb.get.benchmark(small)
    for scheme in ("balanced", "ranks", "means"):
        assert mb.get.ranking(small, scheme=scheme)["embedding"].iloc[0] == "cca"
    assert "collapsed" in table.query("embedding == 'point' and metric == 'alignment_score'")["reason"].item()
    assert mb.get.recommendation(small).startswith("Use signac + cca + knn")
    assert ("no score can show" in mb.get.recommendation(small)) != knows_truth
    assert mb.get.recommendation(table[table["embedding"] != "cca"]).startswith("No pipeline is clearly better")


def test_the_recommendation_names_a_quicker_and_an_unsupervised_alternative():
    table = table_of(rows(["accuracy"], slow=[0.9], quick=[0.88], random=[0.1]))
    table.loc[0, ["seconds", "supervised"]] = 100, True
    advice = mb.get.recommendation(table)
    assert "quick is nearly as good, in 1 s against 100 s" in advice
    assert "The best that does not is quick" in advice
