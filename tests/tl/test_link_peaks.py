import mudata as md
import numpy as np
import pandas as pd
import pytest

import mubench as mb


@pytest.fixture(scope="module")
def _integrated():
    mdata = mb.pp.unpair(mb.datasets.simulate_multiome(1500))
    mb.tl.unpaired_embed(mdata)
    mb.tl.ot_transfer(mdata, "cell_type")
    return mdata


@pytest.fixture
def integrated(_integrated):
    return _integrated.copy()


def as_set(links):
    return set(zip(links["peak"], links["gene"], strict=True))


@pytest.mark.parametrize("label_key", [None, "cell_type"])
def test_planted_links_are_recovered_at_the_stated_rate(integrated, label_key):
    mb.tl.link_peaks(integrated, label_key)
    true = as_set(integrated.uns["true_links"])
    for rate in 0.05, 0.2:
        found = as_set(mb.get.peak_links(integrated, max_fdr=rate))
        assert len(found - true) <= rate * len(found) + 2 * np.sqrt(rate * len(found))
        assert len(found & true) > 0.35 * len(true)


def test_peaks_in_random_places_have_uniform_p_values_and_no_links(integrated):
    integrated["atac"].X = integrated["atac"].X[:, np.random.default_rng(0).permutation(3000)]
    mb.tl.link_peaks(integrated)
    tested = mb.get.peak_links(integrated, max_fdr=1)
    for level in 0.01, 0.1, 0.5:
        assert (tested["pvalue"] < level).mean() == pytest.approx(level, rel=0.25)
    assert len(mb.get.peak_links(integrated)) <= 2


def test_results_do_not_depend_on_the_genes_asked_for(integrated):
    genes = ["GENE400", "GENE7"]
    mb.tl.link_peaks(integrated)
    mb.tl.link_peaks(integrated, genes=genes, key_added="some")
    some = mb.get.peak_links(integrated, max_fdr=1, key="some")
    assert set(some["gene"]) == set(genes)
    pd.testing.assert_frame_equal(some, mb.get.peak_links(integrated, genes, max_fdr=1))


def test_candidates_distances_and_correlations_match_a_direct_calculation(integrated):
    mb.tl.link_peaks(integrated, "cell_type", atac_label_key="cell_type", window=30_000, min_cells=1)
    logs = {}
    for name, adata in integrated.mod.items():
        sums = adata.to_df().groupby(adata.obs["cell_type"], observed=True).sum()
        shares = sums.div(sums.sum(axis=1), axis=0)
        logs[name] = np.log1p(shares / shares.mean())
    sizes = integrated["rna"].obs["cell_type"].value_counts(sort=False)
    peaks = integrated["atac"].var_names.str.extract(r"(?P<chrom>.+):(?P<start>\d+)-(?P<end>\d+)")
    peaks = peaks.astype({"start": int, "end": int}).set_axis(integrated["atac"].var_names)
    for name, gene in integrated["rna"].var.groupby("strand", observed=True).head(3).iterrows():
        links = mb.get.peak_links(integrated, name, max_fdr=1)
        near = peaks.query("chrom == @gene.chrom and end > @gene.start - 30_000 and start < @gene.end + 30_000")
        assert list(links["peak"]) == list(near.index)
        middle = (near["start"] + near["end"]) // 2
        downstream = middle - gene["start"] if gene["strand"] == "+" else gene["end"] - 1 - middle
        assert list(links["distance"]) == list(downstream)
        covariances = [np.cov(logs["rna"][name], logs["atac"][peak], aweights=sizes) for peak in near.index]
        expected = [c[0, 1] / np.sqrt(c[0, 0] * c[1, 1]) for c in covariances]
        np.testing.assert_allclose(links["correlation"], expected, atol=1e-4)


def test_a_repressive_embedding_turns_the_test_round(integrated):
    integrated.uns["X_joint"]["params"]["repressive"] = True
    mb.tl.link_peaks(integrated)
    tested = mb.get.peak_links(integrated, max_fdr=1)
    assert (tested.query("pvalue < 0.01")["correlation"] < 0).all() and (tested["fdr"] < 0.05).sum() <= 2


def test_matching_on_a_trait_removes_most_of_the_excess_that_it_explains(integrated):
    """The first quarter of the peaks and of the genes all mark one type, as a shared bias would make them."""
    for adata in integrated.mod.values():
        adata.var["biased"] = np.arange(adata.n_vars) < adata.n_vars // 4
        marked = (adata.obs["cell_type"] == "type_1").to_numpy()
        marks = np.where(adata.var["biased"], marked[:, None], marked.mean())
        adata.X = np.random.default_rng(0).poisson(0.2 + 0.3 * marks).astype(np.int32)
    shares = []
    for match in (), "biased":
        mb.tl.link_peaks(integrated, "cell_type", match=match)
        shares.append((mb.get.peak_links(integrated, max_fdr=1)["pvalue"] < 0.25).mean())
    assert shares[0] > 0.4 and shares[1] - 0.25 < (shares[0] - 0.25) / 2  # 3,000 peaks allow one split by the trait


def test_links_survive_saving_and_follow_slicing(integrated, tmp_path):
    mb.tl.link_peaks(integrated, "cell_type")
    links = mb.get.peak_links(integrated)
    integrated.write_zarr(tmp_path / "saved.zarr")
    pd.testing.assert_frame_equal(mb.get.peak_links(md.read_zarr(tmp_path / "saved.zarr")), links)
    integrated.write_h5mu(tmp_path / "saved.h5mu")
    saved, dropped = md.read_h5mu(tmp_path / "saved.h5mu"), links["gene"][0]
    saved.mod["rna"] = saved["rna"][:, saved["rna"].var_names != dropped].copy()
    assert as_set(mb.get.peak_links(saved)) == as_set(links[links["gene"] != dropped])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_key": "batch"}, "at least 4 groups"),
        ({"label_key": "rna_only"}, "ot_transfer"),
        ({"label_key": "cell_type", "n_metacells": 9}, "either"),
        ({"atac_label_key": "cell_type"}, "label_key"),
        ({"n_metacells": 2}, "n_metacells"),
        ({"genes": "GENE"}, "lacks 1"),
        ({"match": "gc"}, "'gc'"),
        ({"window": -1}, "window"),
        ({"min_cells": 10_000}, "No pair"),
    ],
)
def test_bad_input_is_named_and_stores_nothing(integrated, options, message):
    integrated["rna"].obs["rna_only"] = integrated["rna"].obs["cell_type"]
    with pytest.raises(ValueError, match=message):
        mb.tl.link_peaks(integrated, **options)
    with pytest.raises(ValueError, match="mb.tl.link_peaks"):
        mb.get.peak_links(integrated)


def test_real_peaks_in_random_places_have_uniform_p_values(pbmc):
    names, pvalues = pbmc["atac"].var_names, []
    for seed in range(5):
        pbmc["atac"].var_names = np.random.default_rng(seed).permutation(names)
        mb.tl.link_peaks(pbmc, "cell_type", rng=seed)
        pvalues.extend(mb.get.peak_links(pbmc, max_fdr=1)["pvalue"])
    assert [np.mean(np.less(pvalues, cut)) for cut in (0.005, 0.05)] == pytest.approx([0.005, 0.05], rel=0.3)


def test_known_pbmc_markers_are_linked(pbmc):
    mb.tl.unpaired_embed(pbmc)
    mb.tl.link_peaks(pbmc)
    assert {"CD8A", "CD8B", "CD40LG"} <= set(mb.get.peak_links(pbmc)["gene"])
