"""True against transferred labels."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from mudata import MuData

from mubench._access.labels import UNKNOWN, encode_labels, read_labels
from mubench._access.modality import obs_column
from mubench.pl._style import get_axes, literal

_MOST_CLASSES = 200
_MOST_ANNOTATED = 30


def confusion(
    mdata: MuData,
    label_key: str,
    predicted_key: str | None = None,
    *,
    normalize: bool = True,
    atac: str = "atac",
    ax: Axes | None = None,
) -> Axes:
    """Draw what became of each true type of the ATAC cells. Cells without a true label are left out.

    Parameters
    ----------
    mdata
        After :func:`mubench.tl.transfer`.
    label_key
        The `obs` column of true labels.
    predicted_key
        The column of predictions: by default `{label_key}_pred`.
    normalize
        Show percentages of each true type, and not numbers of cells.
    atac
        The modality that was labelled.
    ax
        Where to draw.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.unpaired_embed(mdata)
    >>> mb.tl.ot_transfer(mdata, "cell_type")
    >>> len(mb.pl.confusion(mdata, "cell_type").get_yticklabels())
    6
    """
    truth = read_labels(mdata, atac, label_key)
    guess = encode_labels(obs_column(mdata, atac, predicted_key or f"{label_key}_pred"))
    if (n_classes := max(len(truth.classes), len(guess.classes))) > _MOST_CLASSES:
        raise ValueError(f"There are {n_classes:,} labels, and at most {_MOST_CLASSES} can be drawn. Merge some.")
    labelled = truth.codes >= 0
    counts = pd.crosstab(truth.classes[truth.codes[labelled]], np.append(guess.classes, UNKNOWN)[guess.codes[labelled]])
    extra = sorted(set(counts) - set(truth.classes), key=lambda name: (name == UNKNOWN, name))
    counts = counts.reindex(index=truth.classes, columns=[*truth.classes, *extra], fill_value=0)
    sizes = counts.sum(axis=1).to_numpy()
    values = 100 * counts.to_numpy() / sizes[:, None] if normalize else counts.to_numpy()

    margin = 0.065 * max(len(name) for name in counts)
    ax = get_axes(ax, (0.28 * counts.shape[1] + margin + 2.4, 0.28 * len(counts) + 0.7 * margin + 1.2))
    highest = 100 if normalize else values.max()
    image = ax.imshow(values, cmap="Blues", vmin=0, vmax=highest, aspect="auto")
    if n_classes <= _MOST_ANNOTATED:
        for row, column in np.argwhere(values > 0.5):
            color = "white" if values[row, column] > highest / 2 else "black"
            ax.text(column, row, f"{values[row, column]:.0f}", ha="center", va="center", fontsize=7, color=color)
    ax.set_xticks(range(counts.shape[1]), map(literal, counts), rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(counts)), [literal(f"{name} ({n:,})") for name, n in zip(counts.index, sizes, strict=True)])
    ax.tick_params(length=0, labelsize=8)
    ax.set(xlabel="Predicted", ylabel="True (cells)")
    ax.figure.colorbar(image, ax=ax, shrink=0.6, label="% of the true type" if normalize else "Cells")
    return ax
