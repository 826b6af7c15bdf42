import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy.stats import combine_pvalues

import mubench as mb
from mubench._genome.nearest import nearest_genes, promoter_peaks
from mubench.methods._markers import gene_markers

TYPES = np.array(["B/β", "T", "=NK$"])


def planted(n_cells=450, seed=0):
    """Gene 0 marks B everywhere, gene 1 marks B and T, and gene 2 marks T in the assay x alone, which has all NK."""
    rng = np.random.default_rng(seed)
    types = np.arange(n_cells) % 3
    assay = np.where((types == 2) | (np.arange(n_cells) < n_cells / 2), "x", "y")
    rates = np.full((n_cells, 60), 2.0)
    rates[types == 0, 0], rates[types < 2, 1], rates[(types == 1) & (assay == "x"), 2] = 12, 12, 12
    adata = ad.AnnData(rng.poisson(rates).astype(np.float32))
    adata.obs = adata.obs.assign(type=TYPES[types], assay=assay)
    adata.var_names = [f"chr1:{n * 1000}-{n * 1000 + 500}" if seed else f"g{n}" for n in range(60)]
    return adata


def test_expression_markers_agree_with_scanpy():
    import scanpy as sc

    adata = planted()
    adata.obs["type"] = adata.obs["type"].str[0]
    mb.tl.find_markers(adata, "type")
    ours = mb.get.markers(adata, significant=False).query("cell_type == 'T'").set_index("feature")
    adata.X = np.log1p(adata.X * (1e4 / adata.X.sum(axis=1, keepdims=True)))
    sc.tl.rank_genes_groups(adata, "type", method="wilcoxon", tie_correct=True)
    peer = sc.get.rank_genes_groups_df(adata, "T").set_index("names").query("logfoldchanges > 0")
    assert set(ours.index) == set(peer.index)
    np.testing.assert_allclose(
        ours[["statistic", "log2fc"]], peer.loc[ours.index, ["scores", "logfoldchanges"]], atol=0.01
    )
    np.testing.assert_allclose(np.log(ours["fdr"]), np.log(peer.loc[ours.index, "pvals_adj"]), atol=0.05)


def test_specific_and_consensus_markers_and_an_absent_type(tmp_path):
    adata = planted()
    mb.tl.find_markers(adata, "type", "assay")
    adata.write_zarr(tmp_path / "cells.zarr")
    adata = ad.read_zarr(tmp_path / "cells.zarr")
    specific = mb.get.specific_markers(adata, min_log2fc=1, max_fdr=1e-6)
    assert {("x", "B/β", "g0"), ("y", "B/β", "g0"), ("x", "T", "g2")} == set(
        specific.iloc[:, :3].itertuples(index=False)
    )
    assert mb.get.consensus_markers(adata, min_log2fc=1).iloc[:, :3].to_numpy().tolist() == [["B/β", "g0", 2]]
    scores = mb.get.detection_scores(adata).set_index(["assay", "cell_type"])
    assert np.isnan(scores.loc[("y", "=NK$"), "value"])
    assert scores.loc[("y", "=NK$"), "reason"] == "The assay lacks this type."
    assert scores.loc[("x", "T"), "value"] > scores.loc[("y", "T"), "value"]


def test_the_peak_test_is_not_fooled_by_depth():
    rng, types = np.random.default_rng(0), np.arange(1000) % 2
    rates = np.outer(rng.lognormal(types, 0.5), np.full(400, 0.1))
    rates[types == 0, :5] *= 5
    atac = ad.AnnData(rng.poisson(rates).astype(np.float32))
    atac.obs["type"], atac.var_names = types, [f"chr1:{n * 1000}-{n * 1000 + 500}" for n in range(400)]
    mb.tl.find_markers(atac, "type")
    found = mb.get.markers(atac, "peaks")
    assert set(found["feature"][:5]) == set(atac.var_names[:5])
    assert len(found) <= 8
    with pytest.raises(ValueError, match="Only peaks"):
        mb.get.markers(atac)


