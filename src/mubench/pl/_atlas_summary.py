"""The table of what each assay, and their combination, achieves."""

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from mubench._access.atlas import Cells
from mubench._access.atlas_tables import read_table
from mubench.methods._atlas_summary import SCORES
from mubench.pl._grids import name_ticks, room
from mubench.pl._style import SCORE_COLORMAP, panels

_LEAST_SPAN = 0.1


def atlas_summary(data: Cells, *, key: str = "atlas_summary") -> Figure:
    """Draw the four summary scores: a circle for each scenario and compartment, and a square for their mean.

    Colour and size run from a column's lowest value to its highest, but over at least 0.1, so that a near tie looks
    like one. The numbers are raw, and a dash is a missing one.

    Parameters
    ----------
    data, key
        Where :func:`mubench.tl.atlas_summary` stored its result.

    Examples
    --------
    >>> import mubench as mb
    >>> rna = mb.datasets.simulate_multiome(300)["rna"]
    >>> mb.tl.atlas_summary(rna, "cell_type", "batch", k=10, scenarios={"both": ["batch_1", "batch_2"]})
    >>> mb.pl.atlas_summary(rna).axes[0].get_title()
    'Identification, supervised'
    """
    table = read_table(data, key, "summary", "mb.tl.atlas_summary")
    rows, columns = table["scenario"].unique(), table["compartment"].unique()
    size = max(0.48 * len(columns), 2.2) + room(rows) + 0.8, 0.48 * len(rows) + 0.7 * room(columns) + 0.8
    figure, axes = panels(len(SCORES), size, 2)
    scale = ScalarMappable(Normalize(0, 1), SCORE_COLORMAP)
    for ax, (score, title) in zip(axes, SCORES.items(), strict=True):
        values = table[table["score"] == score].pivot(index="scenario", columns="compartment", values="value")
        values = values.loc[rows, columns].round(2)  # equal numbers get equal colours
        middle, span = (values.max() + values.min()) / 2, (values.max() - values.min()).clip(lower=_LEAST_SPAN)
        scaled = (0.5 + (values - middle) / span).to_numpy()
        for (row, column), value in np.ndenumerate(values.to_numpy()):
            level, missing = scaled[row, column], np.isnan(value)
            if not missing:
                marker = "s" if column == len(columns) - 1 else "o"
                ax.scatter(column, row, 380 + 330 * level, color=scale.to_rgba(level), marker=marker)
            color = "white" if level < 0.6 and not missing else "black"
            ax.text(column, row, "–" if missing else f"{value:.2f}", ha="center", va="center", size=7, color=color)
        name_ticks(ax, x=columns, y=rows)
        ax.set(title=title, xlim=(-0.6, len(columns) - 0.4), frame_on=False)
        ax.tick_params(length=0)
    bar = figure.colorbar(scale, ax=axes, shrink=0.4, label="Within its column")
    bar.set_ticks([0, 1], labels=["lower", "higher"])
    return figure
