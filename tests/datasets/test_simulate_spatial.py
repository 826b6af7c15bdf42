import numpy as np
import pytest

import mubench as mb


def test_the_panel_is_a_thinned_part_of_the_truth_and_types_lie_in_layers():
    spatial, reference = mb.datasets.simulate_spatial(400, n_genes=80, n_panel=20)
    truth = spatial.obsm["true_counts"]
    assert spatial.shape == (400, 20) and list(truth) == list(reference.var_names)
    assert (spatial.X.toarray() <= truth[spatial.var_names].to_numpy()).all() and spatial.X.sum() > 0
    assert spatial.obs_names.intersection(reference.obs_names).empty
    depths = [spatial.obsm["spatial"][spatial.obs["cell_type"] == f"type_{n}", 1].mean() for n in range(1, 6)]
    assert (np.diff(depths) > 100).all()
    assert (mb.datasets.simulate_spatial(400, n_genes=80, n_panel=20)[0].X != spatial.X).nnz == 0


@pytest.mark.parametrize("options", [{"n_panel": 700}, {"n_types": 1}, {"n_cells": 2.5}])
def test_impossible_sizes_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        mb.datasets.simulate_spatial(**options)
