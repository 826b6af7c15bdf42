"""The gateway: every function reads a modality's matrix, batches and embeddings through here."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique
from mudata import MuData
from scipy.sparse import csr_array

from mubench._access.rows import has_cheap_rows
from mubench._access.stream import PROBED_ABOVE, AssayStream, Decoder, probe
from mubench._access.values import as_csr, check_fits, classify, find_units
from mubench._log import examples, logger
from mubench.methods._assay import Assay

PerModality = str | Mapping[str, str | None] | None
"""One name for every modality, or a name by modality."""

EMPTY_FLAG = "no_counts"
"""The `obs` column that marks cells left out of an embedding because they have no counts."""

_EMPTY_HINT = "If you joined ATAC samples whose peaks were called apart, use `mb.pp.merge_peaks`."
_BATCH_HINT = " If only one modality has it, give `batch_key=` by modality."
_COUNT_LAYERS = ("counts", "raw_counts", "count", "raw")


def get_modality(mdata: MuData, name: str) -> AnnData:
    """A modality, or an error that lists those there are."""
    if not isinstance(mdata, MuData):
        raise TypeError(
            f"Expected a MuData, got {type(mdata).__name__}. Make one with `MuData({{'rna': rna, 'atac': atac}})`."
        )
    if name not in mdata.mod:
        raise ValueError(
            f"There is no modality {name!r}; the MuData has {list(mdata.mod)}. "
            "Name yours with the keywords `rna=` and `atac=`."
        )
    return mdata.mod[name]


def get_modalities(mdata: MuData, *names: str) -> list[AnnData]:
    """Several different modalities."""
    if len(set(names)) < len(names):
        raise ValueError(f"The modalities must differ, but they are {list(names)}.")
    return [get_modality(mdata, name) for name in names]


def read_assay(
    mdata: MuData, name: str, *, layer: PerModality = None, batch_key: PerModality = None, use_rep: PerModality = None
) -> Assay:
    """Read and check one modality of a MuData."""
    return open_assay(mdata, name, layer=layer, batch_key=batch_key, use_rep=use_rep).load()


def open_assay(
    mdata: MuData, name: str, *, layer: PerModality = None, batch_key: PerModality = None, use_rep: PerModality = None
) -> AssayStream:
    """The same, for work in blocks or on a sample: a large matrix is left where it is."""
    adata = get_modality(mdata, name)
    layer_name = name_for(mdata, name, layer, "layer")
    batch_name = name_for(mdata, name, batch_key, "batch_key")
    rep_name = name_for(mdata, name, use_rep, "use_rep")
    if isinstance(layer, str) and layer not in adata.layers and any(layer in a.layers for a in mdata.mod.values()):
        stream = _counts_in_x(adata, name, layer)
    else:
        stream = open_matrix(adata, name, layer=layer_name)
    return replace(
        stream,
        batches=None if batch_name is None else batch_codes(obs_column(mdata, name, batch_name, _BATCH_HINT), name),
        reduced=None if rep_name is None else read_coordinates(adata, name, rep_name),
    )


def read_matrix(adata: AnnData, name: str, *, layer: str | None = None) -> Assay:
    """Read and check an AnnData's values, preferring raw counts wherever they are kept or can be recovered."""
    return open_matrix(adata, name, layer=layer).load()


