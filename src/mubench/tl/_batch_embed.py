"""Embed one modality without its batch effects."""

from typing import Any, TypeVar

import numpy as np
from anndata import AnnData
from mudata import MuData

from mubench._access.cells import read_single
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, record, writable
from mubench._access.store_cells import store_single
from mubench.methods._cell_embedding import run_on_cells
from mubench.methods._profiles import Kind
from mubench.methods._registry import MethodLike, resolve

Data = TypeVar("Data", AnnData, MuData)


@all_or_nothing
def batch_embed(
    data: Data,
    batch_key: str,
    method: MethodLike = "harmony",
    *,
    modality: str | None = None,
    kind: Kind | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    key_added: str = "X_batch",
    rng: Seed = 0,
    copy: bool = False,
) -> Data | None:
    """Embed the cells of one modality so that its batches, such as samples or protocols, are merged.

    Parameters
    ----------
    data
        An AnnData of counts, or a MuData.
    batch_key
        The `obs` column with two or more batches.
    method
        A name from :func:`mubench.methods.available`, or a settings object.
    modality
        Which modality of a MuData.
    kind
        `"rna"`, `"atac"` or `"protein"`. By default this follows from the modality's name, from
        `var["feature_types"]` or from peak names, and is otherwise RNA.
    layer
        The layer with counts. By default `X`, or `layers["counts"]` if `X` is normalised.
    use_rep
        Your own reduction in `obsm`, for `"harmony"`, `"mnc"` or `"scanorama"` to correct.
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
        The embedding. A cell without any counts lies at the origin, and is marked in `obs["no_counts"]`.
    `uns[key_added]`
        The parameters, and the method's `details`.

    Examples
    --------
    >>> import mubench as mb
    >>> rna = mb.datasets.simulate_multiome(300, n_batches=2)["rna"]
    >>> mb.tl.batch_embed(rna, "batch")
    >>> rna.obsm["X_batch"].shape
    (300, 30)
    """
    chosen = resolve(method, "batch")
    cells = read_single(data, modality, batch_key=batch_key, kind=kind, layer=layer, use_rep=use_rep)
    data = writable(data, copy, key_added)
    result = run_on_cells(chosen, cells, np.random.default_rng(rng))
    params: dict[str, Any] = {"task": "batch", "method": chosen.info.name, "settings": chosen.parameters}
    params |= {"batch_key": batch_key, "kind": cells.only.kind, "layer": layer, "use_rep": use_rep, "rng": rng}
    store_single(
        data, modality, key_added, result.cells, cells.measured()[:, 0], record(params, details=result.details)
    )
    return data if copy else None
