"""Embed RNA and ATAC profiles of different cells in one space."""

from dataclasses import replace
from typing import Any

import numpy as np
from mudata import MuData

from mubench._access.labels import read_labels
from mubench._access.modality import EMPTY_FLAG, PerModality, get_modalities
from mubench._access.outdated import set_aside
from mubench._access.rollback import all_or_nothing
from mubench._access.sample import draw_sample, fitted_sizes
from mubench._access.store import Seed, record, store_joint, store_obs, writable
from mubench._access.unpaired import open_unpaired
from mubench._log import logger, warn
from mubench.methods._diagnosis import judge
from mubench.methods._embedding import UnpairedData, check_embeddable, run_embedding
from mubench.methods._registry import MethodLike, resolve


@all_or_nothing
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
    n_fitted: int | None = None,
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
        They may be backed by a file, in Zarr or in Dask arrays.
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
    n_fitted
        The most cells of each modality that `linked_ot` is fitted on; the others are then placed block by block. By
        default from 30,000 deep cells to 200,000 shallow ones.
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
        The parameters, the method's `details`, and the numbers of `fitted_cells`.

    Results of an earlier, different embedding under this key get `outdated_` before their keys.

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
    get_modalities(mdata, rna, atac)
    chosen, generator = resolve(method, "unpaired"), np.random.default_rng(rng)
    streams = open_unpaired(mdata, rna, atac, layer=layer, batch_key=batch_key, use_rep=use_rep)
    sizes, sign = fitted_sizes(mdata, chosen, streams, n_fitted), -1 if repressive else 1
    labels = None if label_key is None else read_labels(mdata, rna, label_key).codes
    for stream in streams:
        chosen.check_size(stream.n_cells)
    check_embeddable(chosen, UnpairedData(streams[0].glimpse, streams[1].glimpse, labels=labels, sign=sign))
    mdata = writable(mdata, copy, key_added)
    sample = draw_sample(mdata, streams, sizes, chosen.info, linking, generator)
    labels = None if labels is None else labels[sample.drawn[0]]
    fitted = run_embedding(chosen, replace(sample.data, labels=labels, sign=sign), generator)
    embedding, empties = sample.extend(fitted, generator)

    params: dict[str, Any] = {"method": chosen.info.name, "settings": chosen.parameters, "linking": sample.linking}
    params |= {"batch_key": batch_key, "label_key": label_key, "layer": layer, "use_rep": use_rep}
    params |= {"repressive": repressive, "rna": rna, "atac": atac, "n_fitted": n_fitted, "rng": rng}
    entry = record(params, details=embedding.details, fitted_cells=[len(drawn) for drawn in sample.drawn])
    set_aside(mdata, key_added, {rna: embedding.rna, atac: embedding.atac})
    store_joint(mdata, key_added, {rna: embedding.rna, atac: embedding.atac})
    for name, empty in zip((rna, atac), empties, strict=True):
        if empty.any():
            logger.warning("%d cells of %r have no counts; obs[%r] marks them", empty.sum(), name, EMPTY_FLAG)
        if empty.any() or EMPTY_FLAG in mdata[name].obs:
            store_obs(mdata, {name: {EMPTY_FLAG: empty}})
    mdata.uns[key_added] = entry
    if "evidence" in embedding.details:
        verdict, reasons = judge(embedding.details["evidence"])
        if verdict != "good":
            warn(f"The integration {'has failed' if verdict == 'failed' else 'is doubtful'}. {' '.join(reasons)}")
    return mdata if copy else None
