"""Peak-gene links: their false discoveries on simulations, and what wrong labels do to them on cortex.

python benchmarks/peak_links.py [simulated] [decoys] [cortex]
"""

import sys

import numpy as np
from harness import CORTEX, PBMC, load, report

import mubench as mb

SIMULATIONS = {
    "600 cells": {"n_cells": 600},
    "2,000 cells": {"n_cells": 2000},
    "2,000 shallow cells": {"n_cells": 2000, "atac_depth": 60, "n_types": 12},
    "2,000 cells on a trajectory": {"n_cells": 2000, "trajectory": True},
}


def as_set(links):
    return set(zip(links["peak"], links["gene"], strict=True))


def simulated():
    for name, options in SIMULATIONS.items():
        results = {"metacells": [], "types": []}
        for seed in range(5):
            mdata = mb.pp.unpair(mb.datasets.simulate_multiome(**options, rng=seed))
            mb.tl.unpaired_embed(mdata)
            mb.tl.ot_transfer(mdata, "cell_type")
            true = as_set(mdata.uns["true_links"])
            for groups, label_key in ("metacells", None), ("types", "cell_type"):
                mb.tl.link_peaks(mdata, label_key)
                found = as_set(mb.get.peak_links(mdata))
                results[groups].append([len(found - true) / max(len(found), 1), len(found & true) / len(true)])
        for groups, rows in results.items():
            false_share, recall = np.mean(rows, axis=0)
            report(f"{name}, {groups}", false_share=false_share, recall=recall)


def decoys():
    """A quarter of the real peaks swap names before the integration, so that a link to any of them is false."""
    for name in PBMC, CORTEX:
        counts = {"metacells": np.zeros(2, int), "types": np.zeros(2, int)}
        for seed in range(25):
            mdata, rng = load(name), np.random.default_rng(seed)
            names = mdata["atac"].var_names.to_numpy(copy=True)
            swapped = rng.choice(len(names), len(names) // 4, replace=False)
            names[swapped] = names[np.roll(swapped, 1)]
            mdata["atac"].var_names = names
            mdata = mb.pp.unpair(mdata)
            mb.tl.unpaired_embed(mdata)
            mb.tl.ot_transfer(mdata, "cell_type")
            for groups, label_key in ("metacells", None), ("types", "cell_type"):
                mb.tl.link_peaks(mdata, label_key)
                peaks = mb.get.peak_links(mdata)["peak"]
                counts[groups] += len(peaks), peaks.isin(names[swapped]).sum()
        for groups, (links, false) in counts.items():
            report(f"{name}, {groups}, 25 runs", links=links, to_decoys=false)


def cortex():
    """The links under the ATAC cells' true labels count as the truth."""
    mdata = mb.pp.unpair(load(CORTEX))
    mb.tl.link_peaks(mdata, "cell_type", atac_label_key="cell_type", key_added="truth")
    truth = mb.get.peak_links(mdata, max_fdr=1, key="truth")
    supported = as_set(truth.query("pvalue <= 0.05"))
    for embedding, transfer in ("linked_ot", "ot"), ("cca", "anchors"):
        mb.tl.unpaired_embed(mdata, embedding)
        mb.tl.transfer(mdata, "cell_type", transfer)
        mb.tl.link_peaks(mdata, "cell_type", atac_label_key="cell_type_best")
        obs = mdata["atac"].obs.astype(str)
        report(f"{embedding} + {transfer}", mislabelled=(obs["cell_type_best"] != obs["cell_type"]).mean())
        for threshold in "pvalue <= 0.01", "fdr <= 0.05":
            found, true = (as_set(links.query(threshold)) for links in (mb.get.peak_links(mdata, max_fdr=1), truth))
            report(
                f"  {threshold}",
                true_links=len(true),
                links=len(found),
                false_share=len(found - true) / max(len(found), 1),
                unsupported_share=len(found - supported) / max(len(found), 1),
                recall=len(found & true) / max(len(true), 1),
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (simulated, decoys, cortex)}
    for name in sys.argv[1:] or parts:
        parts[name]()
