import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

import mubench as mb


@pytest.fixture
def embedded():
    rng = np.random.default_rng(0)
    modalities = {}
    for name, n_cells in ("rna", 150), ("atac", 120):
        types = rng.integers(3, size=n_cells)
        obs = pd.DataFrame({"type": types}, index=[f"{name}{i}" for i in range(n_cells)])
        joint = np.eye(8)[types] + rng.normal(0, 0.1, (n_cells, 8))
        modalities[name] = ad.AnnData(obs=obs, var=pd.DataFrame(index=[name]), obsm={"X_joint": joint})
    return md.MuData(modalities)


def test_types_of_both_modalities_meet_and_are_saved(embedded, tmp_path):
    mb.tl.joint_umap(embedded)
    embedded.write_h5mu(tmp_path / "umap.h5mu")
    saved = md.read_h5mu(tmp_path / "umap.h5mu")
    rna, atac = saved["rna"], saved["atac"]
    voters = KNeighborsClassifier().fit(rna.obsm["X_joint_umap"], rna.obs["type"])
    assert voters.score(atac.obsm["X_joint_umap"], atac.obs["type"]) == 1
    np.testing.assert_array_equal(saved.obsm["X_joint_umap"][150:], atac.obsm["X_joint_umap"])
    assert saved.uns["X_joint_umap"]["params"]["metric"] == "cosine"


def test_a_default_call_repeats_and_copy_leaves_the_input(embedded):
    first, second = (mb.tl.joint_umap(embedded, key_added="picture", copy=True) for _ in range(2))
    np.testing.assert_array_equal(first.obsm["picture"], second.obsm["picture"])
    assert "picture" not in embedded["rna"].obsm


def test_cells_without_counts_lie_apart_and_move_nobody(embedded):
    without = md.MuData({"rna": embedded["rna"].copy(), "atac": embedded["atac"][5:].copy()})
    embedded["atac"].obsm["X_joint"][:5] = 0
    embedded["atac"].obs["no_counts"] = np.arange(120) < 5
    for mdata in embedded, without:
        mb.tl.joint_umap(mdata)
    positions = embedded["atac"].obsm["X_joint_umap"]
    np.testing.assert_array_equal(positions[5:], without["atac"].obsm["X_joint_umap"])
    assert (positions[:5] < without.obsm["X_joint_umap"].min(axis=0)).all()


@pytest.mark.parametrize(
    "options",
    [{"use_rep": "X_other"}, {"metric": "manhattan"}, {"n_neighbors": 1}, {"min_dist": 2}, {"n_epochs": 0}],
)
def test_bad_options_are_named_and_change_nothing(embedded, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        mb.tl.joint_umap(embedded, **options)
    assert list(embedded["rna"].obsm) == ["X_joint"]
    assert not embedded.uns
