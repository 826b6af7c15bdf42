"""Read cell-type labels, and the true pairs that scores need."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from mudata import MuData

from mubench._access.modality import get_modalities, obs_column
from mubench._log import examples, logger

UNKNOWN = "unknown"
PAIR_ID = "pair_id"

_NO_LABEL = {UNKNOWN, "", "nan"}  # "nan" is what `astype(str)` makes of a missing value
_PAIRED_SHARE = 0.9  # unrelated runs share a few barcodes by chance


class Labels(NamedTuple):
    """Labels as positions in the sorted `classes`; -1 marks a cell without one."""

    codes: np.ndarray
    classes: np.ndarray


def read_labels(mdata: MuData, name: str, key: str) -> Labels:
    """One modality's labels. Missing values and `"unknown"` are no labels."""
    labels = encode_labels(obs_column(mdata, name, key))
    if not len(labels.classes):
        raise ValueError(f"No cell of {name!r} has a label in {key!r}: all are missing or {UNKNOWN!r}.")
    if n_unlabelled := int((labels.codes < 0).sum()):
        logger.info("%d cells of %r have no label in %r; they neither vote nor are scored", n_unlabelled, name, key)
    return labels


def encode_labels(column: pd.Series) -> Labels:
    """Labels of any dtype as codes and names."""
    codes, values = pd.factorize(np.asarray(column, dtype=object))
    if fractions := [value for value in values if isinstance(value, float | np.floating) and value % 1]:
        raise ValueError(f"The column {column.name!r} holds measurements ({examples(fractions)}), not labels.")
    # Integer labels turn into floats as soon as one is missing.
    names = [str(int(value)) if isinstance(value, float | np.floating) else str(value) for value in values]
    classes = sorted({name for name in names if name.strip().lower() not in _NO_LABEL})
    positions = pd.Index(classes, dtype=object).get_indexer(names)
    return Labels(np.append(positions, -1)[codes], np.array(classes, dtype=object))


def read_pairs(mdata: MuData, names: tuple[str, str], paired: bool | None) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows of the same cells in two modalities, or None if they are unpaired. For scoring only."""
    first, second = get_modalities(mdata, *names)
    if paired is False:
        return None
    by_id = PAIR_ID in first.obs and PAIR_ID in second.obs
    left, right = (pd.Index(adata.obs[PAIR_ID]) if by_id else adata.obs_names for adata in (first, second))
    shared = left.isin(right) & left.notna()
    if not paired and (not shared.any() or (not by_id and shared.sum() < _PAIRED_SHARE * min(len(left), len(right)))):
        return None
    source = f"`obs[{PAIR_ID!r}]`" if by_id else "cell names"
    if not shared.any():
        raise ValueError(
            f"`paired=True`, but the {source} of {names[0]!r} ({examples(left)}) and {names[1]!r} "
            f"({examples(right)}) have nothing in common. Give partners equal names or an equal {PAIR_ID!r}."
        )
    candidates = np.flatnonzero(right.isin(left[shared]))
    for ids in (left[shared], right[candidates]):
        if not ids.is_unique:
            raise ValueError(
                f"The {source} repeat within a modality ({examples(ids[ids.duplicated()])}), so pairs are ambiguous. "
                "Make them unique, or pass `paired=False`."
            )
    return np.flatnonzero(shared), candidates[right[candidates].get_indexer(left[shared])]
