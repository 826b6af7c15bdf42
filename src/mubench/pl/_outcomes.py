"""Survival curves, and the evidence that factors are prognostic."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from mudata import MuData

from mubench._access.outdated import PREFIX
from mubench._access.store import read_record
from mubench._math.survival import LifeTables
from mubench.metrics._outcomes import SIGNIFICANT
from mubench.pl._style import colors, despine, get_axes, literal, palette, side_legend


def kaplan_meier(
    mdata: MuData | Mapping[str, Any], key: str = "gaudi_survival", *, extremes: bool = True, ax: Axes | None = None
) -> Axes:
    """Draw survival curves, with a tick for each censored patient, and the p that is valid for them.

    Parameters
    ----------
    mdata
        A cohort after :func:`mubench.tl.survival`, or what that returns for a table.
    key
        The result's key in `uns`.
    extremes
        Draw only the worst and the best clusters, with their permutation p; else all, with their log-rank p.
    ax
        Where to draw.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_bulk(100)
    >>> mb.tl.survival(mdata, "cluster")
    >>> mb.pl.kaplan_meier(mdata, "cluster_survival").get_ylabel()
    'Share without the event'
    """
    entry = read_record(mdata.uns, key, "mb.tl.survival") if isinstance(mdata, MuData) else mdata
    names, patients = list(entry["clusters"]["cluster"]), entry["patients"]
    groups = [list(entry["worst"]), list(entry["best"])] if extremes else [[name] for name in names]
    own = palette(names)  # as in `factors`
    shades, ranks = [own[group[0]] for group in groups], ["worst: ", "best: "] if extremes else [""] * len(names)
    ax, labels = get_axes(ax, (6, 3.8)), []
    for group, shade, rank in zip(groups, shades, ranks, strict=True):
        rows = patients[patients["cluster"].isin(group)]
        tables = LifeTables.of(rows["time"].to_numpy(), rows["event"].to_numpy(), np.zeros((1, len(rows)), int))
        curve, censored = tables.curves()[0, 0], np.isin(tables.times, rows.loc[rows["event"] == 0, "time"])
        ax.step(np.append(0, tables.times), np.append(1, curve), where="post", color=shade)
        ax.plot(tables.times[censored], curve[censored], "|", color=shade, markersize=5)
        labels.append(f"{rank}{' + '.join(group)} (n = {len(rows)})")
    title = f"All clusters: log-rank p = {entry['p_all_clusters']:.2g}"
    if extremes:
        at_floor = entry["p_value"] <= 1 / (entry["params"]["n_permutations"] + 1)
        title = f"Worst and best of {len(names)}: permutation p {'≤' if at_floor else '='} {entry['p_value']:.2g}"
    ax.set_title(title, size="medium")
    ax.set(
        xlabel=literal(entry["params"]["time_key"]), ylabel="Share without the event", xlim=(0, None), ylim=(0, 1.03)
    )
    side_legend(ax, labels, shades)
    despine(ax)
    return ax


def cox(mdata: MuData, keys: str | Sequence[str] | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw each factor's evidence for an effect on survival, by method.

    Parameters
    ----------
    mdata
        A cohort, after :func:`mubench.tl.cox`.
    keys
        The results' keys in `uns`; by default all that end in `_cox`.
    ax
        Where to draw.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_bulk(100)
    >>> mb.tl.factorize(mdata, "mcia")
    >>> mb.tl.cox(mdata, "mcia")
    >>> mb.pl.cox(mdata).get_xticklabels()[0].get_text()
    'mcia'
    """
    current = [key for key in mdata.uns if key.endswith("_cox") and not key.startswith(PREFIX)]
    keys = [keys] if isinstance(keys, str) else keys or current
    entries = [read_record(mdata.uns, key, "mb.tl.cox") for key in keys or ["gaudi_cox"]]
    ax = get_axes(ax, (0.8 * len(entries) + 2, 3.5))
    for position, (entry, shade) in enumerate(zip(entries, colors(len(entries)), strict=True)):
        table = entry["table"].dropna()
        x = position + 0.6 * (np.arange(len(table)) - (len(table) - 1) / 2) / max(len(table), 1)
        y = -np.log10(table["bonferroni"].clip(lower=1e-300))
        ax.scatter(x, y, color=shade, s=22, clip_on=False, zorder=3)
        for factor, point in zip(table["factor"], zip(x, y, strict=True), strict=True):
            if point[1] > -np.log10(SIGNIFICANT):
                ax.annotate(str(factor), point, (4, 2), textcoords="offset points", size="x-small")
    ax.axhline(-np.log10(SIGNIFICANT), color="0.4", linestyle="--", linewidth=0.8)
    ax.set_xticks(range(len(entries)), [literal(entry["params"]["key"]) for entry in entries])
    ax.set(ylabel="−log₁₀ p of each factor (Bonferroni)", xlim=(-0.6, len(entries) - 0.4), ylim=(0, None))
    despine(ax)
    return ax
