"""The accuracy of the classical embeddings on PBMC and cortex, with Seurat's CCA beside ours.

    python benchmarks/embeddings.py [--data pbmc cortex] [--methods cca inmf]

Seurat runs if MUBENCH_RSCRIPT names an `Rscript` that has it, and gets the same expression and activity.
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", nargs="+", choices=DATA_SETS, default=list(DATA_SETS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    arguments = parser.parse_args()
    for name in arguments.data:
        mdata = mb.pp.unpair(load(DATA_SETS[name]))
        mb.tl.gene_activity(mdata)
        mb.tl.feature_graph(mdata, method="coupled_nmf")
        for method in arguments.methods:
            mb.tl.unpaired_embed(mdata, method)
            report(f"{method}, {name}", **scores(mdata))
        if "cca" in arguments.methods and "MUBENCH_RSCRIPT" in os.environ:
            sides = np.split(peers.cca(mdata).result, [mdata["rna"].n_obs])
            mdata["rna"].obsm["X_joint"], mdata["atac"].obsm["X_joint"] = sides
            report(f"Seurat's CCA, {name}", **scores(mdata))
