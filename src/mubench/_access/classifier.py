"""Gather what scOMM learns from and is applied to, and write the labels that it gives."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from mudata import MuData

from mubench._access.atlas import Cells, activity_of, is_annotated, read_values, store_columns
from mubench._access.cells import single_modality
from mubench._access.labels import UNKNOWN
from mubench._access.linking import read_linking_data
from mubench._access.modality import PerModality, get_modalities
from mubench._access.store import record
from mubench._genome.nearest import nearest_genes
from mubench._log import examples, logger
from mubench._math.sparse import column_counts
from mubench.methods._assay import Assay
from mubench.methods.transfer._scomm_hierarchy import Subtypes
from mubench.methods.transfer._scomm_model import Classifier

Mode = Literal["cross_modality", "bridge", "integrated"]
MODES: tuple[Mode, ...] = get_args(Mode)

_BLOCKS = {"cross_modality": ("genes",), "bridge": ("peaks",), "integrated": ("genes", "peaks")}
_FEWEST_SHARED = 5


class Sides(NamedTuple):
    """A block of features on each side, of all cells. The reference's peaks are rows of the query's cells."""

    reference: Assay
    query: Assay
    of_query_cells: bool = False

    def training(self, rows: np.ndarray, partners: np.ndarray) -> Assay:
        """The reference's values for these cells, whose rows in the query are `partners`."""
        return self.reference.take_cells(partners if self.of_query_cells else rows)


def query_blocks(mdata: MuData, mode: Mode, rna: str, atac: str, layer: PerModality) -> list[Assay]:
    """What a mode reads of the ATAC cells: gene activity, peaks, or both."""
    if mode not in MODES:
        raise ValueError(f"`mode` must be one of {MODES}, not {mode!r}.")
    peaks = read_values(mdata, atac, layer)
    return [peaks if block == "peaks" else activity_of(mdata, rna, peaks) for block in _BLOCKS[mode]]


def modality_sides(mdata: MuData, mode: Mode, rna: str, atac: str, layer: PerModality) -> list[Sides]:
    """A mode's blocks of features."""
    get_modalities(mdata, rna, atac)
    return [
        Sides(query, query, True) if block == "peaks" else shared_sides(read_values(mdata, rna, layer), query)
        for query, block in zip(query_blocks(mdata, mode, rna, atac, layer), _BLOCKS.get(mode, ()), strict=True)
    ]


def shared_sides(reference: Assay, query: Assay) -> Sides:
    """The reference on the features that the query has. If it has many cells, it must detect them too."""
    offered = query.features[column_counts(query.values) > 0] if query.n_cells >= 100 else query.features
    shared = np.flatnonzero(reference.features.isin(offered))
    if len(shared) < _FEWEST_SHARED:
        raise ValueError(
            f"The reference ({examples(reference.features)}) and the query ({examples(query.features)}) share only "
            f"{len(shared)} features, and {_FEWEST_SHARED} are needed. Give them the same names."
        )
    logger.info("%d of the reference's %d features are in the query", len(shared), len(reference.features))
    for assay in (reference, query):
        assay.require("counts", "linear", "log")
    return Sides(reference.take_features(shared), query)


def usable_cells(sides: Sequence[Sides], rows: np.ndarray, partners: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Which reference cells have a label, and counts in every block."""
    depths = [side.reference.depth[partners if side.of_query_cells else rows] for side in sides]
    usable = (codes[rows] >= 0) & np.all(depths, axis=0)
    if not usable.any():
        raise ValueError("No reference cell has both a label and counts.")
    if not usable.all():
        logger.info("%d reference cells have no label or no counts, and are not learnt from", (~usable).sum())
    return usable


def genes_of_features(data: Cells, model: Classifier, sides: Sequence[Sides], rna: str) -> np.ndarray:
    """The gene that each of a model's features stands for: itself, or a peak's nearest, if genes are annotated."""
    genes = model.features.copy()
    for block, side in enumerate(sides):
        if side.of_query_cells:
            own = model.blocks == block
            genes[own] = ""
            if is_annotated(data, rna):
                located = read_linking_data(data, rna, side.query)
                genes[own] = nearest_genes(located.peaks.loc[model.features[own]], located.genes)
    return genes


def label_cells(entry: Mapping[str, Any], blocks: Sequence[Assay], scaling: Any, sign: int) -> list[dict[str, Any]]:
    """Apply a stored model: for types, and for any subtypes, what :func:`store_labels` takes."""
    asked = np.flatnonzero(np.any([assay.depth > 0 for assay in blocks], axis=0))
    if not len(asked):
        raise ValueError(f"No cell of {blocks[0].name!r} has any counts.")
    model, cells = Classifier.from_arrays(entry["model"]), [assay.take_cells(asked) for assay in blocks]
    proba = model.predict(cells, scaling, sign=sign)
    best, predicted = proba.argmax(axis=1), model.decide(proba)
    levels = [(entry["classes"], proba, best, predicted)]
    if "subtypes" in entry:
        parents = np.where(predicted < 0, best, predicted)
        joint, guess, decided = Subtypes.from_arrays(entry["subtypes"]).predict(cells, proba, parents, scaling, sign)
        levels.append((entry["subclasses"], joint, guess, np.where(predicted < 0, -1, decided)))
    return [dict(zip(("classes", "proba", "best", "predicted"), level, strict=True), asked=asked) for level in levels]


def store_labels(
    data: Cells,
    modality: str | None,
    key: str,
    *,
    classes: np.ndarray,
    asked: np.ndarray,
    proba: np.ndarray,
    best: np.ndarray,
    predicted: np.ndarray,
) -> None:
    """Write a transfer's keys, from the results for the rows `asked`. The code -1 is unknown, as other rows are."""
    adata = single_modality(data, modality)[0]
    everyone, codes = np.full((adata.n_obs, len(classes)), 1 / len(classes), np.float32), np.full((2, adata.n_obs), -1)
    everyone[asked], codes[:, asked] = proba, (best, predicted)
    if n_unknown := int((codes[1] < 0).sum()):
        logger.info("%d of %d cells are %r in %r", n_unknown, adata.n_obs, UNKNOWN, f"{key}_pred")
    names = [[*classes, UNKNOWN] if (row < 0).any() else list(classes) for row in codes]
    guess, label = (
        pd.Categorical.from_codes(row % (len(classes) + 1), own) for row, own in zip(codes, names, strict=True)
    )
    confidence = np.where(codes[0] < 0, 0, everyone[np.arange(adata.n_obs), codes[0]]).astype(np.float64)
    store_columns(data, {modality: {f"{key}_best": guess, f"{key}_pred": label, f"{key}_confidence": confidence}})
    adata.obsm[f"{key}_proba"], adata.uns[f"{key}_proba"] = everyone, record({}, classes=classes)
