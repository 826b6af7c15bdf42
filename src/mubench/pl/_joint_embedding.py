"""The joint embedding, by modality and by label."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from mudata import MuData

from mubench._access.labels import UNKNOWN
from mubench._access.modality import get_modalities
from mubench._access.store import Seed
from mubench._log import examples
from mubench.get._joint_adata import JOINT_SUFFIX, MODALITY, joint_adata
from mubench.pl._drawn import drawn_cells
from mubench.pl._style import GREY, SCORE_COLORMAP, get_axes, literal, palette, panels, side_legend

_MOST_LEGEND_ENTRIES = 60
_LONGEST_NAME = 40


def joint_embedding(
    mdata: MuData,
    color: str | Sequence[str] | None = None,
    *,
    basis: str = "X_joint_umap",
    size: float | None = None,
    max_cells: int = 100_000,
    rna: str = "rna",
    atac: str = "atac",
    rng: Seed = 0,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Draw both modalities' cells in one layout, in random order so that neither covers the other.

    Parameters
    ----------
    mdata
        Both modalities, after :func:`mubench.tl.joint_umap`.
    color
        One or more `obs` columns of :func:`mubench.get.joint_adata`. By default `"modality"` and, unless `ax` is
        given, each transferred label. Cells that are `"unknown"` or have no value are grey.
    basis
        The layout's key in `obsm`. Its first two dimensions are drawn.
    size
        The dots' area in square points. By default it follows the number of cells.
    max_cells
        Of more cells than this a random sample is drawn, with extra cells of rare labels; the figure says so.
    rna, atac
        The modalities' names.
    rng
        A seed or generator for the order and the sample.
    ax
        Where to draw a single panel.

    Returns
    -------
    The axes if there is one panel, else the figure.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.unpair(mb.datasets.simulate_multiome(300))
    >>> mb.tl.unpaired_embed(mdata)
    >>> mb.tl.ot_transfer(mdata, "cell_type")
    >>> mb.tl.joint_umap(mdata)
    >>> len(mb.pl.joint_embedding(mdata).axes)
    2
    """
    if basis not in mdata.obsm and not any(basis in adata.obsm for adata in get_modalities(mdata, rna, atac)):
        layouts = [key for key in mdata.mod[rna].obsm if key.endswith("_umap") and key in mdata.mod[atac].obsm]
        remedy = (
            f"Pass `basis=`, one of {layouts}" if layouts else "Run `mb.tl.joint_umap` first, or name another `basis=`"
        )
        raise ValueError(f"There is no `obsm[{basis!r}]`. {remedy}.")
    cells = joint_adata(mdata, use_rep=basis, rna=rna, atac=atac)
    obs, layout = cells.obs, cells.obsm[basis]
    if layout.shape[1] < 2:
        raise ValueError(f"`obsm[{basis!r}]` has one dimension, and a plot needs two. Name another `basis=`.")
    stems = [key.removesuffix(JOINT_SUFFIX) for key in obs if str(key).endswith(JOINT_SUFFIX)]
    titles = {stem + JOINT_SUFFIX: f"{stem}, given and predicted" for stem in stems if f"{stem}_pred" in obs}
    if color is None:
        color = [MODALITY, *titles] if ax is None else MODALITY
    keys = [color] if isinstance(color, str) else list(color)
    if not keys or (ax is not None and len(keys) > 1):
        raise ValueError(f"`color=` names {len(keys)} columns. Name at least one, and just one with `ax=`.")
    if missing := [key for key in keys if key not in obs]:
        raise ValueError(
            f"No modality has a column {examples(missing)}. Choose from {examples(obs, 20)}. To draw a gene, run "
            "`mb.tl.impute` and pass `mb.get.joint_adata(mdata, X='imputed')` to `sc.pl.embedding`."
        )

    drawn = drawn_cells(len(obs), max_cells, [obs[key] for key in keys], np.random.default_rng(rng))
    area = float(np.clip(25_000 / len(drawn), 0.5, 16)) if size is None else size
    axis = "UMAP" if basis.endswith("umap") else basis.removeprefix("X_")
    sample = f" ({len(drawn):,} of {len(obs):,} cells)" if len(drawn) < len(obs) else ""
    figure, axes = (None, [get_axes(ax, (5.5, 4))]) if len(keys) == 1 else panels(len(keys), (5.5, 4), n_columns=3)
    for key, panel in zip(keys, axes, strict=True):
        scatter_cells(panel, layout[drawn], obs[key].iloc[drawn], area)
        panel.set(title=literal(titles.get(key, key)), xticks=[], yticks=[])
        panel.set(xlabel=literal(f"{axis} 1{sample}"), ylabel=literal(f"{axis} 2"))
    return axes[0] if figure is None else figure


def scatter_cells(ax: Axes, points: np.ndarray, values: pd.Series, area: float) -> None:
    absent = values.isna().to_numpy()
    style: dict[str, Any] = {"s": area, "linewidths": 0, "rasterized": True}
    if absent.any():
        ax.scatter(points[absent, 0], points[absent, 1], color=GREY, alpha=0.4, **style)
    (x, y), values = points[~absent, :2].T, values[~absent]
    if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
        dots = ax.scatter(x, y, c=values.to_numpy(float), cmap=SCORE_COLORMAP, **style)
        ax.figure.colorbar(dots, ax=ax, shrink=0.6)
        return
    labels = values.astype("category").cat
    colors = palette(labels.categories)
    ax.scatter(x, y, c=to_rgba_array([colors[name] for name in labels.categories])[labels.codes], **style)
    shown = sorted(labels.categories[np.unique(labels.codes)], key=lambda name: name == UNKNOWN)
    if len(shown) <= _MOST_LEGEND_ENTRIES:
        side_legend(ax, [_shortened(str(name)) for name in shown], [colors[name] for name in shown])


def _shortened(name: str) -> str:
    """Both ends of a long name, since related types differ at either."""
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME // 2]}…{name[1 - _LONGEST_NAME // 2 :]}"
