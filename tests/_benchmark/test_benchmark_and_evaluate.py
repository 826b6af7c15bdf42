import mudata as md
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from sklearn.metrics import silhouette_samples

import mubench as mb
from mubench._benchmark.unpaired.grid import build_grid
from mubench.methods import Embedding, register

ONE = {"embeddings": "cca", "transfers": "knn"}


def values(table, embedding):
    return table[table["embedding"] == embedding].groupby("metric")["value"].first()


def test_on_pbmc_the_order_is_right_and_agrees_with_a_run_by_hand(real, pbmc, score):
    mdata = real("pbmc10k_2000")
    mb.tl.benchmark(mdata, embeddings=["cca", "linked_ot"], transfers="ot", label_key="cell_type")
    for scheme in ("balanced", "ranks", "means"):
        ranking = mb.get.ranking(mdata, scheme=scheme)
        assert ranking["embedding"].tolist()[:2] == ["linked_ot", "cca"]
        assert ranking["control"].tolist() == [False, False, True, True]
    for method in ("cca", "linked_ot"):
        mb.tl.unpaired_embed(pbmc, method)
        mb.tl.ot_transfer(pbmc, "cell_type")
        obs, found = pbmc["atac"].obs, values(mb.get.benchmark(mdata), method)
        assert found["foscttm"] == pytest.approx(score(pbmc)["foscttm"], abs=0.004)
        right = obs["cell_type_best"].astype(str) == obs["cell_type"].astype(str)
        assert found["accuracy"] == pytest.approx(right.mean(), abs=0.02)


def test_the_table_is_the_metrics_of_the_kept_embedding(small):
    mb.tl.benchmark(small, **ONE, label_key="cell_type", keep_embeddings=True)
    found, types = values(mb.get.benchmark(small), "cca"), small["rna"].obs["cell_type"].to_numpy(str)
    x, y = (small[name].obsm["X_benchmark_signac_cca"] for name in ("rna", "atac"))
    mb.tl.transfer(small, "cell_type", "knn", use_rep="X_benchmark_signac_cca")
    mb.tl.gene_activity(small)
    activity = mb.get.activity(small)
    genes = small["rna"].var_names.intersection(activity.var_names[np.ravel(activity.X.sum(axis=0)) > 0])
    pooled, both, widths = np.vstack([x, y]), np.tile(types, 2), silhouette_samples(y, types)
    expected = {
        "foscttm": mb.metrics.foscttm(x, y),
        "mnn_share": mb.metrics.mnn_share(x, y),
        "contrastive_similarity": mb.metrics.contrastive_similarity(x, y),
        "neighborhood_overlap": mb.metrics.neighborhood_overlap(x, y),
        "graph_connectivity": mb.metrics.graph_connectivity(pooled, both),
        "alignment_score": mb.metrics.alignment_score(pooled, np.arange(400) < 200),
        "mean_average_precision": mb.metrics.mean_average_precision(pooled, both),
        "gini_rna": mb.metrics.gini(mb.metrics.neighbor_use(x, y)),
        "silhouette_atac": pd.Series(widths).groupby(types).mean().mean(),
        "accuracy": (small["atac"].obs["cell_type_best"].to_numpy(str) == types).mean(),
        "activity_correlation": mb.metrics.activity_correlation(small["rna"][:, genes].X, activity[:, genes].X),
    }
    assert found[list(expected)].to_dict() == pytest.approx(expected, abs=1e-5)

    mb.tl.evaluate(small, "X_benchmark_signac_cca", label_key="cell_type", transfer="knn")
    evaluated = values(mb.get.evaluation(small), "X_benchmark_signac_cca")
    exact = evaluated.index.drop(["cluster_nmi", "neighbor_conservation"])  # these two draw random numbers
    assert evaluated[exact].to_dict() == pytest.approx(found[exact].to_dict(), abs=1e-6)


def test_it_repeats_changes_only_uns_and_survives_a_csv(small, tmp_path):
    before = small.copy()
    copied = mb.tl.benchmark(small, **ONE, n_seeds=2, rng=5, copy=True)
    assert "benchmark" not in small.uns
    mb.tl.benchmark(small, **ONE, n_seeds=2, rng=5)
    table = mb.get.benchmark(small)
    assert table["value"].equals(mb.get.benchmark(copied)["value"])
    assert set(table["seed"]) == {5, 6}
    assert mb.get.ranking(small).loc["random + knn", "spread"] > 0
    for name in ("rna", "atac"):
        assert (small[name].X != before[name].X).nnz == 0
        assert small[name].obs.equals(before[name].obs)
        assert not small[name].obsm
    mb.io.write_csv(table, tmp_path / "saved.csv")
    assert mb.get.recommendation(pd.read_csv(tmp_path / "saved.csv")) == mb.get.recommendation(small)


