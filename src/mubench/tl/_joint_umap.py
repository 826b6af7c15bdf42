"""One UMAP of both modalities' cells."""

from typing import Any

import numpy as np
from mudata import MuData

from mubench._access.modality import placed_cells, read_joint
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, record, store_joint, writable
from mubench._math.landmarks import n_landmarks
from mubench._math.layout import umap
from mubench._math.neighbors import Metric, check_metric


@all_or_nothing
def joint_umap(
    mdata: MuData,
    *,
    use_rep: str = "X_joint",
    n_neighbors: int = 15,
    metric: Metric = "cosine",
    min_dist: float = 0.3,
    spread: float = 1,
    n_components: int = 2,
    n_epochs: int | None = None,
    rna: str = "rna",
    atac: str = "atac",
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> MuData | None:
    """Lay out the cells of a joint embedding by UMAP, for plots.

    Of more than 100,000 cells that many are laid out, and the others are placed among their nearest.

    Parameters
    ----------
    mdata
        Both modalities, with an embedding.
    use_rep
        The embedding's key in `obsm`. It may be your own.
    n_neighbors
        The size of a cell's neighbourhood, itself included.
    metric
        `"cosine"` or `"euclidean"`. Choose the latter for an embedding that is a layout already, such as `multimap`.
    min_dist, spread
        How closely cells pack, and how far clusters extend, as in umap-learn.
    n_components
        The layout's dimensions.
    n_epochs
        By default 500, or 200 above 10,000 cells.
    rna, atac
        The modalities' names.
    key_added
        The result's key in `obsm` and `uns`; by default `"{use_rep}_umap"`.
    rng
        A seed or generator.
    copy
        Return a changed copy, and leave `mdata` alone.

    Returns
    -------
    None, or the copy. Writes:

    `mdata[rna].obsm["X_joint_umap"]`, `mdata[atac].obsm["X_joint_umap"]`
        The layout. Cells without counts lie apart, in its lower left corner.
    `mdata.obsm["X_joint_umap"]`
        The same, if no cell name is in both modalities.
    `mdata.uns["X_joint_umap"]`
        The parameters, and the number of cells that were laid out, `n_fitted`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.unpair(mb.datasets.simulate_multiome(500))
    >>> mb.tl.unpaired_embed(mdata)
    >>> mb.tl.joint_umap(mdata)
    >>> mdata.obsm["X_joint_umap"].shape
    (1000, 2)
    """
    check_metric(metric)
    for name, value, least in ("n_neighbors", n_neighbors, 2), ("n_components", n_components, 1):
        if value < least:
            raise ValueError(f"`{name}=` must be at least {least}, not {value}.")
    if n_epochs is not None and n_epochs < 1:
        raise ValueError(f"`n_epochs=` must be at least 1, not {n_epochs}.")
    first, second = read_joint(mdata, (rna, atac), use_rep)
    placed = np.concatenate([placed_cells(mdata[rna], first), len(first) + placed_cells(mdata[atac], second)])
    if len(placed) < 3:
        raise ValueError(f"A UMAP needs at least 3 cells, and `obsm[{use_rep!r}]` places {len(placed)}.")
    key = f"{use_rep}_umap" if key_added is None else key_added
    mdata = writable(mdata, copy, key)

    settings: dict[str, Any] = {"n_neighbors": n_neighbors, "metric": metric, "min_dist": min_dist, "spread": spread}
    settings |= {"n_epochs": n_epochs}
    cells = np.vstack([first, second])[placed]
    laid_out = umap(cells, n_dims=n_components, rng=np.random.default_rng(rng), **settings)
    corner = laid_out.min(axis=0) - 0.05 * np.ptp(laid_out, axis=0)
    everyone = np.tile(corner, (len(first) + len(second), 1))
    everyone[placed] = laid_out

    settings |= {"use_rep": use_rep, "n_components": n_components, "rna": rna, "atac": atac, "rng": rng}
    entry = record(settings, n_fitted=n_landmarks(len(placed)))
    store_joint(mdata, key, {rna: everyone[: len(first)], atac: everyone[len(first) :]})
    mdata.uns[key] = entry
    return mdata if copy else None
