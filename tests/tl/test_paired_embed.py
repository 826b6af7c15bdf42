import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import mubench as mb


def vote(x, labels):
    folds = KFold(5, shuffle=True, random_state=0)
    return cross_val_score(KNeighborsClassifier(15, algorithm="brute"), x, np.asarray(labels, str), cv=folds).mean()


def with_protein(mdata):
    rng, types = np.random.default_rng(0), mdata["rna"].obs["cell_type"].cat.codes.to_numpy()
    counts = rng.poisson(rng.choice([5, 80], (types.max() + 1, 12))[types]).astype(np.float32)
    return md.MuData({**mdata.mod, "adt": ad.AnnData(counts, obs=pd.DataFrame(index=mdata["rna"].obs_names))})


def emptied(adata, rows):
    adata.X = csr_matrix(adata.X.multiply(~np.isin(np.arange(adata.n_obs), rows)[:, None]))


def test_multi_spectral_finds_the_types_of_pbmc(real):
    mdata = real("pbmc10k_2000")
    mb.tl.paired_embed(mdata)
    assert vote(mdata.obsm["X_paired"], mdata["rna"].obs["cell_type"]) >= 0.88


@pytest.mark.parametrize(("name", "least"), [("teaseq_pbmc_rna_adt", 0.8), ("citeseq_pbmc_bremsc", 0.88)])
def test_protein_adds_to_rna(data_dir, name, least):
    mdata = md.read_h5mu(data_dir / "protein" / f"{name}.h5mu")
    mb.tl.paired_embed(mdata)
    mb.tl.spectral(mdata, modality="rna", n_features=5000)
    both, alone = (vote(x, mdata.obs["cell_type"]) for x in (mdata.obsm["X_paired"], mdata["rna"].obsm["X_spectral"]))
    assert both >= least
    assert both > alone


@pytest.mark.parametrize(
    "method",
    [
        "multi_spectral",
        mb.methods.paired.MOFA(n_genes=100, n_peaks=100, max_iter=20),
        mb.methods.paired.ScMVP(n_genes=200, n_peaks=300, max_epochs=4),
    ],
    ids=["multi_spectral", "mofa", "scmvp"],
)
def test_three_modalities_with_batches(method, tmp_path):
    mdata = with_protein(mb.datasets.simulate_multiome(400, batch_effect=0.6))
    mb.tl.paired_embed(mdata, method, batch_key="batch")
    cells, obs = mdata.obsm["X_paired"], mdata["rna"].obs
    assert vote(cells, obs["cell_type"]) > 0.9
    assert vote(cells, obs["batch"]) < 0.75
    mdata.write(tmp_path / "saved.h5mu")
    kinds = md.read_h5mu(tmp_path / "saved.h5mu").uns["X_paired"]["params"]["kinds"]
    assert kinds == {"rna": "rna", "atac": "atac", "adt": "protein"}


def test_mofa_fits_a_sample_of_many_cells_and_places_the_others(monkeypatch):
    from scipy.linalg import subspace_angles

    from mubench.methods.paired import mofa

    def watched(views, *args, fit=mofa.mofa, **options):
        seen.append(len(views[0]))
        return fit(views, *args, **options)

    seen, mdata = [], mb.datasets.simulate_multiome(600, n_types=4, batch_effect=0.6)
    monkeypatch.setattr(mofa, "mofa", watched)
    for key, n_fitted in ("whole", 600), ("sampled", 200):
        method = mofa.MOFA(n_comps=3, n_genes=150, n_peaks=100, max_iter=30, n_fitted=n_fitted)
        mb.tl.paired_embed(mdata, method, batch_key="batch", key_added=key)
    assert seen == pytest.approx([600, 200], abs=2)
    assert np.cos(subspace_angles(mdata.obsm["whole"], mdata.obsm["sampled"])).min() > 0.98


def test_without_batch_key_the_batches_stay_apart():
    mdata = mb.datasets.simulate_multiome(400, batch_effect=0.6)
    mb.tl.paired_embed(mdata)
    assert vote(mdata.obsm["X_paired"], mdata["rna"].obs["batch"]) > 0.95


def test_wnn_agrees_with_muon_and_lies_where_muon_expects_it(tmp_path):
    import muon
    import scanpy as sc

    mdata = mb.datasets.simulate_multiome(150, n_types=3)
    for name, noise in (("rna", 0.1), ("atac", 3)):
        types = pd.get_dummies(mdata[name].obs["cell_type"]).to_numpy(float)
        space = np.pad(types, ((0, 0), (0, 5))) + noise * np.random.default_rng(len(name)).normal(size=(150, 8))
        mdata[name].obsm["own"] = (space / np.linalg.norm(space, axis=1, keepdims=True)).astype(np.float32)
    direct = mdata.copy()
    mb.tl.paired_embed(mdata, mb.methods.paired.WNN(n_candidates=60), use_rep="own")
    for adata in direct.mod.values():
        sc.pp.neighbors(adata, 20, use_rep="own")
        adata.obsp["distances"].sort_indices()  # muon's overlaps of neighbours are right only for sorted lists
    muon.pp.neighbors(direct, n_multineighbors=60)

    np.testing.assert_allclose(mdata.obs["rna:mod_weight"], direct.obs["rna:mod_weight"], atol=1e-3)
    for key in ("distances", "connectivities"):
        np.testing.assert_allclose(mdata.obsp[key].toarray(), direct.obsp[key].toarray(), atol=5e-3)
    assert mdata.obs["rna:mod_weight"].mean() > 0.6
    assert vote(mdata.obsm["X_paired"], mdata["rna"].obs["cell_type"]) > 0.95
    mdata.write(tmp_path / "saved.h5mu")
    saved = md.read_h5mu(tmp_path / "saved.h5mu")
    assert saved.uns["neighbors"]["params"].keys() <= direct.uns["neighbors"]["params"].keys()
    assert all(key in saved[name].obsm for name, key in saved.uns["neighbors"]["params"]["use_rep"].items())


