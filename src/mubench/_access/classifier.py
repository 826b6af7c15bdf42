"""Gather what scOMM learns from and is applied to, and apply a stored model."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from mudata import MuData

from mubench._access.atlas import Cells, activity_of, is_annotated, read_values
from mubench._access.linking import read_linking_data
from mubench._access.modality import PerModality, get_modalities
from mubench._genome.nearest import nearest_genes
from mubench._log import examples, logger
from mubench._math.sparse import column_counts
from mubench.methods._assay import Assay
from mubench.methods._transferring import Transfer
from mubench.methods.transfer._scomm_hierarchy import Subtypes
from mubench.methods.transfer._scomm_model import FEWEST_TO_SCALE, Classifier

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


class Level(NamedTuple):
    """The labels of one level, for the cells `asked`."""

    result: Transfer
    classes: np.ndarray
    asked: np.ndarray
    best: np.ndarray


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


def label_cells(entry: Mapping[str, Any], blocks: Sequence[Assay]) -> list[Level]:
    """Apply a stored model: its types, and any subtypes."""
    scaling, sign = entry["params"]["settings"]["scaling"], -1 if entry["params"]["repressive"] else 1
    asked = np.flatnonzero(np.any([assay.depth > 0 for assay in blocks], axis=0))
    # Activity is on another scale than expression, so it can only be z-scored by itself.
    if len(asked) < (fewest := FEWEST_TO_SCALE if blocks[0].name == "gene activity" else 1):
        raise ValueError(f"{len(asked)} cells have any counts in {blocks[0].name!r}, and scOMM needs {fewest}.")
    model, cells = Classifier.from_arrays(entry["model"]), [assay.take_cells(asked) for assay in blocks]
    proba = model.predict(cells, scaling, sign=sign)
    best, unknown = model.choose(proba)
    levels = [Level(Transfer(proba, unknown), entry["classes"], asked, best)]
    if "subtypes" in entry:
        joint, guess, doubtful = Subtypes.from_arrays(entry["subtypes"]).predict(cells, proba, best, scaling, sign)
        own = guess >= 0
        levels.append(
            Level(Transfer(joint[own], (unknown | doubtful)[own]), entry["subclasses"], asked[own], guess[own])
        )
    return levels
