"""The accuracy of the classical embeddings on PBMC and cortex, with Seurat's CCA beside ours.

    python benchmarks/embeddings.py [--data pbmc cortex] [--methods cca inmf] [--mixtures]

Seurat runs if MUBENCH_RSCRIPT names an `Rscript` that has it, and gets the same expression and activity.
`--mixtures` adds a run with `batch_key`, for two batches that differ in nothing but their shares of the types.
"""

import argparse
import os

import numpy as np
from harness import CORTEX, PBMC, load, report
from sklearn.neighbors import KNeighborsClassifier
from sweep import peers

import mubench as mb

DATA_SETS = {"pbmc": PBMC, "cortex": CORTEX}
METHODS = ["cca", "bindsc", "inmf", "coupled_nmf", "harmony", "multimap"]


def scores(mdata):
    rna, atac = (mdata[name][np.argsort(mdata[name].obs["pair_id"].to_numpy(str))] for name in ("rna", "atac"))
    x, y = np.asarray(rna.obsm["X_joint"]), np.asarray(atac.obsm["X_joint"])
    voters = KNeighborsClassifier(15, metric="cosine").fit(x, rna.obs["cell_type"].to_numpy(str))
    accuracy = voters.score(y, atac.obs["cell_type"].to_numpy(str))
    return {"foscttm": float(np.mean(mb.metrics.foscttm(x, y))), "accuracy": float(accuracy)}


def with_mixtures(mdata):
    """Each type has nine in ten of its cells in one of two batches. The modalities split the types differently."""
    rng, types = np.random.default_rng(0), mdata["rna"].obs["cell_type"].value_counts().index
    for run, adata in enumerate(mdata.mod.values(), 1):
        favoured = types.get_indexer(adata.obs["cell_type"]) // run % 2 == 0
        adata.obs["mixture"] = (rng.random(adata.n_obs) < np.where(favoured, 0.9, 0.1)).astype(str)
    return mdata


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", nargs="+", choices=DATA_SETS, default=list(DATA_SETS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--mixtures", action="store_true")
    arguments = parser.parse_args()
    for name in arguments.data:
        mdata = mb.pp.unpair(load(DATA_SETS[name]))
        mb.tl.gene_activity(mdata)
        mb.tl.feature_graph(mdata, method="coupled_nmf")
        for method in arguments.methods:
            mb.tl.unpaired_embed(mdata, method)
            report(f"{method}, {name}", **scores(mdata))
            if arguments.mixtures:
                mb.tl.unpaired_embed(with_mixtures(mdata), method, batch_key="mixture")
                report(f"{method}, {name}, unlike batches", **scores(mdata))
        if "cca" in arguments.methods and "MUBENCH_RSCRIPT" in os.environ:
            sides = np.split(peers.cca(mdata).result, [mdata["rna"].n_obs])
            mdata["rna"].obsm["X_joint"], mdata["atac"].obsm["X_joint"] = sides
            report(f"Seurat's CCA, {name}", **scores(mdata))
