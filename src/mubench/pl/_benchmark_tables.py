"""A benchmark as a table of colours or of bubbles."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from mubench._benchmark.jobs import OK
from mubench._benchmark.overview import Overview, entry_label, overview, shown
from mubench._benchmark.ranking import Scheme, Unit, entry_names
from mubench._benchmark.table import NONE, STEPS
from mubench.get._benchmark import Results, in_scenario
from mubench.metrics._catalogue import CATALOGUE, GROUPS
from mubench.pl._style import SCORE_COLORMAP, get_axes, literal

_ROW, _COLUMN = 0.19, 0.4  # inches
_FONT = 7.0
_FEWEST_TO_REPEAT_HEADER = 40
_FAINT = "#666666"


def benchmark_heatmap(
    mdata: Results,
    *,
    by: Unit = "pipeline",
    scheme: Scheme = "balanced",
    metric: str | None = None,
    top: int | None = None,
    scenario: str = NONE,
    key: str = "benchmark",
    ax: Axes | None = None,
) -> Axes:
    """Draw the entries, best first, against the metrics. Numbers are raw means; colours run from worst to best.

    Controls are in italics, and `†` marks supervised methods. Lines part the tiers. The figure grows with the rows.
    The name of a sampled metric says so, with the largest standard error in its column.

    Parameters
    ----------
    mdata, by, scheme
        As in :func:`mubench.get.ranking`.
    metric
        Draw only this metric, or `"score"`, with embeddings as rows and transfers as columns.
    top
        Draw only this many of the best entries, and the controls.
    scenario, key
        As in :func:`mubench.get.ranking`.
    ax
        Where to draw. Numbers that do not fit are left out.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.benchmark(mdata, embeddings=["linked_ot"], label_key="cell_type")
    >>> len(mb.pl.benchmark_heatmap(mdata).get_yticklabels())
    4
    """
    table = in_scenario(mdata, scenario, key)
    if metric is not None:
        return _across_transfers(table, metric, scheme, top, ax)
    view = overview(table, by, scheme, top)
    ax, font = _frame(view, ax)
    _paint(ax, view.scaled.to_numpy(), view.text.to_numpy(), font)
    _colorbar(ax, len(view.ranking), "worst", "best")
    return ax


def benchmark_bubbles(
    mdata: Results,
    *,
    by: Unit = "pipeline",
    scheme: Scheme = "balanced",
    top: int | None = None,
    scenario: str = NONE,
    key: str = "benchmark",
    ax: Axes | None = None,
) -> Axes:
    """Draw the table of :func:`benchmark_heatmap` as bubbles, which grow and brighten from the worst to the best.

    Parameters
    ----------
    mdata, by, scheme, top, scenario, key, ax
        As in :func:`benchmark_heatmap`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.benchmark(mdata, embeddings=["linked_ot"], label_key="cell_type")
    >>> len(mb.pl.benchmark_bubbles(mdata, by="embedding").get_yticklabels())
    3
    """
    view = overview(in_scenario(mdata, scenario, key), by, scheme, top)
    ax, font = _frame(view, ax)
    scaled = view.scaled.to_numpy()
    rows, columns = np.nonzero(~np.isnan(scaled))
    shares = scaled[rows, columns]
    areas = (1.65 * font) ** 2 * (0.06 + 0.94 * shares)
    ax.scatter(columns, rows, areas, shares, cmap=SCORE_COLORMAP, vmin=0, vmax=1, edgecolors="0.3", linewidths=0.3)
    _write(ax, scaled, np.where(np.isnan(scaled), view.text.to_numpy(), ""), font)
    _colorbar(ax, len(view.ranking), "worst", "best")
    return ax


def _across_transfers(table: pd.DataFrame, metric: str, scheme: Scheme, top: int | None, ax: Axes | None) -> Axes:
    view = overview(table, "pipeline", scheme, top)
    if metric not in view.raw:
        raise ValueError(f"`metric=` must be one of {list(view.raw)}, not {metric!r}.")
    firsts = table.drop_duplicates("pipeline").set_index("pipeline").loc[view.ranking.index]
    cells = pd.DataFrame({"scaled": view.scaled[metric], "text": view.text[metric]})
    cells.index = pd.MultiIndex.from_arrays([entry_names(firsts, STEPS[:2]), entry_names(firsts, STEPS[2:])])
    rows, columns = cells.index.unique(0), cells.index.unique(1)
    entries = view.ranking.set_axis(cells.index.get_level_values(0)).groupby(level=0).first().loc[rows]
    ax, font = _axes(ax, entries.assign(status=OK), [literal(name) for name in columns], ranked=False)
    scaled, text = (cells[part].unstack().loc[rows, columns] for part in ("scaled", "text"))
    _paint(ax, scaled.to_numpy(float), text.fillna("").to_numpy(), font)
    ax.set_title(view.titles[metric], fontsize=font + 2)
    values = view.raw[metric]
    ends = values.min(), values.max()
    _colorbar(
        ax, len(rows), *map(shown, ends if metric == "score" or CATALOGUE[metric].higher_is_better else ends[::-1])
    )
    return ax


def _frame(view: Overview, ax: Axes | None) -> tuple[Axes, float]:
    """Axes with the entries' and the metrics' names, and lines between tiers and between groups."""
    ax, font = _axes(ax, view.ranking, list(view.titles.values()), ranked=True)
    groups = np.array([GROUPS[CATALOGUE[name].group].title if name in CATALOGUE else "" for name in view.text])
    starts = np.flatnonzero(np.append(True, groups[1:] != groups[:-1]))
    for start, stop in zip(starts, [*starts[1:], len(groups)], strict=True):
        name = groups[start].replace(" ", "\n") if stop - start < 3 else groups[start]
        ax.text((start + stop - 1) / 2, -0.7, name, ha="center", va="bottom", fontsize=font, fontweight="bold")
    ax.vlines(starts[1:] - 0.5, -0.5, len(view.ranking) - 0.5, colors="white", linewidths=3)
    if len(view.ranking) >= 8:
        tiers = np.flatnonzero(np.diff(view.ranking["tier"])) + 0.5
        ax.hlines(tiers, -0.5, len(groups) - 0.5, colors="black", linewidths=0.8)
    if len(view.ranking) >= _FEWEST_TO_REPEAT_HEADER:
        header = ax.secondary_xaxis("top")
        header.set_xticks(ax.get_xticks(), view.titles.values(), rotation=40, ha="left", rotation_mode="anchor")
        header.tick_params(length=0, labelsize=font, pad=3 * font)
        header.spines["top"].set_visible(False)
    return ax, font


def _axes(ax: Axes | None, entries: pd.DataFrame, columns: list[str], *, ranked: bool) -> tuple[Axes, float]:
    """A grid of rows and columns, and the font size that fits it."""
    labels = [
        literal(entry_label(name, entry) + (f"  {entry['rank']:>3}" if ranked else ""))
        for name, entry in entries.iterrows()
    ]
    margin = 2.6 if ranked and len(entries) >= _FEWEST_TO_REPEAT_HEADER else 1.5
    margin += 0.04 * max(max(map(len, columns)) - 28, 0)
    size = 0.062 * max(map(len, labels)) + _COLUMN * len(columns) + 1.2, _ROW * len(entries) + margin
    ax = get_axes(ax, size)
    width, height = ax.get_position().size * ax.figure.get_size_inches()  # type: ignore[union-attr]
    font = min(_FONT, max(72 * height / len(entries), 2), max(72 * width / len(columns) / 2.8, 4))
    ax.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(entries) - 0.5, -0.5))
    ax.set_xticks(range(len(columns)), columns, rotation=40, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(labels)), labels)
    ax.tick_params(length=0, labelsize=font)
    for text, is_control in zip(ax.get_yticklabels(), entries["control"], strict=True):
        if is_control:
            text.set(fontstyle="italic", color=_FAINT)
    ax.spines[:].set_visible(False)
    if entries["supervised"].any():
        ax.set_xlabel("† supervised: learns from the reference's labels", fontsize=font, loc="right", color=_FAINT)
    return ax, font


def _paint(ax: Axes, scaled: np.ndarray, text: np.ndarray, font: float) -> None:
    shades = colormaps[SCORE_COLORMAP].with_extremes(bad="#f2f2f2")
    ax.imshow(scaled, cmap=shades, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    _write(ax, scaled, text, font)


def _write(ax: Axes, scaled: np.ndarray, text: np.ndarray, font: float) -> None:
    if font < 5:
        return
    for row, column in zip(*np.nonzero(text != ""), strict=True):
        color = "white" if scaled[row, column] < 0.55 else "black"
        ax.text(
            column, row, text[row, column], ha="center", va="center", fontsize=font - 1, color=color, in_layout=False
        )


def _colorbar(ax: Axes, n_rows: int, low: str, high: str) -> None:
    n_columns = np.ptp(ax.get_xlim())
    place = {"shrink": min(8 / n_rows, 1), "anchor": (0, 1), "aspect": 12, "pad": 0.2 / n_columns}
    bar = ax.figure.colorbar(ScalarMappable(cmap=SCORE_COLORMAP), ax=ax, fraction=min(0.5 / n_columns, 0.2), **place)
    bar.set_ticks([0, 1], labels=[low, high], fontsize=_FONT)
    bar.ax.tick_params(length=0)
    bar.ax.spines[:].set_visible(False)
