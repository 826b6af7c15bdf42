"""The bulk methods' results, beside the published ones.

python benchmarks/bulk.py accuracy
"""

import logging
import warnings

import mudata as md
import numpy as np
import pandas as pd
from harness import DATA, PBMC, report
from scipy.linalg import subspace_angles

import mubench as mb

PUBLISHED = {"gaudi": "GAUDI", "rgcca": "RGCCA", "mcia": "MCIA", "mofa": "MOFA", "intnmf": "intNMF"}
PUBLISHED |= {"jive": "JIVE", "tica": "tICA"}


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
    for check in (simulation, cell_lines, cohorts, single_cells):
        check()