def test_without_labels_rna_clusters_are_the_truth(small):
    mb.tl.benchmark(small, embeddings="linked_ot", transfers="ot", metrics=["accuracy"])
    types = small.uns["benchmark"]["cell_types"]
    assert types["type"].iloc[0] == "cluster 0"
    assert types["rna"].equals(types["atac"])
    accuracy = mb.get.benchmark(small).set_index("embedding")["value"]
    assert accuracy["linked_ot"] > 0.8 > 0.6 > accuracy["random"]


def test_unpaired_data_gets_the_metrics_that_need_no_pairs(small):
    mdata = md.MuData({"rna": small["rna"][:110].copy(), "atac": small["atac"][105:].copy()})
    mdata.uns = small.uns
    mb.tl.benchmark(mdata, **ONE, label_key="cell_type")
    table, needs = mb.get.benchmark(mdata), mb.metrics.available().set_index("name")["needs"]
    assert table["status"].eq("ok").all()
    assert {"accuracy", "alignment_score", "gini_atac"} <= set(table["metric"])
    assert not any("pairs" in needs[name] for name in table["metric"])
    assert mdata.uns["benchmark"]["left_out"]["foscttm"] == "It needs the true pairs."
    mb.tl.benchmark(mdata, **ONE, paired=True)
    assert "foscttm" in set(mb.get.benchmark(mdata)["metric"])


def test_scenarios_change_what_they_say(small):
    seen = []

    @register("unpaired", "watch", needs=["labels"])
    def watch(data, rng):
        seen.append((data.rna.n_cells, data.atac.n_cells, data.atac.values.sum(), data.labels.max() + 1))
        return Embedding(*(rng.normal(size=(side.n_cells, 2)) for side in (data.rna, data.atac)))

    levels = {"fewer_cells": 0.3, "lower_depth": [0.5], "skewed": [0.2], "missing_type": [1]}
    metrics = ["foscttm", "accuracy", "unknown_recall", "neighborhood_overlap"]
    mb.tl.benchmark(small, embeddings=["watch", "cca"], label_key="cell_type", scenarios=levels, metrics=metrics)
    plain, fewer, thinner, skewed, lacking = seen
    sizes = small["rna"].obs["cell_type"].value_counts().to_numpy()
    assert (plain[:2], fewer[:2]) == ((200, 200), (200, 60))
    assert thinner[2] / plain[2] == pytest.approx(0.5, abs=0.02)
    assert skewed[1] == np.round(0.2 * sizes[::2]).sum() + sizes[1::2].sum()
    assert (lacking[0], lacking[1], lacking[3]) == (200 - sizes[0], 200, 3)
    table = mb.get.benchmark(small)
    assert table["status"].eq("ok").all()
    assert table["supervised"].equals(table["embedding"] == "watch")
    assert set(table.query("metric == 'unknown_recall'")["scenario"]) == {"missing_type"}
    assert table.query("embedding == 'cca' and metric == 'foscttm'")["value"].max() < 0.4  # pairs stay pairs
    assert table.query("scenario == 'missing_type' and metric == 'accuracy'")["value"].max() <= 1 - sizes[0] / 200


def test_a_simulated_trajectory_is_kept_by_integration_only():
    mdata = mb.datasets.simulate_multiome(500, trajectory=True)
    obs = mdata["rna"].obs
    stages = obs.groupby("cell_type", observed=True)["pseudotime"].mean().sort_values().index
    truth = {"root": obs["pseudotime"].idxmin(), "branch_key": "branch", "lineage": [tuple(stages[:2])]}
    metrics = ["pseudotime_spearman", "pseudotime_pearson", "branch_f1", "lineage_recovery"]
    mb.tl.benchmark(mdata, embeddings="linked_ot", transfers=[], label_key="cell_type", metrics=metrics, **truth)
    table = mb.get.benchmark(mdata)
    found, chance = values(table, "linked_ot"), values(table, "random")
    assert found["pseudotime_spearman"] > 0.7 > 0.2 > chance["pseudotime_spearman"]
    assert found["branch_f1"] > chance["branch_f1"] + 0.1
    assert found["lineage_recovery"] == 1
    assert "parts" in table.query("embedding == 'unintegrated'")["reason"].iloc[0]


