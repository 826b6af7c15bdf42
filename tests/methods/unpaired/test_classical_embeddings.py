"""What all six classical embeddings must do, through the public call."""

from dataclasses import replace

import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import mubench as mb
from mubench.methods._assay import Assay
from mubench.methods._embedding import UnpairedData, run_embedding
from mubench.methods._registry import resolve
from mubench.methods.unpaired import CCA, INMF, BindSC, CoupledNMF, Harmony, MultiMAP

METHODS = ["cca", "bindsc", "inmf", "coupled_nmf", "harmony", "multimap"]
NON_NEGATIVE = ["inmf", "coupled_nmf"]


@pytest.mark.parametrize("method", METHODS)
def test_simulated_types_meet_repeatably_and_are_saved(unpaired, score, method, tmp_path):
    again = mb.tl.unpaired_embed(unpaired, method, copy=True)
    mb.tl.unpaired_embed(unpaired, method)
    unpaired.write_h5mu(tmp_path / "embedded.h5mu")
    np.testing.assert_array_equal(md.read_h5mu(tmp_path / "embedded.h5mu").obsm["X_joint"], again.obsm["X_joint"])
    scores = score(unpaired)
    assert scores["foscttm"] < 0.25
    assert scores["accuracy"] > 0.55


@pytest.mark.parametrize("method", METHODS[1:])
def test_accuracy_on_pbmc(pbmc, score, method):
    mb.tl.unpaired_embed(pbmc, method)
    scores = score(pbmc)
    assert scores["foscttm"] <= 0.15
    assert scores["accuracy"] >= 0.6


def test_multimaps_cosines_are_as_good_as_its_distances(pbmc, score):
    mb.tl.unpaired_embed(pbmc, "multimap")
    (x, known), (y, truth) = ((side.obsm["X_joint"][:, :2], side.obs["cell_type"]) for side in pbmc.mod.values())
    assert score(pbmc)["accuracy"] > KNeighborsClassifier(15).fit(x, known).score(y, truth) - 0.015


def test_cca_is_as_good_as_seurats_on_pbmc(real, data_dir, score):
    mdata = real("pbmc10k_2000")
    seurat = np.load(data_dir / "peers" / "seurat_pbmc10k_2000.npz")
    hidden = mb.pp.unpair(mdata)
    mb.tl.unpaired_embed(hidden, "cca")
    for name in "rna", "atac":
        mdata[name].obsm["X_joint"], mdata[name].obs["pair_id"] = seurat[name], mdata[name].obs_names
    ours, theirs = score(hidden), score(mdata)
    assert ours["foscttm"] <= theirs["foscttm"] + 0.02
    assert ours["accuracy"] >= theirs["accuracy"] - 0.03


@pytest.mark.parametrize(("method", "linking"), [("cca", "archr"), ("inmf", "maestro"), ("coupled_nmf", "glue")])
def test_another_linking_serves(unpaired, score, method, linking):
    mb.tl.unpaired_embed(unpaired, method, linking=linking)
    assert score(unpaired)["foscttm"] < 0.3


@pytest.fixture(scope="module")
def batched():
    return mb.pp.unpair(mb.datasets.simulate_multiome(600, n_types=4, batch_effect=0.6))


def same_batch_share(adata):
    neighbors = NearestNeighbors(n_neighbors=15).fit(adata.obsm["X_joint"]).kneighbors(return_distance=False)
    batches = adata.obs["batch"].to_numpy(str)
    return (batches[neighbors] == batches[:, None]).mean()


@pytest.mark.parametrize("method", METHODS)
def test_batches_are_merged(batched, method):
    plain, merged = (mb.tl.unpaired_embed(batched, method, batch_key=key, copy=True) for key in (None, "batch"))
    before, after = (max(same_batch_share(mdata[name]) for name in ("rna", "atac")) for mdata in (plain, merged))
    assert after < min(before - 0.1, 0.7)  # 0.5 is perfect mixing


@pytest.mark.parametrize("method", ["cca", "inmf", "harmony"])
def test_batches_that_differ_only_in_their_mixtures_cost_no_accuracy(pbmc, score, method):
    rng, types = np.random.default_rng(0), pbmc["rna"].obs["cell_type"].value_counts().index
    for run, adata in enumerate(pbmc.mod.values(), 1):
        favoured = types.get_indexer(adata.obs["cell_type"]) // run % 2 == 0
        adata.obs["sample"] = (rng.random(adata.n_obs) < np.where(favoured, 0.9, 0.1)).astype(str)
    plain, merged = (score(mb.tl.unpaired_embed(pbmc, method, batch_key=key, copy=True)) for key in (None, "sample"))
    assert merged["accuracy"] > plain["accuracy"] - 0.035  # Harmony alone loses about 0.1


