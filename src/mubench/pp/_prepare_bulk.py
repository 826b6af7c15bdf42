"""Filter, impute, transform and scale a cohort's omics."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from anndata import AnnData
from mudata import MuData

from mubench._access.modality import PerModality
from mubench._access.omics import PREPARED, chosen_omics, dense, most_variable, needs_log, read_values
from mubench._access.store import record
from mubench._log import examples, logger, quiet_mudata

_IMPUTING_NEIGHBORS = 10


def prepare_bulk(
    mdata: MuData,
    *,
    max_missing: float = 0.3,
    max_zero: float | None = None,
    log: Literal["auto"] | bool | Sequence[str] = "auto",
    log_base: float = 2,
    n_features: int | None = None,
    scale: bool = False,
    layer: PerModality = None,
) -> MuData:
    """Return a cohort that is filtered, imputed, logged, cut to its variable features and scaled, in that order.

    Missing values become the mean of the 10 nearest samples'. Constant features are dropped. Later functions take the
    values as they are.

    Parameters
    ----------
    mdata
        The cohort, which is not changed.
    max_missing
        Drop features that are missing in more than this share of the samples.
    max_zero
        Drop features that are 0 in at least this share.
    log
        The omics of which to take `log(x + 1)`: their names, all, none, or `"auto"` for skewed abundances.
    log_base
        The logarithm's base.
    n_features
        Keep this many features of each omic, those with the largest standard deviation.
    scale
        Give each feature a mean of 0 and a standard deviation of 1.
    layer
        The layer with the values: one name, or a dict by modality.

    Returns
    -------
    A new MuData with the same `obs`, `obsm` and `uns`. Each modality's `uns["prepare_bulk"]` says what was done.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.prepare_bulk(mb.datasets.simulate_bulk(50), n_features=100, scale=True)
    >>> mdata.shape
    (50, 300)
    """
    adatas = chosen_omics(mdata, None)
    if not 0 <= max_missing < 1 or not (max_zero is None or 0 < max_zero <= 1) or not log_base > 1:
        raise ValueError("`max_missing` and `max_zero` are shares between 0 and 1, and `log_base` must exceed 1.")
    named = None if log == "auto" else chosen_omics(mdata, None if log is True else log or [])
    prepared = {}
    for name, adata in adatas.items():
        x = dense(read_values(mdata, name, layer))
        kept = np.flatnonzero((np.isnan(x).mean(axis=0) <= max_missing) & ((x == 0).mean(axis=0) < (max_zero or 2)))
        if not len(kept):
            raise ValueError(f"Every feature of {name!r} is too often missing or 0. Raise `max_missing` or `max_zero`.")
        if len(dropped := adata.var_names.delete(kept)):
            logger.info("%d features of %r are too often missing or 0: %s", len(dropped), name, examples(dropped))
        x = _imputed(x[:, kept], adata, name)
        if logged := (needs_log(x) and PREPARED not in adata.uns if named is None else name in named):
            if x.min() < 0:
                raise ValueError(f"{name!r} has negative values ({x.min():.3g}), and so no logarithm. Correct `log=`.")
            logger.info("The logarithm of %r is taken", name)
            x = np.log1p(x) / np.float32(np.log(log_base))
        varying = most_variable(x, n_features, name)
        x, kept = x[:, varying], kept[varying]
        params = {"max_missing": max_missing, "max_zero": max_zero, "log_base": log_base if logged else None}
        prepared[name] = AnnData(
            (x - x.mean(axis=0)) / x.std(axis=0, ddof=1) if scale else x,
            adata.obs.copy(),
            adata.var.iloc[kept].copy(),
            {PREPARED: record(params | {"n_features": n_features, "scale": scale})},
        )
    with quiet_mudata():
        result = MuData(prepared)
    rows = mdata.obs_names.get_indexer(result.obs_names)
    result.obs, result.uns = mdata.obs.iloc[rows].copy(), dict(mdata.uns)
    result.obsm.update({key: np.asarray(value)[rows] for key, value in mdata.obsm.items() if key not in adatas})
    return result


def _imputed(x: np.ndarray, adata: AnnData, name: str) -> np.ndarray:
    if not adata.obs_names.is_unique:
        repeated = adata.obs_names[adata.obs_names.duplicated()]
        raise ValueError(f"Samples repeat in {name!r} ({examples(repeated)}). Keep one row of each.")
    if not (missing := np.isnan(x)).any():
        return x
    from sklearn.impute import KNNImputer

    if (empty := missing.all(axis=1)).any():
        raise ValueError(f"{examples(adata.obs_names[empty])} have no value in {name!r}. Remove them from that omic.")
    logger.info("%d missing values of %r (%.2g%%) are imputed", missing.sum(), name, 100 * missing.mean())
    return KNNImputer(n_neighbors=_IMPUTING_NEIGHBORS).fit_transform(x)
