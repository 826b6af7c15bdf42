"""Place new cells in a stored embedding."""

from dataclasses import replace

import numpy as np
from anndata import AnnData
from mudata import MuData

from mubench._access.labels import read_labels
from mubench._access.modality import EMPTY_FLAG, get_modality, open_assay, open_matrix, placed_cells, read_joint
from mubench._access.names import features_as_in
from mubench._access.rollback import all_or_nothing
from mubench._access.sample import default_size
from mubench._access.store import Seed, record, writable
from mubench._access.transferred import embedding_record, store_transfer
from mubench.methods._embedding import cells_with_signal
from mubench.methods._mapping import on_shared_features, place_query
from mubench.methods._registry import MethodLike, resolve
from mubench.methods._transferring import TransferData, run_transfer, unrefined_columns


@all_or_nothing
def map_query(
    mdata: MuData,
    query: AnnData,
    modality: str | None = None,
    *,
    label_key: str | None = None,
    transfer: MethodLike = "ot",
    use_rep: str = "X_joint",
    layer: str | None = None,
    rna: str = "rna",
    atac: str = "atac",
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> AnnData | None:
    """Place new RNA or ATAC cells in a stored embedding, whichever method made it. No stored cell moves.

    The map is learnt from the stored cells of the same modality, so `mdata` must still hold their counts. It ignores
    the batch effects that the embedding ignored, but does not correct a new one. Of a large reference a sample is
    used, and the query is read in blocks.

    Parameters
    ----------
    mdata
        The reference, with its embedding. It is not changed.
    query
        The new cells, with the reference's genes or peaks, in any order and spelling.
    modality
        The modality that they belong to; by default the one that shares more of their features.
    label_key
        If given, the RNA cells' labels to carry to the new cells.
    transfer
        The method that carries them.
    use_rep
        The embedding's key in `obsm`.
    layer
        The query's layer with counts.
    rna, atac
        The modalities' names.
    key_added
        The result's key in the query's `obsm` and `uns`; by default `use_rep`.
    rng
        A seed or generator.
    copy
        Return a changed copy of the query, and leave it alone.

    Returns
    -------
    None, or the copy. Writes `query.obsm[key_added]`, `query.uns[key_added]` and, with a `label_key`, the keys of
    :func:`transfer`. A cell without any counts lies at the origin, and is marked in `obs["no_counts"]`.

    Examples
    --------
    >>> import mubench as mb
    >>> cells = mb.datasets.simulate_multiome(600)
    >>> mdata, new = mb.pp.unpair(cells[:500].copy()), cells["atac"][500:].copy()
    >>> mb.tl.unpaired_embed(mdata)
    >>> mb.tl.map_query(mdata, new, label_key="cell_type")
    >>> len(new.obs["cell_type_pred"])
    100
    """
    chosen, generator = resolve(transfer, "transfer"), np.random.default_rng(rng)
    embedding = dict(zip((rna, atac), read_joint(mdata, (rna, atac), use_rep), strict=True))
    if not isinstance(query, AnnData):
        raise TypeError(f"The query must be an AnnData of one modality, not {type(query).__name__}.")
    if modality not in (None, rna, atac):
        raise ValueError(f"`modality=` must be {rna!r} or {atac!r}, not {modality!r}.")
    names = {
        name: features_as_in(query, mdata[name], are_peaks=name == atac)
        for name in ([modality] if modality else embedding)
    }
    modality = max(names, key=lambda name: names[name].isin(mdata[name].var_names).sum())
    labels = None if label_key is None else read_labels(mdata, rna, label_key)
    stored = open_assay(mdata, modality, layer=embedding_record(mdata, use_rep, "params").get("layer"))
    new = open_matrix(query, "query", layer=layer)
    glimpse = replace(new.glimpse, features=names[modality])
    if stored.glimpse.n_cells < stored.n_cells:
        on_shared_features(stored.glimpse, glimpse)  # fails before the pass over the reference
    key = use_rep if key_added is None else key_added
    query = writable(writable(query, False, label_key), copy, key)

    drawn = stored.draw(default_size(stored), generator)
    reference, columns = on_shared_features(stored.take_cells(drawn), glimpse)
    known = cells_with_signal(reference)
    asked, coordinates = place_query(
        reference.take_cells(known), embedding[modality][drawn[known]], new, columns, generator
    )
    placed = np.zeros((query.n_obs, embedding[rna].shape[1]), np.float32)
    placed[asked] = coordinates
    params = {"modality": modality, "use_rep": use_rep, "layer": layer, "rng": rng}
    if label_key is not None and labels is not None:
        voters = placed_cells(get_modality(mdata, rna), embedding[rna])
        unrefined = unrefined_columns(embedding_record(mdata, use_rep, "details"), placed.shape[1])
        data = TransferData(
            embedding[rna][voters], placed[asked], labels.codes[voters], len(labels.classes), None, unrefined
        )
        how = {"method": chosen.info.name, "settings": chosen.parameters, "label_key": label_key}
        store_transfer(
            query, None, label_key, run_transfer(chosen, data, generator), labels.classes, asked, params | how
        )
    query.obsm[key], query.uns[key] = placed, record(params)
    if len(asked) < query.n_obs or EMPTY_FLAG in query.obs:
        query.obs[EMPTY_FLAG] = ~np.isin(np.arange(query.n_obs), asked)
    return query if copy else None
