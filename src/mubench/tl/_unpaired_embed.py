"""Embed RNA and ATAC profiles of different cells in one space."""

from dataclasses import replace
from typing import Any

import numpy as np
from mudata import MuData

from mubench._access.labels import read_labels
from mubench._access.modality import EMPTY_FLAG, PerModality
from mubench._access.store import Seed, made_from, record, store_joint, store_obs, writable
from mubench._access.unpaired import add_linking, read_unpaired
from mubench._log import examples, logger, warn
from mubench.methods._diagnosis import judge
from mubench.methods._embedding import check_embeddable, run_embedding
from mubench.methods._registry import MethodLike, resolve


def unpaired_embed(
    mdata: MuData,
    method: MethodLike = "linked_ot",
    *,
    linking: MethodLike | None = None,
    batch_key: PerModality = None,
    label_key: str | None = None,
    layer: PerModality = None,
    use_rep: PerModality = None,
    repressive: bool = False,
    rna: str = "rna",
    atac: str = "atac",
    key_added: str = "X_joint",
    rng: Seed = 0,
    copy: bool = False,
) -> MuData | None:
    """Place RNA and ATAC cells in one embedding. Equal cell names are never taken as pairs.

    Parameters
    ----------
    mdata
        Counts of both modalities, with genes annotated by :func:`mubench.pp.annotate_genes` or a stored activity.
    method
        A name from :func:`mubench.methods.available`, or a settings object.
    linking
        The activity or graph method that relates peaks to genes. By default a stored result is used, and otherwise
        the embedding's own choice is computed.
    batch_key
        The `obs` column of batches whose effects to remove: one name, or a dict by modality.
    label_key
        The RNA cells' types, for supervised methods. Other methods never see them.
    layer
        The layer with counts: one name, or a dict by modality. By default `X`, or `layers["counts"]` if `X` is
        normalised.
    use_rep
        Your own reductions, as in `{"rna": "X_pca", "atac": "X_lsi"}`, for methods that start from one.
    repressive
        Whether `atac` holds a repressive mark, such as H3K27me3, whose signal means less expression.
    rna, atac
        The modalities' names.
    key_added
        The result's key in `obsm` and `uns`.
    rng
        A seed or generator.
    copy
        Return a changed copy, and leave `mdata` alone.

    Returns
    -------
    None, or the copy. Writes:

    `mdata[rna].obsm[key_added]`, `mdata[atac].obsm[key_added]`
        The embedding. A cell without any counts lies at the origin, and is marked in `obs["no_counts"]`.
    `mdata.obsm[key_added]`
        The same, if no cell name is in both modalities.
    `mdata.uns[key_added]`
        The parameters, and the method's `details`.

    Warns
    -----
    UserWarning
        If `linked_ot` finds that it has failed, or is doubtful. :func:`diagnose` judges any method's result.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.unpair(mb.datasets.simulate_multiome(500))
    >>> mb.tl.unpaired_embed(mdata)
    >>> len(mdata["atac"].obsm["X_joint"])
    500
    """
    chosen, generator = resolve(method, "unpaired"), np.random.default_rng(rng)
    data = read_unpaired(mdata, rna, atac, layer=layer, batch_key=batch_key, use_rep=use_rep)
    labels = None if label_key is None else read_labels(mdata, rna, label_key).codes
    data = replace(data, labels=labels, sign=-1 if repressive else 1)
    check_embeddable(chosen, data)
    mdata = writable(mdata, copy, key_added)
    data, linking_name = add_linking(mdata, data, chosen.info, linking, generator)
    embedding = run_embedding(chosen, data, generator)

    params: dict[str, Any] = {"method": chosen.info.name, "settings": chosen.parameters, "linking": linking_name}
    params |= {"batch_key": batch_key, "label_key": label_key, "layer": layer, "use_rep": use_rep}
    params |= {"repressive": repressive, "rna": rna, "atac": atac, "rng": rng}
    entry = record(params, details=embedding.details)
    store_joint(mdata, key_added, {rna: embedding.rna, atac: embedding.atac})
    for assay in (data.rna, data.atac):
        if (empty := np.diff(assay.values.indptr) == 0).any():
            logger.warning("%d cells of %r have no counts; obs[%r] marks them", empty.sum(), assay.name, EMPTY_FLAG)
        if empty.any() or EMPTY_FLAG in mdata[assay.name].obs:
            store_obs(mdata, {assay.name: {EMPTY_FLAG: empty}})
    if outdated := made_from(mdata.uns, key_added):
        logger.warning("%s came from the earlier obsm[%r]; compute them again", examples(outdated, 10), key_added)
    mdata.uns[key_added] = entry
    if "evidence" in embedding.details:
        verdict, reasons = judge(embedding.details["evidence"])
        if verdict != "good":
            warn(f"The integration {'has failed' if verdict == 'failed' else 'is doubtful'}. {' '.join(reasons)}")
    return mdata if copy else None
