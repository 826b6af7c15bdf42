"""What LD score regression found in each type's elements."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mubench._log import examples
from mubench.metrics._markers import compare_enrichment
from mubench.metrics._outcomes import SIGNIFICANT
from mubench.pl._grids import boxes, name_ticks, room
from mubench.pl._style import colors, despine, get_axes, side_legend


def heritability(results: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw each type's enrichment with its standard error, a bar for each set; a star marks an FDR below 0.05.

    Parameters
    ----------
    results
        One trait's rows of :func:`mubench.io.read_ldsc`.
    ax
        Where to draw.

    Examples
    --------
    >>> import pandas as pd
    >>> import mubench as mb
    >>> results = pd.DataFrame({"cell_type": ["B", "T"], "enrichment": [2, 20], "enrichment_error": 3, "pvalue": 0.5})
    >>> len(mb.pl.heritability(results).patches)
    2
    """
    from scipy.stats import false_discovery_control

    table = _one_trait(results, "enrichment_error", "pvalue")
    table["fdr"] = false_discovery_control(table["pvalue"].fillna(1))
    types = table.groupby("cell_type", observed=True)["enrichment"].mean().sort_values(ascending=False).index
    sets = list(table["set"].unique())
    ax = get_axes(ax, (4 + room(types) + room(sets), len(types) * max(0.28, 0.14 * len(sets)) + 1))
    for number, (name, shade) in enumerate(zip(sets, colors(len(sets)), strict=True)):
        own = table[table["set"] == name]
        places = types.get_indexer(own["cell_type"]) + (number - (len(sets) - 1) / 2) * 0.8 / len(sets)
        bars = ax.barh(
            places,
            own["enrichment"],
            0.8 / len(sets),
            color=shade,
            xerr=own["enrichment_error"],
            error_kw={"linewidth": 0.7},
        )
        ax.bar_label(bars, np.where(own["fdr"] < SIGNIFICANT, "*", ""), padding=2)
    ax.axvline(1, color="black", linestyle="--", linewidth=0.7)
    name_ticks(ax, y=types)
    ax.set_xlabel("Heritability enrichment")
    if len(sets) > 1:
        side_legend(ax, sets, colors(len(sets)))
    despine(ax)
    return ax


def heritability_sets(results: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw each set's enrichments over the types that all sets have, with each pair's rank-sum p-value.

    Parameters
    ----------
    results, ax
        As in :func:`heritability`.

    Examples
    --------
    >>> import pandas as pd
    >>> import mubench as mb
    >>> results = pd.DataFrame({"set": list("aaabbb"), "cell_type": list("xyzxyz"), "enrichment": range(6)})
    >>> mb.pl.heritability_sets(results).texts[0].get_text()
    'p = 0.1'
    """
    table = _one_trait(results)
    wide = table.pivot(index="cell_type", columns="set", values="enrichment").dropna()
    if len(wide) < 2:
        raise ValueError(f"The sets have {len(wide)} types in common, and two are needed. Leave a set out.")
    tests = compare_enrichment(table[table["cell_type"].isin(wide.index)])
    ax = get_axes(ax, (1.1 * wide.shape[1] + 1.5, 3.4 + 0.7 * room(wide)))
    boxes(ax, dict(wide.items()))
    top, step = wide.to_numpy().max(), 0.12 * (np.ptp(wide.to_numpy()) or 1)
    for number, test in enumerate(tests.itertuples(), 1):
        ends = wide.columns.get_indexer([test.first, test.second])
        ax.plot(ends, [top + number * step] * 2, color="black", linewidth=0.7)
        ax.text(ends.mean(), top + number * step, f"p = {test.pvalue:.2g}", ha="center", va="bottom", size="small")
    ax.set_ylabel("Heritability enrichment")
    return ax


def _one_trait(results: pd.DataFrame, *columns: str) -> pd.DataFrame:
    if lacking := [name for name in ("cell_type", "enrichment", *columns) if name not in results]:
        raise ValueError(f"`results` lacks the columns {lacking}. Pass the table of `mb.io.read_ldsc`.")
    table = results.assign(set=results.get("set", "all"))
    if (repeated := table.duplicated(["set", "cell_type"])).any():
        raise ValueError(
            f"The types {examples(table['cell_type'][repeated])} repeat within a set. Pass one trait's rows."
        )
    return table
