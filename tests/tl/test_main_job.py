"""Counts in, labels out: what is stored, what is refused, and how right it is."""

import mudata as md
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score

import mubench as mb


def main_job(mdata, **options):
    mb.tl.unpaired_embed(mdata, **options)
    mb.tl.ot_transfer(mdata, "cell_type")
    obs = mdata["atac"].obs
    return obs["cell_type_best"].to_numpy(str) == obs["cell_type"].to_numpy(str)


def sides(paired, rna=slice(None), atac=slice(None)):
    mdata = md.MuData({"rna": paired["rna"][rna].copy(), "atac": paired["atac"][atac].copy()})
    mdata.uns = dict(paired.uns)
    return mb.pp.unpair(mdata)


def keys(mdata):
    return [(set(part.obs), set(part.obsm), set(part.uns)) for part in (mdata, *mdata.mod.values())]


@pytest.mark.parametrize(
    ("name", "foscttm", "accuracy", "balanced", "auc"),
    [("pbmc10k_2000", 0.034, 0.905, 0.87, 0.85), ("snare_adult_cortex", 0.072, 0.655, 0.53, 0.74)],
)
def test_accuracy_and_calibration_on_real_data(real, score, name, foscttm, accuracy, balanced, auc):
    mdata = mb.pp.unpair(real(name))
    right, found = main_job(mdata), score(mdata)
    assert found["foscttm"] <= foscttm
    assert found["accuracy"] >= accuracy
    assert found["balanced"] >= balanced
    confidence = mdata["atac"].obs["cell_type_confidence"].to_numpy()
    assert np.abs(np.bincount((confidence * 9.999).astype(int), confidence - right)).sum() / len(right) < 0.05
    assert roc_auc_score(right, confidence) >= auc
    assert (mdata["atac"].obs["cell_type_pred"] == "unknown").mean() < 0.01


def test_skewed_proportions_on_pbmc(real):
    paired, rng = real("pbmc10k_2000"), np.random.default_rng(0)
    types = paired["rna"].obs["cell_type"]
    largest, in_rna, spared = types.value_counts().index[:6], rng.random(2000) < 0.5, rng.random(2000) < 0.2
    rna = in_rna & (spared | ~types.isin(largest[0::2]).to_numpy())
    atac = ~in_rna & (spared | ~types.isin(largest[1::2]).to_numpy())
    balanced = main_job(sides(paired, rna, atac)).mean()
    assert balanced >= 0.80
    assert main_job(sides(paired, rna, atac), method=mb.methods.unpaired.LinkedOT(balance_rounds=0)).mean() < balanced


def test_nk_cells_are_unknown_without_a_reference(real):
    paired = real("pbmc10k_2000")
    mdata = sides(paired, ~paired["rna"].obs["cell_type"].str.contains("NK").to_numpy())
    main_job(mdata)
    obs = mdata["atac"].obs
    unknown, nk = obs["cell_type_pred"] == "unknown", obs["cell_type"].str.contains("NK")
    assert unknown[nk].mean() >= 0.7
    assert unknown[~nk].mean() <= 0.03
    assert "unknown" not in set(obs["cell_type_best"])


def test_a_simulated_type_is_unknown_without_a_reference(paired):
    absent = ["type_5"]
    mdata = sides(paired, ~paired["rna"].obs["cell_type"].isin(absent).to_numpy())
    main_job(mdata)
    obs = mdata["atac"].obs
    assert ((obs["cell_type_pred"] == "unknown") == obs["cell_type"].isin(absent)).mean() > 0.95


def test_planted_batches_go_and_a_type_of_one_batch_stays_apart():
    from sklearn.model_selection import cross_val_score
    from sklearn.neighbors import KNeighborsClassifier

    shares = [[3, 3, 2, 2, 2, 0], [2, 2, 3, 3, 2, 2]]
    mdata = mb.pp.unpair(mb.datasets.simulate_multiome(1500, batch_effect=0.7, proportions=shares))

    def batch_is_found(adata):
        shared = (adata.obs["cell_type"] != "type_6").to_numpy()
        return cross_val_score(
            KNeighborsClassifier(15), adata.obsm["X_joint"][shared], adata.obs["batch"][shared]
        ).mean()

    main_job(mdata)
    assert batch_is_found(mdata["rna"]) > 0.9
    right = main_job(mdata, batch_key={"rna": "batch", "atac": "batch"})
    assert max(batch_is_found(adata) for adata in mdata.mod.values()) < 0.7
    assert right.mean() > 0.9
    obs = mdata["atac"].obs
    assert ((obs["cell_type_pred"] == "type_6") == (obs["cell_type"] == "type_6")).mean() > 0.98


