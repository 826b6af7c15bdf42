"""Transferred labels, as they are stored."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from mubench._access.labels import UNKNOWN
from mubench._access.store import record, store_obs
from mubench._log import logger
from mubench.methods._transferring import Transfer


def store_transfer(
    data: MuData | AnnData,
    target: str | None,
    key: str,
    result: Transfer,
    classes: np.ndarray,
    asked: np.ndarray,
    params: Mapping[str, Any],
    *,
    best: np.ndarray | None = None,
) -> None:
    """Write a result for the cells `asked` of an AnnData, or of a MuData's modality `target`.

    The other cells are `"unknown"`. `best` gives the asked cells' classes, where they are not the most probable ones.
    """
    adata = data if target is None else data.mod[target]
    n_classes = len(classes)
    guesses = result.proba.argmax(axis=1) if best is None else best
    proba = np.full((adata.n_obs, n_classes), 1 / n_classes, np.float32)
    guess, confidence = np.full(adata.n_obs, n_classes), np.zeros(adata.n_obs)
    proba[asked], guess[asked], confidence[asked] = result.proba, guesses, result.proba[np.arange(len(asked)), guesses]
    predicted = guess.copy()
    if result.unknown is not None:
        predicted[asked[result.unknown]] = n_classes
    if n_unknown := int((predicted == n_classes).sum()):
        logger.info("%d of %d cells are like no reference cell, and are labelled %r", n_unknown, adata.n_obs, UNKNOWN)

    entry = record(params, classes=classes)
    columns = {
        f"{key}_best": _named(guess, classes),
        f"{key}_pred": _named(predicted, classes),
        f"{key}_confidence": confidence,
    }
    if target is None:
        adata.obs = adata.obs.assign(**columns)
    else:
        store_obs(data, {target: columns})
    adata.obsm[f"{key}_proba"] = proba
    adata.uns[f"{key}_proba"] = record({}, classes=classes)
    data.uns[f"{key}_transfer"] = entry


def embedding_record(mdata: MuData, use_rep: str, part: str) -> Mapping[str, Any]:
    """The `"params"` or `"details"` of the call that made an embedding; empty if it is not ours."""
    entry = mdata.uns.get(use_rep)
    return entry.get(part, {}) if isinstance(entry, Mapping) and "format" in entry else {}


def _named(codes: np.ndarray, classes: np.ndarray) -> pd.Categorical:
    """Codes as labels; the code past the last class is `"unknown"`."""
    return pd.Categorical.from_codes(codes, [*classes, UNKNOWN] if (codes == len(classes)).any() else list(classes))
