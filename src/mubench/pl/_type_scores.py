"""Scores by type, from any table that `mb.metrics` or `mb.get` returns."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from mudata import MuData
from numpy.typing import ArrayLike

from mubench._access.atlas import Cells, column_of
from mubench._access.cells import single_modality
from mubench._access.labels import encode_labels
from mubench._access.store import read_record
from mubench._log import examples
from mubench.metrics._separation import Separation, average_deviation
from mubench.pl._grids import name_ticks, room, tiles
from mubench.pl._style import GREY, colors, despine, get_axes, literal, palette, panels, side_legend

_CLASS_SCORES = ["sensitivity", "specificity", "accuracy", "classification_rate", "error_rate"]


def type_scores(
    scores: pd.DataFrame | pd.Series,
    kind: Literal["tiles", "dots", "bars"] = "tiles",
    *,
    label: str = "Score",
    ax: Axes | None = None,
) -> Axes:
    """Draw one score for each type and each assay, model or method: AUCs, detection rates, b-cLISI and the like.

    Parameters
    ----------
    scores
        Types x the things compared. Columns of text and `n_cells` are left out.
    kind
        A heatmap, dots or bars. A missing value is shown as a dash.
    label
        The score's name.
    ax
        Where to draw.

    Examples
    --------
    >>> import pandas as pd
    >>> import mubench as mb
    >>> scores = pd.DataFrame({"rna": [0.99, 0.9], "atac": [0.95, None]}, index=["B", "NK"])
    >>> mb.pl.type_scores(scores, "dots", label="AUC").get_xlabel()
    'AUC'
    """
    table = pd.DataFrame(scores).select_dtypes("number").drop(columns="n_cells", errors="ignore")
    if kind not in ("tiles", "dots", "bars"):
        raise ValueError(f"`kind` must be 'tiles', 'dots' or 'bars', not {kind!r}.")
    if kind == "tiles":
        return tiles(table, ax, label)
    width, shades = table.shape[1], colors(table.shape[1])
    ax = get_axes(ax, (4 + room(table.index) + room(table.columns), len(table) * max(0.28, 0.11 * width) + 1))
    for number, ((_, column), shade) in enumerate(zip(table.items(), shades, strict=True)):
        places = np.arange(len(table)) + (number - (width - 1) / 2) * 0.75 / width
        if kind == "dots":
            ax.scatter(column, places, color=shade, s=22, zorder=2)
        else:
            ax.barh(places, column, 0.75 / width, color=shade)
        for place in places[column.isna()]:
            ax.text(0.01, place, "–", color=shade, va="center", transform=ax.get_yaxis_transform())
    name_ticks(ax, y=table.index)
    ax.hlines(np.arange(len(table) - 1) + 0.5, 0, 1, "#e6e6e6", linewidth=0.6, transform=ax.get_yaxis_transform())
    ax.set_xlabel(literal(label))
    side_legend(ax, list(table.columns), shades)
    despine(ax)
    return ax


def class_radar(scores: pd.DataFrame, cell_types: Sequence[str] | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the five scores of :func:`mubench.metrics.class_scores`, a line for each type.

    Parameters
    ----------
    scores
        That function's table.
    cell_types
        The types to show; by default all.
    ax
        Polar axes to draw in.

    Examples
    --------
    >>> import mubench as mb
    >>> len(mb.pl.class_radar(mb.metrics.class_scores(list("aabb"), list("abbb"))).lines)
    2
    """
    if lacking := [name for name in _CLASS_SCORES if name not in scores] + [
        n for n in cell_types or () if n not in scores.index
    ]:
        raise ValueError(f"`scores` lacks {examples(lacking)}. Pass the table of `mb.metrics.class_scores`.")
    if ax is not None and ax.name != "polar":
        raise ValueError("A radar needs polar axes: `figure.add_subplot(polar=True)`.")
    shown = scores.loc[list(cell_types or scores.index), [*_CLASS_SCORES, _CLASS_SCORES[0]]]
    ax, angles, shades = (
        get_axes(ax, (5.5 + room(shown.index), 4), polar=True),
        np.linspace(0.5, 2.5, 6) * np.pi,
        colors(len(shown)),
    )
    for values, shade in zip(shown.to_numpy(float), shades, strict=True):
        ax.plot(angles, values, color=shade, linewidth=1.3, marker=".")
    ax.set_xticks(
        angles[:-1] % (2 * np.pi), [name.replace("_", "\n").capitalize() for name in _CLASS_SCORES], size="small"
    )
    ax.tick_params(axis="x", pad=14)
    ax.set(ylim=(0, 1.03), yticks=[0.5, 1], rlabel_position=54)
    side_legend(ax, list(shown.index), shades)
    ax.get_legend().set_bbox_to_anchor((1.25, 0.5))  # type: ignore[union-attr]
    return ax


