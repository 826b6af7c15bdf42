"""Which markers the assays of an atlas share."""

from collections.abc import Collection, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mubench.metrics import _markers
from mubench.pl._grids import name_ticks, room, stacked_bars
from mubench.pl._style import colors, despine, panels, side_legend

_MOST_INTERSECTIONS = 30


def marker_sharing(detected: Mapping[str, Collection[str]], *, ax: Axes | None = None) -> Axes:
    """Draw how many of each assay's or model's markers are common to all, shared with some, or its own.

    Parameters
    ----------
    detected
        The markers that each one found.
    ax
        Where to draw.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.pl.marker_sharing({"rna": ["A", "B"], "atac": ["A"]}).get_xlabel()
    'Markers'
    """
    counts = _markers.marker_sharing(detected)
    ax = stacked_bars(counts, colors(3), ax)
    side_legend(ax, list(counts.columns), colors(3))
    ax.set_xlabel("Markers")
    return ax


def marker_upset(detected: Mapping[str, Collection[str]]) -> Figure:
    """Draw the number of markers that each combination of assays found, for the 30 largest (an UpSet plot).

    Parameters
    ----------
    detected
        The markers that each one found.

    Examples
    --------
    >>> import mubench as mb
    >>> len(mb.pl.marker_upset({"rna": ["A", "B"], "atac": ["A"]}).axes[0].patches)
    2
    """
    found = _markers.membership(detected)
    if not len(found):
        raise ValueError("None of the sets holds a marker.")
    sizes = found.value_counts().iloc[:_MOST_INTERSECTIONS]
    figure, (bars,) = panels(1, (0.4 * len(sizes) + room(detected) + 1.8, 2.8 + 0.25 * len(detected)))
    bars.bar_label(bars.bar(range(len(sizes)), sizes, color=colors(1)[0]), size="small")
    bars.set_ylabel("Markers")
    grid = figure.add_gridspec(2, 1, height_ratios=[2.5, 0.25 * len(detected)])
    bars.set_subplotspec(grid[0])
    dots = figure.add_subplot(grid[1], sharex=bars, frame_on=False)
    for place, members in enumerate(sizes.index):
        dots.scatter([place] * len(members), range(len(members)), color="#dddddd", s=45)
        dots.plot([place] * sum(members), np.flatnonzero(members), "o-", color="black")
    name_ticks(dots, y=[f"{name} ({count:,})" for name, count in found.sum().items()])
    dots.set_xticks([])
    dots.tick_params(length=0)
    despine(bars)
    return figure
