"""Tell samples from features, and match the samples' names between tables."""

import re
from collections.abc import Iterable, Mapping

import pandas as pd

from mubench._access.patients import patient_of
from mubench._log import examples, logger

_CHANCE = 0.1  # the share of names that two tables' features may have in common without casting doubt
_PUNCTUATION = str.maketrans("._ ", "---")
_PREFIX = re.compile(r"x?0*(?=\d)")


def loose(name: str) -> str:
    """A name without what R and spreadsheets change: case, punctuation, leading zeros, and an X before a digit."""
    name = name.casefold().translate(_PUNCTUATION)
    return name[prefix.end() :] if (prefix := _PREFIX.match(name)) else name


def overlap(names: Iterable[str], others: Iterable[str]) -> float:
    """The share of the shorter list's patients that are in the other."""
    return _share(_patients(names), _patients(others))


def _patients(names: Iterable[str]) -> set[str]:
    return {loose(patient_of(name)) for name in names}


def _share(first: set[str], second: set[str]) -> float:
    return len(first & second) / max(min(len(first), len(second)), 1)


def samples_in_columns(tables: Mapping[str, pd.DataFrame], given: Mapping[str, str], clinical: list[str]) -> set[str]:
    """The tables whose samples are in columns: as given, or else as the names that the tables share show."""
    axes = {
        name: {
            axis: _patients(getattr(table, attribute))
            for axis, attribute in (("rows", "index"), ("columns", "columns"))
            if given.get(name, axis) == axis
        }
        for name, table in tables.items()
    }
    readings, mentioned = [], _patients(clinical)
    for reference in next(iter(axes.values())).values():
        shares = {name: {axis: _share(reference, names) for axis, names in its.items()} for name, its in axes.items()}
        others = list(shares.values())[1:]
        support = min((max(its.values()) for its in others), default=1)
        known = _share(reference, mentioned)
        readings.append((known > _CHANCE, support, shares))
    readings = [reading for reading in readings if reading[1] > 0]
    if not readings:
        shown = "; ".join(
            f"{name!r} has rows {examples(t.index)} and columns {examples(t.columns)}" for name, t in tables.items()
        )
        raise ValueError(f"The tables have no sample in common: {shown}. Give a sample the same name everywhere.")
    (known, support, shares), *rivals = sorted(readings, key=lambda reading: reading[:2], reverse=True)
    unclear = [name for name, its in shares.items() if len(its) > 1 and min(its.values()) > max(its.values()) / 2]
    if any(known == rival[0] and rival[1] > _CHANCE * support for rival in rivals):
        unclear = list(tables)
    if unclear:
        raise ValueError(
            f"The samples of {examples(unclear)} could be its rows or its columns, as the names do not tell. "
            "Say which with `samples_in=`: 'rows' or 'columns'."
        )
    return {name for name, its in shares.items() if max(its, key=its.__getitem__) == "columns"}


def spelled_as(names: pd.Index, known: pd.Index, source: str) -> pd.Index:
    """Names in the spelling of `known`, where that differs only loosely and the match is one to one."""
    ours, theirs = (
        pd.Series(rest, rest.map(loose)).pipe(lambda it: it[~it.index.duplicated(keep=False)])
        for rest in (names.difference(known), known.difference(names))
    )
    respelled = {ours[key]: theirs[key] for key in ours.index.intersection(theirs.index)}
    if respelled:
        shown = examples(f"{old} as {new}" for old, new in respelled.items())
        logger.info("%d names in %s are matched despite their spelling: %s", len(respelled), source, shown)
    return names.map(lambda name: respelled.get(name, name))
