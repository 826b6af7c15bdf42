"""Several embeddings side by side."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from mudata import MuData

from mubench._access.labels import UNKNOWN
from mubench._access.modality import get_modalities, read_joint
from mubench._access.store import Seed, read_record
from mubench._access.truth import pooled_labels
from mubench._math.layout import umap
from mubench.pl._drawn import drawn_cells
from mubench.pl._style import literal, palette, panels, side_legend

_N_COLUMNS = 5
_MOST_LEGEND_ENTRIES = 60


def embedding_grid(
    mdata: MuData,
    use_rep: str | Sequence[str] | None = None,
    *,
    label_key: str | None = None,
    max_cells: int = 5000,
    rna: str = "rna",
    atac: str = "atac",
    key: str = "benchmark",
    rng: Seed = 0,
) -> Figure:
    """Draw a UMAP of each embedding, by modality and, below it, by type.

    Parameters
    ----------
    mdata
        Both modalities.
    use_rep
        Keys of joint embeddings in `obsm`; one of two dimensions is drawn as it is. By default those that
        :func:`mubench.tl.benchmark` stored with `keep_embeddings=True`.
    label_key
        The `obs` column of types. With the benchmark's embeddings, its own by default.
    max_cells
        Of more cells than this a random sample is laid out, with extra cells of rare types; the figure says so.
    rna, atac
        The modalities' names.
    key
        The benchmark's key in `uns`.
    rng
        A seed or generator.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(200)
    >>> mb.tl.benchmark(mdata, embeddings=["linked_ot"], label_key="cell_type", keep_embeddings=True)
    >>> len(mb.pl.embedding_grid(mdata).axes)
    6
    """
    if use_rep is None:
        entry = read_record(mdata.uns, key, "mb.tl.benchmark")
        kept = entry["embeddings"]
        titles, label_key = (
            dict(zip(kept["key"], kept["name"], strict=True)),
            label_key or entry["params"].get("label_key"),
        )
    else:
        titles = {name: name for name in ([use_rep] if isinstance(use_rep, str) else use_rep)}
    if not titles:
        raise ValueError("There is no embedding to draw. Pass `use_rep=`, or benchmark with `keep_embeddings=True`.")
    get_modalities(mdata, rna, atac)
    colorings = [pd.Categorical.from_codes(np.repeat([0, 1], [mdata[rna].n_obs, mdata[atac].n_obs]), [rna, atac])]
    if label_key is not None:
        codes, classes = pooled_labels(mdata, (rna, atac), label_key)
        types = pd.Categorical.from_codes(np.where(codes < 0, len(classes), codes), [*classes, UNKNOWN])
        colorings.append(types.remove_unused_categories())

    generator = np.random.default_rng(rng)
    drawn = drawn_cells(len(colorings[0]), max_cells, map(pd.Series, colorings[1:]), generator)
    embeddings = {name: np.vstack(read_joint(mdata, (rna, atac), name))[drawn] for name in titles}
    n_columns, depth = min(len(titles), _N_COLUMNS), len(colorings)
    n_bands = -(-len(titles) // n_columns)
    figure, flat = panels(n_bands * depth * n_columns, (2.3 + 2 / n_columns, 2.4), n_columns)
    axes = np.array(flat).reshape(n_bands, depth, n_columns).transpose(0, 2, 1).reshape(-1, depth)
    palettes = [list(palette(coloring.categories).values()) for coloring in colorings]
    area = float(np.clip(4000 / len(drawn), 0.5, 10))
    for (name, points), column in zip(embeddings.items(), axes, strict=False):
        layout = points if points.shape[1] == 2 else umap(points, rng=generator, n_epochs=200)
        column[0].set_title(literal(titles[name]), fontsize="medium")
        for ax, coloring, shades in zip(column, colorings, palettes, strict=True):
            ax.scatter(*layout.T, area, np.array(shades)[coloring.codes[drawn]], linewidths=0, rasterized=True)
            ax.set(xticks=[], yticks=[])
    for ax in axes[len(titles) :].ravel():
        ax.remove()
    for ax, coloring, shades in zip(axes[n_columns - 1], colorings, palettes, strict=True):
        if len(shades) <= _MOST_LEGEND_ENTRIES:
            side_legend(ax, list(coloring.categories), shades)
    if len(drawn) < len(colorings[0]):
        figure.supxlabel(f"{len(drawn):,} of {len(colorings[0]):,} cells", fontsize="small")
    return figure
