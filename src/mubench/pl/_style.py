"""What all plots share: colours, literal text and axes."""

from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mubench._access.labels import UNKNOWN

GREY = "#b8b8b8"
"""For whatever has no value: unknown and unlabelled cells, missing scores."""

SCORE_COLORMAP = "viridis"

# Okabe and Ito's colours, which stay apart under colour blindness.
_FEW_COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#000000")
_LEGEND_ROWS = 20


def literal(text: object) -> str:
    """Users' text as matplotlib must get it in order to show it unchanged: `$` would start a formula."""
    return str(text).replace("$", r"\$")


def colors(count: int) -> list[str]:
    """That many distinct colours, none of them grey."""
    if count <= len(_FEW_COLORS):
        return list(_FEW_COLORS[:count])
    paired = [to_hex(plt.get_cmap("tab20")(index)) for index in (*range(0, 20, 2), *range(1, 20, 2))]
    darker = [to_hex(plt.get_cmap("tab20b")(index)) for start in (0, 2, 1, 3) for index in range(start, 20, 4)]
    many = [color for color in paired + darker if color[1:3] != color[3:5] or color[3:5] != color[5:7]]
    if count <= len(many):
        return many[:count]
    return [to_hex(color) for color in plt.get_cmap("turbo")(np.arange(count) * 0.618034 % 1)]


def palette(names: Iterable[Any]) -> dict[Any, str]:
    """A colour for each name, in the order given. `"unknown"` is grey, and does not shift the others' colours."""
    distinct = list(dict.fromkeys(names))
    known = [name for name in distinct if name != UNKNOWN]
    return dict(zip(known, colors(len(known)), strict=True)) | ({UNKNOWN: GREY} if UNKNOWN in distinct else {})


def get_axes(ax: Axes | None, size: tuple[float, float] = (4.5, 3.5), **options: Any) -> Axes:
    """The user's axes, or those of a new figure of `size` inches. `options` are for new axes, as in `polar=True`."""
    return plt.figure(figsize=size, layout="constrained").add_subplot(**options) if ax is None else ax


def panels(count: int, size: tuple[float, float] = (4.0, 3.5), n_columns: int = 4) -> tuple[Figure, list[Axes]]:
    """A new figure with `count` axes of `size` inches each, row by row."""
    n_columns = min(n_columns, count)
    n_rows = -(-count // n_columns)
    figure = plt.figure(figsize=(size[0] * n_columns, size[1] * n_rows), layout="constrained")
    return figure, [figure.add_subplot(n_rows, n_columns, number + 1) for number in range(count)]


def despine(ax: Axes) -> None:
    """Remove the top and right lines of the frame."""
    ax.spines[["top", "right"]].set_visible(False)


def side_legend(ax: Axes, names: Sequence[Any], shades: Sequence[Any]) -> None:
    """A legend of coloured dots to the right of the axes. Names are shown as they are, with `$` or a leading `_`."""
    handles = [Line2D([], [], linestyle="", marker="o", markersize=5, color=shade) for shade in shades]
    legend = ax.legend(
        handles,
        ["name"] * len(names),
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        ncols=max(-(-len(names) // _LEGEND_ROWS), 1),
        frameon=False,
        fontsize="small",
        handletextpad=0.1,
        labelspacing=0.3,
        columnspacing=0.6,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(literal(name))