def test_the_published_grid_has_180_pipelines_of_42_embeddings():
    grid = build_grid(None, None, None, pipelines=None, preset="published", stored=())
    assert len(grid) == 180
    assert len({(entry.link, entry.embedding) for entry in grid}) == 42
    transfers = pd.Series([entry.transfer.info.name for entry in grid]).value_counts().to_dict()
    assert transfers == {"knn": 42, "leiden": 42, "fused_gw": 42, "figr": 42, "anchors": 12}
    assert (
        len(build_grid(None, None, None, pipelines=[(None, "linked_ot", "ot")], preset="published", stored=())) == 181
    )


def test_each_embedding_takes_the_linkings_that_it_can_use():
    grid = build_grid(
        ["signac", "scdart"], ["linked_ot", "cca", "glue", "mmd_ma"], [], pipelines=None, preset=None, stored=()
    )
    assert [(entry.link and entry.link.choice.name, entry.embedding.info.name) for entry in grid] == [
        *[("signac", "linked_ot"), ("scdart", "linked_ot"), ("signac", "cca"), ("scdart", "glue"), (None, "mmd_ma")]
    ]


def test_a_transfer_that_reads_matrices_gets_the_pipelines_activity_or_the_default():
    grid = build_grid("maestro", ["cca", "glue", "mmd_ma"], "anchors", pipelines=None, preset=None, stored=())
    assert [entry.transfer_link and entry.transfer_link.choice.name for entry in grid] == ["maestro", "signac", None]


def test_every_transfer_runs_after_a_graph_or_an_activity(small):
    transfers = ["knn", "leiden", "fused_gw", "figr", "anchors"]
    small["atac"].X = small["atac"].X.multiply(np.arange(200)[:, None] > 0).tocsr()  # and with an empty cell
    mb.tl.benchmark(
        small, embeddings=["linked_ot", "cca"], transfers=transfers, label_key="cell_type", metrics=["accuracy"]
    )
    assert mb.get.benchmark(small).query("not control")["value"].gt(0.4).all()
    assert set(mb.get.ranking(small, by="transfer").index) == set(transfers)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"embeddings": ["cca", "typo"]}, "no unpaired method"),
        ({"linkings": "stored"}, "is stored"),
        ({"embeddings": []}, "grid is empty"),
        ({"preset": "published", "transfers": "knn"}, "fixed"),
        ({"pipelines": ("signac", "cca", "knn")}, "linking, embedding, transfer"),
        ({"metrics": ["typo"]}, "takes some of"),
        ({"metrics": ["foscttm"], "paired": False}, "true pairs"),
        ({"metrics": ["accuracy"], "transfers": []}, "judges a step"),
        ({"label_key": "typo"}, "typo"),
        ({"scenarios": "typo"}, "Unknown scenarios"),
        ({"scenarios": {"fewer_cells": [10]}}, "shares"),
        ({"scenarios": "skewed", "paired": False}, "ATAC cells' types"),
        ({"n_seeds": 0}, "n_seeds"),
        ({"timeout": -1}, "timeout"),
        ({"root": "typo"}, "root"),
        ({"cache": __file__}, "as the cache"),
    ],
)
def test_bad_options_are_refused(small, options, message):
    with pytest.raises(ValueError, match=message):
        mb.tl.benchmark(small, **options)
    assert "benchmark" not in small.uns


def test_depth_is_not_lowered_behind_a_stored_activity(small):
    mb.tl.gene_activity(small)
    with pytest.raises(ValueError, match="full depth"):
        mb.tl.benchmark(small, **ONE, scenarios="lower_depth")


def test_evaluate_needs_embeddings_only_and_matches_cells_by_name():
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"type": np.repeat(["a", "b", None], 20)}, index=[f"cell{i}" for i in range(60)])
    points = rng.normal(size=(60, 4)) + 9 * np.eye(4)[np.arange(60) // 20]
    rna = AnnData(obs=obs, obsm={"perfect": points, "flat": np.ones((60, 2))})
    atac = rna[rng.permutation(60)].copy()
    del atac.obs["type"]
    mdata = md.MuData({"rna": rna, "atac": atac})
    mb.tl.evaluate(mdata, ["flat", "perfect"], label_key="type")
    table = mb.get.evaluation(mdata)
    assert values(table, "perfect")[["foscttm", "accuracy"]].tolist() == [0, 1]
    assert values(table, "flat")["foscttm"] == pytest.approx(0.5, abs=0.01)
    assert mb.get.ranking(mdata, key="evaluation")["embedding"].iloc[0] == "perfect"
    assert set(table["embedding"]) == {"flat", "perfect", "random"}
    with pytest.raises(ValueError, match="has no `obsm"):
        mb.tl.evaluate(mdata)
