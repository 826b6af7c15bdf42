"""Embed a mixture of paired and single-modality cells."""

from dataclasses import replace
from typing import Any

import numpy as np
from mudata import MuData

from mubench._access.cells import named_pairs
from mubench._access.modality import PerModality
from mubench._access.outdated import set_aside
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, record, writable
from mubench._access.store_cells import flag_unplaced, store_by_name
from mubench._access.unpaired import add_linking, read_unpaired
from mubench.methods._embedding import check_embeddable
from mubench.methods._mosaic import MosaicData, run_mosaic, usable_pairs
from mubench.methods._registry import MethodLike, resolve


@all_or_nothing
def mosaic_embed(
    mdata: MuData,
    method: MethodLike = "linked_ot",
    *,
    linking: MethodLike | None = None,
    batch_key: PerModality = None,
    layer: PerModality = None,
    use_rep: PerModality = None,
    repressive: bool = False,
    rna: str = "rna",
    atac: str = "atac",
    key_added: str = "X_mosaic",
    rng: Seed = 0,
    copy: bool = False,
) -> MuData | None:
    """Place RNA-only, ATAC-only and paired cells in one embedding. Equal cell names are the same cell.

    Parameters
    ----------
    mdata
        Counts of both modalities, with at least 5 cells in both. `"linked_ot"` needs annotated genes, or a stored
        activity.
    method
        A name from :func:`mubench.methods.available`, or a settings object.
    linking, batch_key, layer, use_rep, repressive, rna, atac
        As in :func:`unpaired_embed`.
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
    `mdata[rna].obsm[key_added]`, `mdata[atac].obsm[key_added]`
        The same points, for :func:`transfer` and the other functions that take `use_rep=`.
    `mdata.uns[key_added]`
        The parameters, the number of pairs `n_pairs`, and the method's `details`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.partly_unpair(mb.datasets.simulate_multiome(500), 0.2)
    >>> mb.tl.mosaic_embed(mdata)
    >>> len(mdata.obsm["X_mosaic"])
    900
    >>> mb.tl.ot_transfer(mdata, "cell_type", use_rep="X_mosaic")
    """
    chosen, generator = resolve(method, "mosaic"), np.random.default_rng(rng)
    pairs = named_pairs(mdata, rna, atac)
    profiles = read_unpaired(mdata, rna, atac, layer=layer, batch_key=batch_key, use_rep=use_rep)
    profiles = replace(profiles, sign=-1 if repressive else 1)
    check_embeddable(chosen, profiles)
    n_pairs = len(usable_pairs(MosaicData(profiles, pairs)))
    mdata = writable(mdata, copy, key_added)
    profiles, linking_name = add_linking(mdata, profiles, chosen.info, linking, generator)
    result = run_mosaic(chosen, MosaicData(profiles, pairs), generator)

    params: dict[str, Any] = {"task": "mosaic", "method": chosen.info.name, "settings": chosen.parameters}
    params |= {"linking": linking_name, "batch_key": batch_key, "layer": layer, "use_rep": use_rep}
    params |= {"repressive": repressive, "rna": rna, "atac": atac, "rng": rng}
    entry = record(params, n_pairs=n_pairs, details=result.details)
    names = mdata.mod[rna].obs_names.append(mdata.mod[atac].obs_names)
    once = ~names.duplicated()
    set_aside(mdata, key_added, {rna: result.rna, atac: result.atac})
    store_by_name(mdata, key_added, names[once], np.vstack([result.rna, result.atac])[once])
    for assay, cells in ((profiles.rna, result.rna), (profiles.atac, result.atac)):
        mdata.mod[assay.name].obsm[key_added] = cells
        flag_unplaced(mdata, assay.name, np.diff(assay.values.indptr) > 0)
    mdata.uns[key_added] = entry
    return mdata if copy else None
