"""Held-out genes and labels of spatial cells, against plain nearest neighbours.

python benchmarks/spatial.py seqfish | osmfish | panels | verdicts | memory
"""

import sys
import tracemalloc
import warnings
from collections import Counter

import anndata as ad
import mudata as md
import numpy as np
from harness import CORTEX, DATA, PBMC, report
from scipy.sparse import csr_matrix
from scipy.stats import rankdata, wilcoxon
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.preprocessing import scale

import mubench as mb

FOLDS, SPLITS = 5, 3
NEIGHBORS = (5, 10, 20, 50, 100, 200, 400, 800)
OSMFISH_CLASSES = {
    "excitatory": "pyramidal|hippocampus|L2/3|L4/5|L6|Clau",
    "inhibitory": "inhibitory|Pvalb|Sst|CGE|Npy",
    "astrocyte": "astro",
    "oligodendrocyte": "oligo|OPC",
    "immune": "microglia|macrophages|MGC",
    "vascular": "endo|peri$|pericytes|smooth",
}


def dense(adata):
    """The values as floats."""
    return csr_matrix(adata.X).toarray().astype(float)


def log_normalised(values):
    """Scaled to the median total, and logged."""
    totals = values.sum(axis=1, keepdims=True)
    return np.log1p(values / np.maximum(totals, 1) * np.median(totals))


def correlations(first, second):
    """Pearson's, for each column."""
    return (scale(first) * scale(second)).mean(axis=0)


def plain_predictions(spatial, reference, seen, held_out, values):
    """The mean of the k nearest reference cells on z-scored genes, for each preparation, metric and k."""
    found = {}
    for form, prepare in {"as given": np.asarray, "log-normalised": log_normalised}.items():
        query, known = (scale(prepare(dense(side[:, seen]))) for side in (spatial, reference))
        for metric in ("euclidean", "cosine"):
            search = NearestNeighbors(n_neighbors=min(NEIGHBORS[-1], len(known)), metric=metric).fit(known)
            order = search.kneighbors(query, return_distance=False)
            donors, total = values[:, reference.var_names.get_indexer(held_out)], 0
            for k, column in enumerate(order.T, start=1):
                total = total + donors[column]
                if k in NEIGHBORS:
                    found[form, metric, k] = total / k
    return found


def our_predictions(spatial, reference, seen, held_out):
    """The steps of `map_spatial`, taken apart so that the embedding sees the held-out genes on neither side."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the verdict is reported for the whole panel
        rest = reference[:, ~reference.var_names.isin(held_out)]
        blind = md.MuData({"rna": rest.copy(), "spatial": spatial[:, seen].copy()})
        mb.tl.unpaired_embed(blind, atac="spatial")
        whole = md.MuData({"rna": reference.copy(), "spatial": blind["spatial"]})
    whole["rna"].obsm["X_joint"], whole.uns["X_joint"] = blind["rna"].obsm["X_joint"], blind.uns["X_joint"]
    mb.tl.impute(whole, held_out, atac="spatial")
    return dense(mb.get.imputed(whole, atac="spatial"))


def held_out_genes(name, spatial, reference, splits=SPLITS):
    """Cross-validation over the panel's genes, each of which is predicted once for each split.

    The baseline's preparation, metric and k are the best on these same folds, which favours it.
    """
    shared = spatial.var_names.intersection(reference.var_names)
    truth = log_normalised(dense(spatial))[:, spatial.var_names.get_indexer(shared)]
    values = np.log1p(1e4 * dense(reference) / dense(reference).sum(axis=1, keepdims=True))
    scores = {}
    for split in range(splits):
        folds = np.random.default_rng(split).permutation(len(shared)) % FOLDS
        for held in folds == np.arange(FOLDS)[:, None]:
            seen, hidden = shared[~held], shared[held]
            guesses = {"mubench": our_predictions(spatial, reference, seen, hidden)}
            guesses |= plain_predictions(spatial, reference, seen, hidden, values)
            for method, guess in guesses.items():
                pearson = correlations(guess, truth[:, held])
                spearman = correlations(rankdata(guess, axis=0), rankdata(truth[:, held], axis=0))
                scores.setdefault(method, np.zeros((2, len(shared))))[:, held] += np.array([pearson, spearman]) / splits
    ours = scores.pop("mubench")
    report(f"{name}, {len(shared)} genes", pearson=ours[0].mean(), spearman=ours[1].mean())
    best = max(scores, key=lambda method: scores[method][0].mean())
    usual = max((method for method in scores if method[2] == 20), key=lambda method: scores[method][0].mean())
    for title, method in {"best": best, "k = 20": usual}.items():
        theirs = scores[method]
        wins, p = (ours[0] > theirs[0]).mean(), wilcoxon(ours[0], theirs[0]).pvalue
        report(f"  plain, {title} {method}", pearson=theirs[0].mean(), spearman=theirs[1].mean(), we_win=wins, p=p)


def labels(spatial, reference, key):
    """The verdict, and the agreement with the spatial cells' own labels beside that of the best plain vote."""
    mapped = mb.tl.map_spatial(spatial, reference, key, copy=True)
    truth, entry = np.asarray(spatial.obs[key], str), mapped.uns["map_spatial"]
    scored = np.isin(truth, reference.obs[key].dropna().to_numpy(str))
    voters = reference[reference.obs[key].notna()]
    shared = spatial.var_names.intersection(reference.var_names)
    query, known = (scale(log_normalised(dense(side[:, shared]))) for side in (spatial, voters))
    votes = (KNeighborsClassifier(k, metric="cosine").fit(known, voters.obs[key].to_numpy(str)) for k in NEIGHBORS[:5])
    report(
        "  labels",
        verdict=entry["verdict"],
        gene_z=entry["gene_z"],
        unknown=(mapped.obs[f"{key}_pred"] == "unknown").mean(),
        accuracy=(mapped.obs[f"{key}_pred"].to_numpy(str) == truth)[scored].mean(),
        best_guess=(mapped.obs[f"{key}_best"].to_numpy(str) == truth)[scored].mean(),
        plain=max((vote.predict(query) == truth)[scored].mean() for vote in votes),
    )


