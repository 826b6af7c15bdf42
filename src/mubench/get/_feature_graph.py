"""The peak-gene graph as a table."""

import pandas as pd
from mudata import MuData

from mubench._access.graph import GRAPH, read_edges
from mubench._access.store import read_record


def feature_graph(mdata: MuData, *, key: str = GRAPH) -> pd.DataFrame:
    """Return the stored edges between peaks and genes.

    Parameters
    ----------
    mdata
        After :func:`mubench.tl.feature_graph`.
    key
        The `key_added` of that call.

    Returns
    -------
    A row per edge: `peak`, `gene` and `weight`. Edges of features that were removed since are left out.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(100)
    >>> mb.tl.feature_graph(mdata)
    >>> float(mb.get.feature_graph(mdata)["weight"].max())
    1.0
    """
    params = read_record(mdata.uns, key, "mb.tl.feature_graph")["params"]
    return read_edges(mdata, params["rna"], params["atac"], key).astype({"peak": str, "gene": str})
