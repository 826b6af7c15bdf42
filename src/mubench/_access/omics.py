"""Read the omics that were measured on the same samples, and store their factors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy.sparse import csr_array, issparse

from mubench._access.modality import PerModality, get_modalities, layer_names, name_for
from mubench._access.outdated import set_aside_results
from mubench._access.values import as_csr, classify
from mubench._log import examples, logger
from mubench._math.normalise import log_normalise
from mubench._math.sparse import column_moments, row_sums
from mubench.methods._bulk import BulkData, Factors

PREPARED = "prepare_bulk"
"""The key in a modality's `uns` that says that its values are to be taken as they are."""

LOADINGS, METAGENES, COMBINED = "loadings", "metagenes", "combined_metagenes"
"""What follows a result's name in the keys of `varm`."""

N_FEATURES = 6000

_FEWEST_SAMPLES = 6
_SPARSE_DENSITY = 0.3


@dataclass(frozen=True)
class Cohort:
    """A method's input, with the names of its samples and the positions of its features in each modality."""

    data: BulkData
    samples: pd.Index
    features: dict[str, np.ndarray]


def chosen_omics(mdata: MuData, omics: str | Sequence[str] | None) -> dict[str, AnnData]:
    """The named modalities; by default all."""
    if not isinstance(mdata, MuData):
        raise TypeError(f"Expected a MuData, got {type(mdata).__name__}. Make one with `mb.io.read_tables`.")
    names = list(mdata.mod) if omics is None else [omics] if isinstance(omics, str) else list(omics)
    if missing := [name for name in names if name not in mdata.mod]:
        raise ValueError(f"There is no omic {examples(missing)}. Choose from {list(mdata.mod)}.")
    return dict(zip(names, get_modalities(mdata, *names), strict=True))


def read_cohort(
    mdata: MuData, omics: Sequence[str] | None, *, layer: PerModality, normalise: bool, n_features: int | None
) -> Cohort:
    """The samples that are in every omic, sorted by name so that no result depends on their order."""
    adatas = chosen_omics(mdata, omics)
    if len(adatas) < 2:
        raise ValueError(f"Integration needs at least two omics, but there is only {examples(adatas)}.")
    samples = _common_samples(adatas)
    matrices, features, single_cells = {}, {}, []
    for name, adata in adatas.items():
        x, is_sparse = read_omic(mdata, name, adata.obs_names.get_indexer(samples), layer=layer, normalise=normalise)
        features[name] = most_variable(x, n_features, name)
        matrices[name] = np.ascontiguousarray(dense(x[:, features[name]]))
        single_cells += [name] * is_sparse
    return Cohort(BulkData(matrices, tuple(single_cells)), samples, features)


def read_omic(
    mdata: MuData, name: str, rows: np.ndarray, *, layer: PerModality, normalise: bool
) -> tuple[np.ndarray | csr_array, bool]:
    """These rows of an omic, finite, and on a log scale if need be; and whether they look like single cells."""
    x, adata = read_values(mdata, name, layer)[rows], mdata.mod[name]
    if not issparse(x) and (missing := np.isnan(x).any(axis=0)).any():
        raise ValueError(
            f"{missing.sum()} features of {name!r} have missing values ({examples(adata.var_names[missing])}). "
            "Impute them with `mdata = mb.pp.prepare_bulk(mdata)`."
        )
    normalise = normalise and PREPARED not in adata.uns
    if is_mostly_zero(x):
        x = x if issparse(x) else as_csr(x, repr(name), adata.obs_names[rows])
        if normalise and classify(x) == "counts" and (x.data.max(initial=0) > 2 or issparse(adata.X)):
            logger.info("%r holds sparse counts, which are scaled to their median depth before log2(x + 1)", name)
            depth = row_sums(x)
            return log_normalise(x, depth, float(np.median(depth[depth > 0]))) / np.float32(np.log(2)), True
        if not (normalise and needs_log(x.data)):
            return x, True
    x = dense(x)
    if normalise and needs_log(x):
        logger.info("%r is on a linear scale (up to %.3g), so log2(x + 1) is taken", name, x.max())
        x = np.log2(x + 1)
    return x, False


