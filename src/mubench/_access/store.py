"""Write results into the user's object. Compute everything first, then store: a failed call changes nothing."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from mudata import MuData

import mubench
from mubench._access.modality import global_rows
from mubench._access.on_disk import copy_leaving_on_disk, matrices_on_disk
from mubench._log import logger, quiet_mudata

FORMAT = 1

Seed = int | np.random.Generator | None
"""What `rng=` takes. None draws fresh randomness."""

Data = TypeVar("Data")


@quiet_mudata()
def writable(data: Data, copy: bool, key: str | None = None) -> Data:
    """The object to write into: a copy, or the user's own once it is clear that it can take a result called `key`."""
    if key is not None and (not isinstance(key, str) or not key or "/" in key):
        raise ValueError(f"A result called {key!r} could not be saved. Pass `key_added=`, a name without '/'.")
    target: Any = data
    sides = target.mod.values() if isinstance(target, MuData) else []
    is_backed_slice = any(data.isbacked and data.is_view for data in (target, *sides))
    if not copy:
        if is_backed_slice:
            raise ValueError("A slice of a backed object cannot hold results. Pass `copy=True`, which loads it.")
        if isinstance(target, MuData) and target.is_view:
            _detach(target)
        return data
    if not is_backed_slice:
        return copy_leaving_on_disk(target) if matrices_on_disk(target) else target.copy()
    if not isinstance(target, MuData):
        return target.to_memory(copy=True)
    loaded = MuData({name: adata.to_memory(copy=True) for name, adata in target.mod.items()})
    rows = target.obs_names.get_indexer(loaded.obs_names) if target.obs_names.is_unique else np.arange(target.n_obs)
    loaded.obs, loaded.uns = target.obs.iloc[rows].copy(), dict(target.uns)
    for name, value in target.obsm.items():
        if name not in target.mod:
            loaded.obsm[name] = value.iloc[rows] if isinstance(value, pd.DataFrame) else value[rows]
    return loaded


def record(params: Mapping[str, Any], **contents: Any) -> dict[str, Any]:
    """An entry for `uns`: the format, our version, the call's parameters and any further contents."""
    return {"format": FORMAT, "version": mubench.__version__, "params": plain(params), **plain(contents)}


def read_record(uns: Mapping[str, Any], key: str, made_by: str) -> Mapping[str, Any]:
    """A stored entry, or an error that says which call makes it."""
    entry = uns.get(key)
    if not isinstance(entry, Mapping) or "format" not in entry:
        raise ValueError(f"There is no result in `uns[{key!r}]`. Run `{made_by}` first.")
    if entry["format"] > FORMAT:
        raise ValueError(f"`uns[{key!r}]` was written by mubench {entry['version']}. Upgrade mubench to read it.")
    return entry


def plain(value: Any) -> Any:
    """A value as HDF5 and Zarr can hold it. Entries that are None are left out."""
    if isinstance(value, Mapping):
        return {str(key).replace("/", "|"): plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, pd.Index | list | tuple):
        if all(isinstance(item, int | float | np.number) for item in value):
            return np.asarray(value)
        return np.array([str(item) for item in value], dtype=object)
    if isinstance(value, np.random.Generator):
        return "generator"
    if isinstance(value, PurePath):
        return value.name
    if isinstance(value, str | int | float | np.generic | np.ndarray | pd.DataFrame) or hasattr(value, "tocsr"):
        return value
    return repr(value)


def store_obs(mdata: MuData, columns: Mapping[str, Mapping[str, Any]]) -> None:
    """Write columns, given by modality and then by name, and pull them into `mdata.obs`.

    As in mudata, the pulled column is `modality:name`, and also plain `name` if several modalities get it and no
    cell is in two of them.
    """
    rows = _rows_by_modality(mdata, list(columns))
    for name, table in columns.items():
        adata = mdata.mod[name]
        adata.obs = adata.obs.assign(
            **{key: np.asarray(v) if isinstance(v, pd.Series) else v for key, v in table.items()}
        )
        for key in table:
            mdata.obs[f"{name}:{key}"] = _spread([adata.obs[key]], [rows[name]], mdata.n_obs)
    if len(columns) > 1:
        for key in set.intersection(*(set(table) for table in columns.values())):
            if _disjoint(rows):
                parts = [mdata.mod[name].obs[key] for name in columns]
                mdata.obs[key] = _spread(parts, list(rows.values()), mdata.n_obs)


def store_joint(mdata: MuData, key: str, coordinates: Mapping[str, np.ndarray]) -> None:
    """Write an embedding into each modality, and into the MuData too if each of its rows is one of these profiles."""
    rows = _rows_by_modality(mdata, list(coordinates))
    for name, array in coordinates.items():
        mdata.mod[name].obsm[key] = array
    if _disjoint(rows) and sum(map(len, rows.values())) == mdata.n_obs:
        mdata.obsm[key] = np.vstack(list(coordinates.values()))[np.argsort(np.concatenate(list(rows.values())))]
        return
    mdata.obsm.pop(key, None)
    logger.info(
        "obsm[%r] is stored in each modality only, as the MuData's rows are not one profile each; "
        "`mb.get.joint_adata(mdata)` gives all profiles in one object",
        key,
    )


def _detach(view: MuData) -> None:
    """Make a view an object of its own now. mudata would at the first write, and reorder its rows while doing so."""
    view.uns = dict(view.uns)  # it is the parent's until then


def _rows_by_modality(mdata: MuData, names: list[str]) -> dict[str, np.ndarray]:
    try:
        rows = {name: global_rows(mdata, name) for name in names}
        if mdata.obs_names.isin(np.concatenate([adata.obs_names for adata in mdata.mod.values()])).all():
            return rows
    except ValueError:
        pass
    with quiet_mudata():
        mdata.update()  # a modality was filtered or renamed in place
    return {name: global_rows(mdata, name) for name in names}


def _disjoint(rows: Mapping[str, np.ndarray]) -> bool:
    return bool(np.bincount(np.concatenate(list(rows.values()))).max() <= 1)


def _spread(parts: list[pd.Series], rows: list[np.ndarray], n_rows: int) -> Any:
    """Columns of modalities as one column of the MuData, missing for the cells of others."""
    column = pd.concat(parts).set_axis(np.concatenate(rows))
    if column.dtype == bool:
        column = column.astype("boolean")
    elif not pd.api.types.is_numeric_dtype(column):
        column = column.astype("category")
    column = column.reindex(np.arange(n_rows))
    return column.array if isinstance(column.dtype, pd.api.extensions.ExtensionDtype) else column.to_numpy()
