"""Time the main job from disk to labels, from 3,000 to 1,000,000 simulated cells a side, each in a new process.

    python scale.py [--folder FOLDER] [--figure FILE] [--after] [N_CELLS ...]

The files take 27 GB for a million cells, and are kept if a folder is given. Cells have 20,000 genes and 100,000 peaks,
and are of 13 types. Two hold 0.1% of the cells each: one of a lineage of its own, and one that is a close relative of a
type 45 times as common. `--n-fitted` sets the sample, and `--after` also times what follows on the embedding.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import in_new_process, report

SIZES = [3_000, 10_000, 30_000, 100_000, 300_000, 1_000_000]
RARE = {"relative": "type_12", "lineage": "type_13"}


def simulate(path, n_cells):
    import mubench as mb

    common = np.linspace(3, 1, 11)
    shares = np.append(0.998 * common / common.sum(), [0.001, 0.001])
    options = {"n_genes": 20_000, "n_peaks": 100_000, "n_types": len(shares), "proportions": shares}
    mb.datasets.simulate_multiome(n_cells, **options, path=path, rng=n_cells)


def measure(path, options):
    """From opening the file to the labels. The ATAC cells are renamed, so that none is in both sides."""
    import mudata as md

    import mubench as mb

    few = mb.datasets.simulate_multiome(300)  # loads libraries and kernels, which would flatter the growth
    mb.tl.unpaired_embed(few)
    mb.tl.ot_transfer(few, "cell_type")
    start = time.perf_counter()
    stored = mb.io.read(path, backed=True)
    stored["atac"].obs_names = "atac_" + stored["atac"].obs_names
    truth = stored["atac"].obs.pop("cell_type").to_numpy(str)
    mdata = md.MuData(dict(stored.mod), uns=stored.uns)
    mb.tl.unpaired_embed(mdata, n_fitted=options.n_fitted)
    embedded = time.perf_counter()
    mb.tl.ot_transfer(mdata, "cell_type")
    figures = {"seconds": time.perf_counter() - start, "of_these_transfer": time.perf_counter() - embedded}
    figures["peak_gb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9

    guess = mdata["atac"].obs["cell_type_pred"].to_numpy(str)
    figures |= {"fitted": mdata.uns["X_joint"]["fitted_cells"].tolist(), "errors": float((guess != truth).mean())}
    for kind, name in RARE.items():
        found = int(((guess == name) & (truth == name)).sum())
        figures[kind] = f"{found} of {(truth == name).sum()} found and {(guess == name).sum() - found} false"
    report(f"{len(truth):,} cells a side", **figures)
    path.with_suffix(".json").write_text(json.dumps(figures))
    if options.after:
        from large_embedding import time_calls

        mdata["atac"].obs["cell_type"] = truth
        time_calls(mdata)


def draw(results, file):
    import matplotlib.pyplot as plt

    sizes = np.array(list(results))
    figure, (time_axes, memory_axes) = plt.subplots(1, 2, figsize=(8, 3.1), layout="constrained")
    seconds, memory = (np.array([result[key] for result in results.values()]) for key in ("seconds", "peak_gb"))
    time_axes.loglog(sizes, seconds, "o-", label="mubench")
    time_axes.loglog(sizes, seconds[0] * sizes / sizes[0], ":", color="grey", label="in proportion to the cells")
    time_axes.set_ylabel("Seconds from disk to labels")
    memory_axes.loglog(sizes, memory, "o-", label="mubench")
    memory_axes.loglog(sizes, [result["file_gb"] for result in results.values()], ":", color="grey", label="the counts")
    memory_axes.set_ylabel("Peak memory (GB)")
    for axes in (time_axes, memory_axes):
        axes.set_xlabel("Cells in each modality")
        axes.set_xticks(sizes, [f"{size // 1000}k" if size < 1e6 else f"{size / 1e6:g}M" for size in sizes])
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
    figure.savefig(file, dpi=130)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sizes", nargs="*", type=int, default=SIZES)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--figure", type=Path)
    parser.add_argument("--n-fitted", type=int)
    parser.add_argument("--after", action="store_true")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    match options.child:
        case ["simulate", path]:
            return simulate(Path(path), int(Path(path).stem))
        case ["measure", path]:
            return measure(Path(path), options)
    results = {}
    with tempfile.TemporaryDirectory() as temporary:
        for n_cells in options.sizes:
            path = (options.folder or Path(temporary)) / f"{n_cells}.h5mu"
            if not path.exists():
                seconds, peak_gb = in_new_process(__file__, "--child", "simulate", path)
                report(f"simulating {n_cells:,} cells", seconds=seconds, peak_gb=peak_gb)
            in_new_process(__file__, *sys.argv[1:], "--child", "measure", path)
            results[n_cells] = json.loads(path.with_suffix(".json").read_text()) | {
                "file_gb": path.stat().st_size / 1e9
            }
    return options.figure and draw(results, options.figure)


if __name__ == "__main__":
    main()
