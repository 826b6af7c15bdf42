"""The accuracy of the transfers and of imputation on real data, and the agreement with moscot.

python benchmarks/transfers.py [accuracy] [imputation] [moscot]
"""

import sys

import numpy as np
from harness import CORTEX, PBMC, load, report

import mubench as mb

TRANSFERS = ["ot", "knn", "fused_gw", "anchors", "figr", "leiden"]


def right(mdata):
    obs = mdata["atac"].obs
    return (obs["cell_type_best"].astype(str) == obs["cell_type"].astype(str)).mean()


def sampled(mdata, **rows):
    return mdata[np.concatenate([mdata[name].obs_names[kept] for name, kept in rows.items()])].copy()


def skewed(mdata):
    """The six largest types thinned to a fifth: the first, third and fifth in RNA, the others in ATAC."""
    largest, rng, rows = mdata["rna"].obs["cell_type"].value_counts().index[:6], np.random.default_rng(0), {}
    for name, thinned in ("rna", largest[::2]), ("atac", largest[1::2]):
        rows[name] = ~mdata[name].obs["cell_type"].isin(thinned).to_numpy() | (rng.random(mdata[name].n_obs) < 0.2)
    return sampled(mdata, **rows)


def accuracy():
    mdata = mb.pp.unpair(load(PBMC))
    mb.tl.unpaired_embed(mdata)
    mb.tl.unpaired_embed(mdata, "cca", key_added="X_cca")
    cases = {"linked_ot": (mdata, "X_joint"), "skewed": (skewed(mdata), "X_joint"), "cca": (mdata, "X_cca")}
    methods = {name: name for name in TRANSFERS} | {"fused_gw, tau 0.8": mb.methods.transfer.FusedGW(tau=0.8)}
    for name, method in methods.items():
        figures = {}
        for case, (cells, key) in cases.items():
            mb.tl.transfer(cells, "cell_type", method, use_rep=key)
            figures[case] = right(cells)
        report(f"PBMC, {name}", **figures)


def imputation():
    """Each gene's correlation over cells with the hidden expression, averaged over the genes that have an activity."""
    import scanpy as sc

    for name in PBMC, CORTEX:
        mdata = mb.pp.unpair(load(name))
        mb.tl.gene_activity(mdata)
        mb.tl.unpaired_embed(mdata)
        truth, activity = mdata["rna"].copy(), mb.get.activity(mdata)
        for adata in truth, activity:
            sc.pp.normalize_total(adata, target_sum=1e4)
            sc.pp.log1p(adata)
        seen = [adata.var_names[np.ravel(adata.X.sum(axis=0)) > 0] for adata in (truth, activity)]
        genes = seen[0].intersection(seen[1])
        mb.tl.impute(mdata, genes)
        hidden = truth[:, genes].to_df().set_axis(truth.obs["pair_id"].astype(str))
        figures = {
            kind: hidden.corrwith(adata[:, genes].to_df().set_axis(adata.obs["pair_id"].astype(str))).fillna(0).mean()
            for kind, adata in (("imputed", mb.get.imputed(mdata)), ("activity", activity))
        }
        report(f"impute, {name}", genes=len(genes), **{kind: float(r) for kind, r in figures.items()})


def moscot():
    """On PBMC, and on 4,000 + 4,000 cells of cortex. moscot needs several minutes."""
    for name, n_cells in (PBMC, 2000), (CORTEX, 4000):
        mdata = mb.pp.unpair(load(name))
        mb.tl.unpaired_embed(mdata)
        mdata = sampled(mdata, rna=slice(n_cells), atac=slice(n_cells))
        mb.tl.transfer(mdata, "cell_type", mb.methods.transfer.FusedGW(backend="moscot"))
        labels = mdata["atac"].obs["cell_type_best"].astype(str)
        for method in "fused_gw", "ot":
            mb.tl.transfer(mdata, "cell_type", method)
            report(f"{method}, {name}", same_label=(mdata["atac"].obs["cell_type_best"].astype(str) == labels).mean())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, imputation, moscot)}
    for name in sys.argv[1:] or parts:
        parts[name]()