def test_a_repressive_mark_takes_a_negative_sign(unpaired):
    counts = unpaired["atac"].X.toarray()
    unpaired["atac"].X = np.maximum(2 - counts, 0)
    assert main_job(unpaired, repressive=True).mean() > 0.7
    with pytest.warns(UserWarning, match="failed.*repressive="):
        assert main_job(unpaired).mean() < 0.3


def test_tfidf_without_counts_gives_the_result_of_open_peaks(unpaired):
    binary = unpaired.copy()
    binary["atac"].X = binary["atac"].X.sign()
    unpaired["atac"].X = unpaired["atac"].X.multiply(np.random.default_rng(0).uniform(0.5, 2, 3000)).tocsr()
    assert min(main_job(unpaired).mean(), main_job(binary).mean()) > 0.9
    np.testing.assert_array_equal(unpaired.obsm["X_joint"], binary.obsm["X_joint"])


def test_a_stored_activity_is_used(unpaired):
    mb.tl.gene_activity(unpaired)
    assert main_job(unpaired).mean() > 0.9
    assert unpaired.uns["X_joint"]["params"]["linking"] == "stored activity"


@pytest.mark.filterwarnings("ignore:The integration")
def test_own_reductions_are_used(unpaired):
    rng = np.random.default_rng(0)
    unpaired["rna"].obsm["X_noise"] = rng.normal(size=(600, 20))
    mb.tl.unpaired_embed(unpaired, use_rep={"rna": "X_noise"})
    noise, joint = (unpaired["rna"].obsm[key] for key in ("X_noise", "X_joint"))
    assert LinearRegression().fit(noise, joint).score(noise, joint) > 0.7


@pytest.mark.parametrize("write", ["write_h5mu", "write_zarr"])
def test_results_are_stored_as_documented_and_survive_saving(unpaired, tmp_path, write):
    rna, atac = unpaired["rna"], unpaired["atac"]
    for adata in (rna, atac):
        adata.obs["cell_type"] = adata.obs["cell_type"].cat.rename_categories({"type_1": "γδ/T", "type_2": "=1+1"})
    counts = rna.X.copy(), atac.X.copy()
    assert main_job(unpaired).mean() > 0.9
    mb.tl.diagnose(unpaired)
    getattr(unpaired, write)(tmp_path / "saved")
    back = (md.read_h5mu if write == "write_h5mu" else md.read_zarr)(tmp_path / "saved")

    assert all((before != adata.X).nnz == 0 for adata, before in zip((rna, atac), counts, strict=True))
    np.testing.assert_array_equal(back.obsm["X_joint"], np.vstack([rna.obsm["X_joint"], atac.obsm["X_joint"]]))
    proba, classes = back["atac"].obsm["cell_type_proba"], back["atac"].uns["cell_type_proba"]["classes"]
    np.testing.assert_allclose(proba.sum(1), 1, rtol=1e-5)
    assert list(np.asarray(classes)[proba.argmax(1)]) == list(atac.obs["cell_type_best"])
    np.testing.assert_allclose(proba.max(1), atac.obs["cell_type_confidence"])
    assert list(back.obs.loc[atac.obs_names, "atac:cell_type_pred"]) == list(atac.obs["cell_type_pred"])
    assert (back.uns["X_joint"]["format"], back.uns["X_joint"]["version"]) == (1, mb.__version__)
    assert back.uns["diagnosis"]["verdict"] == "good"


def test_default_calls_repeat_and_copies_leave_the_input(unpaired):
    before = keys(unpaired)
    first, second = (mb.tl.unpaired_embed(unpaired, copy=True) for _ in range(2))
    np.testing.assert_array_equal(first.obsm["X_joint"], second.obsm["X_joint"])
    assert keys(unpaired) == before


def test_equal_names_are_not_pairs_and_leave_no_stale_embedding(paired):
    renamed = md.MuData({name: adata.copy() for name, adata in paired.mod.items()})
    renamed["atac"].obs_names = "other_" + renamed["atac"].obs_names
    renamed.uns = dict(paired.uns)
    paired.obsm["X_joint"] = np.zeros((600, 2))
    for mdata in (paired, renamed):
        mb.tl.unpaired_embed(mdata)
    np.testing.assert_array_equal(paired["atac"].obsm["X_joint"], renamed["atac"].obsm["X_joint"])
    assert "X_joint" not in paired.obsm
    assert len(renamed.obsm["X_joint"]) == 1200


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
def test_views_and_backed_files(unpaired, tmp_path):
    unpaired.write_h5mu(tmp_path / "in.h5mu")
    backed, view = md.read_h5mu(tmp_path / "in.h5mu", backed=True), unpaired[100:]
    copy, from_backed = view.copy(), mb.tl.unpaired_embed(backed, copy=True)
    for mdata in (view, copy, backed):
        main_job(mdata)
    assert "X_joint" not in unpaired["atac"].obsm
    assert "X_joint" not in unpaired.uns
    main_job(unpaired)
    for mdata, same in ((view, copy), (backed, unpaired), (from_backed, unpaired)):
        np.testing.assert_array_equal(mdata["atac"].obsm["X_joint"], same["atac"].obsm["X_joint"])
    assert list(view["atac"].obs["cell_type_pred"]) == list(copy["atac"].obs["cell_type_pred"])


