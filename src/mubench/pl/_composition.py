"""What the assays of an atlas are made of."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from mubench._access.atlas import column_of
from mubench._access.labels import UNKNOWN, encode_labels
from mubench.pl._grids import room, stacked_bars
from mubench.pl._style import get_axes, literal, palette, side_legend

_GAPS = 0.25  # of an alluvial column's height


def composition(
    adata: AnnData, label_key: str, groupby: str, *, normalize: bool = True, ax: Axes | None = None
) -> Axes:
    """Draw each group's cells as a bar divided among their types.

    Parameters
    ----------
    adata
        The cells. For a MuData, pass :func:`mubench.get.joint_adata` of it, which has the column `modality`.
    label_key, groupby
        The `obs` columns of types, and of groups such as assays.
    normalize
        Show percentages, and not numbers of cells.
    ax
        Where to draw.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.pl.composition(mb.datasets.simulate_multiome(100)["rna"], "cell_type", "batch").get_xlabel()
    '% of cells'
    """
    counts = pd.crosstab(_names(adata, groupby), _names(adata, label_key), normalize="index" if normalize else False)
    shades = list(map(palette(counts.columns).__getitem__, counts.columns))
    ax = stacked_bars(100 * counts if normalize else counts, shades, ax)
    side_legend(ax, list(counts.columns), shades)
    ax.set_xlabel("% of cells" if normalize else "Cells")
    return ax


def alluvial(adata: AnnData, keys: Sequence[str], *, ax: Axes | None = None) -> Axes:
    """Draw how the cells flow through several groupings, such as assay, type and subtype.

    Parameters
    ----------
    adata
        The cells, as in :func:`composition`.
    keys
        Two or more `obs` columns, from left to right.
    ax
        Where to draw.

    Examples
    --------
    >>> import mubench as mb
    >>> len(mb.pl.alluvial(mb.datasets.simulate_multiome(100)["rna"], ["batch", "cell_type"]).texts)
    8
    """
    if isinstance(keys, str) or len(keys) < 2:
        raise ValueError(f"`keys` takes two or more columns, not {keys!r}.")
    columns = [_names(adata, key) for key in keys]
    tops: list[pd.Series] = []
    for number, names in enumerate(columns):
        shares = pd.Series(names).value_counts(normalize=True).sort_index()
        if number > 1:  # near where its cells come from, so that subtypes stay with their type
            origin = pd.Series(tops[-1][columns[number - 1]].to_numpy()).groupby(names).mean()
            shares = shares[origin.sort_values(kind="stable").index]
        tops.append(shares.cumsum() - shares + np.arange(len(shares)) * _GAPS / max(len(shares) - 1, 1))
    margins = room(tops[0].index) + room(tops[-1].index)
    ax = get_axes(ax, (2.4 * (len(keys) - 1) + margins + 0.6, max(3.5, 0.4 * max(map(len, tops)))))
    along = np.linspace(0, 1, 40)
    for number, (left, right) in enumerate(pairwise(columns)):
        flows = pd.crosstab(left, right, normalize="all").loc[tops[number].index, tops[number + 1].index]
        starts = (flows.cumsum(axis=1) - flows).add(tops[number], axis=0).to_numpy()
        ends = (flows.cumsum() - flows).add(tops[number + 1], axis=1).to_numpy()
        shades = palette(flows.index)
        for row, column in np.argwhere(flows.to_numpy() > 0):
            edge = starts[row, column] + (ends - starts)[row, column] * along**2 * (3 - 2 * along)
            ax.fill_between(
                number + along,
                edge,
                edge + flows.iat[row, column],
                color=shades[flows.index[row]],
                alpha=0.5,
                linewidth=0,
            )
    for number, (names, top) in enumerate(zip(columns, tops, strict=True)):
        heights = pd.Series(names).value_counts(normalize=True)[top.index]
        ax.bar(number, heights, 0.04, top, color="#404040")
        for name, middle in (top + heights / 2).items():
            ax.text(
                number + (0.04 if number else -0.04),
                middle,
                literal(name),
                ha="left" if number else "right",
                va="center",
                size="small",
            )
    ax.set_xticks(range(len(keys)), map(literal, keys))
    ax.set(ylim=(1.01 + _GAPS, -0.01), yticks=[], frame_on=False)
    ax.tick_params(length=0)
    return ax


def _names(adata: AnnData, key: str) -> np.ndarray:
    if not isinstance(adata, AnnData):
        raise TypeError(
            f"Expected an AnnData, got {type(adata).__name__}. For a MuData, pass `mb.get.joint_adata(mdata)`."
        )
    codes, classes = encode_labels(column_of(adata, None, key))
    return np.append(classes, UNKNOWN)[codes]
