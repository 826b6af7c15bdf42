"""Set results aside once the embedding that they describe is replaced."""

from collections.abc import Mapping, MutableMapping
from typing import Any

import numpy as np
from mudata import MuData

from mubench._access.store import FORMAT
from mubench._log import examples, logger

PREFIX = "outdated_"


def set_aside(mdata: MuData, use_rep: str, coordinates: Mapping[str | None, np.ndarray]) -> None:
    """Rename what was computed from `obsm[use_rep]`, before that becomes `coordinates`, by modality or under None.

    Under their own names these results would pass for the new embedding's. They are kept, as users edit and annotate
    them, and are then what `key_added="outdated_..."` would have written.
    """
    holders = [mdata if name is None else mdata.mod[name] for name in coordinates]
    if not all(map(np.array_equal, (holder.obsm.get(use_rep) for holder in holders), coordinates.values())):
        set_aside_results(mdata, "use_rep", use_rep)


def set_aside_results(mdata: MuData, parameter: str, source: str) -> None:
    """Rename the results of the calls whose `parameter` named `source`, and those that were made from these in turn."""
    keys = _made_from(mdata.uns, parameter, [source])
    for key in keys:
        columns, arrays = _parts(key, mdata.uns[key]["params"])
        pulled = {f"{name}:{column}": f"{name}:{PREFIX}{column}" for name in mdata.mod for column in columns}
        renamed = {column: PREFIX + column for column in columns} | pulled
        for holder in (mdata, *mdata.mod.values()):
            replaced = [new for old, new in renamed.items() if old in holder.obs and new in holder.obs]
            holder.obs = holder.obs.drop(columns=replaced).rename(columns=renamed)
            _rename(holder.obsm, arrays)
            _rename(holder.uns, [key, *arrays, *(f"{column}_colors" for column in columns)])
    if keys:
        message = "%s came from the earlier %r. Their keys now start with %r; compute them again"
        logger.warning(message, examples(keys, 10), source, PREFIX)


def _made_from(uns: Mapping[str, Any], parameter: str, sources: list[str]) -> list[str]:
    found = [
        key
        for key, entry in uns.items()
        if isinstance(entry, Mapping) and entry.get("format") == FORMAT and not key.startswith(PREFIX)
        if key not in sources and set(map(str, np.ravel(entry.get("params", {}).get(parameter, [])))) & set(sources)
    ]
    return found and found + _made_from(uns, parameter, sources + found)


def _parts(key: str, params: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """The `obs` columns and `obsm` keys of a result. Columns that are only named alike are the user's."""
    if "target" in params:
        stem = key.removesuffix("_transfer")
        return [f"{stem}_best", f"{stem}_pred", f"{stem}_confidence"], [f"{stem}_proba"]
    if "resolutions" in params:
        others = [f"{key}_{level:g}" for level in params["resolutions"][1:]]
        return [key, f"{key}_cluster", f"{key}_share", *others], []
    return ([key], []) if "resolution" in params else ([], [key])


def _rename(slot: MutableMapping[str, Any], keys: list[str]) -> None:
    for key in keys:
        if key in slot:
            slot[PREFIX + key] = slot.pop(key)