@pytest.mark.parametrize("method", ["bindsc", "multimap"])
def test_the_users_reduction_is_used(unpaired, method):
    mb.pp.lsi(unpaired, n_comps=3, drop_first=True)
    default, own = (mb.tl.unpaired_embed(unpaired, method, use_rep=rep, copy=True) for rep in (None, {"atac": "X_lsi"}))
    assert not np.allclose(default.obsm["X_joint"], own.obsm["X_joint"], atol=1e-2)


def planted(n_rna, n_atac, n_genes, sign=1, scale="counts"):
    """Three types, and one peak a gene, whose openness follows its expression or opposes it."""
    rng = np.random.default_rng(0)
    effects, genes = rng.normal(size=(3, n_genes)), pd.Index([f"g{i}" for i in range(n_genes)])
    types = np.arange(n_rna) % 3, np.arange(n_atac) % 3
    counts = [rng.poisson(2 * np.exp(s * effects[t])) for s, t in zip((1, sign), types, strict=True)]
    rna, atac = (Assay.of("side", csr_array(x.astype(np.float32)), genes) for x in counts)
    if scale == "log":
        rna, atac = (Assay.of("side", side.log_normalised(), genes, "log") for side in (rna, atac))
    return UnpairedData(rna, atac, atac, csr_array(np.eye(n_genes, dtype=np.float32)), sign=sign), types


def agreement(method, data, types):
    settings = resolve(method, "unpaired").settings
    settings = replace(settings, n_comps=min(settings.n_comps, 4))  # CCA gives noise the weight of signal
    result = run_embedding(resolve(settings, "unpaired"), data, np.random.default_rng(0))
    closest = NearestNeighbors(n_neighbors=1).fit(result.rna).kneighbors(result.atac, return_distance=False)[:, 0]
    return (types[0][closest] == types[1]).mean()


@pytest.mark.parametrize("method", METHODS)
def test_a_repressive_mark_is_aligned_or_refused(method):
    data, types = planted(150, 200, 100, sign=-1)
    if method in NON_NEGATIVE:
        with pytest.raises(ValueError, match="repressive"):
            agreement(method, data, types)
    else:
        assert agreement(method, data, types) > 0.9
        assert agreement(method, replace(data, sign=1), types) < 0.5


@pytest.mark.parametrize("method", NON_NEGATIVE)
def test_a_repressive_mark_is_refused_before_the_linking(unpaired, method):
    with pytest.raises(ValueError, match="repressive"):
        mb.tl.unpaired_embed(unpaired, method, repressive=True, linking="never looked up")


@pytest.mark.parametrize("method", METHODS)
def test_normalised_values_and_unequal_sizes(method):
    assert agreement(method, *planted(300, 90, 100, scale="log")) > 0.9


@pytest.mark.parametrize("sizes", [(10, 12, 6), (25, 25, 50), (11, 200, 30)])
@pytest.mark.parametrize("method", METHODS)
def test_sizes_adapt_to_small_data(method, sizes):
    result = run_embedding(resolve(method, "unpaired"), planted(*sizes)[0], np.random.default_rng(0))
    assert result.rna.std(axis=0).max() > 0
    assert result.atac.std(axis=0).max() > 0


@pytest.mark.parametrize("settings", [CCA, BindSC, INMF, CoupledNMF, Harmony, MultiMAP])
def test_n_comps_sets_the_width_and_is_checked(settings):
    method, width = resolve(settings(n_comps=5), "unpaired"), 6 if settings is MultiMAP else 5
    assert run_embedding(method, planted(60, 60, 40)[0], np.random.default_rng(0)).atac.shape == (60, width)
    for bad in 0, 2.5:
        with pytest.raises(ValueError, match="n_comps"):
            settings(n_comps=bad)


def test_too_few_variable_genes_are_refused():
    with pytest.raises(ValueError, match="Only 2 of the 40 genes"):
        CCA(n_genes=2)(planted(60, 60, 40)[0], np.random.default_rng(0))
