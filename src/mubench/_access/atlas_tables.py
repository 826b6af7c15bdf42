"""Results that are several long tables under one key of `uns`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from anndata import AnnData
from mudata import MuData

from mubench._access.store import read_record, record


def table_record(
    params: Mapping[str, Any], tables: Mapping[str, pd.DataFrame | str], **contents: Any
) -> dict[str, Any]:
    """An entry for `uns`. A text in place of a table says why there is none; the first table is the default."""
    stored = {
        name: table if isinstance(table, str) else _storable(table) if len(table) else {"columns": table.columns}
        for name, table in tables.items()
    }
    return record(params, tables=stored, main_table=next(iter(tables)), **contents)


def read_table(data: AnnData | MuData, key: str, name: str | None = None, made_by: str = "") -> pd.DataFrame:
    """A copy of a stored table, or an error with the reason why it is missing."""
    if not isinstance(data, AnnData | MuData):
        raise TypeError(f"Expected an AnnData or a MuData, got {type(data).__name__}.")
    entry = read_record(data.uns, key, made_by or f"mb.tl.{key}")
    name = entry.get("main_table") if name is None else name
    if name not in (tables := entry.get("tables", {})):
        raise ValueError(f"`uns[{key!r}]` has no table {name!r}; it has {sorted(tables)}.")
    if isinstance(table := tables[name], str):
        raise ValueError(f"`uns[{key!r}]` has no table {name!r}. {table}")
    if isinstance(table, Mapping):
        return pd.DataFrame(columns=list(table["columns"]))
    return table.astype(dict.fromkeys(table.select_dtypes("category"), object)).reset_index(drop=True)


def _storable(table: pd.DataFrame) -> pd.DataFrame:
    texts = [name for name, column in table.items() if not pd.api.types.is_numeric_dtype(column)]
    return table.assign(**{name: pd.Categorical(table[name].to_numpy(object)) for name in texts}).reset_index(drop=True)
