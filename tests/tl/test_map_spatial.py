import anndata as ad
import mudata as md
import numpy as np
import pytest
import scanpy as sc
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import scale

import mubench as mb

SIMULATED = mb.datasets.simulate_spatial(600, n_genes=200, n_panel=40)
shared_names = pytest.mark.filterwarnings("ignore:.*(not unique|same name|uplicated)")


@pytest.fixture
def spatial():
    return SIMULATED[0].copy()


@pytest.fixture
def reference():
    return SIMULATED[1].copy()


def accuracy(adata):
    return (adata.obs["cell_type_pred"].astype(str) == adata.obs["cell_type"].astype(str)).mean()


def logged(counts):
    totals = counts.sum(axis=1, keepdims=True)
    return np.log1p(counts / totals * np.median(totals))


def test_labels_are_right_and_the_reference_is_untouched(spatial, reference, tmp_path):
    mb.tl.map_spatial(spatial, reference, "cell_type", genes="GENE1")
    assert accuracy(spatial) > 0.85
    assert (list(reference.obs), list(reference.obsm), list(reference.uns)) == (["cell_type"], [], [])
    spatial.write_h5ad(tmp_path / "mapped.h5ad")
    stored = ad.read_h5ad(tmp_path / "mapped.h5ad")
    assert stored.uns["map_spatial"]["verdict"] == "good"
    assert set(stored.uns["map_spatial"]["held_out"].index) == set(spatial.var_names)
    np.testing.assert_array_equal(mb.get.imputed(stored[:50]).obsm["spatial"], spatial.obsm["spatial"][:50])


def test_unmeasured_genes_beat_plain_neighbours_at_any_k(spatial, reference):
    unmeasured = ~reference.var_names.isin(spatial.var_names)
    truth = scale(logged(spatial.obsm["true_counts"].to_numpy())[:, unmeasured])
    mb.tl.map_spatial(spatial, reference, genes=reference.var_names[unmeasured])
    ours = (scale(mb.get.imputed(spatial).X.toarray().astype(float)) * truth).mean()
    known, query = (scale(logged(side[:, spatial.var_names].X.toarray())) for side in (reference, spatial))
    values = logged(reference.X.toarray())[:, unmeasured]
    for k in (5, 20, 50, 100):
        plain = KNeighborsRegressor(k, metric="cosine").fit(known, values).predict(query)
        assert ours > (scale(plain) * truth).mean() > 0.1


@pytest.mark.parametrize("form", ["lower case", "ids", "reversed", "blanks", "raw", "backed"])
def test_other_forms_give_the_same_labels(spatial, reference, form, tmp_path):
    expected = mb.tl.map_spatial(spatial, reference, "cell_type", copy=True).obs["cell_type_pred"]
    if form == "lower case":
        spatial.var_names = spatial.var_names.str.lower()
    elif form == "ids":
        reference.var["gene_ids"] = "ENSG" + reference.var_names.str[4:]
        spatial.var_names = "ENSG" + spatial.var_names.str[4:]
    elif form == "reversed":
        spatial = spatial[:, ::-1].copy()
    elif form == "blanks":
        blanks = spatial[:, :3].copy()
        blanks.var_names = ["Blank-1", "Blank-2", "NegControlProbe_00042"]
        spatial = ad.concat([spatial, blanks], axis=1, merge="first")
    elif form == "raw":
        reference.raw = reference.copy()
        reference.X = scale(logged(reference.X.toarray()))
    else:
        reference.write_h5ad(tmp_path / "reference.h5ad")
        reference = ad.read_h5ad(tmp_path / "reference.h5ad", backed="r")
    mb.tl.map_spatial(spatial, reference, "cell_type")
    assert (spatial.obs["cell_type_pred"].astype(str) == expected.astype(str)).mean() > 0.97


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("prepare", [lambda x: x * 1.37, np.log1p, lambda x: scale(logged(x))])
def test_normalised_and_scaled_values_work(spatial, reference, side, prepare):
    adata = (spatial, reference)[side]
    counts = adata.X.toarray()
    adata.X = prepare(counts * np.random.default_rng(0).uniform(0.9, 1.1, counts.shape))  # no way back to counts
    mb.tl.map_spatial(spatial, reference, "cell_type")
    assert accuracy(spatial) > 0.8