def open_matrix(adata: AnnData, name: str, *, layer: str | None = None) -> AssayStream:
    """The same, for work in blocks or on a sample: a large matrix is left where it is."""
    if layer is not None and layer not in adata.layers:
        raise ValueError(f"{name!r} has no layer {layer!r}; it has {layer_names(adata)}. Correct `layer=`.")
    if 0 in adata.shape:
        raise ValueError(f"{name!r} is empty: {adata.n_obs} cells x {adata.n_vars} features. " + _EMPTY_HINT)
    features = feature_names(adata)
    best: tuple[Any, Decoder, csr_array] | None = None
    for place, matrix, columns in [(f"layers[{layer!r}]", adata.layers[layer], None)] if layer else _candidates(adata):
        decoder = Decoder(name, features, "counts", f"{place} of {name!r}", adata.obs_names, columns)
        matrix, seen = _look_at(matrix, decoder)
        scale = classify(seen)
        if best is None or scale == "counts" or (best[1].scale == "signed" and scale != "signed"):
            best, source = (matrix, replace(decoder, scale=scale), seen), place
        if scale == "counts":
            break
    if best is None:
        raise ValueError(f"{name!r} has no `X`. Pass `layer=`, one of {layer_names(adata)}.")
    matrix, decoder, seen = best
    if layer is None and source != "X":
        logger.info("X of %r holds no counts, so its %s is used", name, source)
    if decoder.scale in ("linear", "log") and (units := find_units(seen)) is not None:
        logger.info("%s of %r is normalised; the counts behind it were recovered", source, name)
        decoder, seen = replace(decoder, scale="counts", units=units), units.counts(seen)
    glimpse = Assay.of(name, seen, features, decoder.scale)
    return AssayStream.of(glimpse) if glimpse.n_cells == adata.n_obs else AssayStream(matrix, decoder, glimpse)


def layer_names(adata: AnnData) -> list[str]:
    """The layers, without the one called None that stands for `X` since anndata 0.13."""
    return [name for name in adata.layers if name is not None]


def feature_names(adata: AnnData) -> pd.Index:
    """The names by which stored results refer to features: `var_names`, made unique as anndata would."""
    names = pd.Index(np.asarray(adata.var_names, dtype=object), dtype=object)
    return names if names.is_unique else make_index_unique(names)


def obs_column(mdata: MuData, name: str, key: str, hint: str = "") -> pd.Series:
    """A column for a modality's cells, from its own `obs` or else from the MuData's."""
    adata = get_modality(mdata, name)
    if key in adata.obs:
        return adata.obs[key]
    for column in (f"{name}:{key}", key):
        if column in mdata.obs:
            return mdata.obs[column].iloc[global_rows(mdata, name)].set_axis(adata.obs_names)
    raise ValueError(
        f"Neither `mdata[{name!r}].obs` nor `mdata.obs` has a column {key!r}. "
        f"The columns of {name!r} are: {examples(adata.obs.columns, 20)}.{hint}"
    )


def global_rows(mdata: MuData, name: str) -> np.ndarray:
    """The row of `mdata.obs` that belongs to each cell of a modality."""
    names = mdata.mod[name].obs_names
    if mdata.obs_names.is_unique and names.is_unique:
        rows = mdata.obs_names.get_indexer(names)
    else:
        positions = np.asarray(mdata.obsmap[name]).ravel().astype(np.int64)  # counted from 1; 0 is absent
        rows = np.full(max(len(names), positions.max()), -1)
        rows[positions[positions > 0] - 1] = np.flatnonzero(positions)
    if len(rows) != len(names) or (rows < 0).any() or (mdata.obs_names[rows] != names).any():
        raise ValueError(f"The cells of {name!r} have changed since the MuData was made. Call `mdata.update()`.")
    return rows


def batch_codes(column: pd.Series, name: str) -> np.ndarray:
    """Number the batches from 0."""
    if (missing := column.isna().to_numpy()).any():
        raise ValueError(
            f"{missing.sum()} cells of {name!r} have no value in the batch column {column.name!r} "
            f"({examples(column.index[missing])}). Give each cell a batch."
        )
    return pd.factorize(column.astype(str), sort=True)[0]


def read_coordinates(adata: AnnData, name: str, key: str) -> np.ndarray:
    """A checked embedding from `obsm`, as float32."""
    if key not in adata.obsm:
        raise ValueError(
            f"{name!r} has no `obsm[{key!r}]`; it has {list(adata.obsm)}. "
            "Run `mb.tl.unpaired_embed` first, or name another embedding with `use_rep=`."
        )
    stored: Any = adata.obsm[key]
    coordinates = np.asarray(stored.toarray() if hasattr(stored, "toarray") else stored, np.float32)
    if coordinates.ndim != 2 or not coordinates.shape[1]:
        raise ValueError(f"`obsm[{key!r}]` of {name!r} must be cells x dimensions, not of shape {coordinates.shape}.")
    if (bad := ~np.isfinite(coordinates).all(axis=1)).any():
        raise ValueError(
            f"`obsm[{key!r}]` of {name!r} holds NaN or infinity for {bad.sum()} cells "
            f"({examples(adata.obs_names[bad])}). Remove those cells, or embed again."
        )
    return coordinates


