import anndata as ad
import mudata as md
import numpy as np
import pytest
from scipy.sparse import csr_matrix

import mubench as mb


@pytest.fixture
def peaks(paired):
    atac = paired["atac"][:200]
    return ad.AnnData(csr_matrix(atac.X[:, np.asarray(atac.X.sum(axis=0)).ravel() > 0], dtype=np.float32))


def test_the_muon_variant_is_muons(peaks):
    atac = pytest.importorskip("muon.atac")
    theirs = peaks.copy()
    atac.pp.tfidf(theirs)
    atac.tl.lsi(theirs, n_comps=4)
    mb.pp.tfidf(peaks, "muon")
    mb.pp.lsi(peaks, "muon", n_comps=4)
    np.testing.assert_allclose(peaks.layers["tfidf"].toarray(), theirs.X.toarray(), rtol=1e-5)
    np.testing.assert_allclose(np.abs(peaks.obsm["X_lsi"]), np.abs(theirs.obsm["X_lsi"]), atol=5e-3)
    np.testing.assert_allclose(np.abs(peaks.varm["LSI"]), np.abs(theirs.varm["LSI"]), atol=1e-3)
    np.testing.assert_allclose(peaks.uns["lsi"]["stdev"], theirs.uns["lsi"]["stdev"], rtol=1e-4)


def test_counts_are_neither_changed_nor_shared(peaks):
    before = peaks.X.copy()
    mb.pp.tfidf(peaks)
    mb.pp.lsi(peaks, n_comps=5)
    peaks.layers["tfidf"].data[::2] = 0
    peaks.layers["tfidf"].eliminate_zeros()
    assert (before != peaks.X).nnz == 0


def test_a_layer_of_the_users_is_not_overwritten(peaks):
    peaks.layers["counts"] = peaks.X.copy()
    with pytest.raises(ValueError, match="key_added"):
        mb.pp.tfidf(peaks, key_added="counts")
    mb.pp.tfidf(peaks)
    mb.pp.tfidf(peaks, "muon")
    assert peaks.uns["tfidf"]["params"]["variant"] == "muon"


@pytest.mark.parametrize("variant", ["signac", "muon", "scglue", "binary", "coupled_nmf"])
def test_values_are_never_weighted_twice(peaks, variant):
    mb.pp.tfidf(peaks, variant)
    mb.pp.lsi(peaks, variant, n_comps=5)
    mb.pp.lsi(peaks, variant, n_comps=5, layer="tfidf", key_added="again")
    np.testing.assert_array_equal(peaks.obsm["again"], peaks.obsm["X_lsi"])
    with pytest.raises(ValueError, match="raw counts"):
        mb.pp.tfidf(peaks, layer="tfidf", key_added="twice")


def test_the_first_component_is_depth_and_can_be_dropped(peaks):
    mb.pp.lsi(peaks, n_comps=5)
    mb.pp.lsi(peaks, n_comps=4, drop_first=True, key_added="rest")
    depth = np.log(np.asarray(peaks.X.sum(axis=1)).ravel())
    correlation = np.corrcoef(depth, peaks.obsm["X_lsi"][:, 0])[0, 1]
    assert abs(correlation) > 0.8
    assert peaks.uns["lsi"]["depth_correlation"][0] == pytest.approx(correlation, abs=1e-5)
    np.testing.assert_allclose(peaks.obsm["rest"], peaks.obsm["X_lsi"][:, 1:], atol=1e-3)


def test_a_modality_is_copied_and_saved(paired, tmp_path):
    result = mb.pp.lsi(mb.pp.tfidf(paired, copy=True), n_comps=5, copy=True)
    assert "X_lsi" not in paired["atac"].obsm
    assert "tfidf" not in paired["atac"].layers
    result.write_h5mu(tmp_path / "lsi.h5mu")
    saved = md.read_h5mu(tmp_path / "lsi.h5mu")["atac"]
    np.testing.assert_array_equal(saved.obsm["X_lsi"], result["atac"].obsm["X_lsi"])
    assert saved.layers["tfidf"].nnz == paired["atac"].X.nnz


@pytest.mark.parametrize(
    ("options", "message"),
    [({"variant": "cicero"}, "Choose from"), ({"n_comps": 0}, "n_comps"), ({"atac": "peaks"}, "no modality")],
)
def test_bad_options(paired, options, message):
    with pytest.raises(ValueError, match=message):
        mb.pp.lsi(paired, **options)
    assert "lsi" not in paired["atac"].uns
