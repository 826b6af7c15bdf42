"""The transfers and imputation: accuracy on real data, time beside moscot, and memory.

python benchmarks/transfers.py [accuracy] [imputation] [moscot] [scaling]
"""

import sys

import numpy as np
from harness import CORTEX, PBMC, in_new_process, load, report, seconds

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
            time = seconds(lambda c=cells, m=method, k=key: mb.tl.transfer(c, "cell_type", m, use_rep=k))
            figures[case] = right(cells)
        report(f"PBMC, {name}", **figures, seconds=time)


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
        time = seconds(lambda mdata=mdata, genes=genes: mb.tl.impute(mdata, genes))
        hidden = truth[:, genes].to_df().set_axis(truth.obs["pair_id"].astype(str))
        figures = {
            kind: hidden.corrwith(adata[:, genes].to_df().set_axis(adata.obs["pair_id"].astype(str))).fillna(0).mean()
            for kind, adata in (("imputed", mb.get.imputed(mdata)), ("activity", activity))
        }
        report(f"impute, {name}", genes=len(genes), **{kind: float(r) for kind, r in figures.items()}, seconds=time)


def moscot():
    """Agreement on PBMC, and time at 4,000 + 4,000 cells of cortex. moscot needs several minutes."""
    for name, n_cells in (PBMC, 2000), (CORTEX, 4000):
        mdata = mb.pp.unpair(load(name))
        mb.tl.unpaired_embed(mdata)
        mdata = sampled(mdata, rna=slice(n_cells), atac=slice(n_cells))

        def transfer(method, mdata=mdata):
            return seconds(lambda: mb.tl.transfer(mdata, "cell_type", method))

        peer = transfer(mb.methods.transfer.FusedGW(backend="moscot"))
        labels = mdata["atac"].obs["cell_type_best"].astype(str)
        for method in "fused_gw", "ot":
            first, second = transfer(method), transfer(method)
            same = (mdata["atac"].obs["cell_type_best"].astype(str) == labels).mean()
            report(f"{method}, {name}", first=first, second=second, moscot=peer, times=peer / second, same_label=same)


def scaling():
    for method in TRANSFERS:
        for n_cells in 4000, 16_000:
            time, memory = in_new_process(__file__, "--one", method, n_cells)
            report(f"{method}, {n_cells} cells a side, whole process", seconds=time, GB=memory)


def one(method, n_cells):
    rng = np.random.default_rng(0)
    centres, labels = rng.normal(size=(12, 30)), rng.integers(12, size=int(n_cells))
    reference, query = np.float32(centres[labels] + 0.7 * rng.normal(size=(2, len(labels), 30)))
    settings = mb.methods.transfer
    classes = [settings.OT, settings.KNN, settings.FusedGW, settings.Anchors, settings.FigR, settings.Leiden]
    classes[TRANSFERS.index(method)]()(mb.methods.TransferData(reference, query, labels, 12), rng)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, imputation, moscot, scaling)}
    if sys.argv[1:2] == ["--one"]:
        one(*sys.argv[2:])
    else:
        for name in sys.argv[1:] or parts:
            parts[name]()