def read_joint(mdata: MuData, names: tuple[str, str], key: str) -> tuple[np.ndarray, np.ndarray]:
    """Two modalities' coordinates in one embedding, kept in each one's `obsm` or else in the MuData's."""
    adatas = get_modalities(mdata, *names)
    if key in mdata.obsm and not any(key in adata.obsm for adata in adatas):
        everyone = read_coordinates(mdata, "the MuData", key)
        return everyone[global_rows(mdata, names[0])], everyone[global_rows(mdata, names[1])]
    first, second = (read_coordinates(adata, name, key) for adata, name in zip(adatas, names, strict=True))
    if first.shape[1] != second.shape[1]:
        raise ValueError(
            f"`obsm[{key!r}]` has {first.shape[1]} columns in {names[0]!r} and {second.shape[1]} in {names[1]!r}, "
            "so it is no joint embedding. Run `mb.tl.unpaired_embed`, or name another with `use_rep=`."
        )
    return first, second


def placed_cells(adata: AnnData, coordinates: np.ndarray) -> np.ndarray:
    """The positions of the cells that an embedding really placed: all but those without counts."""
    flagged = adata.obs[EMPTY_FLAG].isin([True]).to_numpy(bool) if EMPTY_FLAG in adata.obs else False
    return np.flatnonzero(~(flagged & ~coordinates.any(axis=1)))


def _look_at(matrix: Any, decoder: Decoder) -> tuple[Any, csr_array]:
    """A matrix in a form whose rows can be read, and all of its values or, if it is large, some."""
    names = decoder.cell_names
    if len(names) <= PROBED_ABOVE:
        return matrix, decoder.values(matrix, slice(None))
    if not has_cheap_rows(matrix):
        if hasattr(matrix, "group"):
            check_fits(matrix.group["data"].shape[0], decoder.place)
        matrix = as_csr(matrix, decoder.place, names)
    return matrix, decoder.values(probe(matrix, decoder.place, names), slice(None))


def _counts_in_x(adata: AnnData, name: str, layer: str) -> AssayStream:
    """The counts of a modality that needs no `layer`, unlike another, since it was never normalised."""
    decoder = Decoder(name, adata.var_names, "counts", f"X of {name!r}", adata.obs_names)
    if (matrix := adata.X) is None or classify(_look_at(matrix, decoder)[1]) != "counts":
        raise ValueError(
            f"{name!r} has no layer {layer!r}, only {layer_names(adata)}, and no counts in `X`. "
            "Give `layer=` for each modality on its own."
        )
    logger.info("%r has no layer %r, so the counts in its X are used", name, layer)
    return open_matrix(adata, name)


def _candidates(adata: AnnData) -> Iterator[tuple[str, Any, np.ndarray | None]]:
    """Where counts may be, in the order of preference, with the features' columns if there are others too."""
    if (matrix := adata.X) is not None:  # a view reads its part each time that it is asked
        yield "X", matrix, None
    for layer in _COUNT_LAYERS:
        if layer in adata.layers:
            yield f"layers[{layer!r}]", adata.layers[layer], None
    raw = adata.raw
    if raw is not None and raw.var_names.is_unique and adata.var_names.isin(raw.var_names).all():
        yield "raw.X", raw.X, raw.var_names.get_indexer(adata.var_names)


def name_for(mdata: MuData, name: str, option: PerModality, keyword: str) -> str | None:
    """What an option that takes one name, or one per modality, says for this modality."""
    if option is None or isinstance(option, str):
        return option
    if not isinstance(option, Mapping) or set(option) - set(mdata.mod):
        raise ValueError(
            f"`{keyword}=` takes one name, or a dict whose keys are among the modalities {list(mdata.mod)}; "
            f"got {option!r}."
        )
    return option.get(name)
