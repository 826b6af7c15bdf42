import numpy as np
import pytest

import mubench as mb


def test_unpair_hides_names_and_order_and_keeps_the_truth(paired):
    paired.obs["donor"] = np.arange(600)
    unpaired = mb.pp.unpair(paired)
    rna, atac = unpaired["rna"], unpaired["atac"]
    assert not rna.obs_names.isin(atac.obs_names).any()
    assert (rna.obs["pair_id"].to_numpy(str) == atac.obs["pair_id"].to_numpy(str)).sum() < 10
    for name, adata in unpaired.mod.items():
        original = paired[name][adata.obs["pair_id"].to_numpy(str)]
        assert (original.X != adata.X).nnz == 0
        assert list(adata.obs["donor"]) == list(paired.obs.loc[original.obs_names, "donor"])
    assert set(unpaired.uns) == set(paired.uns)
    assert "pair_id" not in paired["rna"].obs
    assert set(mb.pp.unpair(unpaired)["rna"].obs["pair_id"]) == set(paired.obs_names)


def test_repeated_names_are_refused(paired):
    paired["rna"].obs_names = ["same"] * 600
    with pytest.raises(ValueError, match="ambiguous"):
        mb.pp.unpair(paired)
