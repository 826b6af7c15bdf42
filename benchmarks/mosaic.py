"""Mosaic embeddings: their accuracy on the cells whose pairing is hidden.

python benchmarks/mosaic.py curve      linked_ot, its unpaired self and bridge, from 1% to 50% paired
python benchmarks/mosaic.py cobolt     its accuracy at 20% paired
python benchmarks/mosaic.py multivi    the same (ten minutes; needs the scvi extra)
"""

import sys

import numpy as np
from harness import CORTEX, PBMC, load, report
from sklearn.neighbors import KNeighborsClassifier

import mubench as mb

SHARES = (0.01, 0.05, 0.1, 0.2, 0.5)
MULTIVI_EPOCHS = {PBMC: 60, CORTEX: 20}  # at ten times the default rate; the default is up to 500


def scores(mdata, key):
    """FOSCTTM, and the accuracy of a 15-neighbour vote, among the unpaired profiles."""
    paired = mdata["rna"].obs_names.intersection(mdata["atac"].obs_names)
    alone = (mdata[name][~mdata[name].obs_names.isin(paired)] for name in ("rna", "atac"))
    rna, atac = (side[np.argsort(side.obs["pair_id"].to_numpy(str))] for side in alone)
    x, y, types = np.asarray(rna.obsm[key]), np.asarray(atac.obsm[key]), rna.obs["cell_type"].to_numpy(str)
    return mb.metrics.foscttm(x, y), KNeighborsClassifier(15, metric="cosine").fit(x, types).score(y, types)


def accuracy(name, share, method, seeds):
    whole, found = load(name), []
    for seed in range(seeds):
        mdata = mb.pp.partly_unpair(whole, share, rng=seed)
        if method == "unpaired":
            mb.tl.unpaired_embed(mdata, key_added="X_mosaic", rng=seed)
        else:
            mb.tl.mosaic_embed(mdata, method, rng=seed)
        found.append(scores(mdata, "X_mosaic"))
    foscttm, right = np.mean(found, axis=0)
    report(f"{name}, {share:.0%} paired, {method}", foscttm=float(foscttm), accuracy=float(right), seeds=seeds)


def curve():
    for name, seeds in ((PBMC, 3), (CORTEX, 1)):
        for share in SHARES:
            for method in ("unpaired", "linked_ot", "bridge"):
                accuracy(name, share, method, seeds)


def cobolt():
    for name in (CORTEX, PBMC):
        accuracy(name, 0.2, "cobolt", 1)


def multivi():
    for name, epochs in MULTIVI_EPOCHS.items():
        accuracy(name, 0.2, mb.methods.mosaic.MultiVI(max_epochs=epochs, learning_rate=1e-3), 1)


if __name__ == "__main__":
    {"curve": curve, "cobolt": cobolt, "multivi": multivi}[sys.argv[1] if sys.argv[1:] else "curve"]()
