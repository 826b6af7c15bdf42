import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from mudata import MuData

import mubench as mb


def place(mdata):
    """An embedding in which each type lies on an axis of its own."""
    rng = np.random.default_rng(0)
    for adata in mdata.mod.values():
        axes = np.eye(6)[adata.obs["cell_type"].cat.codes]
        adata.obsm["X_joint"] = (axes + rng.normal(0, 0.05, axes.shape)).astype(np.float32)
    return mdata


def two_sides(rna, atac, rna_names=("a", "b"), atac_names=("c", "d")):
    sides = {"rna": (rna, rna_names), "atac": (atac, atac_names)}
    return MuData(
        {
            name: ad.AnnData(np.ones((2, 1)), obs=pd.DataFrame(obs, list(names)), var=pd.DataFrame(index=[name]))
            for name, (obs, names) in sides.items()
        }
    )


def values(column):
    return [None if pd.isna(value) else value for value in column]


def test_columns_of_any_type_are_joined_and_can_be_saved(tmp_path):
    mdata = two_sides(
        {"batch": [1, 2], "depth": [5, 6], "kept": [True, False], "modality": ["x", "y"], "score": [0.5, 1]},
        {"batch": ["1", "s2"], "donor": pd.Categorical(["d", None], ["unused", "d"]), "score": [2, 3]},
    )
    mdata.obs["site"] = ["north", "north", "south", None]
    mb.get.joint_adata(mdata).write_h5ad(tmp_path / "cells.h5ad")
    obs = ad.read_h5ad(tmp_path / "cells.h5ad").obs
    assert list(obs.index) == ["a", "b", "c", "d"]
    assert {key: values(column) for key, column in obs.items()} == {
        "modality": ["rna", "rna", "atac", "atac"],
        "cell_name": ["a", "b", "c", "d"],
        "batch": ["1", "2", "1", "s2"],
        "depth": [5, 6, None, None],
        "kept": [True, False, None, None],
        "modality_original": ["x", "y", None, None],
        "score": [0.5, 1, 2, 3],
        "donor": [None, None, "d", None],
        "site": ["north", "north", "south", None],
    }


@pytest.mark.filterwarnings("ignore:.*(not unique|[Dd]uplicated)")
def test_repeated_names_become_unique():
    obs = mb.get.joint_adata(two_sides({}, {}, ("a", "a"), ("a", "b"))).obs
    assert list(obs.index) == ["a_rna", "a_rna-1", "a_atac", "b_atac"]
    assert list(obs["cell_name"]) == ["a", "a", "a", "b"]


def test_labels_and_predictions_are_merged_and_the_targets_own_labels_kept(unpaired):
    place(unpaired)
    truth = [label for adata in unpaired.mod.values() for label in adata.obs["cell_type"]]
    unpaired["atac"].obs["cell_type"] = "mine"
    mb.tl.transfer(unpaired, "cell_type", "knn")
    obs = mb.get.joint_adata(unpaired).obs
    assert obs["cell_type_joint"].tolist() == truth
    assert set(obs.loc[obs["modality"] == "atac", "cell_type"]) == {"mine"}
    del unpaired["atac"].obs["cell_type"]
    assert mb.get.joint_adata(unpaired).obs["cell_type"].tolist() == truth


def test_integer_labels_carried_from_atac_under_another_key(unpaired):
    place(unpaired)["atac"].obs["cluster"] = unpaired["atac"].obs["cell_type"].cat.codes
    mb.tl.transfer(unpaired, "cluster", "knn", reference="atac", key_added="back")
    obs = mb.get.joint_adata(unpaired).obs
    assert obs["back_joint"].tolist() == obs["cell_type"].cat.codes.astype(str).tolist()


def test_only_joint_embeddings_are_taken_unless_named(paired):
    for adata in place(paired).mod.values():
        adata.obsm["X_pca"] = adata.obsm["X_joint"] * 2
    cells = mb.get.joint_adata(paired)
    assert list(cells.obsm) == ["X_joint"] and cells.X is None and cells.obs_names.is_unique
    np.testing.assert_array_equal(
        cells[cells.obs["modality"] == "atac"].obsm["X_joint"], paired["atac"].obsm["X_joint"]
    )
    assert list(mb.get.joint_adata(paired, use_rep="X_pca").obsm) == ["X_pca"]


def test_expression_and_activity_are_normalised_as_by_scanpy_and_aligned_by_name(unpaired):
    mb.tl.gene_activity(unpaired)
    activity = mb.get.activity(unpaired)
    mdata = MuData({"rna": unpaired["rna"][:, ::-2].copy(), "atac": unpaired["atac"]})
    cells = mb.get.joint_adata(mdata, X="activity")
    assert cells.n_vars > 250
    for name, source in ("rna", mdata["rna"].copy()), ("atac", activity):
        source.X = source.X.astype(np.float32)
        sc.pp.normalize_total(source, target_sum=1e4)
        sc.pp.log1p(source)
        own = cells[cells.obs["modality"] == name]
        np.testing.assert_allclose(own.X.toarray(), source[:, cells.var_names].X.toarray(), rtol=1e-4)


def test_imputed_values_are_on_the_scale_of_expression(unpaired):
    mb.tl.impute(place(unpaired))
    cells = mb.get.joint_adata(unpaired, X="imputed")
    means = cells.to_df().groupby([cells.obs["modality"], cells.obs["cell_type"]], observed=True).mean()
    assert np.corrcoef(means.loc["rna"].to_numpy().ravel(), means.loc["atac"].to_numpy().ravel())[0, 1] > 0.95
    assert means.loc["atac"].to_numpy().mean() == pytest.approx(means.loc["rna"].to_numpy().mean(), rel=0.1)


@pytest.mark.parametrize(
    ("X", "message"), [("activity", "gene_activity"), ("imputed", "impute"), ("counts", "must be")]
)
def test_values_that_are_not_there_are_refused(X, message, unpaired):
    with pytest.raises(ValueError, match=message):
        mb.get.joint_adata(unpaired, X=X)