def read_values(mdata: MuData, name: str, layer: PerModality) -> np.ndarray | csr_array:
    """An omic's float32 values. Dense ones may be missing, and may be the user's own array."""
    adata, layer_name = mdata.mod[name], name_for(mdata, name, layer, "layer")
    matrix: Any = adata.X if layer_name is None else adata.layers.get(layer_name)
    if matrix is None or 0 in adata.shape:
        raise ValueError(f"{name!r} has no values in {layer_name or 'X'!r}; its layers are {layer_names(adata)}.")
    if issparse(matrix) and np.isnan(matrix.tocsr().data).any():
        matrix = matrix.toarray()
    if (
        issparse(matrix)
        or hasattr(matrix, "to_memory")
        or hasattr(matrix, "compute")
        or matrix.dtype.kind not in "biuf"
    ):
        return as_csr(matrix, repr(name), adata.obs_names)
    x = np.asarray(matrix, np.float32)
    if (infinite := np.isinf(x).any(axis=0)).any():
        raise ValueError(
            f"{infinite.sum()} features of {name!r} hold infinity ({examples(adata.var_names[infinite])}), as after "
            "a logarithm of 0. Take log(x + 1), or mark those values as missing."
        )
    return x


def dense(x: Any) -> np.ndarray:
    """A matrix as an array."""
    return x.toarray() if issparse(x) else x


def is_mostly_zero(x: Any) -> bool:
    """Whether a matrix is as sparse as those of single cells."""
    return bool((x.nnz if issparse(x) else np.count_nonzero(x)) < _SPARSE_DENSITY * x.shape[0] * x.shape[1])


def needs_log(x: np.ndarray) -> bool:
    """Whether values are abundances on a linear scale: never negative, too large for logarithms, and skewed."""
    if not x.size or np.nanmin(x) < 0 or np.nanmax(x) <= 50:
        return False
    return bool(np.nanmean(x) > 1.3 * np.nanmedian(x))


def most_variable(x: Any, n_features: int | None, name: str) -> np.ndarray:
    """The sorted positions of the `n_features` columns with the largest standard deviation; never a constant one."""
    if n_features is not None and not (isinstance(n_features, Integral) and n_features > 0):
        raise ValueError(f"`n_features=` must be a positive whole number or None, not {n_features!r}.")
    varying = np.flatnonzero(dense(x.max(axis=0)).ravel() > dense(x.min(axis=0)).ravel())
    if not len(varying):
        raise ValueError(f"No feature of {name!r} varies between the samples. Leave it out with `omics=`.")
    if len(varying) < x.shape[1]:
        logger.info("%d constant features of %r are left out", x.shape[1] - len(varying), name)
    if n_features is None or len(varying) <= n_features:
        return varying
    logger.info("The %d most variable of the %d features of %r are used", n_features, x.shape[1], name)
    deviation = column_moments(x)[1] if issparse(x) else x.std(axis=0)
    return np.sort(varying[np.argsort(-deviation[varying], kind="stable")[:n_features]])


def sample_rows(mdata: MuData, samples: pd.Index) -> np.ndarray:
    """The rows of `mdata.obs` of these samples."""
    if not samples.isin(mdata.obs_names).all() or not mdata.obs_names.is_unique:
        raise ValueError("The samples have changed since the MuData was made, or repeat. Call `mdata.update()`.")
    return mdata.obs_names.get_indexer(samples)


def spread_rows(values: np.ndarray, rows: np.ndarray, n_rows: int, fill: float = np.nan) -> np.ndarray:
    """An array of `n_rows` rows, of which these hold the values."""
    spread = np.full((n_rows, *values.shape[1:]), fill, np.float32)
    spread[rows] = values
    return spread


