import mudata as md
import numpy as np
import pytest
from scipy.sparse import csr_matrix

import mubench as mb


def unpaired_part(mdata):
    shared = mdata["rna"].obs_names.intersection(mdata["atac"].obs_names)
    return md.MuData({name: adata[~adata.obs_names.isin(shared)].copy() for name, adata in mdata.mod.items()})


@pytest.fixture
def mosaic(paired):
    return mb.pp.partly_unpair(paired, 0.3)


def test_partly_unpair_keeps_true_pairs_under_one_name(mosaic):
    shared = mosaic["rna"].obs_names.intersection(mosaic["atac"].obs_names)
    assert len(shared) == 180
    assert mosaic["rna"].obs.loc[shared, "pair_id"].tolist() == mosaic["atac"].obs.loc[shared, "pair_id"].tolist()


@pytest.mark.parametrize(
    "method", ["linked_ot", "bridge", mb.methods.mosaic.Cobolt(n_peaks=1000, max_epochs=25)], ids=lambda it: str(it)[:6]
)
def test_unpaired_cells_meet_and_transfers_work(mosaic, score, method, tmp_path):
    mb.tl.mosaic_embed(mosaic, method)
    assert score(unpaired_part(mosaic), "X_mosaic")["foscttm"] < 0.2
    for adata in mosaic.mod.values():
        rows = mosaic.obs_names.get_indexer(adata.obs_names)
        np.testing.assert_array_equal(mosaic.obsm["X_mosaic"][rows], adata.obsm["X_mosaic"])
    mb.tl.ot_transfer(mosaic, "cell_type", use_rep="X_mosaic")
    obs = unpaired_part(mosaic)["atac"].obs
    assert (obs["cell_type_best"].astype(str) == obs["cell_type"].astype(str)).mean() > 0.8
    mosaic.write(tmp_path / "saved.h5mu")
    assert md.read_h5mu(tmp_path / "saved.h5mu").uns["X_mosaic"]["n_pairs"] == 180


def test_pairs_improve_on_the_unpaired_embedding_and_on_bridge(real, score):
    mdata = mb.pp.partly_unpair(real("pbmc10k_2000"), 0.2)
    mb.tl.unpaired_embed(mdata)
    mb.tl.mosaic_embed(mdata)
    mb.tl.mosaic_embed(mdata, "bridge", key_added="X_bridge")
    guided, *others = (score(unpaired_part(mdata), key)["foscttm"] for key in ("X_mosaic", "X_joint", "X_bridge"))
    assert guided < 0.97 * min(others)


def test_a_cell_with_one_empty_profile_takes_the_others_place(mosaic):
    atac = mosaic["atac"]
    atac.X = csr_matrix(atac.X.multiply((atac.obs_names != "paired_0")[:, None]))
    mb.tl.mosaic_embed(mosaic, "bridge")
    assert mosaic.uns["X_mosaic"]["n_pairs"] == 179
    assert np.linalg.norm(mosaic["atac"]["paired_0"].obsm["X_mosaic"]) == pytest.approx(1)


@pytest.mark.parametrize(("share", "message"), [(0.0001, "no shared cells"), (0.005, "Only 3 shared cells")])
def test_too_few_pairs_are_refused(paired, share, message):
    mdata = mb.pp.partly_unpair(paired, share)
    with pytest.raises(ValueError, match=message):
        mb.tl.mosaic_embed(mdata)
    assert "X_mosaic" not in mdata.obsm
