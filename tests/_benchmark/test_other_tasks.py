import mudata as md
import numpy as np
import pandas as pd
import pytest

import mubench as mb
from mubench._benchmark.overview import overview
from mubench.methods._registry import _methods

QUICK = ["foscttm", "accuracy", "pooled_silhouette", "label_silhouette"]


@pytest.fixture(scope="module")
def together():
    mdata = mb.datasets.simulate_multiome(400)
    mb.tl.benchmark(
        mdata,
        task=["unpaired", "mosaic", "paired"],
        embeddings=["linked_ot", "bridge", "multi_spectral"],
        transfers=["knn"],
        label_key="cell_type",
        metrics=QUICK,
        scenarios={"paired_share": [0.5]},
        keep_embeddings=True,
    )
    return mdata


def test_three_tasks_stand_in_one_table(together, tmp_path):
    together.write(tmp_path / "saved.h5mu")
    table = mb.get.benchmark(md.read_h5mu(tmp_path / "saved.h5mu"))
    assert table["status"].eq("ok").all()
    methods = table[~table["control"]].groupby("task")["embedding"].unique().map(list).to_dict()
    assert methods == {"unpaired": ["linked_ot"], "mosaic": ["linked_ot", "bridge"], "paired": ["multi_spectral"]}
    assert table.loc[table["scenario"] == "paired_share", "task"].eq("mosaic").all()
    text = overview(table[table["scenario"] == "none"], "embedding", "balanced").text
    assert {"decay + linked_ot", "decay + linked_ot(mosaic)"} < set(text.index)
    assert text.loc["multi_spectral", "foscttm"] == text.loc["bridge(mosaic)", "label_silhouette"] == "–"
    assert text["pooled_silhouette"].ne("–").all()


def test_plots_and_report_take_them(together, tmp_path):
    assert len(mb.pl.benchmark_radar(together).lines) == 4
    assert "multi_spectral" in " ".join(text.get_text() for text in mb.pl.benchmark_heatmap(together).get_yticklabels())
    curves = [line.get_xdata().tolist() for line in mb.pl.benchmark_scenarios(together, "foscttm").lines]
    assert [0.2, 0.5] in curves
    mb.io.write_benchmark_report(together, tmp_path / "report.html")


def test_a_kept_embedding_is_in_the_users_order(together):
    table = mb.get.benchmark(together).query("embedding == 'multi_spectral' and metric == 'pooled_silhouette'")
    kept = together.obsm["X_benchmark_multi_spectral"]
    assert mb.metrics.pooled_silhouette(kept, together["rna"].obs["cell_type"]) == pytest.approx(table["value"].item())


def test_a_mosaic_method_gains_nothing_from_the_pairs_it_is_told(paired):
    told = []

    @mb.methods.register("mosaic", "memoriser")
    def memoriser(data, rng):
        told.append(len(data.pairs))
        rna, atac = (rng.normal(size=(side.n_cells, 5)) for side in (data.profiles.rna, data.profiles.atac))
        atac[:] = rna  # right for all, were the rows in paired order
        atac[data.pairs[:, 1]] = rna[data.pairs[:, 0]]
        return mb.methods.Embedding(rna, atac)

    try:
        mb.tl.benchmark(
            paired, task="mosaic", embeddings=memoriser, transfers=[], metrics=["foscttm"], paired_share=0.5
        )
    finally:
        del _methods["mosaic", "memoriser"]
    assert told == [300]
    assert mb.get.benchmark(paired).query("embedding == 'memoriser'")["value"].item() == pytest.approx(0.5, abs=0.06)


