"""Undo a call that fails or is interrupted while it writes into the user's object."""

from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import pandas as pd
from anndata import AnnData
from mudata import MuData

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def all_or_nothing(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Put a function's AnnData and MuData arguments back as they were, if it raises.

    No array is copied. The function may add, replace or remove entries and columns, but not write into one.
    """

    @wraps(function)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        objects = [value for value in (*args, *kwargs.values()) if isinstance(value, AnnData | MuData)]
        saved = [(slot, _contents(slot)) for data in objects for slot in _slots(data)]
        try:
            return function(*args, **kwargs)
        except BaseException:
            for slot, contents in saved:
                slot.clear()
                slot.update(contents)
            raise

    return guarded


def _slots(holder: Any) -> Iterator[dict[str, Any]]:
    """The dicts in which an object keeps its parts. Its setters cannot undo `update()`, or a view's becoming a copy."""
    yield vars(holder)
    for part in vars(holder).values():
        if isinstance(part, dict):
            yield part
        elif isinstance(part, Mapping):  # a MuData's `obsm` and the like
            yield from (inner for inner in vars(part).values() if isinstance(inner, dict))
    if isinstance(holder, MuData):
        for modality in holder.mod.values():
            yield from _slots(modality)


def _contents(slot: dict[str, Any]) -> dict[str, Any]:
    tables = {name: slot[name] for name in ("_obs", "_var") if type(slot.get(name)) is pd.DataFrame}
    return {**slot, **{name: table.copy(deep=False) for name, table in tables.items()}}
