"""The accuracy of the paired embeddings. For SnapATAC2, see `sweep/outside.py`.

python benchmarks/paired.py spectral   how the spectral embedding agrees with SnapATAC2's
python benchmarks/paired.py accuracy   every method on PBMC and on RNA with protein, and the adapter's overhead
"""

import cProfile
import pstats
import sys
from importlib import import_module

import mudata as md
import numpy as np
from harness import CORTEX, DATA, PBMC, load, report, seconds
from scipy.linalg import subspace_angles
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sweep import peers

import mubench as mb

LIBRARY_CALLS = {"mofa": ("mofapy2", ["set_data_matrix", "build", "saver"])}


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


def spectral():
    for name in PBMC, CORTEX:
        atac = load(name)["atac"]
        atac = atac[np.asarray(atac.X.sum(axis=1)).ravel() > 0].copy()
        mb.tl.spectral(atac)
        cosines = np.cos(subspace_angles(atac.obsm["X_spectral"], peers.spectral(atac).result))
        report(f"spectral, {name}", mean_cosine=f"{cosines.mean():.4f}", lowest_cosine=f"{cosines.min():.4f}")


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
    parts = {part.__name__: part for part in (spectral, accuracy)}
    for name in sys.argv[1:] or parts:
        parts[name]()
