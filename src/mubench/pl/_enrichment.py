"""Enriched gene sets."""

import numpy as np
from matplotlib.axes import Axes
from mudata import MuData

from mubench._access.store import read_record
from mubench.metrics._outcomes import SIGNIFICANT
from mubench.pl._style import colors, despine, get_axes, literal


def enrichment(
    mdata: MuData, key: str = "gaudi_enrichment", *, factor: int | None = None, top: int = 15, ax: Axes | None = None
) -> Axes:
    """Draw the most enriched gene sets. A dot's area is the set's size; it is hollow unless the FDR is below 0.05.

    Parameters
    ----------
    mdata
        A cohort, after :func:`mubench.tl.enrichment`.
    key
        The result's key in `uns`.
    factor
        By default the one with the smallest p.
    top
        The number of sets.
    ax
        Where to draw.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_bulk(100)
    >>> mb.tl.factorize(mdata, "mcia", n_factors=2)
    >>> mb.tl.enrichment(mdata, {"first": mdata["expression"].var_names[:20]}, "mcia")
    >>> mb.pl.enrichment(mdata, "mcia_enrichment").get_yticklabels()[0].get_text()
    'first (20)'
    """
    table = read_record(mdata.uns, key, "mb.tl.enrichment")["table"]
    factor = table["factor"].iloc[table["p_value"].argmin()] if factor is None else factor
    if (rows := table[table["factor"] == factor].iloc[:top].sort_values("nes")).empty:
        raise ValueError(f"There is nothing to draw for factor {factor}; the table has {set(table['factor'])}.")
    names = [literal(f"{name} ({size})") for name, size in zip(rows["gene_set"], rows["size"], strict=True)]
    ax = get_axes(ax, (3.8 + 0.08 * max(map(len, names)), 0.25 * len(rows) + 1.3))
    shades = np.where(rows["nes"] > 0, *colors(2)[::-1])
    faces = np.where(rows["fdr"] < SIGNIFICANT, shades, "none")
    ax.scatter(
        rows["nes"],
        range(len(rows)),
        20 + 100 * rows["size"] / rows["size"].max(),
        list(faces),
        edgecolors=list(shades),
    )
    ax.axvline(0, color="0.4", linewidth=0.8)
    ax.set_yticks(range(len(rows)), names, size="small")
    ax.set(
        xlabel="Normalised enrichment (filled: FDR < 0.05)",
        ylim=(-0.7, len(rows) - 0.3),
        title=f"Factor {factor}" if factor else "",
    )
    ax.margins(x=0.1)
    despine(ax)
    return ax
