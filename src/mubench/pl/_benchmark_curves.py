"""A benchmark's leading entries: by aspect, against time, and under stress."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from mubench._benchmark.overview import column_title, entry_label, overview
from mubench._benchmark.ranking import Unit, metric_tables, rank
from mubench._benchmark.table import NONE
from mubench._benchmark.unpaired.scenarios import PAIRED_SHARE, SCENARIOS
from mubench.get._benchmark import Results, benchmark, in_scenario
from mubench.metrics._catalogue import CATALOGUE, GROUPS
from mubench.pl._style import GREY, colors, despine, get_axes, literal, palette, panels, side_legend

_HEADLINES = ("accuracy", "foscttm", "alignment_score")


def benchmark_radar(
    mdata: Results, *, by: Unit = "pipeline", top: int = 5, key: str = "benchmark", ax: Axes | None = None
) -> Axes:
    """Draw each group's mean raw score, and speed, as a share of the best entry's.

    Speed is `1 / log2(2 + seconds)`. A score for which lower is better enters as one minus it. An entry's line has
    a gap at a group that does not apply to it.

    Parameters
    ----------
    mdata, by
        As in :func:`mubench.get.ranking`.
    top
        How many of the best entries to draw. Of pipelines, each embedding's best is taken.
    key
        The result's key in `uns`.
    ax
        Polar axes to draw on.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.benchmark(mdata, embeddings=["linked_ot", "cca"], label_key="cell_type")
    >>> mb.pl.benchmark_radar(mdata).name
    'polar'
    """
    if ax is not None and ax.name != "polar":
        raise ValueError("A radar needs polar axes: make them with `plt.subplots(subplot_kw={'polar': True})`.")
    table = in_scenario(mdata, NONE, key)
    ranking = rank(table, by, "balanced")
    ranking = ranking[~ranking["control"]]
    values = metric_tables(table, by)[0].loc[ranking.index]
    oriented = values.apply(lambda column: column if CATALOGUE[column.name].higher_is_better else 1 - column)
    aspects = oriented.clip(lower=0).T.groupby(lambda name: GROUPS[CATALOGUE[name].group].title, sort=False).mean().T
    aspects["Speed"] = 1 / np.log2(2 + ranking["seconds"].where(ranking["score"].notna()))
    aspects = (aspects / aspects.max()).dropna(axis=1, how="all")
    leaders = _leaders(ranking, top)
    if ax is None:  # automatic layouts cut off the labels of polar axes
        ax = plt.figure(figsize=(9, 4)).add_axes((0.13, 0.1, 0.36, 0.8), polar=True)
    angles, shades = np.linspace(0, 2 * np.pi, aspects.shape[1] + 1), colors(len(leaders))
    for name, shade in zip(leaders.index, shades, strict=True):
        ax.plot(angles, np.resize(aspects.loc[name].to_numpy(), len(angles)), "o-", color=shade, markersize=3)
    ax.set(theta_offset=np.pi / 2, theta_direction=-1, ylim=(0, 1.05), rlabel_position=180 / aspects.shape[1])
    ax.set_xticks(angles[:-1], aspects.columns)
    for text, angle in zip(ax.get_xticklabels(), angles, strict=False):
        text.set_horizontalalignment("center" if abs(np.sin(angle)) < 0.1 else "left" if angle < np.pi else "right")
    ax.set_yticks([0.25, 0.5, 0.75, 1], ["", "0.5", "", "1"], color="0.4", fontsize="small")
    ax.spines["polar"].set_visible(False)
    side_legend(ax, [entry_label(*entry) for entry in leaders.iterrows()], shades)
    ax.get_legend().set_bbox_to_anchor((1.32, 0.5))  # type: ignore[union-attr]
    return ax


def benchmark_tradeoff(
    mdata: Results, metric: str | None = None, *, key: str = "benchmark", ax: Axes | None = None
) -> Axes:
    """Draw each pipeline's score against its time. A line joins those that no quicker one beats.

    Parameters
    ----------
    mdata
        As in :func:`mubench.get.ranking`.
    metric
        A metric, or `"score"`. By default accuracy, or else the overall score.
    key
        The result's key in `uns`.
    ax
        Where to draw.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.benchmark(mdata, embeddings=["linked_ot"], label_key="cell_type")
    >>> mb.pl.benchmark_tradeoff(mdata).get_ylabel()
    'Accuracy'
    """
    view = overview(in_scenario(mdata, NONE, key), "pipeline", "balanced")
    metric = metric or ("accuracy" if "accuracy" in view.raw else "score")
    if metric not in view.raw or "seconds" not in view.raw:
        raise ValueError(f"This needs a benchmark's times, and a `metric` among {list(view.raw)}; got {metric!r}.")
    points = view.ranking.assign(value=view.raw[metric], goodness=view.scaled[metric]).dropna(subset="value")
    shades = palette(points.loc[~points["control"], "embedding"]) | {"controls": GREY}
    ax = get_axes(ax, (6.5, 4))
    by_time = points[~points["control"]].sort_values("seconds")
    front = by_time[by_time["goodness"] >= by_time["goodness"].cummax()]
    ax.step(front["seconds"], front["value"], where="post", color="0.6", linewidth=0.8, zorder=1)
    names = points["embedding"].mask(points["control"], "controls")
    ax.scatter(points["seconds"], points["value"], 24, [shades[name] for name in names], edgecolors="white", lw=0.4)
    ax.set(xscale="log", xlabel="Time of the pipeline (s)", ylabel=view.titles[metric])
    ax.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
    ax.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: f"{seconds:g}"))
    despine(ax)
    supervised = set(points.loc[points["supervised"], "embedding"])
    side_legend(ax, [f"{name} †" if name in supervised else name for name in shades], list(shades.values()))
    return ax


def benchmark_scenarios(
    mdata: Results,
    metric: str | None = None,
    *,
    scenario: str | None = None,
    top: int = 6,
    key: str = "benchmark",
    ax: Axes | None = None,
) -> Axes | Figure:
    """Draw a metric along each scenario's levels, with a band of one standard deviation over seeds and data sets.

    Parameters
    ----------
    mdata
        As in :func:`mubench.get.ranking`, after a benchmark with `scenarios=`.
    metric
        By default accuracy, or else FOSCTTM, or else the alignment score.
    scenario
        Draw only this one.
    top
        How many embeddings to draw, each in its best pipeline, beside the controls.
    key
        The result's key in `uns`.
    ax
        Where to draw a single scenario.

    Returns
    -------
    The axes if there is one scenario, else the figure.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.benchmark(mdata, embeddings=["linked_ot"], metrics=["foscttm"], scenarios={"fewer_cells": [0.5]})
    >>> mb.pl.benchmark_scenarios(mdata).get_xlabel()
    'Share of ATAC cells kept'
    """
    table = benchmark(mdata, key=key)
    run, metrics = [name for name in table["scenario"].unique() if name != NONE], list(table["metric"].unique())
    names = run if scenario is None else [scenario]
    if not run or not set(names) <= set(run) or (ax is not None and len(names) > 1):
        raise ValueError(f"The benchmark's `scenarios=` were {run}. Draw those, and with `ax=` just one `scenario=`.")
    metric = metric or next(name for name in (*_HEADLINES, *metrics) if name in metrics)
    if metric not in metrics:
        raise ValueError(f"`metric` must be one of {metrics}, not {metric!r}.")
    ranking = rank(table[table["scenario"] == NONE], "pipeline", "balanced")
    leaders, controls = _leaders(ranking[~ranking["control"]], top), ranking[ranking["control"]]
    drawn, shades = pd.concat([leaders, controls]), [*colors(len(leaders)), *[GREY, "0.4"][: len(controls)]]
    figure, axes = (None, [get_axes(ax, (6.5, 3.5))]) if len(names) == 1 else panels(len(names), (4.6, 3.2), 2)
    for name, panel in zip(names, axes, strict=True):
        rows = table[table["scenario"].isin([name, NONE]) & (table["metric"] == metric)]
        # The level of a mosaic as given is its share of pairs.
        levels = (
            rows["level"].where(rows["scenario"].eq(name) | (name == PAIRED_SHARE)).fillna(SCENARIOS[name].unchanged)
        )
        for (pipeline, entry), shade in zip(drawn.iterrows(), shades, strict=False):
            curve = rows["value"][rows["pipeline"] == pipeline].groupby(levels).agg(["mean", "std"])
            panel.plot(curve["mean"], "o--" if entry["control"] else "o-", color=shade, markersize=3)
            band = curve["mean"] - curve["std"], curve["mean"] + curve["std"]
            panel.fill_between(curve.index, *band, color=shade, alpha=0.15, linewidth=0)
        panel.set(
            xlabel=SCENARIOS[name].meaning,
            ylabel=column_title(metric, rows),
            title=literal(name.replace("_", " ").capitalize()),
        )
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=name == "missing_type"))
        despine(panel)
    side_legend(axes[:2][-1], [entry_label(*entry) for entry in drawn.iterrows()][: len(shades)], shades)
    return axes[0] if figure is None else figure


def _leaders(ranking: pd.DataFrame, top: int) -> pd.DataFrame:
    """The best entries that have a score, each embedding of a task once if they are pipelines."""
    scored = ranking[ranking["score"].notna()]
    return (scored.drop_duplicates(["embedding", "task"]) if {"embedding", "transfer"} <= set(scored) else scored).head(
        top
    )
