"""A cohort's factors, and the features behind them."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from mudata import MuData

from mubench._access.omics import read_factors
from mubench._access.patients import sample_column
from mubench._access.store import read_record
from mubench.get._drivers import drivers
from mubench.methods._bulk import NOISE
from mubench.pl._joint_embedding import scatter_cells
from mubench.pl._style import despine, get_axes, literal, palette, panels, side_legend


def factors(
    mdata: MuData,
    key: str = "gaudi",
    *,
    color: str | None = None,
    pair: tuple[int, int] = (1, 2),
    ax: Axes | None = None,
) -> Axes:
    """Draw the samples on two factors.

    Parameters
    ----------
    mdata
        A cohort, after :func:`mubench.tl.gaudi` or :func:`mubench.tl.factorize`.
    key
        The result's name.
    color
        A column of `obs`; by default the result's clusters. Noise and missing values are grey.
    pair
        The two factors, counted from 1.
    ax
        Where to draw.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_bulk(100)
    >>> mb.tl.factorize(mdata, "mcia")
    >>> mb.pl.factors(mdata, "mcia", color="cluster").get_xlabel()
    'Factor 1'
    """
    table, color = read_factors(mdata, key), color or key
    if not set(pair) <= set(table):
        raise ValueError(f"{key!r} has {table.shape[1]} factors, so `pair=` cannot be {pair}.")
    values = sample_column(mdata, color)[table.index]
    if mdata.uns.get(color, {}).get("params", {}).get("method") == "gaudi":
        values = _without_noise(values)
    ax = get_axes(ax, (5.2, 3.8))
    scatter_cells(ax, table[list(pair)].to_numpy(), values, float(np.clip(8000 / len(table), 1, 24)))
    ax.set(title=literal(color), xlabel=f"Factor {pair[0]}", ylabel=f"Factor {pair[1]}")
    despine(ax)
    return ax


def importances(
    mdata: MuData,
    key: str = "gaudi",
    *,
    factor: int = 1,
    top: int = 5,
    combined: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw each omic's largest importances or loadings for one factor.

    Parameters
    ----------
    mdata, key, ax
        As in :func:`factors`.
    factor
        Counted from 1.
    top, combined
        As in :func:`mubench.get.drivers`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_bulk(100)
    >>> mb.tl.factorize(mdata, "mcia")
    >>> len(mb.pl.importances(mdata, "mcia").patches)
    15
    """
    everything = drivers(mdata, key, top=top, combined=combined)
    if (table := everything[everything["factor"] == factor]).empty:
        raise ValueError(f"Factor {factor} of {key!r} has no feature to draw; {set(everything['factor'])} have.")
    shades, params = palette(everything["omic"]), mdata.uns[key]["params"]
    ax = get_axes(ax, (5.5, 0.22 * len(table) + 1))
    ax.barh(range(len(table)), table["value"], color=[shades[omic] for omic in table["omic"]])
    ax.set_yticks(range(len(table)), [literal(name) for name in table["feature"]], size="small")
    measure = {"shap": "Mean |SHAP value|", "forest": "Share of impurity"}.get(params["settings"].get("importance"))
    ax.set(xlabel=measure or "Loading", title=f"Factor {factor}", ylim=(len(table) - 0.4, -0.6))
    side_legend(ax, list(shades), list(shades.values()))
    despine(ax)
    return ax


def gaudi_strategies(mdata: MuData, *, color: str | None = None, key: str = "gaudi_strategies") -> Figure:
    """Draw the layout of each way of combining the omics, with its scores.

    Parameters
    ----------
    mdata
        A cohort, after :func:`mubench.tl.gaudi_strategies`.
    color
        A column of `obs`; by default the labels that were scored, or else each layout's clusters.
    key
        The result's key in `uns`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_bulk(100)
    >>> mb.tl.gaudi_strategies(mdata, ["concatenation", "graph_union"])
    >>> len(mb.pl.gaudi_strategies(mdata).axes)
    2
    """
    entry = read_record(mdata.uns, key, "mb.tl.gaudi_strategies")
    color, layouts = color or entry["params"].get("label_key"), entry["layouts"]
    column = None if color is None else sample_column(mdata, color)
    figure, axes = panels(len(entry["scores"]), (2.7, 2.7), n_columns=5)
    for ax, (_, scores) in zip(axes, entry["scores"].iterrows(), strict=True):
        rows = layouts[layouts["strategy"] == scores["strategy"]]
        values = _without_noise(rows["cluster"].astype(str)) if column is None else column.reindex(rows["sample"])
        scatter_cells(ax, rows[["x", "y"]].to_numpy(), values, float(np.clip(2500 / len(rows), 1, 12)))
        if (legend := ax.get_legend()) is not None and (column is None or ax is not axes[-1]):
            legend.remove()
        shown = ", ".join(f"{name} {scores[name]:.2f}" for name in ("purity", "silhouette") if name in scores)
        ax.set_title(scores["strategy"].replace("_", " "), size="medium")
        ax.set_xlabel(shown, size="small")
        ax.set(xticks=[], yticks=[])
    return figure


def _without_noise(clusters: pd.Series) -> pd.Series:
    clusters = clusters.astype("category")
    return clusters.cat.set_categories([name for name in clusters.cat.categories if name != str(NOISE)])
