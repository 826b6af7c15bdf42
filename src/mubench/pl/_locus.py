"""A gene's neighbourhood: accessibility by type, links and genes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.patches import Arc
from matplotlib.pyplot import cm
from matplotlib.ticker import MaxNLocator
from mudata import MuData

from mubench._access.gene_choice import choose_genes
from mubench._access.linking import read_linking_data
from mubench._access.modality import PerModality
from mubench._access.peak_links import PEAK_LINKS, read_links
from mubench._access.shared_types import atac_label_column, read_types
from mubench._access.unpaired import read_unpaired
from mubench._genome.intervals import Intervals, on_minus_strand, overlaps, start_sites
from mubench.methods._peak_links import Groups, members, pseudobulk
from mubench.pl._style import GREY, colors, despine, get_axes, literal

_ARC_DEPTH = 2.0  # in tracks
_GENE_ROWS, _GENE_ROW_HEIGHT = 3, 0.75
_LINK_COLORS = LinearSegmentedColormap.from_list("links", ["#e5d8f0", "#3f007d"])


def locus(
    mdata: MuData,
    gene: str,
    label_key: str | None = None,
    *,
    window: int | None = None,
    max_fdr: float = 0.05,
    key: str = PEAK_LINKS,
    layer: PerModality = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the peaks around a gene in each type, beside its expression, with arcs for its links.

    Parameters
    ----------
    mdata
        An object on which :func:`mubench.tl.link_peaks` has run.
    gene
        The gene's name in the RNA modality.
    label_key
        The RNA cells' types, a track each; ATAC cells take their transferred labels. By default the types that the
        links were found across, or one track for all cells.
    window
        The bases shown on each side of the gene. By default as many as its links need, and at least 50,000.
    max_fdr
        The false discovery rate of the links that are drawn.
    key
        The links' key in `uns`.
    layer
        The layer with counts. By default the one that the links were found with.
    ax
        The axes to draw on.

    Returns
    -------
    The axes. All tracks have one scale: a peak's share of the type's counts.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.unpair(mb.datasets.simulate_multiome(500))
    >>> mb.tl.unpaired_embed(mdata)
    >>> mb.tl.link_peaks(mdata)
    >>> ax = mb.pl.locus(mdata, "GENE7", "cell_type")
    """
    links, params = read_links(mdata, key, max_fdr)
    data = read_unpaired(mdata, params["rna"], params["atac"], layer=layer or params.get("layer"))
    (column,) = choose_genes(data.rna.features, gene, data.rna.name)
    places = read_linking_data(mdata, data.rna.name, data.atac)
    if gene not in places.genes.index or ("genes" in params and gene not in params["genes"]):
        raise ValueError(f"No links of {gene!r} are stored: it has no coordinates, or was not among the `genes=`.")
    if window is not None and window < 0:
        raise ValueError(f"`window=` must not be negative, but is {window}.")
    groups, names = _tracks(mdata, params, label_key)

    own, links = places.genes.loc[[gene]], links[links["gene"] == gene]
    start, end = int(own["start"].iloc[0]), int(own["end"].iloc[0])
    linked = places.peaks.loc[links["peak"]]
    needed = np.concatenate([start - linked["start"], linked["end"] - end, [0]]).max()
    window = max(int(1.1 * needed), 50_000) if window is None else window
    region = Intervals.of(own).widened(window)
    shown = np.sort(overlaps(region, Intervals.of(places.peaks))[1])

    ax = get_axes(ax, (8, 0.3 * len(names) + 2.6))
    ax.set_xlim(max(start - window, 0), end + window)
    ax.set_ylim(-_ARC_DEPTH - _GENE_ROWS * _GENE_ROW_HEIGHT - 0.2, len(names))
    _draw_tracks(ax, places.peaks.iloc[shown], pseudobulk(data.atac, groups.atac)[:, shown], names)
    _draw_expression(ax, 1e6 * pseudobulk(data.rna, groups.rna)[:, column], gene)
    site = start_sites(Intervals(np.array([start]), np.array([end])), on_minus_strand(own))[0]
    _draw_links(ax, site, linked, links["correlation"].to_numpy(), max_fdr)
    neighbors = places.genes.iloc[overlaps(region, Intervals.of(places.genes))[1]]
    _draw_genes(ax, pd.concat([own, neighbors[neighbors["in_rna"]].drop(index=gene)]))
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.xaxis.set_major_formatter(lambda position, _: f"{position / 1e3:,.10g}")
    ax.set_xlabel(literal(f"{own['chrom'].iloc[0]} (kb)"))
    ax.spines[["top", "right", "left"]].set_visible(False)
    return ax


