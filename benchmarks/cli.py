"""Time start-up, the commands, reading and writing, and the simulator. `--quick` runs tiny sizes only."""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

from harness import DATA, PBMC, in_new_process, report, seconds

MUBENCH = ("-c", "from mubench._cli import main; main()")
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
WIDE = {"n_genes": 20_000, "n_peaks": 100_000}
QUICK = "--quick" in sys.argv


def start_up():
    def best(*arguments):
        return min(in_new_process(*arguments, **QUIET)[0] for _ in range(1 if QUICK else 3))

    mudata = best("-c", "import mudata")
    report("import mubench", seconds=best("-c", "import mubench"), import_mudata=mudata)
    report("mubench --help", seconds=best(*MUBENCH, "--help"), import_mudata=mudata)


def commands(folder):
    runs = {"demo": ["demo"]}
    if DATA.is_dir():
        genes = DATA / "genes" / "genes_hg38.tsv.gz"
        options = ["--genes", genes, "--label-key", "cell_type", "--overwrite"]
        runs["integrate, PBMC"] = ["integrate", DATA / "rna_atac" / f"{PBMC}.h5mu", *options]
    for number, (name, arguments) in enumerate(runs.items()):
        uncompiled = os.environ | {"NUMBA_CACHE_DIR": str(folder / f"numba{number}")}
        (first, _), (second, memory) = (
            in_new_process(*MUBENCH, *arguments, cwd=folder, env=uncompiled, **QUIET) for _ in range(2)
        )
        report(f"mubench {name}", first_seconds=first, second_seconds=second, GB=memory)


def simulator(folder):
    large = 500 if QUICK else 50_000
    for n_cells, options in (large // 10, WIDE), (large, WIDE), (large, WIDE | {"path": str(folder / "cells.h5mu")}):
        wall, memory = in_new_process(
            "-c", f"import mubench as mb; mb.datasets.simulate_multiome({n_cells}, **{options})"
        )
        report(f"simulate {n_cells:,} wide cells{' to a file' * ('path' in options)}", seconds=wall, GB=memory)

    import mubench as mb

    simulate = mb.datasets.simulate_multiome
    report(
        "simulate 600 cells",
        first_seconds=seconds(lambda: simulate(600)),
        second_seconds=seconds(lambda: simulate(600)),
    )
    mdata = simulate(46 if QUICK else 4_600, **WIDE)
    wall = seconds(lambda: mb.datasets.write_fragments(mdata, folder / "fragments.tsv.gz"))
    report(f"write {mdata['atac'].X.sum() / 0.7 / 1e6:.1f} million fragments", seconds=wall)


def files(folder, n_cells):
    import numpy as np
    import scanpy as sc
    from scipy.io import mmwrite
    from xopen import xopen

    import mubench as mb

    mdata = mb.datasets.simulate_multiome(n_cells, n_genes=20_000, n_peaks=1_000)
    rna = mdata["rna"]
    with xopen(folder / "matrix.mtx.gz", "wb") as file:
        mmwrite(file, rna.X.T)
    features = {"features": [f"{name}\t{name}\tGene Expression" for name in rna.var_names], "barcodes": rna.obs_names}
    for name, lines in features.items():
        with xopen(folder / f"{name}.tsv.gz", "w") as file:
            file.write("\n".join(lines))
    ours, peer = (seconds(lambda read=read: read(folder), 2) for read in (mb.io.read, sc.read_10x_mtx))
    report(f"read a matrix folder of {n_cells:,} cells", seconds=ours, scanpy=peer, ratio=peer / ours)

    for adata in mdata.mod.values():
        adata.obsm["X_joint"] = np.random.default_rng(0).standard_normal((n_cells, 30), np.float32)
    cells = mb.get.joint_adata(mdata)
    table = cells.obs.join(cells.obsm.to_df())
    ours = seconds(lambda: mb.io.write_csv(mdata, folder / "cells.csv"), 2)
    peer = seconds(lambda: table.to_csv(folder / "cells.csv"), 2)
    report(f"write a CSV of {2 * n_cells:,} profiles", seconds=ours, pandas=peer, ratio=peer / ours)


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    with tempfile.TemporaryDirectory() as name:
        start_up()
        if not QUICK:
            commands(Path(name))
        simulator(Path(name))
        for size in (2_000,) if QUICK else (2_000, 20_000):
            files(Path(name), size)
