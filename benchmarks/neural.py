"""Accuracy, time and memory of the neural and manifold methods, each in a new process so that compilation counts.

    python benchmarks/neural.py                 all seven on PBMC, beside scglue's stored embedding
    python benchmarks/neural.py glue simba      some of them
    python benchmarks/neural.py --data cortex glue
    python benchmarks/neural.py --data cellmix  unioncom and mmd_ma, which need no shared features
    python benchmarks/neural.py scglue          scglue itself; see `sweep/outside.py`

`--seeds 3` repeats each run in the same process, and `--epochs 2` cuts training short. By default each of
scglue's two phases lasts at least its patience, 72 epochs on PBMC, so fewer epochs bound its time from below.
"""

import argparse
import resource
import time
from dataclasses import replace

import mudata as md
import numpy as np
from harness import CORTEX, DATA, PBMC, in_new_process, load, report, seconds
from sweep import peers

import mubench as mb
from mubench.methods._registry import resolve

METHODS = ["glue", "scjoint", "uniport", "scdart", "simba", "unioncom", "mmd_ma"]


def paired_data(name):
    if name == "cellmix":
        return md.read_h5mu(DATA / "rna_atac" / "snare_cellmix_topics.h5mu")
    return load({"pbmc": PBMC, "cortex": CORTEX}[name])


def scores(rna, atac, types):
    """FOSCTTM and the accuracy of a 15-neighbour vote, on cosine distance, for rows in paired order."""
    from sklearn.neighbors import KNeighborsClassifier

    guesses = KNeighborsClassifier(15, metric="cosine").fit(rna, types).predict(atac)
    return {"foscttm": float(mb.metrics.foscttm(rna, atac, metric="cosine")), "accuracy": (guesses == types).mean()}


def scglue(options):
    mb.tl.feature_graph(mdata := paired_data(options.data))
    run = peers.glue(mdata, options.epochs or 0)
    found = scores(*np.split(run.result, 2), mdata["rna"].obs["cell_type"].to_numpy(str))
    report(
        f"scglue on {options.data}, {options.epochs or 'all'} epochs", **found, seconds=run.wall, cpu_seconds=run.cpu
    )


def measure(method, options, seed):
    mdata = mb.pp.unpair(paired_data(options.data))

    def embed():
        settings = resolve(method, "unpaired").settings  # imports JAX
        settings = settings if options.epochs is None else replace(settings, max_epochs=options.epochs)
        mb.tl.unpaired_embed(mdata, settings, label_key="cell_type", rng=seed)

    start = time.process_time()
    figures = {"seconds": seconds(embed), "cpu_seconds": time.process_time() - start}
    figures["peak_gb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    rna, atac = (mdata[name][np.argsort(mdata[name].obs["pair_id"].to_numpy(str))] for name in ("rna", "atac"))
    found = scores(
        np.asarray(rna.obsm["X_joint"]), np.asarray(atac.obsm["X_joint"]), rna.obs["cell_type"].to_numpy(str)
    )
    report(f"{method} on {options.data}, seed {seed}", **found, **figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("methods", nargs="*")
    parser.add_argument("--data", default="pbmc")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--here", action="store_true", help="run in this process")
    options = parser.parse_args()
    for method in options.methods or (METHODS[-2:] if options.data == "cellmix" else METHODS):
        if method == "scglue":
            scglue(options)
            continue
        if options.here:
            for seed in range(options.seeds):
                measure(method, options, seed)
            continue
        shortened = [] if options.epochs is None else ["--epochs", options.epochs]
        in_new_process(__file__, method, "--here", "--data", options.data, "--seeds", options.seeds, *shortened)
        if method == "glue" and options.data == "pbmc":
            peer = np.load(DATA / "peers" / f"glue_{PBMC}.npz")
            types = paired_data("pbmc")["rna"].obs["cell_type"].to_numpy(str)
            report("scglue 0.4.1, stored embedding", **scores(peer["rna"], peer["atac"], types))
