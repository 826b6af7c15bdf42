"""`mubench demo`."""

from pathlib import Path

import typer

import mubench as mb
from mubench._cli._options import Seed, check_files
from mubench._cli._results import write_results

_N_CELLS = 1500


def demo(seed: Seed = 0) -> None:
    """Integrate simulated cells; needs no data and no download.

    Writes mubench_demo.h5mu and mubench_demo.png into the current folder.
    """
    outputs = [Path("mubench_demo.h5mu"), Path("mubench_demo.png")]
    check_files([], outputs, overwrite=True)
    typer.echo(f"Simulating {_N_CELLS:,} cells, and hiding which RNA and ATAC profiles belong together")
    mdata = mb.pp.unpair(mb.datasets.simulate_multiome(_N_CELLS, rng=seed), rng=seed)
    mb.tl.unpaired_embed(mdata, rng=seed)
    mb.tl.ot_transfer(mdata, "cell_type", rng=seed)
    obs = mdata["atac"].obs
    right = obs["cell_type_pred"].to_numpy(str) == obs["cell_type"].to_numpy(str)
    typer.echo(f"{right.mean():.1%} of the ATAC cells got their true type from the RNA cells")
    mb.tl.joint_umap(mdata, rng=seed)
    write_results(mdata, outputs)
