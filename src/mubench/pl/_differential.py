"""The features that differ between two clusters."""

import numpy as np
from matplotlib.axes import Axes
from mudata import MuData

from mubench._access.store import read_record
from mubench.metrics._outcomes import SIGNIFICANT
from mubench.pl._style import GREY, colors, despine, get_axes, literal, side_legend


def volcano(
    mdata: MuData, key: str = "gaudi_de", *, fold_change: float = 1.5, n_labels: int = 8, ax: Axes | None = None
) -> Axes:
    """Draw each feature's difference between two clusters against its evidence.

    Parameters
    ----------
    mdata
        A cohort, after :func:`mubench.tl.differential_expression`.
    key
        The result's key in `uns`.
    fold_change
        Colour features with an FDR below 0.05 whose difference is at least the log2 of this.
    n_labels
        Name up to this many of those, where there is room.
    ax
        Where to draw.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_bulk(100)
    >>> mb.tl.differential_expression(mdata, "expression", "cluster", group="type1")
    >>> mb.pl.volcano(mdata, "cluster_de").get_title()
    'expression: type1 against rest'
    """
    entry = read_record(mdata.uns, key, "mb.tl.differential_expression")
    if fold_change < 1:
        raise ValueError(f"`fold_change=` is a ratio of at least 1, not {fold_change}.")
    table, params, least = entry["table"], entry["params"], np.log2(fold_change)
    points = np.column_stack([table["difference"], -np.log10(table["p_value"].clip(lower=1e-300))])
    clear = (table["fdr"].to_numpy() < SIGNIFICANT) & (np.abs(points[:, 0]) >= least)
    sides, shades = [clear & (points[:, 0] < 0), clear & (points[:, 0] > 0)], colors(2)
    ax = get_axes(ax, (5.8, 4))
    for chosen, shade in zip([~clear, *sides], [GREY, *shades], strict=True):
        ax.scatter(points[chosen, 0], points[chosen, 1], color=shade, s=9, linewidths=0, rasterized=True)
    named: list[np.ndarray] = []
    for row in np.flatnonzero(clear)[:n_labels]:
        if all((np.abs(points[row] - other) > np.ptp(points, axis=0) * (0.2, 0.04)).any() for other in named):
            named.append(points[row])
            name = literal(table["feature"].iloc[row])
            ax.annotate(name, tuple(points[row]), (0, 3), textcoords="offset points", size="x-small", ha="center")
    for limit in (-least, least):
        ax.axvline(limit, color="0.4", linestyle="--", linewidth=0.8)
    title = literal(f"{params['omic']}: {params['group']} against {params['reference']}")
    ax.set(title=title, xlabel="Difference of means (log₂ fold change for counts)", ylabel="−log₁₀ p")
    ax.margins(0.08)
    side_legend(ax, [f"lower ({sides[0].sum()})", f"higher ({sides[1].sum()})"], shades)
    despine(ax)
    return ax
