"""Imputed expression as an AnnData."""

from anndata import AnnData
from mudata import MuData

from mubench._access.modality import get_modality
from mubench._access.store import read_record
from mubench.get._activity import activity


def imputed(mdata: MuData, *, atac: str = "atac", key: str = "imputed") -> AnnData:
    """Return the expression that :func:`mubench.tl.impute` gave the ATAC cells.

    Parameters
    ----------
    mdata
        The object that holds it.
    atac
        The modality's name.
    key
        The `key_added` of that call.

    Returns
    -------
    A new AnnData of the ATAC cells, with their `obs`, by the imputed genes. Values are log-normalised already.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.unpair(mb.datasets.simulate_multiome(500))
    >>> mb.tl.unpaired_embed(mdata)
    >>> mb.tl.impute(mdata, "GENE1")
    >>> list(mb.get.imputed(mdata).var_names)
    ['GENE1']
    """
    read_record(get_modality(mdata, atac).uns, key, "mb.tl.impute")
    return activity(mdata, atac=atac, key=key)
