"""The loss of a neural method, epoch by epoch."""

import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from mudata import MuData

from mubench._access.store import read_record
from mubench._log import examples
from mubench.pl._style import GREY, colors, despine, get_axes, literal, side_legend

_BOOKKEEPING = ["epoch", "phase"]


def training_history(
    mdata: MuData | AnnData, key: str = "X_joint", *, terms: str | list[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the loss and its weighted terms against the epoch, with a dashed line where a new phase begins.

    Parameters
    ----------
    mdata
        After a neural method has run.
    key
        The result's key in `uns`.
    terms
        The columns of `uns[key]["details"]["history"]` to draw; by default all. `loss` is the sum of the terms, and
        `held_out` the loss that early stopping watches.
    ax
        Where to draw.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.unpair(mb.datasets.simulate_multiome(200, n_genes=100, n_peaks=400))
    >>> mb.tl.unpaired_embed(mdata, mb.methods.unpaired.SIMBA(max_epochs=10))
    >>> mb.pl.training_history(mdata).get_xlabel()
    'Epoch'
    """
    entry = read_record(mdata.uns, key, "mb.tl.unpaired_embed")
    history = entry.get("details", entry).get("history")
    if not isinstance(history, pd.DataFrame):
        raise ValueError(f"`uns[{key!r}]` holds no loss history. Only neural methods, such as 'glue', store one.")
    recorded = [column for column in history.columns if column not in _BOOKKEEPING]
    shown = recorded if terms is None else [terms] if isinstance(terms, str) else list(terms)
    if not shown or not set(shown) <= set(recorded):
        raise ValueError(f"`terms=` takes some of {recorded}, not {examples(set(shown) - set(recorded))}.")

    ax, shades = get_axes(ax, (6, 3.5)), dict(zip(recorded, colors(len(recorded)), strict=True)) | {"loss": "black"}
    phases = [part for _, part in history.groupby("phase", observed=True)] if "phase" in history else [history]
    for part in phases:
        for term in shown:
            ax.plot(part["epoch"], part[term], color=shades[term], marker="o" if len(part) == 1 else "")
        if len(phases) > 1:
            name = literal(part["phase"].iloc[0]).replace("_", " ")
            ax.text(part["epoch"].mean(), 1.01, name, transform=ax.get_xaxis_transform(), ha="center", size="small")
    for part in phases[1:]:
        ax.axvline(part["epoch"].iloc[0] - 0.5, linestyle="--", linewidth=1, color=GREY)
    side_legend(ax, shown, [shades[term] for term in shown])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Epoch", ylabel="Loss")
    ax.set_title(literal(entry["params"].get("method", key)), pad=16)
    despine(ax)
    return ax
