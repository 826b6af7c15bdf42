"""Carry labels from one modality's cells to the other's."""

from dataclasses import replace

import numpy as np
from mudata import MuData

from mubench._access.labels import read_labels
from mubench._access.modality import PerModality, placed_cells, read_joint
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, writable
from mubench._access.transfer_assays import transfer_assays
from mubench._access.transferred import embedding_record, store_transfer
from mubench.methods._registry import MethodLike, resolve
from mubench.methods._transferring import TransferData, needs_assays, run_transfer, unrefined_columns
from mubench.methods.transfer.ot import OT


@all_or_nothing
def transfer(
    mdata: MuData,
    label_key: str,
    method: MethodLike = "ot",
    *,
    use_rep: str = "X_joint",
    reference: str | None = None,
    layer: PerModality = None,
    rna: str = "rna",
    atac: str = "atac",
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> MuData | None:
    """Label one modality's cells from the other's, within a joint embedding.

    Parameters
    ----------
    mdata
        Both modalities, with an embedding.
    label_key
        The reference's `obs` column of labels. Cells whose label is missing or `"unknown"` do not vote.
    method
        A name from :func:`mubench.methods.available`, or a settings object.
    use_rep
        The embedding's key in `obsm`. It may be your own.
    reference
        The modality that has the labels; by default `rna`. The other one is the target.
    layer
        The layer with counts, for methods that read the matrices too.
    rna, atac
        The modalities' names.
    key_added
        The stem of the keys written; by default `label_key`.
    rng
        A seed or generator.
    copy
        Return a changed copy, and leave `mdata` alone.

    Returns
    -------
    None, or the copy. Writes, in the target modality:

    `obs["{key}_best"]`
        The best guess.
    `obs["{key}_pred"]`
        The same, but `"unknown"` where the reference has no such cell.
    `obs["{key}_confidence"]`
        The best guess's probability; 0 for a cell without counts, whose guess is `"unknown"`.
    `obsm["{key}_proba"]`
        Cells x classes, in the order of `uns["{key}_proba"]["classes"]`.

    The columns are pulled into `mdata.obs`, and the parameters go to `mdata.uns["{key}_transfer"]`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.unpair(mb.datasets.simulate_multiome(500))
    >>> mb.tl.unpaired_embed(mdata)
    >>> mb.tl.transfer(mdata, "cell_type", "knn")
    >>> "cell_type_pred" in mdata["atac"].obs
    True
    """
    chosen, generator = resolve(method, "transfer"), np.random.default_rng(rng)
    if reference not in (None, rna, atac):
        raise ValueError(f"`reference=` must be {rna!r} or {atac!r}, not {reference!r}.")
    source, target = (atac, rna) if reference == atac else (rna, atac)
    if source != rna and needs_assays(chosen):
        raise ValueError(f"{chosen.info.name!r} carries labels from RNA to ATAC only. Use 'ot' or 'knn'.")
    labels = read_labels(mdata, source, label_key)
    known, query = read_joint(mdata, (source, target), use_rep)
    chosen.check_size(max(len(known), len(query)))
    key = label_key if key_added is None else key_added
    mdata = writable(mdata, copy, key)

    voters, asked = placed_cells(mdata[source], known), placed_cells(mdata[target], query)
    unrefined = unrefined_columns(embedding_record(mdata, use_rep, "details"), known.shape[1])
    data = TransferData(known[voters], query[asked], labels.codes[voters], len(labels.classes), unrefined=unrefined)
    if needs_assays(chosen):
        assays = transfer_assays(mdata, chosen.info, rna, atac, use_rep=use_rep, layer=layer, rng=generator)
        data = replace(data, assays=assays and assays.take_cells(voters, asked))
    result = run_transfer(chosen, data, generator)

    params = {"label_key": label_key, "use_rep": use_rep, "reference": source, "target": target, "rng": rng}
    how = {"method": chosen.info.name, "settings": chosen.parameters}
    store_transfer(mdata, target, key, result, labels.classes, asked, params | how)
    return mdata if copy else None


@all_or_nothing
def ot_transfer(
    mdata: MuData,
    label_key: str,
    *,
    k: int = OT.k,
    blur: float = OT.blur,
    evenness: float = OT.evenness,
    use_rep: str = "X_joint",
    reference: str | None = None,
    rna: str = "rna",
    atac: str = "atac",
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> MuData | None:
    """Label the ATAC cells by optimal transport that leaves the proportions of types free.

    This is :func:`transfer` with its default method, and writes the same keys.

    Parameters
    ----------
    mdata, label_key
        As in :func:`transfer`.
    k, blur, evenness
        The settings of :class:`mubench.methods.transfer.OT`.
    use_rep, reference, rna, atac, key_added, rng, copy
        As in :func:`transfer`.

    Returns
    -------
    None, or the copy. Writes the keys of :func:`transfer`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.unpair(mb.datasets.simulate_multiome(500))
    >>> mb.tl.unpaired_embed(mdata)
    >>> mb.tl.ot_transfer(mdata, "cell_type")
    >>> "cell_type_confidence" in mdata["atac"].obs
    True
    """
    return transfer(
        mdata,
        label_key,
        OT(k=k, blur=blur, evenness=evenness),
        use_rep=use_rep,
        reference=reference,
        rna=rna,
        atac=atac,
        key_added=key_added,
        rng=rng,
        copy=copy,
    )
