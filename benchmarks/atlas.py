"""scOMM's accuracy, and how ATAC QC agrees with muon's (for which see `sweep/outside.py`).

python benchmarks/atlas.py [accuracy] [qc]
"""

import sys

import anndata as ad
import mudata as md
import numpy as np
from harness import DATA, PBMC, load, report
from scipy.stats import spearmanr
from sweep import peers

import mubench as mb


def accuracy():
    paired = load(PBMC)
    for seed in range(3):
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
    mdata, path = (
        md.read_h5mu(DATA / "fragments" / "muon_pbmc_1000.h5mu"),
        DATA / "fragments" / "muon_pbmc_fragments.tsv.gz",
    )
    mb.pp.annotate_genes(mdata, DATA / "genes" / "genes_hg38.tsv.gz", check_build=False)
    mb.pp.atac_qc(mdata, path)
    genes, ours = mdata.uns["genes"]["table"].query("biotype == 'protein_coding' and start > 1000"), mdata["atac"].obs
    genes = genes.assign(chrom="chr" + genes["chrom"].astype(str).str.removeprefix("chr"))
    nucleosome, tss = peers.atac_qc(mdata, path.resolve(), genes, len(genes)).result.T
    gap = np.nanmax(np.abs(nucleosome - ours["nucleosome_signal"]))
    report("muon", nucleosome_gap=gap, tss_spearman=spearmanr(tss, ours["tss_enrichment"], nan_policy="omit")[0])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, qc)}
    for name in sys.argv[1:] or parts:
        parts[name]()
