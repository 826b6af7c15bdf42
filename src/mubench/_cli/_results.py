"""The files that an integration ends in."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

import mubench as mb
from mubench._files import atomic_path

if TYPE_CHECKING:
    from mudata import MuData


def write_results(mdata: "MuData", paths: list[Path], rna: str = "rna", atac: str = "atac") -> None:
    """Write an `.h5mu` file, a `.csv` table or a `.png` figure to each path, in order."""
    for path in paths:
        if path.suffix == ".csv":
            mb.io.write_csv(mdata, path, rna=rna, atac=atac)
        elif path.suffix == ".png":
            _write_figure(mdata, path, rna, atac)
        else:
            mb.io.write_h5mu(mdata, path)
        typer.echo(f"Wrote {path}")


def _write_figure(mdata: "MuData", path: Path, rna: str, atac: str) -> None:
    import matplotlib.pyplot as plt

    figure: Any = mb.pl.joint_embedding(mdata, rna=rna, atac=atac).figure
    with atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=150, bbox_inches="tight")
    plt.close(figure)
