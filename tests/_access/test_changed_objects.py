"""Objects that were sliced, renamed or changed between two steps give right results, not stale ones."""

import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

import mubench as mb
from mubench._access.linking import stored_linking
from mubench._access.modality import read_assay

STORE = {"activity": mb.tl.gene_activity, "graph": mb.tl.feature_graph}
SHUFFLED = np.random.default_rng(0).permutation(1200)[:900]


def is_used(mdata, step):
    return stored_linking(mdata, step, "rna", read_assay(mdata, "atac")) is not None


def rebuilt(mdata, rna, atac):
    result = md.MuData({"rna": rna.copy(), "atac": atac.copy()})
    result.uns = dict(mdata.uns)
    return result


def normalised(counts):
    return csr_matrix(counts.multiply(1e4 / np.asarray(counts.sum(axis=1)))).log1p()


@pytest.mark.parametrize("step", STORE)
def test_a_linking_outlasts_saving_filtering_and_normalising(paired, tmp_path, step):
    STORE[step](paired)
    paired.write_h5mu(tmp_path / "saved.h5mu")
    mdata = mb.pp.unpair(mb.io.read(tmp_path / "saved.h5mu"))
    assert is_used(rebuilt(mdata, mdata["rna"][:, ::3], mdata["atac"][::2, ::-1]), step)
    assert is_used(rebuilt(mdata, mdata["rna"], mdata["atac"][:, ::2]), step)
    mb.pp.annotate_genes(mdata, mdata.uns["genes"]["table"][::-1].reset_index(drop=True), zero_based=True)
    for values in normalised(mdata["atac"].X), mdata["atac"].X > 0:
        mdata["atac"].X = values
        assert is_used(mdata, step)


@pytest.mark.parametrize("step", STORE)
def test_a_linking_on_a_corrected_annotation_is_not_used(unpaired, step, caplog):
    expected = mb.tl.unpaired_embed(unpaired, copy=True).obsm["X_joint"]
    right = unpaired.uns["genes"]["table"].reset_index(drop=True)
    wrong = right.assign(start=right["start"] + 50_000, end=right["end"] + 50_000)
    mb.pp.annotate_genes(unpaired, wrong, check_build=False, zero_based=True)
    STORE[step](unpaired)
    mb.pp.annotate_genes(unpaired, right, zero_based=True)
    mb.tl.unpaired_embed(unpaired)
    np.testing.assert_allclose(unpaired.obsm["X_joint"], expected, atol=1e-4)
    assert "the annotation has changed" in caplog.text


def test_added_genes_outdate_a_graph_and_renamed_ones_an_activity_too(unpaired):
    rna, few = unpaired["rna"], rebuilt(unpaired, unpaired["rna"][:, :40], unpaired["atac"])
    for store in STORE.values():
        store(few)
    grown = rebuilt(few, rna, few["atac"])
    assert (is_used(grown, "activity"), is_used(grown, "graph")) == (True, False)
    rna.var_names = [*rna.var_names[:10], *rna.var_names[10:].str.lower()]
    assert not is_used(rebuilt(few, rna, few["atac"]), "activity")


def test_an_activity_of_other_counts_is_not_used(unpaired):
    mb.tl.gene_activity(unpaired)
    thinned, permuted = unpaired.copy(), unpaired.copy()
    counts = thinned["atac"].X
    counts.data = np.random.default_rng(0).binomial(counts.data.astype(int), 0.3).astype(counts.dtype)
    permuted["atac"].var_names = np.random.default_rng(0).permutation(permuted["atac"].var_names)
    assert not is_used(thinned, "activity")
    assert not is_used(permuted, "activity")


def test_an_activity_that_was_normalised_in_place_is_not_normalised_again(unpaired):
    mb.tl.gene_activity(unpaired)
    expected = mb.get.joint_adata(unpaired, X="activity").X
    unpaired["atac"].obsm["gene_activity"] = normalised(unpaired["atac"].obsm["gene_activity"])
    assert abs(mb.get.joint_adata(unpaired, X="activity").X - expected).max() < 1e-3