def _tracks(mdata: MuData, params: dict[str, Any], label_key: str | None) -> tuple[Groups, pd.Index]:
    rna, atac = params["rna"], params["atac"]
    if label_key is not None and label_key != params.get("label_key"):
        columns = {rna: label_key, atac: atac_label_column(mdata, atac, label_key)}
    elif "label_key" in params:
        columns = {rna: params["label_key"], atac: params["atac_label_key"]}
    else:
        return Groups(*(members(np.zeros(mdata[name].n_obs, int), 1) for name in (rna, atac))), pd.Index(["all cells"])
    groups, names = read_types(mdata, columns, params["min_cells"])
    if not len(names):
        raise ValueError(f"No type has {params['min_cells']} cells in both modalities ({columns}). Use other labels.")
    return groups, names


def _draw_tracks(ax: Axes, peaks: pd.DataFrame, shares: np.ndarray, names: pd.Index) -> None:
    left, right = ax.get_xlim()
    widths = np.maximum(peaks["end"] - peaks["start"], (right - left) / 250)  # to scale, a peak would be invisible
    floors, heights = np.arange(len(names))[::-1], 0.9 * shares / shares.max(initial=1e-30)
    for floor, row, color in zip(floors, heights, colors(len(names)), strict=True):
        ax.axhline(floor, color=GREY, linewidth=0.5)
        ax.bar((peaks["start"] + peaks["end"]) / 2, row, widths, floor, color=color)
    ax.set_yticks(floors + 0.4, [literal(name) for name in names], fontsize="small")
    ax.tick_params(axis="y", length=0)
    ax.set_title("accessibility", fontsize="medium")


def _draw_expression(ax: Axes, per_million: np.ndarray, gene: str) -> None:
    bottom, top = ax.get_ylim()
    side = ax.inset_axes((1.03, -bottom / (top - bottom), 0.16, top / (top - bottom)))
    side.barh(np.arange(len(per_million))[::-1] + 0.4, per_million, 0.7, color=colors(len(per_million)))
    side.set(ylim=(0, top), yticks=[])
    side.xaxis.set_major_locator(MaxNLocator(2))
    side.tick_params(labelsize="small")
    side.set_title(literal(gene), fontsize="medium", style="italic")
    side.set_xlabel("RNA per million", fontsize="small")
    despine(side)


def _draw_links(ax: Axes, site: int, peaks: pd.DataFrame, correlations: np.ndarray, max_fdr: float) -> None:
    if not len(peaks):
        note = f"no link at an FDR of {max_fdr:g}"
        ax.text(sum(ax.get_xlim()) / 2, -_ARC_DEPTH / 2, note, ha="center", va="center", color="0.4", fontsize="small")
        return
    middles, shades = (peaks["start"] + peaks["end"]).to_numpy() / 2, cm.ScalarMappable(Normalize(0, 1), _LINK_COLORS)
    spans = np.maximum(np.abs(middles - site), 1)
    for middle, span, strength in zip(middles, spans, np.abs(correlations), strict=True):
        depth = 0.95 * _ARC_DEPTH * (0.2 + 0.8 * np.sqrt(span / spans.max()))
        ax.add_patch(Arc(((middle + site) / 2, 0), span, 2 * depth, theta1=180, color=_LINK_COLORS(strength), lw=1.3))
    ax.vlines(middles, 0, ax.get_ylim()[1], color="#efe9f5", linewidth=4, zorder=0)
    bar = ax.figure.colorbar(shades, ax.inset_axes((1.03, 0, 0.16, 0.03)), orientation="horizontal", ticks=[0, 1])
    bar.set_label("|correlation|" if correlations.min() < 0 else "correlation", fontsize="small")
    bar.ax.tick_params(labelsize="small")


def _draw_genes(ax: Axes, genes: pd.DataFrame) -> None:
    """The first gene in black, and those of the others for which there is room."""
    left, right = ax.get_xlim()
    taken: list[list[tuple[float, float]]] = [[] for _ in range(_GENE_ROWS)]
    for number, (name, start, end, strand) in enumerate(genes[["start", "end", "strand"]].itertuples()):
        low, high, label_width = max(start, left), min(end, right), 0.013 * (len(name) + 3) * (right - left)
        middle = np.clip((low + high) / 2, left + label_width / 2, right - label_width / 2)
        extent = min(low, middle - label_width / 2), max(high, middle + label_width / 2)
        free = [row for row, used in enumerate(taken) if all(extent[1] < a or extent[0] > b for a, b in used)]
        if not free:
            continue
        taken[free[0]].append(extent)
        level, color = -_ARC_DEPTH - 0.15 - free[0] * _GENE_ROW_HEIGHT, "0.45" if number else "black"
        ax.plot([low, high], [level, level], color=color, linewidth=3, solid_capstyle="butt")
        label = literal(f"← {name}" if strand == "-" else f"{name} →")
        ax.text(middle, level - 0.15, label, ha="center", va="top", color=color, fontsize="x-small", style="italic")
