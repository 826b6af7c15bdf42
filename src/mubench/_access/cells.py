"""Gather what paired, mosaic and batch methods need. Here, equal names are the same cell."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy.sparse import csr_array

from mubench._access.columns import obs_columns
from mubench._access.kinds import kind_of
from mubench._access.modality import (
    PerModality,
    batch_codes,
    get_modalities,
    get_modality,
    obs_column,
    read_assay,
    read_coordinates,
    read_matrix,
)
from mubench._log import examples, warn
from mubench._math.dense import group_sums
from mubench.methods._assay import Assay
from mubench.methods._cell_embedding import CellData
from mubench.methods._profiles import Kind, Profiles

_FEWEST_COMPLETE = 0.5


def single_modality(data: AnnData | MuData, modality: str | None) -> tuple[AnnData, str]:
    """An AnnData itself, or the named or only modality of a MuData; and what to call it."""
    if isinstance(data, AnnData):
        if modality is not None:
            raise ValueError(f"An AnnData has no modality {modality!r}. Leave `modality=` out, or pass the MuData.")
        return data, "adata"
    if not isinstance(data, MuData):
        raise TypeError(f"Expected an AnnData or a MuData, got {type(data).__name__}.")
    if modality is None and len(data.mod) != 1:
        raise ValueError(f"This works on one modality. Pass `modality=`, one of {list(data.mod)}.")
    name = next(iter(data.mod)) if modality is None else modality
    return get_modality(data, name), name


def single_column(data: AnnData | MuData, name: str, key: str) -> pd.Series:
    """A column of an AnnData, or of one modality's cells."""
    if isinstance(data, MuData):
        return obs_column(data, name, key)
    if key not in data.obs:
        raise ValueError(f"`obs` has no column {key!r}. Its columns are: {examples(data.obs.columns, 20)}.")
    return data.obs[key]


def read_single(
    data: AnnData | MuData,
    modality: str | None,
    *,
    batch_key: str | None = None,
    kind: Kind | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
) -> CellData:
    """One modality and its batches. With `use_rep`, an object without a matrix will do."""
    adata, name = single_modality(data, modality)
    batches = None if batch_key is None else batch_codes(single_column(data, name, batch_key), name)
    reduced = None if use_rep is None else read_coordinates(adata, name, use_rep)
    if reduced is not None and layer is None and (adata.X is None or not adata.n_vars):
        assay = Assay.of(name, csr_array(reduced), pd.RangeIndex(reduced.shape[1]).astype(str), "signed")
    else:
        assay = read_matrix(adata, name, layer=layer)
    return CellData((Profiles(replace(assay, reduced=reduced), kind_of(adata, name, kind)),), batches)


def modality_names(mdata: MuData, modalities: Sequence[str] | None) -> list[str]:
    """The checked names of two or more modalities; by default all."""
    if not isinstance(mdata, MuData):
        get_modality(mdata, "")
    names = list(mdata.mod) if modalities is None else [modalities] if isinstance(modalities, str) else list(modalities)
    if len(names) < 2 or not set(names) <= set(mdata.mod):
        raise ValueError(
            f"`modalities=` must name two or more of {list(mdata.mod)}; got {names}. "
            "For one, use `mb.tl.spectral` or `mb.tl.batch_embed`."
        )
    get_modalities(mdata, *names)
    return names


def cell_names(mdata: MuData, names: Sequence[str]) -> pd.Index:
    """The cells of these modalities, each once, in the first one's order. Some must be in all."""
    indexes = [adata.obs_names for adata in get_modalities(mdata, *names)]
    for name, index in zip(names, indexes, strict=True):
        if not index.is_unique:
            raise ValueError(
                f"Cell names repeat in {name!r} ({examples(index[index.duplicated()])}), so pairs are ambiguous. "
                "Make them unique in the same way in every modality."
            )
    cells = indexes[0].append(indexes[1:])
    if cells.value_counts().max() < len(names):
        shown = "; ".join(f"{name!r} has {examples(index)}" for name, index in zip(names, indexes, strict=True))
        raise ValueError(
            f"The modalities have no shared cells: {shown}. Give a cell the same name in each, or use "
            "`mb.tl.unpaired_embed` for different cells."
        )
    return cells.unique()


