"""What changes for very many cells, with the limits lowered."""

import matplotlib.pyplot as plt
import mudata as md
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier

import mubench as mb
from mubench._access import given, modality, stream
from mubench._math import landmarks
from mubench.metrics import _sampling
from mubench.pl._drawn import drawn_cells
from mubench.tl import _diagnose


@pytest.fixture
def planted(monkeypatch):
    """3,000 cells a side, of which 1,500 in all are landmarks; the last type has 1% of the cells."""
    monkeypatch.setattr(landmarks, "MOST_LANDMARKS", 1500)
    rng, types, sides = np.random.default_rng(0), np.repeat([0, 1, 2, 3], [1500, 1000, 470, 30]), {}
    for name in ("rna", "atac"):
        obs = pd.DataFrame({"cell_type": pd.Categorical(types.astype(str))}, [f"{name}{i}" for i in range(3000)])
        sides[name] = AnnData(obs=obs, obsm={"X_joint": 10 * np.eye(20)[types] + rng.normal(size=(3000, 20))})
    return md.MuData(sides), np.tile(types, 2)


@pytest.fixture(scope="module")
def integrated():
    mdata = mb.pp.unpair(mb.datasets.simulate_multiome(700))
    mb.tl.unpaired_embed(mdata)
    return mdata


@pytest.fixture
def on_disk(integrated, tmp_path, monkeypatch):
    """The same, backed, and any attempt to read a whole matrix fails."""
    integrated.write_h5mu(tmp_path / "cells.h5mu")
    monkeypatch.setattr(modality, "PROBED_ABOVE", 300)
    monkeypatch.setattr(stream, "_PROBED_RUNS", 2)
    monkeypatch.setattr(stream.AssayStream, "load", lambda _: pytest.fail("A whole matrix was read."))
    backed = md.read_h5mu(tmp_path / "cells.h5mu", backed="r")
    yield backed
    backed.file.close()


def test_cells_that_were_not_laid_out_join_their_type(planted):
    mdata, types = planted
    mb.tl.joint_umap(mdata, n_epochs=100)
    layout = mdata.obsm["X_joint_umap"]
    assert mdata.uns["X_joint_umap"]["n_fitted"] == 1500
    assert len(np.unique(layout, axis=0)) == 6000
    guesses = KNeighborsClassifier(5).fit(layout[::2], types[::2]).predict(layout[1::2])
    np.testing.assert_array_equal(guesses, types[1::2])


def test_cells_that_were_not_clustered_join_their_type(planted):
    mdata, types = planted
    mb.tl.joint_leiden(mdata, 0.1)
    assert mdata.uns["joint_leiden"]["n_fitted"] == 1500
    assert adjusted_rand_score(types, mb.get.joint_adata(mdata).obs["joint_leiden"]) == 1


def test_a_figure_keeps_a_rare_label_in_view(planted):
    labels = pd.Series(np.repeat(["common", "rare"], [99_980, 20]))
    rows = drawn_cells(len(labels), 1000, [labels], np.random.default_rng(0))
    assert (len(set(rows)), (labels[rows] == "rare").sum()) == (1000, 20)
    ax = mb.pl.joint_embedding(planted[0], "cell_type", basis="X_joint", max_cells=40)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list("0123")
    plt.close(ax.figure)


def test_a_diagnosis_of_a_sample_says_so(integrated, on_disk, monkeypatch):
    monkeypatch.setattr(_diagnose, "_MOST_CELLS", 500)
    mb.tl.diagnose(on_disk)
    result = on_disk.uns["diagnosis"]
    assert (result["verdict"], result["n_sampled"]) == ("good", 1000)
    assert all(0 < result["standard_error"][name] < 0.05 for name in ("score", "agreement"))


def test_joint_values_are_read_in_blocks(integrated, request):
    in_memory = integrated.copy()
    mb.tl.gene_activity(in_memory)
    expected = mb.get.joint_adata(in_memory, X="activity").X
    backed = request.getfixturevalue("on_disk")
    backed["atac"].obsm["gene_activity"] = in_memory["atac"].obsm["gene_activity"]
    backed["atac"].uns["gene_activity"] = in_memory["atac"].uns["gene_activity"]
    assert (expected != mb.get.joint_adata(backed, X="activity").X).nnz == 0


@pytest.mark.parametrize("label_key", ["cell_type", None])
def test_a_sampled_evaluation_agrees_and_says_so_everywhere(integrated, request, monkeypatch, tmp_path, label_key):
    means = ["foscttm", "alignment_score", *(["silhouette_atac", "mean_average_precision"] if label_key else [])]
    names = [*means, "graph_connectivity", "gini_rna", "neighbor_conservation", "accuracy"]
    options = {"label_key": label_key, "metrics": names, "transfer": "knn"}
    exact = mb.get.evaluation(mb.tl.evaluate(integrated, copy=True, **options)).set_index(["embedding", "metric"])
    assert not exact["n_sampled"].any()
    for name, value in {"MOST_EXACT": 600, "N_SCORED": 150, "SUBSET_SIZE": 400}.items():
        monkeypatch.setattr(_sampling, name, value)
    monkeypatch.setattr(given, "_MOST_HELD", 500)
    mb.tl.evaluate(backed := request.getfixturevalue("on_disk"), **options)
    table = mb.get.evaluation(backed).set_index(["embedding", "metric"])
    assert table["status"].eq("ok").all()
    assert table["n_sampled"].gt(0).tolist() == [name != "accuracy" for _, name in table.index]
    misses = (table["value"] - exact["value"]).abs()
    assert (misses < 3.5 * table["standard_error"]).loc[["X_joint", "random"], means].all()
    assert misses["unintegrated"][means].max() < 0.05
    assert misses["X_joint", "neighbor_conservation"] < 0.05

    ax = mb.pl.benchmark_heatmap(backed, key="evaluation")
    titles = [text.get_text() for text in ax.get_xticklabels()]
    plt.close(ax.figure)
    assert "Accuracy" in titles
    assert any(title.startswith("FOSCTTM ↓ (sampled, ±0.0") for title in titles)
    assert "(sampled, ±" in mb.get.recommendation(backed, key="evaluation")


def test_the_paired_task_is_sampled(planted, monkeypatch):
    monkeypatch.setattr(_sampling, "MOST_EXACT", 600)
    monkeypatch.setattr(_sampling, "SUBSET_SIZE", 300)
    cells = planted[0]["rna"]
    mdata = md.MuData({"rna": cells, "atac": cells.copy()})
    mdata.obsm["X_paired"] = cells.obsm["X_joint"]
    mb.tl.evaluate(mdata, task="paired", label_key="cell_type", metrics=["cluster_nmi", "label_silhouette"])
    table = mb.get.evaluation(mdata).set_index(["embedding", "metric"])
    assert table["n_sampled"].between(300, 330).all()
    assert table["value"]["X_paired", "cluster_nmi"] > 0.95 > 0.2 > table["value"]["random", "cluster_nmi"]


def test_a_table_without_the_sampling_columns_still_opens(integrated):
    table = mb.get.evaluation(mb.tl.evaluate(integrated, metrics=["foscttm"], copy=True))
    pd.testing.assert_frame_equal(
        mb.get.benchmark(table.drop(columns=["n_sampled", "standard_error"]))[table.columns], table
    )
