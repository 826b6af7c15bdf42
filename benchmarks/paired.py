"""Paired embeddings. For the comparison with SnapATAC2, see `peers_paired.py`.

python benchmarks/paired.py            the spectral embedding against SnapATAC2's, the default's growth, and scmvp
python benchmarks/paired.py spectral   the first of those alone
python benchmarks/paired.py accuracy   every method on PBMC and on RNA with protein, and the adapters' overhead
"""

import cProfile
import pstats
import sys
import tracemalloc
from importlib import import_module

import mudata as md
import numpy as np
from harness import CORTEX, DATA, PBMC, load, report, seconds
from peers_paired import against, run_peer
from scipy.linalg import subspace_angles
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import mubench as mb

LIBRARY_CALLS = {"wnn": ("muon", ["neighbors"]), "mofa": ("mofapy2", ["set_data_matrix", "build", "saver"])}


def vote(x, labels):
    """The accuracy of a 15-neighbour vote, in five-fold cross-validation."""
    folds = KFold(5, shuffle=True, random_state=0)
    return float(cross_val_score(KNeighborsClassifier(15), x, np.asarray(labels, str), cv=folds).mean())


def overhead(work, package, functions):
    """The seconds of `work()`, and how much longer that is than its calls of these functions of a package."""
    import_module(package)  # calling it directly would pay for this too
    profile = cProfile.Profile()
    total = seconds(lambda: profile.runcall(work))
    calls = pstats.Stats(profile).stats.items()
    inside = sum(times[3] for (path, _, name), times in calls if f"/{package}/" in path and name in functions)
    return {"seconds": total, "overhead": total / inside - 1}


def peak_mb(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def spectral():
    large = mb.datasets.simulate_multiome(20_000)["atac"]
    for name, atac in ((PBMC, load(PBMC)["atac"]), (CORTEX, load(CORTEX)["atac"]), ("20,000 simulated", large)):
        atac = atac[np.asarray(atac.X.sum(axis=1)).ravel() > 0].copy()
        peer = run_peer("spectral", atac.X)
        figures = against(lambda atac=atac: mb.tl.spectral(atac), peer)
        if peer:
            cosines = np.cos(subspace_angles(atac.obsm["X_spectral"], peer[0]))
            figures |= {"mean_cosine": f"{cosines.mean():.4f}", "lowest_cosine": f"{cosines.min():.4f}"}
        report(f"spectral, {name}", **figures)


def times():
    spectral()
    for n_cells in (10_000, 40_000):
        mdata = mb.datasets.simulate_multiome(n_cells)

        def embed(mdata=mdata):
            mb.tl.paired_embed(mdata)

        report(f"multi_spectral, {n_cells:,} simulated", seconds=seconds(embed, 2), peak_mb=peak_mb(embed))
    mdata = load(PBMC)
    report(f"scmvp, {PBMC}", seconds=seconds(lambda: mb.tl.paired_embed(mdata, "scmvp")))


def accuracy():
    sets = {path.stem: md.read_h5mu(path) for path in sorted((DATA / "protein").glob("*.h5mu"))} | {PBMC: load(PBMC)}
    for name, mdata in sets.items():
        types = (mdata if "cell_type" in mdata.obs else mdata["rna"]).obs["cell_type"]
        for method in ("multi_spectral", "wnn", "mofa", "scmvp"):

            def embed(mdata=mdata, method=method):
                mb.tl.paired_embed(mdata, method)

            cost = overhead(embed, *LIBRARY_CALLS[method]) if method in LIBRARY_CALLS else {"seconds": seconds(embed)}
            report(f"{method}, {name}", accuracy=vote(mdata.obsm["X_paired"], types), **cost)


if __name__ == "__main__":
    {"times": times, "spectral": spectral, "accuracy": accuracy}[sys.argv[1] if sys.argv[1:] else "times"]()
