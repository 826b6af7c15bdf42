"""Turn ATAC signal into a score per gene."""

from typing import cast

import numpy as np
from mudata import MuData

from mubench._access.activity import ACTIVITY, store_activity
from mubench._access.basis import basis_of, streamed_basis
from mubench._access.fragments import FragmentFiles
from mubench._access.modality import PerModality, open_assay
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, writable
from mubench._access.streamed_linking import open_linking_data
from mubench._log import warn
from mubench.methods._linking import Activity, run_linking
from mubench.methods._registry import MethodLike, resolve


@all_or_nothing
def gene_activity(
    mdata: MuData,
    method: MethodLike = "signac",
    *,
    fragments: FragmentFiles | None = None,
    sample_key: str | None = None,
    barcode_key: str | None = None,
    layer: PerModality = None,
    rna: str = "rna",
    atac: str = "atac",
    key_added: str = ACTIVITY,
    rng: Seed = 0,
    copy: bool = False,
) -> MuData | None:
    """Score each gene's activity in each ATAC cell, from fragments or from the peak matrix.

    Parameters
    ----------
    mdata
        Both modalities, with genes annotated by :func:`mubench.pp.annotate_genes`.
    method
        `"signac"`, `"liger"`, `"archr"`, `"maestro"` or `"cicero"`, or a settings object. The last two always use
        the peak matrix. All but `"cicero"` read it in blocks, so it may stay on disk.
    fragments
        A fragment file, or a dict of them by sample. They need no index and no order. With an active Dask client,
        its workers read them.
    sample_key
        The `obs` column that holds the keys of `fragments`. By default it is found, or the samples are read from
        cell names such as `s1_AAAC-1`.
    barcode_key
        The `obs` column with the barcodes as the files have them, if the cells' names differ.
    layer
        The layer with the peaks' counts.
    rna, atac
        The modalities' names.
    key_added
        The result's key in `obsm` and `uns`. Embeddings use the default one.
    rng
        A seed or generator.
    copy
        Return a changed copy, and leave `mdata` alone.

    Returns
    -------
    None, or the copy. Writes the following, which :func:`mubench.get.activity` returns as an AnnData:

    `mdata[atac].obsm[key_added]`
        Cells x genes, sparse and not log-transformed.
    `mdata[atac].uns[key_added]`
        The `genes`, the parameters, and the `basis` by which embeddings notice that the data have changed since.
    `mdata.uns[key_added]`
        The parameters.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(100)
    >>> mb.tl.gene_activity(mdata)
    >>> mb.get.activity(mdata).n_obs
    100
    """
    chosen, stream = resolve(method, "activity"), open_assay(mdata, atac, layer=layer)
    data = open_linking_data(mdata, rna, stream, fragments=fragments, sample_key=sample_key, barcode_key=barcode_key)
    mdata = writable(mdata, copy, key_added)
    activity = run_linking(chosen, data, np.random.default_rng(rng))
    used_fragments = data.fragments is not None and data.fragments.was_read
    if fragments is not None and not used_fragments:
        warn(f"{chosen.info.name!r} works from the peak matrix, so the fragments were not used.")
    params = {"method": chosen.info.name, "settings": chosen.parameters, "from_fragments": used_fragments}
    params |= {"sample_key": sample_key, "barcode_key": barcode_key, "layer": layer}
    params |= {"rna": rna, "atac": atac, "rng": rng}
    basis = basis_of(mdata, rna) if used_fragments else streamed_basis(mdata, rna, stream)
    store_activity(mdata, atac, key_added, cast(Activity, activity).as_assay(), params, basis)
    return mdata if copy else None
