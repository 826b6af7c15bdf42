"""Gene activity as an AnnData."""

import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy.sparse import csr_matrix

from mubench._access.activity import ACTIVITY, read_activity


def activity(mdata: MuData, *, atac: str = "atac", key: str = ACTIVITY) -> AnnData:
    """Return the stored gene activity.

    Parameters
    ----------
    mdata
        After :func:`mubench.tl.gene_activity` or :func:`mubench.pp.add_activity`.
    atac
        The modality's name.
    key
        The `key_added` of that call.

    Returns
    -------
    A new AnnData of the ATAC cells, with their `obs`, by genes. Genes that the RNA modality has carry its names.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(100)
    >>> mb.tl.gene_activity(mdata)
    >>> mb.get.activity(mdata).obs_names.equals(mdata["atac"].obs_names)
    True
    """
    stored = read_activity(mdata, atac, key)
    return AnnData(
        csr_matrix(stored.values, copy=True), mdata.mod[atac].obs.copy(), pd.DataFrame(index=stored.features)
    )
