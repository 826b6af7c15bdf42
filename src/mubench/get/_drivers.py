"""The features behind a cohort's factors."""

import pandas as pd
from mudata import MuData

from mubench._access.omics import read_weights
from mubench._access.store import read_record


def drivers(mdata: MuData, key: str = "gaudi", *, top: int | None = None, combined: bool = False) -> pd.DataFrame:
    """The non-zero importances of :func:`mubench.tl.gaudi`, or loadings of :func:`mubench.tl.factorize`, by size.

    Parameters
    ----------
    mdata
        The cohort.
    key
        The result's name.
    top
        Keep this many features for each omic and factor.
    combined
        Take GAUDI's one model of all omics, and not that of each.

    Returns
    -------
    The columns `factor` (from 1), `omic`, `feature` and `value`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_bulk(100)
    >>> mb.tl.factorize(mdata, "mcia", n_factors=2)
    >>> mb.get.drivers(mdata, "mcia", top=4).shape
    (24, 4)
    """
    if top is not None and top < 1:
        raise ValueError(f"`top=` must be at least 1, not {top}.")
    omics = [name for name in read_record(mdata.uns, key, "mb.tl.gaudi")["params"]["omics"] if name in mdata.mod]
    parts = [
        pd.DataFrame({"factor": factor, "omic": omic, "feature": largest.index, "value": largest.to_numpy()})
        for omic in omics
        for factor, values in read_weights(mdata, key, omic, combined=combined)[0].items()
        for largest in [values[values != 0].sort_values(key=abs, ascending=False).iloc[:top]]
    ]
    return pd.concat(parts).sort_values("factor", kind="stable", ignore_index=True)