def test_a_batch_column_may_be_in_one_modality_and_its_own_keys_are_kept(paired):
    paired["atac"].obs["run"], paired["rna"].obsm["X_own"] = paired["atac"].obs["batch"], np.ones((paired.n_obs, 2))
    expected = mb.tl.paired_embed(paired, batch_key="batch", copy=True).obsm["X_paired"]
    for batch_key in ("run", {"atac": "run"}):
        mb.tl.paired_embed(paired, batch_key=batch_key, key_added="X_own")
        np.testing.assert_array_equal(paired.obsm["X_own"], expected)
    assert paired["rna"].obsm["X_own"].shape[1] == 2


def test_cells_are_aligned_by_name(paired):
    shuffled = md.MuData({"rna": paired["rna"].copy(), "atac": paired["atac"][::-1].copy()})
    for mdata in (paired, shuffled):
        mb.tl.paired_embed(mdata)
    np.testing.assert_allclose(shuffled[paired.obs_names].obsm["X_paired"], paired.obsm["X_paired"], atol=1e-6)


def test_cells_that_lack_a_modality_join_their_type_and_empty_ones_are_flagged(paired):
    emptied(paired["rna"], [0, *range(10, 30)])
    emptied(paired["atac"], [0])
    mdata = md.MuData({"rna": paired["rna"], "atac": paired["atac"][:-20].copy()})
    with pytest.warns(UserWarning, match="20 cells are missing"):
        mb.tl.paired_embed(mdata)
    cells, types = mdata.obsm["X_paired"], mdata["rna"].obs["cell_type"].to_numpy(str)
    partial = np.r_[10:30, -20:0]
    assert KNeighborsClassifier(5).fit(cells[30:-20], types[30:-20]).score(cells[partial], types[partial]) > 0.85
    assert not cells[0].any()
    assert np.flatnonzero(mdata["atac"].obs["no_counts"]).tolist() == [0]


def test_a_graph_reaches_cells_that_lack_a_modality(paired):
    from mubench._math.graph import fuzzy_graph
    from mubench._math.neighbors import nearest
    from mubench.methods._cell_embedding import WeightedGraph
    from mubench.methods._registry import _methods

    @mb.methods.register("paired", "rna_graph")
    def rna_graph(data, rng):
        cells = data.modalities[0].reduced(10, rng)
        found = nearest(cells, k=5)
        return mb.methods.CellEmbedding(
            cells, {}, WeightedGraph(found, fuzzy_graph(found), np.full((len(cells), 2), 0.5))
        )

    emptied(paired["rna"], [0, 1])
    emptied(paired["atac"], [0])
    try:
        mb.tl.paired_embed(paired, rna_graph, key_added="X_own")
    finally:
        del _methods["paired", "rna_graph"]
    graph = paired.obsp["X_own_connectivities"]
    assert (graph != graph.T).nnz == 0
    assert np.diff(paired.obsp["X_own_distances"].indptr)[:3].tolist() == [0, 5, 5]
    assert paired.obs["atac:X_own_mod_weight"].iloc[:3].tolist() == [0, 1, 0.5]
    assert "connectivities" not in paired.obsp


def test_spectral_ignores_empty_cells(paired):
    atac = paired["atac"]
    others = mb.tl.spectral(atac[1:].copy(), 5, copy=True)
    emptied(atac, [0])
    mb.tl.spectral(atac, 5)
    np.testing.assert_allclose(atac.obsm["X_spectral"], np.pad(others.obsm["X_spectral"], ((1, 0), (0, 0))), atol=1e-6)
    assert atac.uns["X_spectral"]["params"]["kind"] == "atac"


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (mb.pp.unpair, {}, "no shared cells"),
        (mb.pp.partly_unpair, {}, "mosaic_embed"),
        (None, {"modalities": ["rna"]}, "two or more"),
        (None, {"kinds": {"rna": "dna"}}, "must be one of"),
        (None, {"batch_key": "nowhere"}, "nowhere"),
        (None, {"method": mb.methods.paired.MultiSpectral(weights=(1, 2, 3))}, "a number for each"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_stored(paired, change, options, message):
    mdata = change(paired) if change else paired
    with pytest.raises(ValueError, match=message):
        mb.tl.paired_embed(mdata, **options)
    assert "X_paired" not in {*mdata.obsm, *mdata.uns}
