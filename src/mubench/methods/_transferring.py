"""What the transfer step takes and gives, and how any of its methods is run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mubench.methods._embedding import UnpairedData
from mubench.methods._novelty import find_unknown
from mubench.methods._registry import Method


@dataclass(frozen=True)
class TransferData:
    """What a transfer is handed: labelled reference cells and the query cells, in one embedding.

    Attributes
    ----------
    reference, query
        Cells x dimensions.
    labels
        Each reference cell's class, from 0 to `n_classes - 1`.
    n_classes
        The number of classes.
    assays
        If the method needs `"assays"` or `"activity"`, the matrices of the same cells: the reference is their `rna`.
    unrefined
        The columns that still show the query cells' noise, if the embedding pulled the others onto the reference.
    """

    reference: np.ndarray
    query: np.ndarray
    labels: np.ndarray
    n_classes: int
    assays: UnpairedData | None = None
    unrefined: slice = field(default_factory=lambda: slice(None))


@dataclass(frozen=True)
class Transfer:
    """The labels that a transfer proposes.

    Attributes
    ----------
    proba
        Query cells x classes; rows sum to 1. The best guess is the first largest entry.
    unknown
        Which query cells are like no reference cell. If left out, it is judged from the embedding.
    """

    proba: np.ndarray
    unknown: np.ndarray | None = None


def needs_assays(method: Method) -> bool:
    """Whether a transfer reads the matrices as well as the embedding."""
    return bool({"assays", "activity", "counts"} & set(method.info.needs))


def unrefined_columns(details: Mapping[str, Any], width: int) -> slice:
    """`TransferData.unrefined`, from the details of an embedding; these are ignored if it has since been replaced."""
    start, stop = details.get("unrefined_columns", (0, width))
    return slice(int(start) if stop == width else 0, width)


def run_transfer(method: Method, data: TransferData, rng: np.random.Generator) -> Transfer:
    """Run a method on the labelled reference cells (those not -1), and fill in `unknown`."""
    method.check_size(max(len(data.reference), len(data.query)))
    labelled = np.flatnonzero(data.labels >= 0)
    if not len(labelled):
        raise ValueError("No reference cell has both a label and any counts, so there is nothing to transfer.")
    assays = None
    if data.assays is not None and needs_assays(method):
        assays = data.assays.take_cells(labelled, np.arange(len(data.query)))
    data = replace(data, reference=data.reference[labelled], labels=data.labels[labelled], assays=assays)
    result = method(data, rng)
    if not isinstance(result, Transfer):
        raise TypeError(f"{method.info.name!r} returned {type(result).__name__}, not a `mb.methods.Transfer`.")
    if np.shape(result.proba) != (len(data.query), data.n_classes) or not np.isfinite(result.proba).all():
        raise ValueError(
            f"{method.info.name!r} must return finite probabilities for {len(data.query)} cells x {data.n_classes} "
            f"classes; its result has shape {np.shape(result.proba)}."
        )
    unknown = result.unknown
    if unknown is None:
        unknown = find_unknown(data.reference[:, data.unrefined], data.query[:, data.unrefined], rng, data.labels)
    return Transfer(np.asarray(result.proba, np.float32), np.asarray(unknown, bool))
