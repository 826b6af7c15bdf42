"""The figures of the power analysis."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from mubench._access.atlas import Cells
from mubench._access.atlas_tables import read_table
from mubench._log import examples
from mubench.methods._power import STATISTICS
from mubench.metrics._variance import TERMS
from mubench.pl._grids import boxes, name_ticks, room, violins
from mubench.pl._style import GREY, colors, get_axes, literal, palette, panels, side_legend

_MADE_BY = "mb.tl.assay_power"


def assay_winners(data: Cells, *, key: str = "assay_power", ax: Axes | None = None) -> Axes:
    """Draw which assay wins each of the eight statistics for each type. A tie divides the tile.

    Parameters
    ----------
    data, key
        Where :func:`mubench.tl.assay_power` stored its result.
    ax
        Where to draw.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.assay_power(mdata, "cell_type")
    >>> len(mb.pl.assay_winners(mdata).get_xticks())
    8
    """
    table = read_table(data, key, "statistics", _MADE_BY)
    types, shades = list(table["cell_type"].unique()), palette(table["assay"])
    ax = get_axes(ax, (4.2 + room(types) + room([*shades, "no comparison"]), 0.28 * len(types) + 1.8))
    for (name, statistic), own in table.groupby(["cell_type", "statistic"]):
        fills = [shades[assay] for assay in own.loc[own["wins"], "assay"]] or [GREY]
        for number, fill in enumerate(fills):
            corner = list(STATISTICS).index(statistic) - 0.46 + 0.92 * number / len(fills), types.index(name) - 0.45
            ax.add_patch(Rectangle(corner, 0.92 / len(fills), 0.9, facecolor=fill))
    name_ticks(ax, x=map(_title, STATISTICS), y=types)
    ax.set(xlim=(-0.5, len(STATISTICS) - 0.5), frame_on=False)
    ax.tick_params(length=0)
    side_legend(ax, [*shades, "no comparison"], [*shades.values(), GREY])
    return ax


def variance_partition(data: Cells, *, key: str = "assay_power", ax: Axes | None = None) -> Axes:
    """Draw the genes' shares of variance as a violin for each source, with its median.

    Parameters
    ----------
    data, key, ax
        As in :func:`assay_winners`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(400)
    >>> mb.tl.assay_power(mdata, "cell_type", donor_key="batch")
    >>> mb.pl.variance_partition(mdata).get_ylabel()
    'Variance explained (%)'
    """
    shares = 100 * read_table(data, key, "variance", _MADE_BY)[list(TERMS)]
    ax = get_axes(ax)
    violins(ax, {f"{_title(term)} ({column.median():.0f}%)": column for term, column in shares.items()})
    ax.set(ylabel="Variance explained (%)", ylim=(-2, 102))
    return ax


def reproducibility(data: Cells, *, key: str = "assay_power") -> Figure:
    """Draw the Kolmogorov-Smirnov distances between libraries, a panel for each metric. Lower is better.

    Parameters
    ----------
    data, key
        As in :func:`assay_winners`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.assay_power(mdata, "cell_type")
    >>> len(mb.pl.reproducibility(mdata).axes)
    6
    """
    table = read_table(data, key, "reproducibility", _MADE_BY)
    if not len(table):
        raise ValueError("No type has enough cells in two libraries, so there is nothing to compare.")
    groups = table["comparison"].mask(table["first_assay"] == table["second_assay"], "within " + table["first_assay"])
    figure, axes = panels(
        table["metric"].nunique(), (max(3, 0.45 * groups.nunique() + 1), 2.2 + 0.7 * room(groups.unique())), 3
    )
    for ax, (metric, own) in zip(axes, table.groupby("metric", sort=False), strict=True):
        boxes(ax, dict(iter(own["distance"].groupby(groups))))
        ax.set(title=_title(metric), ylabel="KS distance", ylim=(-0.02, 1.02))
    return figure


def tanglegram(data: Cells, assays: tuple[str, str] | None = None, *, key: str = "assay_power") -> Figure:
    """Draw two assays' trees of types face to face, untangled, with a line joining each type's leaves.

    Parameters
    ----------
    data, key
        As in :func:`assay_winners`.
    assays
        The two to compare; by default the first two.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.assay_power(mdata, "cell_type")
    >>> mb.pl.tanglegram(mdata).axes[0].get_title()
    'rna'
    """
    pairs = read_table(data, key, "entanglement", _MADE_BY)
    chosen = pairs if assays is None else pairs[pairs["first"].isin(assays) & pairs["second"].isin(assays)]
    if not len(chosen):
        raise ValueError(
            f"`assays` takes two of {examples(np.unique(pairs[['first', 'second']]), 20)}, not {assays!r}."
        )
    pair, nodes = chosen.iloc[0], read_table(data, key, "trees")
    if pair["reason"]:
        raise ValueError(f"{pair['first']!r} and {pair['second']!r} have no trees. {pair['reason']}")
    nodes = nodes[(nodes["first"] == pair["first"]) & (nodes["second"] == pair["second"])]
    names = nodes["cell_type"].to_numpy()[: pair["n_types"]]
    figure, (left, middle, right) = panels(3, (2.2 + 0.7 * room(names), 0.28 * len(names) + 1.2))
    places = []
    for ax, assay in zip((left, right), assays or (pair["first"], pair["second"]), strict=True):
        order = _draw_tree(ax, nodes[nodes["assay"] == assay].iloc[len(names) :])
        name_ticks(ax, y=names[order])
        ax.set(title=literal(assay), xlabel="Distance")
        ax.spines[["left", "right", "top"]].set_visible(False)
        ax.tick_params(axis="y", length=0)
        places.append(np.argsort(order))
    left.invert_xaxis()
    left.yaxis.tick_right()
    middle.plot([0, 1], places, color=colors(1)[0])
    middle.set(ylim=left.get_ylim(), xlim=(0, 1), title=f"Entanglement {pair['value']:.2f}")
    middle.set_axis_off()
    return figure


def _draw_tree(ax: Axes, splits: pd.DataFrame) -> list[int]:
    from scipy.cluster.hierarchy import dendrogram

    drawn = dendrogram(np.ascontiguousarray(splits[["left", "right", "height", "size"]], float), no_plot=True)
    ax.plot(np.transpose(drawn["dcoord"]), (np.transpose(drawn["icoord"]) - 5) / 10, color="black", linewidth=1)
    ax.set_xlim(left=0)
    return drawn["leaves"]


def _title(name: str) -> str:
    return name.replace("_", " ").capitalize()