def test_the_batch_task_ranks_a_correction_above_none():
    rna = mb.datasets.simulate_multiome(300, batch_effect=0.6)["rna"]
    names = ["label_silhouette", "ilisi", "pcr_comparison"]
    mb.tl.benchmark(rna, embeddings=["harmony"], batch_key="batch", label_key="cell_type", metrics=names)
    values = mb.get.benchmark(rna).pivot(index="embedding", columns="metric", values="value")
    ranking = mb.get.ranking(rna, scheme="scib")
    assert ranking.index.tolist() == ["harmony", "unintegrated", "random"]
    total = 0.6 * values["label_silhouette"] + 0.2 * (values["ilisi"] + values["pcr_comparison"])
    np.testing.assert_allclose(ranking["score"], total[ranking.index])

    mb.tl.batch_embed(rna, "batch")
    mb.tl.evaluate(rna, batch_key="batch", label_key="cell_type", metrics=names)
    found = mb.get.evaluation(rna).query("embedding == 'X_batch' and metric == 'label_silhouette'")["value"].item()
    assert found == pytest.approx(mb.metrics.pooled_silhouette(rna.obsm["X_batch"], rna.obs["cell_type"]))


def test_the_command_takes_a_task(paired, tmp_path):
    from mubench._cli.benchmark import benchmark

    paired.write(tmp_path / "cells.h5mu")
    options = {"task": ["mosaic"], "embedding": ["bridge"], "transfer": ["knn"], "label_key": "cell_type"}
    benchmark([tmp_path / "cells.h5mu"], out=tmp_path / "scores.csv", paired_share=0.4, **options)
    assert pd.read_csv(tmp_path / "scores.csv")[["task", "level"]].drop_duplicates().to_numpy().tolist() == [
        ["mosaic", 0.4]
    ]


def test_evaluate_scores_each_embedding_by_its_recorded_task(paired):
    mb.tl.paired_embed(paired)
    mb.tl.unpaired_embed(paired)
    mb.tl.evaluate(paired, ["X_paired", "X_joint"], label_key="cell_type", metrics=[*QUICK, "ilisi"])
    metrics = mb.get.evaluation(paired).groupby("embedding")["metric"].agg(set)
    assert metrics["X_paired"] == {"pooled_silhouette", "label_silhouette"}
    assert "foscttm" in metrics["X_joint"]
    assert "batch_key" in paired.uns["evaluation"]["left_out"]["ilisi"]


def test_evaluate_leaves_out_the_known_pairs_of_a_mosaic(paired):
    mdata = mb.pp.partly_unpair(paired, 0.5)
    mb.tl.mosaic_embed(mdata, "bridge")
    mb.tl.evaluate(mdata, "X_mosaic", metrics=["foscttm"], label_key="cell_type")
    alone = (adata[~adata.obs_names.str.startswith("paired")] for adata in mdata.mod.values())
    x, y = (adata.obsm["X_mosaic"][np.argsort(adata.obs["pair_id"].to_numpy(str))] for adata in alone)
    assert mb.get.evaluation(mdata)["value"].iloc[0] == pytest.approx(mb.metrics.foscttm(x, y))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "vertical"}, "`task=` takes"),
        ({"task": ["batch", "paired"]}, "alone"),
        ({"embeddings": ["wnn"]}, "task='paired'"),
        ({"task": ["paired", "mosaic"], "embeddings": ["wnn"]}, "is a mosaic method"),
        ({"task": "paired", "transfers": ["ot"]}, "no use for `transfers=`"),
        ({"task": "paired", "metrics": ["foscttm"]}, "`metrics=` takes"),
        ({"task": "paired", "batch_key": "cell_type", "label_key": "cell_type"}, "by which they are scored"),
        ({"task": "batch", "modalities": "rna"}, "needs `batch_key=`"),
        ({"task": "mosaic", "paired_share": 0.001}, "at least 5 shared cells"),
        ({"task": "mosaic", "paired": False}, "there are 0"),
        ({"scenarios": "paired_share"}, "task='mosaic'"),
    ],
)
def test_bad_options_are_refused(paired, options, message):
    with pytest.raises(ValueError, match=message):
        mb.tl.benchmark(paired, **options)
    assert "benchmark" not in paired.uns