def mixed_up(spatial, reference):
    """The verdicts when the panel's gene names are shuffled."""
    found = []
    for seed in range(20):
        shuffled = spatial.copy()
        shuffled.var_names = np.random.default_rng(seed).permutation(spatial.var_names)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            mb.tl.map_spatial(shuffled, reference)
        found.append(shuffled.uns["map_spatial"]["verdict"])
    report("  names shuffled", **Counter(found))


def read_seqfish():
    """SeqFISH cells of the visual cortex, whose labels are predictions, and their reference."""
    return [ad.read_h5ad(DATA / "spatial" / f"seqfish_cortex{part}.h5ad") for part in ("", "_ref_tasic")]


def read_rna(name):
    """The RNA of a multiome."""
    return md.read_h5mu(DATA / "rna_atac" / f"{name}.h5mu")["rna"].copy()


def seqfish():
    """113 genes on both sides."""
    held_out_genes("seqFISH", *read_seqfish())
    labels(*read_seqfish(), "cell_type")


def osmfish():
    """OsmFISH cells of the somatosensory cortex, with SNARE-seq nuclei as their reference."""
    spatial, reference = ad.read_h5ad(DATA / "spatial" / "osmfish_cortex.h5ad"), read_rna(CORTEX)
    for adata, key in ((spatial, "cell_type"), (reference, "cell_type_coarse")):
        for name, pattern in OSMFISH_CLASSES.items():
            adata.obs.loc[adata.obs[key].str.contains(pattern, case=False), "class"] = name
    held_out_genes("osmFISH", spatial, reference, splits=1)
    labels(spatial, reference, "class")


def panels():
    """A panel of 100 variable genes, cut from half of the cells of sequenced data, with probes of uneven yield."""
    for name in (PBMC, CORTEX):
        rna, rng = read_rna(name), np.random.default_rng(1)
        first, second = np.array_split(rng.permutation(rna.n_obs), 2)
        reference = rna[first].copy()
        variable = np.argsort(-log_normalised(dense(reference)).var(axis=0))[:300]
        spatial = rna[second[:2000], rng.choice(variable, 100, replace=False)].copy()
        spatial.X = rng.binomial(dense(spatial).astype(int), rng.uniform(0.3, 1, 100))
        held_out_genes(name, spatial, reference, splits=1)
        labels(spatial, reference, "cell_type")


def verdicts():
    """SeqFISH with wrong gene names."""
    mixed_up(*read_seqfish())


def memory():
    """What imputation allocates at most, beside the size of its result."""
    rng = np.random.default_rng(0)
    for n_cells in (250_000, 1_000_000):
        sides = {"rna": (2000, 100), "atac": (n_cells, 1)}
        mdata = md.MuData({name: ad.AnnData(csr_matrix(rng.poisson(1.0, shape))) for name, shape in sides.items()})
        for adata in mdata.mod.values():
            adata.obsm["X_joint"] = rng.standard_normal((adata.n_obs, 8), np.float32)
        for n_genes in (2, 100):
            tracemalloc.start()
            mb.tl.impute(mdata, mdata["rna"].var_names[:n_genes])
            peak, result = tracemalloc.get_traced_memory()[1], 8 * mdata["atac"].obsm.pop("imputed").nnz
            tracemalloc.stop()
            report(f"{n_cells} cells, {n_genes} genes", peak_gb=peak / 1e9, result_gb=result / 1e9)


if __name__ == "__main__":
    {task.__name__: task for task in (seqfish, osmfish, panels, verdicts, memory)}[sys.argv[1]]()
