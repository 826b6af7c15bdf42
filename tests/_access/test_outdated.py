"""Results of a replaced embedding do not pass for the new one's, and are not lost."""

import numpy as np
import pytest

import mubench as mb


def analyse(mdata, use_rep):
    mb.tl.ot_transfer(mdata, "cell_type", use_rep=use_rep)
    mb.tl.joint_leiden(mdata, use_rep=use_rep)
    mb.tl.joint_umap(mdata, use_rep=use_rep, n_epochs=5)


def outdated(keys):
    return {key.replace("outdated_", "") for key in keys if "outdated_" in key}


@pytest.fixture(scope="module")
def cells():
    return mb.datasets.simulate_multiome(200)


def test_results_move_with_their_edits_and_the_users_own_stay(cells, caplog):
    mdata = mb.pp.unpair(cells)
    atac = mdata["atac"]
    mb.tl.unpaired_embed(mdata)
    analyse(mdata, "X_joint")
    mb.tl.diagnose(mdata)
    mb.tl.impute(mdata, "GENE1")
    mb.tl.harmonize_labels(mdata, "cell_type", resolution=1, other_resolutions=[0.5])
    mb.tl.transfer(mdata, "cell_type", "knn", use_rep="X_joint_umap", key_added="flat")
    mb.tl.link_peaks(mdata, "cell_type", atac_label_key="cell_type")
    atac.obs["cell_type_pred"] = "corrected"
    atac.obs["diagnosis"] = atac.obs["joint_leiden_named"] = "mine"
    layout = atac.obsm["X_joint_umap"]

    mb.tl.unpaired_embed(mdata)
    assert not outdated(mdata.uns)
    mb.tl.unpaired_embed(mdata, rng=1)

    labels = {f"{stem}_{part}" for stem in ("cell_type", "flat") for part in ("best", "pred", "confidence")}
    clusters = {"joint_leiden", *(f"cell_type_harmonized{part}" for part in ("", "_cluster", "_share", "_0.5"))}
    assert outdated(atac.obs) == labels | clusters
    assert set(atac.obs) - {f"outdated_{key}" for key in labels | clusters} == {
        *("cell_type", "batch", "pair_id", "diagnosis", "joint_leiden_named")
    }
    assert {"joint_leiden", "atac:cell_type_pred"} <= outdated(mdata.obs) - set(mdata.obs)
    assert outdated(atac.obsm) == {"X_joint_umap", "imputed", "cell_type_proba", "flat_proba"}
    assert "peak_links" in mdata.uns and "diagnosis" not in mdata.uns and "X_joint_umap" not in mdata.obsm
    assert set(atac.obs["outdated_cell_type_pred"]) == {"corrected"}
    np.testing.assert_array_equal(atac.obsm["outdated_X_joint_umap"], layout)
    assert list(mb.get.imputed(mdata, key="outdated_imputed").var_names) == ["GENE1"]
    assert "'cell_type_transfer'" in caplog.text

    analyse(mdata, "X_joint")
    mb.tl.unpaired_embed(mdata)
    assert atac.obs.columns.is_unique and not outdated(atac.obs) & set(atac.obs)
    assert "corrected" not in set(atac.obs["outdated_cell_type_pred"])
    assert not any("outdated_outdated" in key for key in mdata.uns)


@pytest.mark.parametrize("task", ["paired", "mosaic"])
def test_other_embeddings_do_the_same(cells, task):
    mdata = cells.copy() if task == "paired" else mb.pp.partly_unpair(cells)
    embed = getattr(mb.tl, f"{task}_embed")
    embed(mdata)
    analyse(mdata, f"X_{task}")
    embed(mdata)
    assert not outdated(mdata.uns)
    embed(mdata, batch_key="batch")
    assert outdated(mdata.uns) - set(mdata.uns) == {"cell_type_transfer", "joint_leiden", f"X_{task}_umap"}


def test_analyses_of_replaced_factors_move_too():
    mdata = mb.datasets.simulate_bulk(60)
    mb.tl.factorize(mdata, n_factors=2)
    mb.tl.survival(mdata, "mcia", n_permutations=9)
    mb.tl.survival(mdata, "cluster", n_permutations=9)
    mdata.uns["mcia_clinical"] = "mine"
    mb.tl.factorize(mdata, n_factors=2)
    assert not outdated(mdata.uns)
    mb.tl.factorize(mdata, n_factors=3)
    assert outdated(mdata.uns) - set(mdata.uns) == {"mcia_survival"}
    assert "cluster_survival" in mdata.uns and mdata.uns["mcia_clinical"] == "mine"