def cell_column(mdata: MuData, names: Sequence[str], cells: pd.Index, key: str) -> pd.Series:
    """A column for these cells, from whichever of the modalities, or the MuData, has a value for each."""
    parts = [columns[key].astype(object) for name in names if key in (columns := obs_columns(mdata, name))]
    known = pd.concat(parts or [obs_column(mdata, names[0], key)]).dropna()
    return known[~known.index.duplicated()].reindex(cells).rename(key)


def read_paired(
    mdata: MuData,
    names: Sequence[str],
    *,
    batch_key: PerModality = None,
    kinds: Mapping[str, Kind] | None = None,
    layer: PerModality = None,
    use_rep: PerModality = None,
) -> tuple[CellData, pd.Index]:
    """The modalities aligned by name, with an empty row where one lacks a cell; and the cells' names."""
    if not isinstance(kinds := kinds or {}, Mapping) or not set(kinds) <= set(names):
        raise ValueError(f"`kinds=` takes a dict whose keys are among {list(names)}; got {kinds!r}.")
    cells = cell_names(mdata, names)
    rows = [cells.get_indexer(mdata.mod[name].obs_names) for name in names]
    n_complete = int((np.bincount(np.concatenate(rows)) == len(names)).sum())
    if n_complete < _FEWEST_COMPLETE * len(cells):
        raise ValueError(
            f"Only {n_complete} of {len(cells)} cells are shared by all of {list(names)}. Use `mb.tl.mosaic_embed`, "
            "or keep the shared cells with `muon.pp.intersect_obs`."
        )
    if n_complete < len(cells):
        warn(f"{len(cells) - n_complete} cells are missing from a modality; they are placed by the others alone.")
    modalities = tuple(
        Profiles(
            _spread(read_assay(mdata, name, layer=layer, use_rep=use_rep), own, len(cells)),
            kind_of(mdata.mod[name], name, kinds.get(name)),
        )
        for name, own in zip(names, rows, strict=True)
    )
    return CellData(modalities, paired_batches(mdata, names, cells, batch_key)), cells


def paired_batches(mdata: MuData, names: Sequence[str], cells: pd.Index, batch_key: PerModality) -> np.ndarray | None:
    """Each cell's batch. With a column for each modality, each combination of their values is one."""
    if not isinstance(batch_key, Mapping):
        return None if batch_key is None else batch_codes(cell_column(mdata, names, cells, batch_key), "the MuData")
    columns = {name: obs_column(mdata, name, key) for name, key in batch_key.items() if key is not None}
    codes = [np.append(batch_codes(it, name), -1)[it.index.get_indexer(cells)] for name, it in columns.items()]
    return np.unique(np.column_stack(codes), axis=0, return_inverse=True)[1].ravel() if codes else None


def named_pairs(mdata: MuData, rna: str, atac: str) -> np.ndarray:
    """For each name that both modalities have, its row in each."""
    cell_names(mdata, (rna, atac))
    partners = mdata.mod[atac].obs_names.get_indexer(mdata.mod[rna].obs_names)
    return np.column_stack([np.flatnonzero(partners >= 0), partners[partners >= 0]])


def _spread(assay: Assay, rows: np.ndarray, n_cells: int) -> Assay:
    if len(rows) == n_cells:
        return assay.take_cells(np.argsort(rows))
    values = csr_array(group_sums(assay.values, rows, n_cells))
    values.sort_indices()
    reduced = None if assay.reduced is None else group_sums(assay.reduced, rows, n_cells)
    return replace(assay, values=values, depth=np.bincount(rows, assay.depth, n_cells), reduced=reduced)