def store_factors(mdata: MuData, key: str, cohort: Cohort, result: Factors, weights: str) -> None:
    """Write factors, clusters, and the features' `weights`, in place of an earlier result of that name."""
    rows, clusters = sample_rows(mdata, cohort.samples), np.asarray(result.clusters)
    numbers, codes = np.unique(clusters, return_inverse=True)
    factors = spread_rows(result.factors, rows, mdata.n_obs)
    named = pd.Categorical.from_codes(
        spread_rows(codes, rows, mdata.n_obs, -1).astype(int), [str(number) for number in numbers]
    )
    same_clusters = key in mdata.obs and named.equals(mdata.obs[key].array)
    if not (same_clusters and np.array_equal(mdata.obsm.get(f"X_{key}", []), factors, equal_nan=True)):
        set_aside_results(mdata, "key", key)
    mdata.obsm[f"X_{key}"], mdata.obs[key] = factors, named
    if result.votes is not None:
        mdata.obs[f"{key}_votes"] = spread_rows(result.votes, rows, mdata.n_obs)
    elif f"{key}_votes" in mdata.obs:
        del mdata.obs[f"{key}_votes"]
    for name, adata in mdata.mod.items():
        for kind in (LOADINGS, METAGENES, COMBINED):
            values = {weights: result.loadings, COMBINED: result.combined}.get(kind, {}).get(name)
            if values is not None:
                adata.varm[f"{key}_{kind}"] = spread_rows(values, cohort.features[name], adata.n_vars, 0)
            elif f"{key}_{kind}" in adata.varm:
                del adata.varm[f"{key}_{kind}"]


def read_factors(mdata: MuData, key: str) -> pd.DataFrame:
    """The factors of a result, for the samples that have them. The columns count from 1."""
    if f"X_{key}" not in mdata.obsm:
        raise ValueError(f"There is no `obsm['X_{key}']`. Run `mb.tl.gaudi` or `mb.tl.factorize`, or name another.")
    factors = np.asarray(mdata.obsm[f"X_{key}"], np.float64)
    return pd.DataFrame(factors, mdata.obs_names, range(1, factors.shape[1] + 1)).dropna()


def _common_samples(adatas: dict[str, AnnData]) -> pd.Index:
    for name, adata in adatas.items():
        if not (names := adata.obs_names).is_unique:
            raise ValueError(
                f"Samples repeat in {name!r} ({examples(names[names.duplicated()].unique())}), and would be counted "
                "twice. Keep one row of each."
            )
    samples = reduce(pd.Index.intersection, (adata.obs_names for adata in adatas.values())).sort_values()
    if len(samples) < _FEWEST_SAMPLES:
        shown = "; ".join(f"{name!r} has {examples(adata.obs_names)}" for name, adata in adatas.items())
        raise ValueError(
            f"Only {len(samples)} samples are in every omic, and {_FEWEST_SAMPLES} are needed: {shown}. "
            "Give a sample the same name everywhere, or leave an omic out with `omics=`."
        )
    everyone = reduce(pd.Index.union, (adata.obs_names for adata in adatas.values()))
    for name, adata in adatas.items():
        if len(absent := everyone.difference(adata.obs_names)):
            logger.warning(
                "%d of %d samples are dropped, as they lack %r: %s. To keep them, leave it out with `omics=`",
                *(len(absent), len(everyone), name, examples(absent, 10)),
            )
    return samples


def read_weights(mdata: MuData, key: str, omic: str, *, combined: bool = False) -> tuple[pd.DataFrame, bool]:
    """An omic's loadings or importances, features x factors counted from 1; and whether they have signs."""
    adata = chosen_omics(mdata, omic)[omic]
    for kind in (COMBINED,) if combined else (LOADINGS, METAGENES):
        if (values := adata.varm.get(f"{key}_{kind}")) is not None:
            return pd.DataFrame(values, adata.var_names, range(1, values.shape[1] + 1)), kind == LOADINGS
    remedy = "`mb.tl.gaudi` with `combined_metagenes=True`" if combined else "`mb.tl.gaudi` or `mb.tl.factorize`"
    raise ValueError(f"{omic!r} has no loadings or importances of {key!r}. Run {remedy} on it first.")