def test_empty_cells_are_flagged_and_change_nothing_else(unpaired):
    without = md.MuData({name: adata[5:].copy() for name, adata in unpaired.mod.items()})
    without.uns = dict(unpaired.uns)
    for adata in unpaired.mod.values():
        adata.X.data[: adata.X.indptr[5]] = 0
    main_job(unpaired), main_job(without)
    obs = unpaired["atac"].obs
    assert obs["no_counts"].tolist() == [True] * 5 + [False] * 595
    assert list(obs["cell_type_pred"]) == ["unknown"] * 5 + list(without["atac"].obs["cell_type_pred"])
    assert not obs["cell_type_confidence"].iloc[:5].any()
    np.testing.assert_array_equal(unpaired["atac"].obsm["X_joint"][5:], without["atac"].obsm["X_joint"])


def test_labels_in_the_mudata_alone_and_in_the_other_direction(paired):
    truth = paired["rna"].obs.pop("cell_type")
    del paired["atac"].obs["cell_type"]
    paired.obs["cell_type"] = truth
    mb.tl.unpaired_embed(paired)
    mb.tl.ot_transfer(paired, "cell_type", reference="atac")
    assert (paired["rna"].obs["cell_type_pred"].to_numpy(str) == truth.to_numpy(str)).mean() > 0.9


@pytest.mark.filterwarnings("ignore:The integration")
@pytest.mark.parametrize("sizes", [{"n_cells": 12}, {"n_types": 1}, {"n_genes": 30, "n_peaks": 90}])
def test_small_data_runs(sizes):
    mdata = mb.pp.unpair(mb.datasets.simulate_multiome(**{"n_cells": 150} | sizes))
    main_job(mdata)
    assert np.isfinite(mdata.obsm["X_joint"]).all()
    np.testing.assert_allclose(mdata["atac"].obsm["cell_type_proba"].sum(1), 1, rtol=1e-5)


def no_annotation(mdata):
    del mdata.uns["genes"]
    mdata["rna"].var = mdata["rna"].var[[]]


def unreadable_peaks(mdata):
    mdata["atac"].var = pd.DataFrame(index=[f"peak{i}" for i in range(mdata["atac"].n_vars)])


def far_peaks(mdata):
    mdata["atac"].var = pd.DataFrame(index=[f"chr1:{10**9 + i * 900}-{10**9 + i * 900 + 500}" for i in range(3000)])


def not_a_number(mdata):
    mdata["rna"].X = mdata["rna"].X.astype(float)
    mdata["rna"].X.data[0] = np.nan


def scaled_only(mdata):
    mdata["atac"].X = mdata["atac"].X.toarray() - 0.2


@pytest.mark.parametrize(
    ("damage", "options", "message"),
    [
        (None, {"atac": "peaks"}, "no modality 'peaks'"),
        (None, {"method": "linked"}, "no unpaired method.*linked_ot"),
        (None, {"layer": "spliced"}, "no layer 'spliced'"),
        (None, {"batch_key": "donor"}, "column 'donor'"),
        (None, {"key_added": "a/b"}, "could not be saved"),
        (no_annotation, {}, "annotate_genes"),
        (unreadable_peaks, {}, "peak0"),
        (far_peaks, {}, "gene"),
        (not_a_number, {}, "NaN"),
        (scaled_only, {}, "layer="),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(unpaired, damage, options, message):
    if damage:
        damage(unpaired)
    before = keys(unpaired)
    with pytest.raises(ValueError, match=message):
        mb.tl.unpaired_embed(unpaired, **options)
    assert keys(unpaired) == before


def test_a_transfer_needs_labels_and_an_embedding(unpaired):
    with pytest.raises(ValueError, match="column 'celltype'.*cell_type"):
        mb.tl.ot_transfer(unpaired, "celltype")
    with pytest.raises(ValueError, match="unpaired_embed"):
        mb.tl.ot_transfer(unpaired, "cell_type")