def test_peaks_combine_into_genes_by_hand():
    peaks = pd.DataFrame({"feature": [*"abcd"], "log2fc": [1.0, 3, 2, 0], "pvalue": [0.01, 0.1, 0, 1], "mean": 0.1})
    links = pd.DataFrame({"feature": [*"abcd"], "gene": ["two", "two", "tiny", "null"]})
    genes = gene_markers(peaks.assign(assay="atac", cell_type="T"), links).set_index("feature")
    expected = [np.log2(5), combine_pvalues([0.01, 0.1], "stouffer").pvalue, 2.5]
    assert genes.loc["two", ["log2fc", "pvalue", "score"]].tolist() == pytest.approx(expected)
    assert genes.loc["tiny", "score"] == 100
    assert np.isfinite(genes["statistic"]).all()
    assert genes.index[genes["is_marker"]].tolist() == ["tiny"]


def test_promoters_and_nearest_genes_follow_the_strand():
    chrom = pd.CategoricalDtype(["1", "2"])
    genes = pd.DataFrame(
        {"chrom": "1", "start": [10_000, 30_000], "end": [20_000, 40_000], "strand": ["+", "-"]}, ["P", "M"]
    )
    starts = np.array([7999, 8000, 10_499, 10_500, 24_000, 30_000, 39_499, 39_500, 41_999, 42_000, 10_000])
    peaks = pd.DataFrame({"chrom": [*"1111111111", "2"], "start": starts, "end": starts + 1}).astype({"chrom": chrom})
    genes = genes.astype({"chrom": chrom})
    assert sorted(zip(*promoter_peaks(peaks, genes), strict=True)) == [(1, 0), (2, 0), (7, 1), (8, 1)]
    assert nearest_genes(peaks, genes).tolist() == [*"PPPPPMMMMM", ""]


def test_genes_found_through_peaks_tend_to_be_expression_markers(paired):
    mb.tl.find_markers(paired, "cell_type")
    genes = mb.get.markers(paired, significant=False).set_index(["cell_type", "feature"])
    atac, expressed = genes[genes["assay"] == "atac"], genes.index[(genes["assay"] == "rna") & genes["is_marker"]]
    agreement = pd.Series(atac.index.isin(expressed)).groupby(atac["is_marker"].to_numpy()).mean()
    assert agreement[True] > agreement[False] + 0.1


def test_shuffled_types_get_hardly_any_markers_through_peaks(paired):
    for adata in paired.mod.values():
        adata.obs["shuffled"] = np.random.default_rng(0).permutation(adata.obs["cell_type"].to_numpy(str))
    mb.tl.find_markers(paired, "shuffled")
    assert mb.get.markers(paired, significant=False).query("assay == 'atac'")["is_marker"].mean() < 0.01


def test_element_sets_reach_bed_files(tmp_path):
    atac = planted(seed=1)
    atac.obs["type"] = atac.obs["type"].replace({"T": "../b β", "B/β": "../B/β"})
    atac.var["tx"] = np.arange(60) > 0
    mb.tl.specific_elements(atac, "type", n_elements=2, transcribed_key="tx", transcription=atac[:, 2:].copy())
    files = mb.io.write_element_sets(atac, tmp_path / "beds").set_index(["set", "cell_type"])["path"]
    assert files["accessible", "../B/β"].read_text() == "chr1\t0\t500\nchr1\t1000\t1500\n"
    assert "\t0\t" not in files["transcribed_accessible", "../B/β"].read_text()
    assert "chr1\t2000\t2500\n" in files["transcribed", "../b β"].read_text()
    assert len({path.name.lower() for path in (tmp_path / "beds").iterdir()}) == len(files) == 9
    mb.tl.specific_elements(atac, "type", n_elements=40)
    types = mb.get.atlas_table(atac, "specific_elements", "types")
    assert set(mb.get.atlas_table(atac, "specific_elements")["cell_type"]) == {"=NK$"}
    assert types["reason"].str.startswith("Fewer than 40").sum() == 2
    with pytest.raises(ValueError, match="No type gets a set"):
        mb.tl.specific_elements(atac, "type")