@shared_names
@pytest.mark.parametrize("method", ["linked_ot", "cca", "harmony"])
def test_a_mudata_of_two_gene_modalities_needs_no_annotation(spatial, reference, method):
    mdata = md.MuData({"rna": reference, "spatial": spatial})
    mb.tl.unpaired_embed(mdata, method, atac="spatial")
    mb.tl.ot_transfer(mdata, "cell_type", atac="spatial")
    mb.tl.diagnose(mdata, atac="spatial")
    assert accuracy(spatial) > 0.6 and mdata.uns["diagnosis"]["verdict"] == "good"
    assert len(mb.pl.diagnosis(mdata).get_yticklabels()) == 2
    spatial.obsm["X_joint"] = np.random.default_rng(0).permutation(spatial.obsm["X_joint"])
    mb.tl.diagnose(mdata, atac="spatial")
    assert mdata.uns["diagnosis"]["verdict"] == "failed"


@pytest.mark.parametrize("method", ["linked_ot", "cca"])
def test_mixed_up_gene_names_are_reported(spatial, reference, method):
    spatial.var_names = np.roll(spatial.var_names, 7)
    with pytest.warns(UserWarning, match="Held-out genes"):
        mb.tl.map_spatial(spatial, reference, "cell_type", method=method)
    assert spatial.uns["map_spatial"]["verdict"] == "failed"


def test_a_failed_probe_has_a_low_held_out_correlation(spatial, reference):
    counts = spatial.X.toarray()
    mb.tl.map_spatial(spatial, reference)
    best = spatial.uns["map_spatial"]["held_out"]["correlation"].idxmax()
    np.random.default_rng(0).shuffle(counts[:, spatial.var_names.get_loc(best)])
    spatial.X = counts
    mb.tl.map_spatial(spatial, reference, key_added="again")
    before, after = (spatial.uns[key]["held_out"].loc[best, "correlation"] for key in spatial.uns)
    assert before > 0.5 and after < 0.15


def test_an_empty_cell_is_unknown_and_gets_no_expression(spatial, reference):
    spatial.X = spatial.X.toarray() * (np.arange(600) != 3)[:, None]
    mb.tl.map_spatial(spatial, reference, "cell_type", genes=reference.var_names)
    assert spatial.obs["cell_type_pred"].iloc[3] == "unknown"
    assert np.flatnonzero(np.diff(mb.get.imputed(spatial).X.indptr) == 0).tolist() == [3]


def test_bad_input_changes_nothing(spatial, reference):
    for cells, options, message in [
        (spatial[:, :3].copy(), {}, "have 3 in common"),
        (spatial, {"genes": ["gene1"]}, "lacks 1 of the genes"),
        (spatial, {"label_key": "kind"}, "column 'kind'"),
        (spatial, {"transfer": "nearest"}, "nearest"),
    ]:
        with pytest.raises(ValueError, match=message):
            mb.tl.map_spatial(cells, reference, **options)
        assert list(cells.obs) == ["cell_type"] and not cells.uns


def test_squidpy_finds_the_layers_in_labels_and_imputed_genes(spatial, reference):
    sq = pytest.importorskip("squidpy")
    mb.tl.map_spatial(spatial, reference, "cell_type", genes=reference.var_names)
    sq.gr.spatial_neighbors_knn(spatial)
    contacts = sq.gr.interaction_matrix(spatial, "cell_type_pred", copy=True)
    assert contacts[0, 0] > contacts[0, 1] > contacts[0, 3]
    imputed = mb.get.imputed(spatial)
    assert sc.metrics.morans_i(imputed.obsp["spatial_connectivities"], imputed.X.T.toarray()).max() > 0.3
    ax = sq.pl.spatial_scatter(imputed, color="GENE1", shape=None, return_ax=True)
    assert len(ax.collections[0].get_offsets()) == 600


def test_seqfish_is_not_called_failed_or_unknown(data_dir):
    spatial, reference = (ad.read_h5ad(data_dir / f"spatial/seqfish_cortex{end}.h5ad") for end in ("", "_ref_tasic"))
    mb.tl.map_spatial(spatial, reference, "cell_type")
    assert spatial.uns["map_spatial"]["verdict"] == "good"
    assert (spatial.obs["cell_type_pred"] == "unknown").mean() < 0.05 and accuracy(spatial) > 0.6
