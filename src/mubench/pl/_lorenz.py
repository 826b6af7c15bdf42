"""How evenly an embedding uses each modality's cells as neighbours."""

import numpy as np
from matplotlib.axes import Axes
from mudata import MuData

from mubench._access.modality import placed_cells, read_joint
from mubench.metrics._mixing import gini, lorenz_curve, neighbor_use
from mubench.pl._style import GREY, colors, despine, get_axes, literal


def lorenz(
    mdata: MuData, use_rep: str = "X_joint", *, rna: str = "rna", atac: str = "atac", ax: Axes | None = None
) -> Axes:
    """Draw the Lorenz curve of how often each cell is the nearest neighbour of a cell of the other modality.

    A curve that hugs the bottom means that a few hub cells stand for the whole modality.

    Parameters
    ----------
    mdata
        Both modalities.
    use_rep
        The joint embedding's key in `obsm`.
    rna, atac
        The modalities' names.
    ax
        Where to draw.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.unpaired_embed(mdata)
    >>> len(mb.pl.lorenz(mdata).lines)
    3
    """
    names = rna, atac
    joint = read_joint(mdata, names, use_rep)
    sides = [points[placed_cells(mdata.mod[name], points)] for name, points in zip(names, joint, strict=True)]
    ax, lines, labels = get_axes(ax, (4, 4)), [], []
    for name, used, users, shade in zip(names, sides, sides[::-1], colors(2), strict=True):
        counts = neighbor_use(used, users)
        lines += ax.plot(np.linspace(0, 1, len(counts) + 1), lorenz_curve(counts), color=shade)
        labels.append(literal(f"{name} cells: Gini {gini(counts):.2f}"))
    lines += ax.plot([0, 1], [0, 1], "--", color=GREY)
    ax.legend(lines, [*labels, "even use"], frameon=False, loc="upper left")
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect=1, xlabel="Share of cells, least used first", ylabel="Share of uses")
    despine(ax)
    return ax
