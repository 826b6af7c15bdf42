"""Single scores of a bulk benchmark, by method."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mubench._benchmark.table import NONE
from mubench.get._benchmark import Results, in_scenario
from mubench.pl._grids import boxes, name_ticks
from mubench.pl._style import GREY, colors, despine, get_axes, palette, side_legend


def jaccard(mdata: Results, *, key: str = "benchmark", ax: Axes | None = None) -> Axes:
    """Draw each method's mean Jaccard index as a box, with a dot for each seed and data set.

    Parameters
    ----------
    mdata, key
        A bulk benchmark, or several, as in :func:`mubench.get.ranking`.
    ax
        Where to draw.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_bulk(60)
    >>> mb.tl.benchmark(mdata, task="bulk", embeddings=["mcia"], label_key="cluster", n_seeds=2)
    >>> mb.pl.jaccard(mdata).get_ylabel()
    'Jaccard index'
    """
    scores = _scores(mdata, key, "jaccard")["jaccard"]
    values = {name: scores[name].to_numpy() for name in scores.groupby("pipeline").mean().sort_values().index[::-1]}
    ax = get_axes(ax, (0.6 * len(values) + 1.5, 3.5))
    boxes(ax, values)
    ax.set(ylabel="Jaccard index", ylim=(0, 1.04))
    return ax


def composite(mdata: Results, *, key: str = "benchmark", ax: Axes | None = None) -> Axes:
    """Draw each method's composite score as a bar, beside the ARI and the purity of which it is the mean.

    Parameters
    ----------
    mdata, key, ax
        As in :func:`jaccard`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_bulk(60)
    >>> mb.tl.benchmark(mdata, task="bulk", embeddings=["mcia"], label_key="cluster")
    >>> len(mb.pl.composite(mdata).patches)
    2
    """
    means = _scores(mdata, key, "composite").groupby("pipeline").mean().sort_values("composite", ascending=False)
    ax, shades = get_axes(ax, (0.55 * len(means) + 2.6, 3.5)), {"composite": GREY}
    ax.bar(range(len(means)), means["composite"], color=GREY)
    for metric, name, shade in zip(("purity", "cluster_ari"), ("purity", "ARI"), colors(2), strict=True):
        if metric in means:
            shades[name] = shade
            ax.scatter(range(len(means)), means[metric], 22, shade, zorder=3, clip_on=False)
    ax.set(ylabel="Agreement with the known classes", ylim=(None, 1.04))
    side_legend(ax, list(shades), list(shades.values()))
    name_ticks(ax, x=means.index)
    despine(ax)
    return ax


def selectivity(mdata: Results, *, key: str = "benchmark", ax: Axes | None = None) -> Axes:
    """Draw selectivity against the number of annotations linked: a dot for each method and data set.

    Parameters
    ----------
    mdata, key, ax
        As in :func:`jaccard`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_bulk(60)
    >>> mb.tl.benchmark(mdata, task="bulk", embeddings=["mcia"], annotations=["cluster"])
    >>> mb.pl.selectivity(mdata).get_ylabel()
    'Selectivity'
    """
    means = _scores(mdata, key, "selectivity", "n_associated").groupby(["pipeline", "dataset"]).mean()
    shades, ax = palette(means.index.unique("pipeline")), get_axes(ax, (5, 3.5))
    shifts = np.linspace(-0.15, 0.15, len(shades))  # methods often tie
    for (name, shade), shift in zip(shades.items(), shifts, strict=True):
        ax.scatter(means.loc[name, "n_associated"] + shift, means.loc[name, "selectivity"], 36, shade, clip_on=False)
    ax.set_xticks(range(int(np.ceil(means["n_associated"].max())) + 1))
    ax.set_xlim(-0.3, np.ceil(means["n_associated"].max()) + 0.3)
    ax.set(xlabel="Annotations linked to a factor", ylabel="Selectivity", ylim=(0, 1.04))
    side_legend(ax, list(shades), list(shades.values()))
    despine(ax)
    return ax


def _scores(mdata: Results, key: str, *needed: str) -> pd.DataFrame:
    """Each run's metrics."""
    wide = in_scenario(mdata, NONE, key).pivot_table("value", ["pipeline", "dataset", "seed"], "metric")
    if missing := [name for name in needed if name not in wide]:
        remedy = "annotations" if "selectivity" in needed else "label_key"
        raise ValueError(f"The table has no {missing[0]!r}. Run `mb.tl.benchmark` with `task='bulk'` and `{remedy}=`.")
    return wide.dropna(subset=list(needed))
