import numpy as np
import pytest

import mubench as mb


@pytest.mark.parametrize(("skew", "least"), [(0.9, 0.9), (1, 0.88)])
def test_batches_that_differ_only_in_their_mixture_keep_their_types(pbmc, score, skew, least):
    """Harmony alone takes the first from 0.91 to 0.86."""
    rng, types = np.random.default_rng(1), pbmc["rna"].obs["cell_type"].value_counts().index
    for adata, period in ((pbmc["rna"], 2), (pbmc["atac"], 1)):
        favoured = types.get_indexer(adata.obs["cell_type"]) // period % 2 == 0
        adata.obs["batch"] = rng.random(adata.n_obs) < np.where(favoured, skew, 1 - skew)
    mb.tl.unpaired_embed(pbmc, batch_key="batch")
    assert score(pbmc)["accuracy"] > least


def test_real_effects_of_batches_with_other_mixtures_are_removed(score):
    shares = [[9, 9, 9, 1, 1, 1], [1, 1, 1, 9, 9, 9]]
    mdata = mb.pp.unpair(mb.datasets.simulate_multiome(1000, proportions=shares, batch_effect=0.6))
    mb.tl.unpaired_embed(mdata, batch_key="batch")
    assert score(mdata)["accuracy"] > 0.95
