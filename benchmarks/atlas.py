"""Time scOMM, ATAC QC and the marker test, and measure scOMM's accuracy.

Run all parts, or name some: `python benchmarks/atlas.py scomm accuracy qc markers`; `--small` shrinks the inputs.
The comparison with muon needs pysam.
"""

import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
from harness import DATA, PBMC, load, report, seconds
from scipy.sparse import csr_matrix, vstack

import mubench as mb

SMALL = "--small" in sys.argv


def scomm():
    mdata = mb.pp.unpair(load(PBMC))
    first, second = (seconds(lambda: mb.tl.scomm(mdata, "cell_type", importance=True)) for _ in range(2))
    n_features = len(mb.get.feature_importance(mdata, "cell_type"))
    report("scOMM with importance, PBMC", first_s=first, second_s=second, features=n_features)
    large = mb.pp.unpair(mb.datasets.simulate_multiome(500 if SMALL else 20_000, n_genes=3000, n_peaks=10_000))
    report(f"scOMM, {large['rna'].n_obs} cells", s=seconds(lambda: mb.tl.scomm(large, "cell_type", importance=True)))


def accuracy():
    paired = load(PBMC)
    for seed in range(1 if SMALL else 3):
        first, second = np.split(np.random.default_rng(seed).permutation(paired.n_obs), 2)
        mdata = md.MuData({"rna": paired["rna"][first].copy(), "atac": paired["atac"][second].copy()})
        mdata.uns["genes"] = paired.uns["genes"]
        mb.tl.scomm(mdata, "cell_type", rng=seed)
        obs = mdata["atac"].obs
        report(f"PBMC halves, seed {seed}", accuracy=mb.metrics.accuracy(obs["cell_type"], obs["cell_type_best"]))
    mb.tl.scomm_modes(paired, "cell_type")
    print(mb.get.atlas_table(paired, "scomm_modes").round(3).to_string(index=False))
    lines = ad.read_h5ad(DATA / "batches" / "mixology_3protocols.h5ad")
    protocols = {name: lines[lines.obs["protocol"] == name].copy() for name in lines.obs["protocol"].unique()}
    for source, reference in protocols.items():
        mb.tl.scomm(reference, "cell_type")
        for target in sorted(set(protocols) - {source}):
            obs = mb.tl.scomm_predict(protocols[target], reference, "cell_type", copy=True).obs
            obs = obs[(obs["demuxlet"] == "SNG") & obs["cell_type"].isin(reference.obs["cell_type"])]
            report(
                f"{source} to {target}", accuracy=f"{mb.metrics.accuracy(obs['cell_type'], obs['cell_type_pred']):.4f}"
            )


def qc():
    real = md.read_h5mu(DATA / "fragments" / "muon_pbmc_1000.h5mu")
    mb.pp.annotate_genes(real, DATA / "genes" / "genes_hg38.tsv.gz", check_build=False)
    _qc("real", real, DATA / "fragments" / "muon_pbmc_fragments.tsv.gz")
    with tempfile.TemporaryDirectory() as folder:
        simulated = mb.datasets.simulate_multiome(100 if SMALL else 500, n_genes=3000, n_peaks=20_000)
        mb.datasets.write_fragments(simulated, path := Path(folder, "fragments.tsv"))
        if find_spec("pysam"):
            import pysam

            path = pysam.tabix_index(str(path), preset="bed")
        _qc("simulated", simulated, path)


def _qc(name, mdata, path):
    first, second = (seconds(lambda: mb.pp.atac_qc(mdata, path), repeats) for repeats in (1, 3))
    ours = mdata["atac"].obs.copy()
    report(f"ATAC QC, {name}, {ours['n_fragments'].sum():,} fragments", first_s=first, second_s=second)
    if not find_spec("pysam"):
        return report("muon", skipped="pysam is not installed")
    import muon
    import pysam

    genes = mdata.uns["genes"]["table"].query("biotype == 'protein_coding'")
    chrom = "chr" + genes["chrom"].astype(str).str.removeprefix("chr")
    sites = pd.DataFrame(
        {"Chromosome": chrom, "Start": np.where(genes["strand"] == "-", genes["end"] - 1, genes["start"])}
    )
    atac, n_lines = mdata["atac"].copy(), sum(1 for _ in pysam.TabixFile(str(path)).fetch())
    muon.atac.tl.locate_fragments(atac, str(path))
    for n_sites in (2000, len(sites)):

        def run(n_sites=n_sites):
            muon.atac.tl.nucleosome_signal(atac, n=n_lines)
            muon.atac.tl.tss_enrichment(atac, sites[sites["Start"] > 1000], n_tss=n_sites, random_state=0)

        peer = seconds(run, 2 if name == "real" else 1)
        gap = np.nanmax(np.abs(atac.obs["nucleosome_signal"] - ours["nucleosome_signal"]))
        agreement = atac.obs["tss_score"].corr(ours["tss_enrichment"], method="spearman")
        report(f"muon, {n_sites} sites", s=peer, speedup=peer / second, nucleosome_gap=gap, tss_spearman=agreement)


def markers():
    for n_cells, n_peaks in [(500, 5000)] if SMALL else [(2000, 20_000), (10_000, 100_000)]:
        rng = np.random.default_rng(0)
        types, depth = rng.integers(20, size=n_cells), rng.lognormal(0, 0.6, (n_cells, 1)).astype(np.float32)
        rates = (rng.lognormal(-3.6, 1, n_peaks) * rng.lognormal(0, 0.5, (20, n_peaks))).astype(np.float32)
        blocks = np.array_split(np.arange(n_cells), 50)
        opened = [
            csr_matrix(rng.random((len(rows), n_peaks), np.float32) < rates[types[rows]] * depth[rows])
            for rows in blocks
        ]
        atac = ad.AnnData(vstack(opened).astype(np.float32))
        atac.var_names, atac.obs["type"] = [f"chr1:{n * 1000}-{n * 1000 + 500}" for n in range(n_peaks)], types
        took = seconds(lambda atac=atac: mb.tl.find_markers(atac, "type"))
        n_tests = len(mb.get.markers(atac, "peaks", significant=False))
        report(f"Marker test, {n_peaks} peaks x {n_cells} cells, 20 types", s=took, entries=atac.X.nnz, tests=n_tests)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scomm, accuracy, qc, markers)}
    for name in [word for word in sys.argv[1:] if word != "--small"] or parts:
        parts[name]()
