"""Time the bulk methods and `mubench gaudi`; with `accuracy`, set their results beside the published ones.

python benchmarks/bulk.py [tiny | accuracy]
"""

import logging
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import mudata as md
import numpy as np
import pandas as pd
from harness import DATA, PBMC, in_new_process, report, seconds
from scipy.linalg import subspace_angles

import mubench as mb

PUBLISHED = {"gaudi": "GAUDI", "rgcca": "RGCCA", "mcia": "MCIA", "mofa": "MOFA", "intnmf": "intNMF"}
PUBLISHED |= {"jive": "JIVE", "tica": "tICA"}


def peer_gaudi(mdata):
    """The layout and clusters from umap-learn and scikit-learn alone, without importances."""
    from sklearn.cluster import HDBSCAN
    from umap import UMAP

    parts = [UMAP(n_components=4, min_dist=0.01).fit_transform(omic.X) for omic in mdata.mod.values()]
    return HDBSCAN(mdata.n_obs * 3 // 100, copy=True).fit_predict(UMAP(min_dist=0.01).fit_transform(np.hstack(parts)))


def timings(sizes):
    for n_samples, n_features in sizes:
        mdata = mb.datasets.simulate_bulk(n_samples, 5, effect=1, n_features=(n_features,) * 3)
        shape = f"{n_samples} x 3 x {n_features}"
        runs = {method: partial(mb.tl.factorize, mdata, method) for method in PUBLISHED}
        for name, run in (runs | {"umap-learn, no importances": partial(peer_gaudi, mdata)}).items():
            report(f"{name}, {shape}", first=seconds(run), second=seconds(run))
        ours, theirs = (mb.metrics.ari(mdata.obs["cluster"], it) for it in (mdata.obs["gaudi"], peer_gaudi(mdata)))
        report(f"ARI, {shape}", gaudi=ours, umap_learn=theirs)
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, f"{name}.csv") for name in mdata.mod]
            for file, omic in zip(files, mdata.mod.values(), strict=True):
                mb.io.write_csv(omic.to_df().T, file)
            mdata.obs[["time", "event"]].to_csv(clinical := Path(folder, "clinical.csv"))
            pandas = seconds(lambda files=files: [pd.read_csv(file, index_col=0) for file in files])
            report(f"reading, {shape}", seconds=seconds(partial(mb.io.read_tables, files)), pandas=pandas)
            command = ["-c", "from mubench._cli import main; main()", "gaudi", *files, "--clinical", clinical]
            wall, memory = in_new_process(*command, "-o", folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            report(f"mubench gaudi in a new process, {shape}", seconds=wall, gb=memory)


def load(name):
    return md.read_h5mu(DATA / "bulk" / f"{name}.h5mu")


def agreement(mdata, truth, clusters):
    scores = {name: getattr(mb.metrics, name) for name in ("ari", "purity", "composite")}
    found = {name: score(mdata.obs[truth], mdata.obs[clusters]) for name, score in scores.items()}
    return {"clusters": mdata.obs[clusters].nunique(), **found}


def simulation():
    mdata = load("gaudi_intersim_15clusters")
    published = pd.read_csv(DATA / "bulk/gaudi_intersim_jaccard.csv").query("k == 15 and sizes == 'equal'")
    for method, name in PUBLISHED.items():
        own = method in ("gaudi", "intnmf")
        mb.tl.factorize(mdata, method, n_factors=None if method == "gaudi" else 15, n_clusters=None if own else 15)
        ours = {"jaccard": mb.metrics.jaccard(mdata.obs["cluster"], mdata.obs[method]).mean()}
        if not own:
            ours["single_runs"] = mb.metrics.kmeans_jaccard(mdata.obsm[f"X_{method}"], mdata.obs["cluster"], n_runs=200)
        report(f"simulation, {method}", **agreement(mdata, "cluster", method), **ours, published=published[name].mean())


def cell_lines():
    mdata = mb.pp.prepare_bulk(load("gaudi_sccat_celllines"), log=["rna"], n_features=5000)
    for method, name in PUBLISHED.items():
        settings = mb.methods.bulk.GAUDI(n_components=2, min_cluster_size=10) if method == "gaudi" else method
        mb.tl.factorize(mdata, settings, n_factors=2)
        both = [mdata.obsm[key] - mdata.obsm[key].mean(axis=0) for key in (f"X_{method}", f"X_published_{name}")]
        ours, theirs = (mb.metrics.c_index(x, mdata.obs["cell_type"]) for x in both)
        cosine = np.cos(subspace_angles(*both)).min()
        report(f"cell lines, {method}", c_index=ours, published=theirs, least_cosine=f"{cosine:.4f}")
    report("cell lines, published clusters", **agreement(mdata, "cell_type", "published_GAUDI_cluster"))
    for seed in range(6):
        mb.tl.gaudi(mdata, n_components=2, min_cluster_size=10, importance=None, rng=seed)
        compact = mb.metrics.c_index(mdata.obsm["X_gaudi"], mdata.obs["cell_type"])
        report(f"cell lines, gaudi, seed {seed}", **agreement(mdata, "cell_type", "gaudi"), c_index=compact)


def cohorts():
    depmap = mb.pp.prepare_bulk(load("depmap_258"), max_zero=0.3, scale=True)
    for name, mdata, truth in [
        ("AML", load("tcga_aml"), "cytogenetic_risk"),
        ("breast", load("tcga_brca_mixomics"), "subtype"),
        ("DepMap", depmap, "lineage"),
    ]:
        mb.tl.benchmark(mdata, task="bulk", label_key=truth, n_clusters=7 if name == "DepMap" else None)
        print(
            name,
            mb.get.benchmark(mdata).pivot(index="embedding", columns="metric", values="value").round(3).to_string(),
        )
        mb.tl.gaudi(mdata, n_factors=5 if "time" in mdata.obs else 2, n_components=5 if "time" in mdata.obs else 2)
        for key in [key for key in ("gaudi", "published_GAUDI_cluster") if key in mdata.obs]:
            report(f"{name}, {key}", **agreement(mdata, truth, key))
            for median in ("plain", "kaplan_meier") if "time" in mdata.obs else ():
                mb.tl.survival(mdata, key, median=median)
                entry = mdata.uns[f"{key}_survival"]
                report(f"  {median}", **{p: entry[p] for p in ("p_value", "p_all_clusters", "p_unadjusted")})


def single_cells():
    mdata = md.read_h5mu(DATA / "rna_atac" / f"{PBMC}.h5mu")
    mdata.obs["type"] = mdata["rna"].obs["cell_type"]
    mb.tl.gaudi(mdata)
    report("PBMC, gaudi", **agreement(mdata, "type", "gaudi"))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    if "accuracy" in sys.argv:
        for check in (simulation, cell_lines, cohorts, single_cells):
            check()
    else:
        timings([(100, 50)] if "tiny" in sys.argv else [(170, 700), (500, 6000)])