def class_probabilities(
    data: Cells, label_key: str, groupby: str | None = None, *, atac: str = "atac", ax: Axes | None = None
) -> Axes:
    """Draw the mean probability that each group of labelled cells got for each class.

    Parameters
    ----------
    data
        After :func:`mubench.tl.scomm` or any other transfer.
    label_key
        The stem of its keys.
    groupby
        The `obs` column of groups, such as the true types; by default `{label_key}_pred`.
    atac
        In a MuData, the modality that was labelled.
    ax
        Where to draw.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.unpair(mb.datasets.simulate_multiome(300))
    >>> mb.tl.unpaired_embed(mdata)
    >>> mb.tl.ot_transfer(mdata, "cell_type")
    >>> mb.pl.class_probabilities(mdata, "cell_type", "cell_type").get_xlabel()
    'Class'
    """
    modality, groupby = atac if isinstance(data, MuData) else None, groupby or f"{label_key}_pred"
    adata = single_modality(data, modality)[0]
    classes = read_record(adata.uns, f"{label_key}_proba", "mb.tl.scomm")["classes"]
    codes, names = encode_labels(column_of(data, modality, groupby))
    means = (
        pd.DataFrame(adata.obsm[f"{label_key}_proba"], columns=classes)
        .groupby(np.append(names, "unknown")[codes])
        .mean()
    )
    ax = tiles(means, ax, "Mean probability", limits=(0, 1))
    ax.set(xlabel="Class", ylabel=literal(groupby))
    return ax


def mahalanobis(separation: Separation, *, ax: Axes | None = None) -> Axes:
    """Draw the distances between types, with each type's separability beside its row.

    Parameters
    ----------
    separation
        From :func:`mubench.metrics.mahalanobis_separation`.
    ax
        Where to draw.

    Examples
    --------
    >>> import mubench as mb
    >>> result = mb.metrics.mahalanobis_separation([-1, 1] * 3 + [3, 5] * 3, ["a"] * 6 + ["b"] * 6)
    >>> mb.pl.mahalanobis(result).get_xticklabels()[-1].get_text()
    'Separability'
    """
    ax = tiles(separation.distance, ax, "Mahalanobis distance", limits=(0, None), form=".1f")
    for row, value in enumerate(separation.types["separability"]):
        ax.text(
            len(separation.types), row, "–" if np.isnan(value) else f"{value:.2f}", ha="center", va="center", size=7
        )
    name_ticks(ax, x=[*separation.distance, "Separability"])
    ax.set_xlim(-0.5, len(separation.types) + 0.5)
    return ax


def score_scatter(
    x: ArrayLike,
    y: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    names: tuple[str, str] = ("x", "y"),
    ax: Axes | None = None,
) -> Axes | Figure:
    """Draw one score under two conditions against each other, with margins and the average deviation.

    It serves for b-cLISI before and after integration, importance in two models, or a gene's statistic in two assays.

    Parameters
    ----------
    x, y
        The same items' scores. Two Series are matched by their index, and items that lack either are left out.
    labels
        Each item's type, in the order of `x`. The legend gives each type's mean of `y - x`.
    names
        The axes' labels.
    ax
        The axes to draw in.

    Returns
    -------
    The axes if they were given, else the new figure.

    Examples
    --------
    >>> import mubench as mb
    >>> len(mb.pl.score_scatter([0.2, 0.5, 0.9], [0.4, 0.8, 0.9], ["a", "a", "b"]).axes)
    1
    """
    if isinstance(x, pd.Series) and isinstance(y, pd.Series) and not x.index.equals(y.index):
        y = y.reindex(x.index)
    first, second = np.asarray(x, float), np.asarray(y, float)
    groups = np.full(len(first), "all") if labels is None else labels
    deviations = average_deviation(first, second, groups)["value"].dropna()
    if not len(deviations):
        raise ValueError("No item has a value in both `x` and `y`. Check that their indexes match.")
    codes, classes = encode_labels(pd.Series(np.asarray(groups, object)))
    kept, shades = np.isfinite(first + second), palette(deviations.index)
    figure = None
    if ax is None:
        figure, (ax,) = panels(1, (5.6 + room(deviations.index), 4.4))
    tints = np.array([*(shades.get(name, GREY) for name in classes), GREY])[codes[kept]]
    ax.scatter(first[kept], second[kept], c=tints, s=np.clip(8000 / kept.sum(), 2, 25), linewidths=0, rasterized=True)
    low, high = np.quantile(np.r_[first[kept], second[kept]], [0, 1])
    limits = low - (margin := 0.04 * (high - low) or 0.5), high + margin
    ax.plot(limits, limits, "--", color="black", linewidth=0.7)
    ax.set(xlim=limits, ylim=limits, xlabel=literal(names[0]), ylabel=literal(names[1]), aspect="equal")
    top, side = ax.inset_axes((0, 1.02, 1, 0.15), sharex=ax), ax.inset_axes((1.02, 0, 0.15, 1), sharey=ax)
    top.hist(first[kept], 40, range=limits, color=GREY)
    side.hist(second[kept], 40, range=limits, color=GREY, orientation="horizontal")
    for margins in (top, side):
        margins.set_axis_off()
    side_legend(side, [f"{name} ({value:+.2g})" for name, value in deviations.items()], list(shades.values()))
    side.get_legend().set_title("Average deviation")  # type: ignore[union-attr]
    despine(ax)
    return figure or ax
