"""Pieces of the atlas figures: named ticks, tiles of a table, and groups of values side by side."""

from collections.abc import Iterable, Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mubench.pl._style import GREY, SCORE_COLORMAP, colors, despine, get_axes, literal

_MOST_NAMES = 200
_MOST_ANNOTATED = 600


def name_ticks(ax: Axes, *, x: Iterable[Any] | None = None, y: Iterable[Any] | None = None) -> None:
    """Put names at 0, 1, 2, ...; the first row is on top."""
    if x is not None:
        names = [literal(name) for name in x]
        ax.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor", size="small")
    if y is not None:
        names = [literal(name) for name in y]
        ax.set_yticks(range(len(names)), names, size="small")
        ax.set_ylim(len(names) - 0.5, -0.5)


def room(names: Iterable[Any]) -> float:
    """The inches that the longest name takes; too many names are refused."""
    lengths = [len(str(name)) for name in names]
    if not 0 < len(lengths) <= _MOST_NAMES:
        raise ValueError(f"There are {len(lengths):,} names to draw, and 1 to {_MOST_NAMES} fit. Choose or merge some.")
    return 0.07 * max(lengths)


def tiles(
    table: pd.DataFrame, ax: Axes | None, label: str, *, limits: tuple[Any, Any] = (None, None), form: str = ".2f"
) -> Axes:
    """A heatmap with its numbers. A missing value is grey with a dash, never the colour of 0."""
    size = 0.45 * table.shape[1] + room(table.index) + 1.6, 0.28 * len(table) + 0.7 * room(table.columns) + 0.9
    ax, values = get_axes(ax, size), table.to_numpy(float)
    shades = plt.get_cmap(SCORE_COLORMAP).with_extremes(bad=GREY)
    image: Any = ax.imshow(values, cmap=shades, vmin=limits[0], vmax=limits[1], aspect="auto")
    for (row, column), value in np.ndenumerate(values if values.size <= _MOST_ANNOTATED else np.empty((0, 0))):
        text, color = (
            ("–", "black") if np.isnan(value) else (f"{value:{form}}", "white" if image.norm(value) < 0.6 else "black")
        )
        ax.text(column, row, text, ha="center", va="center", size=7, color=color)
    name_ticks(ax, x=table.columns, y=table.index)
    ax.tick_params(length=0)
    ax.figure.colorbar(image, ax=ax, label=literal(label), shrink=0.8)
    return ax


def violins(ax: Axes, groups: Mapping[Any, Any]) -> None:
    """A violin with its median for each group, scaled to one width."""
    for place, (values, shade) in enumerate(zip(groups.values(), colors(len(groups)), strict=True)):
        finite = np.asarray(values, float)[np.isfinite(np.asarray(values, float))]
        if len(finite) > 1 and np.ptp(finite) > 0:
            bodies: Any = ax.violinplot(finite[:: len(finite) // 20_000 + 1], [place], widths=0.85, showextrema=False)[
                "bodies"
            ]
            bodies[0].set(facecolor=shade, alpha=0.75)
        if len(finite):
            ax.plot(place, np.median(finite), "o", color="white", markeredgecolor="black", markersize=4)
    name_ticks(ax, x=groups)
    ax.set_xlim(-0.6, len(groups) - 0.4)
    despine(ax)


def boxes(ax: Axes, groups: Mapping[Any, Any]) -> None:
    """A box for each group, over its values."""
    ax.boxplot(
        list(groups.values()),
        positions=range(len(groups)),
        widths=0.6,
        showfliers=False,
        medianprops={"color": "black"},
    )
    for place, (values, shade) in enumerate(zip(groups.values(), colors(len(groups)), strict=True)):
        ax.scatter(
            place + 0.4 * (np.arange(len(values)) * 0.618 % 1 - 0.5), values, s=10, color=shade, alpha=0.7, linewidths=0
        )
    name_ticks(ax, x=groups)
    despine(ax)


def stacked_bars(table: pd.DataFrame, shades: list[str], ax: Axes | None) -> Axes:
    """A horizontal bar for each row, divided among the columns."""
    height = max(0.35 * len(table) + 1, 0.18 * min(table.shape[1], 20) + 0.6)
    ax = get_axes(ax, (4 + room(table.index) + room(table.columns), height))
    for (_, column), start, shade in zip(
        table.items(), (table.cumsum(axis=1) - table).T.to_numpy(), shades, strict=True
    ):
        ax.barh(range(len(table)), column, left=start, color=shade, edgecolor="white", linewidth=0.3)
    name_ticks(ax, y=table.index)
    despine(ax)
    return ax
