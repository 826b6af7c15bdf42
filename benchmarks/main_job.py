"""Time the main job: real data warm and cold, and 50,000 + 50,000 simulated cells.

python main_job.py [real] [first_call] [large]
"""

import os
import sys
import tempfile
from pathlib import Path

from harness import CORTEX, PBMC, in_new_process, load, report, seconds

import mubench as mb


def main_job(mdata):
    mb.tl.unpaired_embed(mdata)
    mb.tl.ot_transfer(mdata, "cell_type")


def real():
    from mubench._access.linking import read_linking_data
    from mubench._access.unpaired import read_unpaired

    for name in (PBMC, CORTEX):
        mdata = mb.pp.unpair(load(name))
        main_job(mdata)
        report(
            name,
            warm_s=seconds(lambda m=mdata: main_job(m), 5),
            input_checks_s=seconds(
                lambda m=mdata: read_linking_data(m, "rna", read_unpaired(m, "rna", "atac").atac), 5
            ),
            diagnose_s=seconds(lambda m=mdata: mb.tl.diagnose(m), 2),
        )


def first_call():
    """A whole process on PBMC, imports and reading included: with no compiled kernels, then with them."""
    with tempfile.TemporaryDirectory() as cache:
        for task in ("first process after installing", "second process"):
            wall, memory = in_new_process(__file__, "--pbmc", env=os.environ | {"NUMBA_CACHE_DIR": cache})
            report(task, seconds=wall, peak_gb=memory)


def large():
    with tempfile.TemporaryDirectory() as folder:
        for n_cells in (5_000, 50_000):
            path = Path(folder) / f"{n_cells}.h5mu"
            in_new_process(__file__, "--simulate", path, n_cells)
            report(f"{n_cells:,} cells a side, whole process", peak_gb=in_new_process(__file__, "--file", path)[1])


def on_file(path):
    import mudata as md

    mdata = md.read_h5mu(path)
    wall, obs = seconds(lambda: main_job(mdata)), mdata["atac"].obs
    right = obs["cell_type_pred"].to_numpy(str) == obs["cell_type"].to_numpy(str)
    sizes = {f"{name}_per_cell": adata.X.nnz // adata.n_obs for name, adata in mdata.mod.items()}
    report(f"{len(obs):,} cells a side", **sizes, seconds=wall, accuracy=right.mean())


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--pbmc"]:
            main_job(mb.pp.unpair(load(PBMC)))
        case ["--simulate", path, n_cells]:
            mb.datasets.simulate_multiome(int(n_cells), n_genes=20_000, n_peaks=100_000, n_types=12, path=path)
        case ["--file", path]:
            on_file(path)
        case parts:
            for part in parts or ["real", "first_call", "large"]:
                {"real": real, "first_call": first_call, "large": large}[part]()
