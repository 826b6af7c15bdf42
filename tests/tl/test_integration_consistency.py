import numpy as np
import pytest
from scipy.stats import spearmanr

import mubench as mb


@pytest.fixture
def by_type(unpaired):
    """Each type at a point of its own, so that k-means finds the types."""
    for side in unpaired.mod.values():
        side.obsm["X_joint"] = np.eye(6)[side.obs["cell_type"].cat.codes]
    return unpaired


def test_the_score_is_the_weighted_mean_of_scipys_correlations(by_type):
    mb.tl.feature_graph(by_type, mb.methods.graph.GLUE(extend_range=20_000))
    mb.tl.integration_consistency(by_type, n_metacells=[6, 5000])
    genes, peaks = (side.to_df().groupby(side.obs["cell_type"], observed=True).sum() for side in by_type.mod.values())
    genes, peaks = (np.log1p(table.div(table.sum(axis=1), axis=0)) for table in (genes, peaks))
    edges = mb.get.feature_graph(by_type)
    everything = spearmanr(peaks[edges["peak"]], genes[edges["gene"]])[0]
    expected = np.average(np.nan_to_num(np.diag(everything, len(edges))), weights=edges["weight"])
    result = by_type.uns["integration_consistency"]
    assert result["scores"].to_numpy().tolist() == [[6, 6, pytest.approx(expected, abs=1e-3)]]
    assert result["reliable"]


def test_swapped_types_a_wrong_sign_and_separate_modalities_are_unreliable(by_type):
    points = by_type["atac"].obsm["X_joint"]
    for moved, options in (points[:, [2, 3, 4, 5, 0, 1]], {}), (points, {"repressive": True}), (points + 100, {}):
        by_type["atac"].obsm["X_joint"] = moved
        with pytest.warns(UserWarning, match="stays above 0.05"):
            mb.tl.integration_consistency(by_type, n_metacells=[6], **options)
        assert not by_type.uns["integration_consistency"]["reliable"]


@pytest.mark.parametrize("counts", [[2], [5000], []])
def test_impossible_numbers_of_metacells_are_refused(by_type, counts):
    with pytest.raises(ValueError, match="from 3 to the smaller modality's 600"):
        mb.tl.integration_consistency(by_type, n_metacells=counts)
