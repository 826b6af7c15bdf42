"""Our results work in scanpy and muon on 10,000 cells. From 8,192 on, scanpy takes another neighbour search."""

import matplotlib.pyplot as plt
import muon as mu
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from sklearn.metrics import adjusted_rand_score

import mubench as mb

N_CELLS = 10_000


@pytest.fixture(scope="module")
def integrated():
    sizes = {"n_genes": 150, "n_peaks": 450, "rna_depth": 500, "atac_depth": 400}
    mdata = mb.pp.unpair(mb.datasets.simulate_multiome(N_CELLS // 2, n_types=4, n_batches=1, **sizes))
    mb.tl.gene_activity(mdata)
    mb.tl.feature_graph(mdata)
    mb.tl.unpaired_embed(mdata)
    mb.tl.ot_transfer(mdata, "cell_type")
    mb.tl.joint_leiden(mdata, 0.1)
    mb.tl.joint_umap(mdata, n_epochs=20)
    mb.tl.impute(mdata, ["GENE1", "GENE2"])
    mb.tl.link_peaks(mdata)
    return mdata


def drawn(ax):
    return np.vstack([np.asarray(points.get_offsets()) for points in ax.collections]).reshape(-1, 2)


def test_scanpy_clusters_and_draws_the_joint_cells(integrated):
    cells = mb.get.joint_adata(integrated, X="imputed")
    sc.pp.neighbors(cells, use_rep="X_joint")
    rows, columns = cells.obsp["connectivities"].nonzero()
    types, modalities = (cells.obs[key].cat.codes.to_numpy() for key in ("cell_type", "modality"))
    assert (types[rows] == types[columns]).mean() > 0.95
    assert (modalities[rows] != modalities[columns]).mean() > 0.25

    sc.tl.leiden(cells, resolution=0.1, flavor="igraph", n_iterations=2, directed=False)
    assert adjusted_rand_score(types, cells.obs["leiden"]) > 0.9
    sc.tl.umap(cells, maxiter=11, init_pos="X_joint_umap")
    for color in "cell_type_joint", "modality", "cell_type_confidence", "joint_leiden", "GENE1":
        assert len(drawn(sc.pl.umap(cells, color=color, show=False))) == N_CELLS


def test_scanpy_takes_the_mudata_and_one_modality(integrated):
    for data in integrated.copy(), integrated["atac"].copy():
        sc.pp.neighbors(data, use_rep="X_joint")
        assert data.obsp["connectivities"].shape == (data.n_obs, data.n_obs)


@pytest.mark.parametrize(
    ("basis", "color", "n_cells"),
    [
        ("X_joint_umap", "joint_leiden", N_CELLS),
        ("X_joint_umap", "atac:cell_type_pred", N_CELLS),
        ("joint_umap", "atac:cell_type_confidence", N_CELLS),
        ("X_joint_umap", "GENE1", N_CELLS),
        ("atac:X_joint_umap", "atac:cell_type_pred", N_CELLS // 2),
    ],
)
def test_muon_draws_the_layout(integrated, basis, color, n_cells):
    ax = plt.figure().add_subplot()
    mu.pl.embedding(integrated.copy(), basis, color=color, ax=ax, show=False)
    assert len(drawn(ax)) == n_cells
    assert np.isin(drawn(ax), integrated.obsm["X_joint_umap"]).all()


def every_third(names):
    return np.arange(len(names)) % 3 > 0


def filter_all_cells(mdata):
    mu.pp.filter_obs(mdata, every_third(mdata.obs_names))


def filter_confident_cells(mdata):
    least = mdata["atac"].obs["cell_type_confidence"].quantile(0.2)
    mu.pp.filter_obs(mdata["atac"], "cell_type_confidence", lambda confidence: confidence >= least)


def filter_cells_and_update(mdata):
    for adata in mdata.mod.values():
        mu.pp.filter_obs(adata, every_third(adata.obs_names))
    mdata.update()


def filter_features_and_update(mdata):
    for adata in mdata.mod.values():
        mu.pp.filter_var(adata, np.arange(adata.n_vars) % 5 != 4)
    mdata.update()


def shuffled_slice(mdata):
    return mdata[np.random.default_rng(0).permutation(N_CELLS)[:7000]].copy()


@pytest.mark.parametrize(
    "change",
    [filter_all_cells, filter_confident_cells, filter_cells_and_update, filter_features_and_update, shuffled_slice],
)
def test_results_stay_with_their_cells_and_features_and_later_steps_run(integrated, change):
    mdata = integrated.copy()
    mdata = change(mdata) or mdata
    rna, atac = mdata["rna"], mdata["atac"]
    assert rna.n_obs + atac.n_obs + rna.n_vars < N_CELLS + integrated["rna"].n_vars

    cells = mb.get.joint_adata(mdata)
    whole = mb.get.joint_adata(integrated)[cells.obs_names]
    for key in "X_joint", "X_joint_umap":
        np.testing.assert_array_equal(cells.obsm[key], whole.obsm[key])
    for key in "cell_type_joint", "joint_leiden":
        assert list(cells.obs[key]) == list(whole.obs[key])
    for read in mb.get.activity, mb.get.imputed:
        pd.testing.assert_frame_equal(read(mdata).to_df(), read(integrated).to_df().loc[atac.obs_names])
    for read in mb.get.peak_links, mb.get.feature_graph:
        links = read(integrated).astype({"peak": str, "gene": str})
        kept = links[links["peak"].isin(atac.var_names) & links["gene"].isin(rna.var_names)]
        assert read(mdata)[["peak", "gene"]].to_numpy().tolist() == kept[["peak", "gene"]].to_numpy().tolist() != []

    mb.tl.transfer(mdata, "cell_type", "knn", key_added="again")
    assert (atac.obs["again_pred"].astype(str) == atac.obs["cell_type"].astype(str)).mean() > 0.9
    for key in "again_pred", "cell_type_pred":
        assert list(mdata.obs.loc[atac.obs_names, f"atac:{key}"]) == list(atac.obs[key])
    np.testing.assert_array_equal(
        mdata.obsm["X_joint_umap"], integrated.obsm["X_joint_umap"][integrated.obs_names.get_indexer(mdata.obs_names)]
    )
    assert len(drawn(mu.pl.embedding(mdata, "X_joint_umap", color="joint_leiden", show=False))) == cells.n_obs