def test_results_of_a_shuffled_view_belong_to_their_rows(unpaired):
    mb.tl.unpaired_embed(unpaired)
    view = unpaired[SHUFFLED]
    mb.tl.ot_transfer(view, "cell_type")
    cells = view["atac"].obs
    for key in "cell_type_best", "cell_type_pred", "cell_type_confidence":
        assert list(view.obs.loc[cells.index, f"atac:{key}"]) == list(cells[key])
    assert "cell_type_transfer" not in unpaired.uns

    view = unpaired[SHUFFLED]
    mb.tl.unpaired_embed(view, key_added="X_new")
    rows = view.obs_names.get_indexer(view["atac"].obs_names)
    np.testing.assert_array_equal(view.obsm["X_new"][rows], view["atac"].obsm["X_new"])


def test_a_slice_of_a_backed_file_needs_a_copy(unpaired, tmp_path):
    unpaired.obs["number"] = np.arange(1200)
    unpaired.write_h5mu(tmp_path / "cells.h5mu")
    view = md.read_h5mu(tmp_path / "cells.h5mu", backed=True)[np.sort(SHUFFLED)]
    with pytest.raises(ValueError, match="copy=True"):
        mb.tl.unpaired_embed(view)
    assert "X_joint" not in view["rna"].obsm
    loaded = mb.tl.unpaired_embed(view, copy=True)
    assert list(loaded.obs["number"]) == list(unpaired.obs.loc[loaded.obs_names, "number"])


def test_embedding_again_renews_the_flag_and_names_what_is_outdated(unpaired, caplog):
    atac = unpaired["atac"]
    atac.obs["no_counts"] = pd.array([True, None] * 300, dtype="boolean")  # as concatenation leaves it
    for adata in unpaired.mod.values():
        adata.obsm["X_joint"] = np.random.default_rng(0).normal(size=(600, 5))
    mb.tl.transfer(unpaired, "cell_type", "knn")
    mb.tl.unpaired_embed(unpaired)
    assert not atac.obs["no_counts"].any()
    assert "'cell_type_transfer' came from the earlier" in caplog.text


def test_one_layer_name_serves_if_only_one_modality_was_normalised(unpaired):
    rna, atac = unpaired["rna"], unpaired["atac"]
    expected = mb.tl.unpaired_embed(unpaired, copy=True).obsm["X_joint"]
    rna.layers["umis"], rna.X = rna.X, -rna.X
    mb.tl.unpaired_embed(unpaired, layer="umis")
    np.testing.assert_array_equal(unpaired.obsm["X_joint"], expected)
    atac.X = atac.X * 0.3
    with pytest.raises(ValueError, match="'atac' has no layer 'umis'"):
        mb.tl.unpaired_embed(unpaired, layer="umis")


def test_a_query_may_spell_its_features_differently(unpaired):
    mb.tl.unpaired_embed(unpaired)
    for name in "rna", "atac":
        query = unpaired[name][:50, ::-1].copy()
        expected = mb.tl.map_query(unpaired, query, copy=True).obsm["X_joint"]
        if name == "rna":
            query.var = pd.DataFrame({"symbol": list(query.var_names)}, [f"ENSG{n}" for n in range(query.n_vars)])
        else:
            query.var_names = query.var_names.str.removeprefix("chr").str.replace(":", "-")
        mb.tl.map_query(unpaired, query)
        np.testing.assert_array_equal(query.obsm["X_joint"], expected)


def test_the_build_is_checked_in_a_mudata_made_from_annotated_modalities(pbmc, data_dir):
    def anew(build, **options):
        alone = md.MuData({"rna": pbmc["rna"].copy()})
        mb.pp.annotate_genes(alone, data_dir / "genes" / f"genes_{build}.tsv.gz", **options)
        return md.MuData({"rna": alone["rna"], "atac": pbmc["atac"]})

    with pytest.raises(ValueError, match="another genome build"):
        mb.tl.feature_graph(anew("hg19"))
    right, unchecked = (mb.tl.feature_graph(m, copy=True) for m in (anew("hg38"), anew("hg19", check_build=False)))
    assert len(mb.get.feature_graph(right)) > len(mb.get.feature_graph(unchecked))


def test_a_single_batch_is_the_same_as_none(unpaired):
    unpaired["atac"].obs["run"] = "only"
    expected = mb.tl.unpaired_embed(unpaired, copy=True).obsm["X_joint"]
    with pytest.raises(ValueError, match="by modality"):
        mb.tl.unpaired_embed(unpaired, batch_key="run")
    mb.tl.unpaired_embed(unpaired, batch_key={"atac": "run"})
    np.testing.assert_array_equal(unpaired.obsm["X_joint"], expected)
