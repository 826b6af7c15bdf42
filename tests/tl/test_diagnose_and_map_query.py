import mudata as md
import numpy as np
import pytest
from scipy.stats import spearmanr

import mubench as mb


def diagnosis(mdata):
    mb.tl.diagnose(mdata)
    return mdata.uns["diagnosis"]


def accuracy(adata):
    return (adata.obs["cell_type_best"].to_numpy(str) == adata.obs["cell_type"].to_numpy(str)).mean()


@pytest.mark.parametrize("name", ["pbmc10k_2000", "snare_adult_cortex"])
def test_real_successes_are_good(real, name):
    mdata = mb.pp.unpair(real(name))
    mb.tl.unpaired_embed(mdata)
    assert diagnosis(mdata)["verdict"] == "good"


def kidney(real):
    return real("scicar_kidney")


def permuted_peak_names(real):
    mdata = real("pbmc10k_2000")
    mdata["atac"].var = mdata["atac"].var.sample(frac=1, random_state=0)
    return mdata


@pytest.mark.parametrize("make", [kidney, permuted_peak_names])
def test_real_failures_are_reported(real, make):
    mdata = mb.pp.unpair(make(real))
    with pytest.warns(UserWarning, match="has failed"):
        mb.tl.unpaired_embed(mdata)
    assert diagnosis(mdata)["verdict"] == "failed"


@pytest.mark.parametrize("method", ["linked_ot", "cca"])
@pytest.mark.filterwarnings("ignore:The integration")
def test_unrelated_samples_fail_however_well_a_method_fits_them(unpaired, method):
    unpaired["atac"].X = mb.datasets.simulate_multiome(600, rng=1)["atac"].X
    mb.tl.unpaired_embed(unpaired, method)
    found = diagnosis(unpaired)
    assert found["verdict"] == "failed"
    assert "Held-out genes" in " ".join(found["reasons"])


def test_a_bad_embedding_of_good_data_fails_and_is_plotted(unpaired):
    for adata in unpaired.mod.values():
        adata.obsm["X_joint"] = np.random.default_rng(0).normal(size=(600, 10))
    found = diagnosis(unpaired)
    assert (found["verdict"], len(found["reasons"])) == ("failed", 1)
    ax = mb.pl.diagnosis(unpaired)
    assert [int(line.get_xdata()[0]) for line in ax.lines] == [2, 2, 2, 0]
    assert mb.pl.diagnosis(unpaired, ax=ax) is ax


@pytest.mark.filterwarnings("ignore:The integration")
def test_the_score_follows_accuracy_over_depths(pbmc):
    counts, series = pbmc["atac"].X.data.copy(), []
    for share in (1, 0.2, 0.05, 0.015, 0.005):
        pbmc["atac"].X.data = np.random.default_rng(0).binomial(counts, share)
        mb.tl.unpaired_embed(pbmc)
        mb.tl.ot_transfer(pbmc, "cell_type")
        series.append((accuracy(pbmc["atac"]), diagnosis(pbmc)["score"]))
    assert spearmanr(*zip(*series, strict=True)).statistic >= 0.8


def test_mapping_into_a_saved_embedding_is_as_good_as_a_refit(real, tmp_path):
    paired = real("pbmc10k_2000")
    reference, refit = (
        paired[:1400].copy(),
        md.MuData({"rna": paired["rna"][:1400].copy(), "atac": paired["atac"].copy()}),
    )
    refit.uns = dict(paired.uns)
    for mdata in (reference, refit):
        mb.tl.unpaired_embed(mdata)
    mb.tl.ot_transfer(refit, "cell_type")
    reference.write_h5mu(tmp_path / "reference.h5mu")
    query = paired["atac"][1400:].copy()
    mb.tl.map_query(md.read_h5mu(tmp_path / "reference.h5mu"), query, label_key="cell_type")
    assert accuracy(query) >= accuracy(refit["atac"][1400:]) - 0.02


@pytest.mark.parametrize("modality", ["rna", "atac"])
@pytest.mark.parametrize("method", ["linked_ot", "cca"])
def test_a_query_is_placed_whatever_its_feature_order_and_company(paired, modality, method):
    reference, query = mb.pp.unpair(paired[:500].copy()), paired[modality][500:].copy()
    mb.tl.unpaired_embed(reference, method)
    stored = reference.obsm["X_joint"].copy()
    query.X.data[: query.X.indptr[1]] = 0
    few = mb.tl.map_query(reference, query[1:4, ::-1].copy(), copy=True)
    mb.tl.map_query(reference, query, label_key="cell_type")
    mb.tl.ot_transfer(reference, "cell_type")
    assert accuracy(query) > accuracy(reference["atac"]) - 0.08
    assert (query.obs["cell_type_pred"].iloc[0], query.obs["no_counts"].sum()) == ("unknown", 1)
    np.testing.assert_allclose(few.obsm["X_joint"], query.obsm["X_joint"][1:4], atol=1e-4)
    np.testing.assert_array_equal(reference.obsm["X_joint"], stored)


def test_a_query_on_other_peaks_is_refused(unpaired):
    mb.tl.unpaired_embed(unpaired)
    query = unpaired["atac"][:, :300].copy()
    with pytest.raises(ValueError, match="cover only.*reference's peaks"):
        mb.tl.map_query(unpaired, query)
