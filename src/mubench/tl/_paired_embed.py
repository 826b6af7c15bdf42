"""Embed cells that were measured in several modalities at once."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mudata import MuData

from mubench._access.cells import modality_names, read_paired
from mubench._access.modality import PerModality
from mubench._access.outdated import set_aside
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, record, writable
from mubench._access.store_cells import flag_unplaced, store_by_name, store_graph
from mubench.methods._cell_embedding import run_on_cells
from mubench.methods._profiles import Kind
from mubench.methods._registry import MethodLike, resolve


@all_or_nothing
def paired_embed(
    mdata: MuData,
    method: MethodLike = "multi_spectral",
    *,
    modalities: Sequence[str] | None = None,
    kinds: Mapping[str, Kind] | None = None,
    batch_key: PerModality = None,
    layer: PerModality = None,
    use_rep: PerModality = None,
    key_added: str = "X_paired",
    rng: Seed = 0,
    copy: bool = False,
) -> MuData | None:
    """Give each cell one point, from all its modalities. Equal cell names are the same cell.

    Parameters
    ----------
    mdata
        Counts of two or more modalities. A cell that lacks one, or has no counts in it, is placed among the cells
        nearest to it in the others; at least half must have all.
    method
        A name from :func:`mubench.methods.available`, or a settings object.
    modalities
        Which to use; by default all.
    kinds
        `"rna"`, `"atac"` or `"protein"`, by modality. By default this follows from the modality's name (`"atac"`,
        `"adt"`, `"prot"`, ...), from `var["feature_types"]` or from peak names, and is otherwise RNA.
    batch_key
        The `obs` column of batches whose effects to remove: one name, or a dict by modality.
    layer
        The layer with counts: one name, or a dict by modality. By default `X`, or `layers["counts"]` if `X` is
        normalised.
    use_rep
        Your own reductions, as in `{"rna": "X_pca", "atac": "X_lsi"}`, for `"wnn"`.
    key_added
        The result's key in `obsm` and `uns`.
    rng
        A seed or generator.
    copy
        Return a changed copy, and leave the input alone.

    Returns
    -------
    None, or the copy. Writes:

    `mdata.obsm[key_added]`
        The embedding. A cell without any counts lies at the origin, and is marked in `obs["no_counts"]`.
    `mdata.uns[key_added]`
        The parameters, and the method's `details`.
    `mdata.obsp["connectivities"]`, `obsp["distances"]`, `uns["neighbors"]`, `obs["{modality}:mod_weight"]`
        For `"wnn"`: its graph and each cell's weights, as muon stores them, and the embedding in each modality too.
        With another `key_added`, these are `"{key_added}_connectivities"`, `"{key_added}_distances"`,
        `"{key_added}_neighbors"` and `"{modality}:{key_added}_mod_weight"`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.paired_embed(mdata)
    >>> mdata.obsm["X_paired"].shape
    (300, 30)
    """
    chosen, names = resolve(method, "paired"), modality_names(mdata, modalities)
    data, cells = read_paired(mdata, names, batch_key=batch_key, kinds=kinds, layer=layer, use_rep=use_rep)
    mdata = writable(mdata, copy, key_added)
    result = run_on_cells(chosen, data, np.random.default_rng(rng))

    params: dict[str, Any] = {"task": "paired", "method": chosen.info.name, "settings": chosen.parameters}
    params |= {"modalities": names, "kinds": {each.assay.name: each.kind for each in data.modalities}}
    params |= {"batch_key": batch_key, "layer": layer, "use_rep": use_rep, "rng": rng}
    entry = record(params, details=result.details, has_graph=result.graph is not None)
    placed, earlier = np.asarray(data.measured().any(axis=1)), mdata.uns.get(key_added)
    set_aside(mdata, key_added, {None: result.cells[cells.get_indexer(mdata.obs_names)]})
    store_by_name(mdata, key_added, cells, result.cells)
    for name in names:
        if isinstance(earlier, Mapping) and earlier.get("has_graph"):
            mdata.mod[name].obsm.pop(key_added, None)  # the copy that went with that graph
        flag_unplaced(mdata, name, placed[cells.get_indexer(mdata.mod[name].obs_names)])
    if result.graph is not None:
        store_graph(mdata, names, cells, result.graph, key_added, "" if key_added == "X_paired" else f"{key_added}_")
    mdata.uns[key_added] = entry
    return mdata if copy else None
