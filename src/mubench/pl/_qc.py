"""The cells' quality, against the limits that were applied."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from mubench._access.atlas import Cells, group_names
from mubench._access.cells import single_modality
from mubench._access.store import read_record
from mubench._genome.quality import LONGEST, REACH
from mubench.pl._grids import room, violins
from mubench.pl._style import GREY, colors, despine, panels, side_legend

_RNA = {
    "n_genes": ("Detected genes", "min_genes", "max_genes"),
    "pct_mito": ("Mitochondrial counts (%)", "max_mito"),
    "pct_ribo": ("Ribosomal counts (%)", "max_ribo"),
}
_ATAC = {
    "n_peaks": ("Open peaks", "min_peaks", "max_peaks"),
    "nucleosome_signal": ("Nucleosome signal", "max_nucleosome"),
    "tss_enrichment": ("TSS enrichment", "min_tss"),
}
_LIMIT: dict[str, Any] = {"color": "#d55e00", "linestyle": "--", "linewidth": 1}


def rna_qc(data: Cells, groupby: str | None = None) -> Figure:
    """Draw violins of what :func:`mubench.pp.rna_qc` measured, with its limits for all cells as dashed lines.

    Parameters
    ----------
    data
        The object that holds the result.
    groupby
        An `obs` column, such as the assays or the types.

    Examples
    --------
    >>> import mubench as mb
    >>> rna = mb.datasets.simulate_multiome(100)["rna"]
    >>> rna.var_names = ["MT-CO1", "RPL3", *rna.var_names[2:]]
    >>> mb.pp.rna_qc(rna)
    >>> len(mb.pl.rna_qc(rna, "batch").axes)
    3
    """
    return _violin_panels(data, "rna_qc", _RNA, groupby, 3)[0]


def atac_qc(data: Cells, groupby: str | None = None) -> Figure:
    """Draw what :func:`mubench.pp.atac_qc` measured: violins, fragment lengths, the TSS profile, and TSS by depth.

    Shallow cells reach extreme TSS enrichments, so values above four times the median are drawn at that height.

    Parameters
    ----------
    data
        The object that holds the result.
    groupby
        An `obs` column that divides the violins.

    Examples
    --------
    >>> import tempfile
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(50)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mb.datasets.write_fragments(mdata, f"{folder}/fragments.tsv.gz")
    ...     mb.pp.atac_qc(mdata, f"{folder}/fragments.tsv.gz", min_peaks=100)
    >>> len(mb.pl.atac_qc(mdata).axes)
    6
    """
    figure, (*_, enrichment, lengths, profile, depth), obs = _violin_panels(data, "atac_qc", _ATAC, groupby, 6)
    entry, shade = data.uns["atac_qc"], colors(1)[0]
    lengths.fill_between(range(LONGEST), entry["lengths"][:LONGEST], color=shade, linewidth=0)
    lengths.set(xlabel="Fragment length (bases)", ylabel="Fragments", xlim=(0, LONGEST), ylim=(0, None))
    profile.plot(range(-REACH, REACH + 1), entry["coverage"], color=shade)
    profile.set(xlabel="Distance from the start site (bases)", ylabel="Coverage over flanks", ylim=(0, None))
    depth.scatter(
        obs["n_fragments"],
        obs["tss_enrichment"].clip(upper=_ceiling(obs["tss_enrichment"])),
        5,
        np.where(obs["qc_pass"], shade, GREY),
        linewidths=0,
        rasterized=True,
    )
    depth.axhline(entry["params"]["min_tss"], **_LIMIT)
    depth.set(xlabel="Fragments", ylabel="TSS enrichment", xscale="log")
    decades = np.log10(depth.get_xlim()[1] / depth.get_xlim()[0])
    depth.xaxis.set(major_locator=LogLocator(subs=(1, 3) if decades < 2 else (1,)), minor_formatter=NullFormatter())
    depth.xaxis.set_major_formatter("{x:,.0f}")
    for ax in (enrichment, depth):
        ax.set_ylim(0, max(1.1 * _ceiling(obs["tss_enrichment"]), 1.1 * entry["params"]["min_tss"], 1))
    side_legend(depth, ["pass", "fail"], [shade, GREY])
    for ax in (lengths, profile, depth):
        despine(ax)
    return figure


def _ceiling(enrichment: pd.Series) -> float:
    return float(np.nan_to_num(min(enrichment.max(), max(4 * enrichment.median(), 10))))


def _violin_panels(
    data: Cells, key: str, measures: Mapping[str, tuple[str, ...]], groupby: str | None, n_panels: int
) -> tuple[Figure, list[Axes], pd.DataFrame]:
    params = read_record(data.uns, key, f"mb.pp.{key}")["params"]
    obs = single_modality(data, params.get("modality"))[0].obs
    groups = group_names(data, params.get("modality"), groupby) if groupby else np.full(len(obs), "all cells")
    names = np.unique(groups)
    figure, axes = panels(n_panels, (max(3.3, 0.3 * len(names) + 1), 2.6 + 0.5 * room(names)), 3)
    for ax, (column, (title, *limits)) in zip(axes, measures.items(), strict=False):
        values = obs[column].clip(upper=_ceiling(obs[column])) if column == "tss_enrichment" else obs[column]
        violins(ax, {name: values[groups == name] for name in names})
        if not groupby:
            ax.set_xticks([])
        for limit in limits:
            if limit.startswith("min") or params[limit] <= 4 * obs[column].max():  # a distant one would flatten all
                ax.axhline(params[limit], **_LIMIT)
        ax.set_ylabel(title)
    return figure, axes, obs