def test_ldsc_results_give_the_annotations_own_row(tmp_path):
    header = "Category Prop._SNPs Prop._h2 Prop._h2_std_error Enrichment Enrichment_std_error Enrichment_p"
    own, base = "L2_{} 0.01 0.2 0.05 20 5 1e-4", ["baseL2_{} 1 1 0 1 0 NA", "Coding_UCSCL2_{} 0.1 0.3 0.1 3 1 0.1"]
    layouts = {
        "first": [own.format(0), *(row.format(1) for row in base)],
        "last": [*(row.format(0) for row in base), own.format(1)],
    }
    for name, rows in (layouts | {"none": [row.format(0) for row in base], "empty": []}).items():
        (tmp_path / name).write_text("\n".join([header, *rows]).replace(" ", "\t"))
    results = mb.io.read_ldsc({name: tmp_path / name for name in layouts})
    assert results[["cell_type", "enrichment", "pvalue"]].to_numpy().tolist() == [
        ["first", 20, 1e-4],
        ["last", 20, 1e-4],
    ]
    assert mb.io.read_ldsc({"T": tmp_path / "none"}, category="Coding_UCSCL2_0")["enrichment"].tolist() == [3]
    for name in ("none", "empty"):
        with pytest.raises(ValueError, match="category="):
            mb.io.read_ldsc({"T": tmp_path / name})
    (tmp_path / "log").write_text("Total Observed scale h2: 0.2\n")
    with pytest.raises(ValueError, match="overlap-annot"):
        mb.io.read_ldsc({"T": tmp_path / "log"})


def blobs():
    adata = planted(120)
    adata.obsm["X_joint"] = np.random.default_rng(0).normal(size=(120, 4)) + 50 * (np.arange(120) % 3)[:, None]
    return adata


def test_clusters_take_their_commonest_label():
    adata = blobs()
    labels = np.empty(120, object)
    labels[0::3], labels[1::3], labels[2::3] = ["a"] * 9 + ["b"] + ["unknown"] * 30, ["a", "b"] * 20, None
    adata.obs["x_pred"], adata.obsm["x_proba"] = labels, np.tile([0.4, 0.6], (120, 1))
    adata.uns["x_proba"] = {"classes": np.array(["a", "b"])}
    options = {"resolution": 0.1, "other_resolutions": [0.2], "n_neighbors": 20}
    mb.tl.harmonize_labels(adata, "x", **options)
    assert adata.obs["x_harmonized"].tolist() == adata.obs["x_harmonized_0.2"].tolist() == ["a", "b", "unknown"] * 40
    np.testing.assert_allclose(adata.obs["x_harmonized_share"][:3], [0.9, 0.5, np.nan])
    mb.tl.harmonize_labels(adata, "x", overrides={adata.obs["x_harmonized_cluster"].iloc[2]: "Norn"}, **options)
    assert adata.obs["x_harmonized"].tolist() == ["a", "b", "Norn"] * 40
    with pytest.raises(ValueError, match="overrides"):
        mb.tl.harmonize_labels(adata, "x", overrides={"99": "Norn"}, **options)


def test_recluster_splits_one_population_and_names_its_markers():
    adata = blobs()
    adata.obs["broad"] = np.where(adata.obs["type"] == "=NK$", "other", "lymphoid")
    mdata = md.MuData({"first": adata[:60].copy(), "second": adata[60:].copy()})
    mb.tl.recluster(mdata, "broad", "lymphoid", resolution=0.05)
    clusters = mdata.obs["subcluster"]
    assert clusters[2::3].isna().all()
    assert clusters[0::3].nunique() == clusters[1::3].nunique() == 1
    assert mb.get.atlas_table(mdata, "subcluster")["n_cells"].tolist() == [20] * 4
    found = mb.get.markers(mdata, key="subcluster")
    assert found[found["cell_type"] == clusters.iloc[0]]["feature"].iloc[0] == "g0"
