"""The spectral embedding of one modality."""

from numbers import Integral
from typing import TypeVar

import numpy as np
from anndata import AnnData
from mudata import MuData

from mubench._access.cells import read_single
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, record, writable
from mubench._access.store_cells import store_single
from mubench.methods._cell_embedding import check_cells
from mubench.methods._profiles import Kind

Data = TypeVar("Data", AnnData, MuData)


@all_or_nothing
def spectral(
    data: Data,
    n_comps: int = 30,
    *,
    n_features: int | None = None,
    modality: str | None = None,
    kind: Kind | None = None,
    layer: str | None = None,
    key_added: str = "X_spectral",
    rng: Seed = 0,
    copy: bool = False,
) -> Data | None:
    """Embed one modality by the eigenvectors of its cells' cosine affinities, as SnapATAC2 does.

    Peaks are used as they are, and RNA is log-normalised first. The affinities are never formed, so time and memory
    are linear in cells. As published, the first, trivial eigenvector is kept.

    Parameters
    ----------
    data
        An AnnData of counts, or a MuData.
    n_comps
        The most dimensions. Only eigenvectors with positive eigenvalues are kept.
    n_features
        Use only so many of the most open peaks, below the top 0.5%, or of the most variable genes. By default all.
    modality
        Which modality of a MuData.
    kind
        `"rna"`, `"atac"` or `"protein"`. By default this follows from the modality's name, from
        `var["feature_types"]` or from peak names, and is otherwise RNA.
    layer
        The layer with counts. By default `X`, or `layers["counts"]` if `X` is normalised.
    key_added
        The result's key in `obsm` and `uns`.
    rng
        A seed or generator.
    copy
        Return a changed copy, and leave the input alone.

    Returns
    -------
    None, or the copy. Writes, in the AnnData or the modality:

    `obsm[key_added]`
        The eigenvectors, times the roots of their eigenvalues. A cell without any counts lies at the origin, and is
        marked in `obs["no_counts"]`.
    `uns[key_added]`
        The parameters, and the `eigenvalues`.

    Examples
    --------
    >>> import mubench as mb
    >>> atac = mb.datasets.simulate_multiome(300)["atac"]
    >>> mb.tl.spectral(atac, 10)
    >>> atac.obsm["X_spectral"].shape
    (300, 10)
    """
    for name, size in (("n_comps", n_comps), ("n_features", 1 if n_features is None else n_features)):
        if not isinstance(size, Integral) or size < 1:
            raise ValueError(f"`{name}` must be a whole number of at least 1, not {size!r}.")
    cells = read_single(data, modality, kind=kind, layer=layer)
    check_cells(cells)
    data, placed = writable(data, copy, key_added), cells.measured()[:, 0]
    profiles = cells.only.take_cells(np.flatnonzero(placed)).selected(n_features, n_features)
    vectors, eigenvalues = profiles.spectral(n_comps, np.random.default_rng(rng))
    everyone = np.zeros((len(placed), vectors.shape[1]), np.float32)
    everyone[placed] = vectors
    params = {"n_comps": n_comps, "n_features": n_features, "kind": profiles.kind, "layer": layer, "rng": rng}
    store_single(data, modality, key_added, everyone, placed, record(params, eigenvalues=eigenvalues))
    return data if copy else None
