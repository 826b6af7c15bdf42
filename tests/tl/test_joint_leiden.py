import mudata as md
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import mubench as mb


@pytest.fixture
def placed(unpaired):
    rng = np.random.default_rng(0)
    for adata in unpaired.mod.values():
        adata.obsm["X_joint"] = 10 * np.eye(6)[adata.obs["cell_type"].cat.codes] + rng.normal(size=(600, 6))
    return unpaired


def test_clusters_are_the_planted_types_in_both_modalities(placed, tmp_path):
    mb.tl.joint_leiden(placed, 0.5)
    placed.write_h5mu(tmp_path / "saved.h5mu")
    saved = md.read_h5mu(tmp_path / "saved.h5mu")
    types, found = (np.concatenate([a.obs[key] for a in saved.mod.values()]) for key in ("cell_type", "joint_leiden"))
    assert adjusted_rand_score(types, found) == 1
    assert saved.obs["joint_leiden"].value_counts().idxmax() == "0"
    assert saved.uns["joint_leiden"]["params"]["resolution"] == 0.5


def test_a_copy_at_a_higher_resolution_has_more_clusters(placed):
    finer = mb.tl.joint_leiden(placed, 8, key_added="fine", copy=True)
    assert finer["rna"].obs["fine"].nunique() > 6
    assert "fine" not in placed["rna"].obs


def test_cells_without_counts_have_no_cluster(placed):
    placed["atac"].obsm["X_joint"][:3] = 0
    placed["atac"].obs["no_counts"] = np.arange(600) < 3
    mb.tl.joint_leiden(placed)
    assert np.flatnonzero(placed["atac"].obs["joint_leiden"].isna()).tolist() == [0, 1, 2]


def test_without_an_embedding_it_says_what_to_run(unpaired):
    with pytest.raises(ValueError, match="unpaired_embed"):
        mb.tl.joint_leiden(unpaired)
