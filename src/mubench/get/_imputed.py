"""Imputed expression as an AnnData."""

from copy import deepcopy

import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy.sparse import csr_matrix

from mubench._access.activity import activity_in
from mubench._access.modality import get_modality
from mubench._access.store import read_record


def imputed(data: MuData | AnnData, *, atac: str = "atac", key: str = "imputed") -> AnnData:
    """Return the expression that :func:`mubench.tl.impute` or :func:`mubench.tl.map_spatial` gave the cells.

    Parameters
    ----------
    data
        The object that holds it.
    atac
        The modality's name, in a MuData.
    key
        Its key in `obsm`.

    Returns
    -------
    A new AnnData of the cells, with their `obs`, by the imputed genes. Values are log-normalised already. What squidpy
    reads comes along: the entries of `obsm`, `obsp` and `uns` whose keys start with `"spatial"`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.unpair(mb.datasets.simulate_multiome(500))
    >>> mb.tl.unpaired_embed(mdata)
    >>> mb.tl.impute(mdata, "GENE1")
    >>> list(mb.get.imputed(mdata).var_names)
    ['GENE1']
    """
    alone = isinstance(data, AnnData)
    adata = data if alone else get_modality(data, atac)
    read_record(adata.uns, key, "mb.tl.map_spatial(..., genes=[...])" if alone else "mb.tl.impute")
    stored = activity_in(adata, "the AnnData" if alone else atac, key)
    spatial = {
        slot: {name: deepcopy(part[name]) for name in part if name.startswith("spatial") and name != key}
        for slot, part in {"obsm": adata.obsm, "obsp": adata.obsp, "uns": adata.uns}.items()
    }
    return AnnData(
        csr_matrix(stored.values, copy=True), adata.obs.copy(), pd.DataFrame(index=stored.features), **spatial
    )
