"""Time and accuracy of the classical embeddings on PBMC and cortex, with Seurat's CCA beside ours.

    python benchmarks/embeddings.py [--data pbmc cortex] [--methods cca inmf] [--no-seurat]

Times run from counts and a stored linking to the embedding. Seurat needs `Rscript`, named by MUBENCH_RSCRIPT or on the
PATH, and gets the same expression and activity.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from harness import CORTEX, PBMC, load, report, seconds
from scipy.io import mmwrite
from sklearn.neighbors import KNeighborsClassifier

import mubench as mb

DATA_SETS = {"pbmc": PBMC, "cortex": CORTEX}
METHODS = ["cca", "bindsc", "inmf", "coupled_nmf", "harmony", "multimap"]


def scores(mdata):
    rna, atac = (mdata[name][np.argsort(mdata[name].obs["pair_id"].to_numpy(str))] for name in ("rna", "atac"))
    x, y = np.asarray(rna.obsm["X_joint"]), np.asarray(atac.obsm["X_joint"])
    voters = KNeighborsClassifier(15, metric="cosine").fit(x, rna.obs["cell_type"].to_numpy(str))
    accuracy = voters.score(y, atac.obs["cell_type"].to_numpy(str))
    return {"foscttm": float(np.mean(mb.metrics.foscttm(x, y))), "accuracy": float(accuracy)}


def embed(mdata, name, method):
    first, second = (seconds(lambda: mb.tl.unpaired_embed(mdata, method)) for _ in range(2))
    report(f"{method}, {name}", first_s=first, second_s=second, **scores(mdata))
    return second


def embed_with_seurat(mdata, rscript):
    activity = mb.get.activity(mdata)
    genes = activity.var_names[np.asarray(activity.X.sum(axis=0)).ravel() > 0].intersection(mdata["rna"].var_names)
    with tempfile.TemporaryDirectory() as folder:
        for name, adata in ("rna", mdata["rna"]), ("atac", activity):
            mmwrite(Path(folder, f"{name}.mtx"), adata[:, genes].X.T)
        subprocess.run([rscript, Path(__file__).with_name("seurat_cca.R"), folder], check=True)
        rna, atac = np.split(np.loadtxt(Path(folder, "cca.txt")), [mdata["rna"].n_obs])
        mdata["rna"].obsm["X_joint"], mdata["atac"].obsm["X_joint"] = rna, atac
        return float(Path(folder, "seconds.txt").read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", nargs="+", choices=DATA_SETS, default=list(DATA_SETS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--no-seurat", action="store_true")
    arguments = parser.parse_args()
    rscript = os.environ.get("MUBENCH_RSCRIPT") or shutil.which("Rscript")
    for name in arguments.data:
        mdata = mb.pp.unpair(load(DATA_SETS[name]))
        mb.tl.gene_activity(mdata)
        mb.tl.feature_graph(mdata, method="coupled_nmf")
        times = {method: embed(mdata, name, method) for method in arguments.methods}
        if "cca" not in times or arguments.no_seurat:
            continue
        if rscript is None:
            report(f"Seurat's CCA, {name}", skipped="for want of Rscript")
            continue
        elapsed = embed_with_seurat(mdata, rscript)
        report(f"Seurat's CCA, {name}", seconds=elapsed, times_ours=elapsed / times["cca"], **scores(mdata))
