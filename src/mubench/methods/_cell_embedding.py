"""What the paired and batch steps take and give, and how any of their methods is run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from mubench._log import examples
from mubench._math.dense import unit_rows
from mubench._math.neighbors import Neighbors, nearest
from mubench.methods._embedding import FEWEST_CELLS
from mubench.methods._profiles import Profiles
from mubench.methods._registry import Method

_STAND_INS = 10


@dataclass(frozen=True)
class CellData:
    """What a paired or batch method is handed: modalities with the same cells in the same order, none of them empty.

    Attributes
    ----------
    modalities
        Two or more for a paired method; one for a batch method.
    batches
        Each cell's batch, numbered from 0. A batch method always gets at least two.
    """

    modalities: tuple[Profiles, ...]
    batches: np.ndarray | None = None

    @property
    def only(self) -> Profiles:
        """A batch method's one modality."""
        (modality,) = self.modalities
        return modality

    def members(self) -> list[np.ndarray]:
        """The cells of each batch, largest first; without batches, all cells as one."""
        batches = np.zeros(self.modalities[0].assay.n_cells, int) if self.batches is None else self.batches
        return [np.flatnonzero(batches == code) for code in np.argsort(-np.bincount(batches), kind="stable")]

    def measured(self) -> np.ndarray:
        """Cells x modalities: whether the cell has any counts there."""
        return np.column_stack([np.diff(modality.assay.values.indptr) > 0 for modality in self.modalities])

    def take_cells(self, positions: np.ndarray) -> "CellData":
        """Keep these cells, in this order."""
        batches = None if self.batches is None else np.unique(self.batches[positions], return_inverse=True)[1]
        return CellData(tuple(modality.take_cells(positions) for modality in self.modalities), batches)


@dataclass(frozen=True)
class WeightedGraph:
    """A graph of cells in which each cell weighs the modalities for itself.

    Attributes
    ----------
    neighbors
        Each cell's nearest others.
    connectivities
        The symmetric graph.
    weights
        Cells x modalities.
    """

    neighbors: Neighbors
    connectivities: csr_array
    weights: np.ndarray


@dataclass(frozen=True)
class CellEmbedding:
    """One point for each cell.

    Attributes
    ----------
    cells
        Cells x dimensions.
    details
        Whatever else is worth storing in `uns`: arrays, tables, numbers, strings, and mappings of those.
    graph
        For a method whose real result is a graph.
    """

    cells: np.ndarray
    details: Mapping[str, Any] = field(default_factory=dict)
    graph: WeightedGraph | None = None


def check_cells(data: CellData, step: str | None = None) -> None:
    """Refuse data on which no method of the step can work."""
    names, measured = [modality.assay.name for modality in data.modalities], data.measured()
    complete = measured.all(axis=1)
    if complete.sum() < FEWEST_CELLS:
        raise ValueError(
            f"{complete.sum()} cells have counts in {' and '.join(map(repr, names))}, and at least {FEWEST_CELLS} "
            "are needed."
        )
    if step == "batch" and (data.batches is None or len(np.unique(data.batches[complete])) < 2):
        raise ValueError(
            f"All cells of {examples(names)} that have counts are in a single batch, so there is nothing to correct. "
            "Name a column with at least two batches as `batch_key`."
        )


def run_on_cells(method: Method, data: CellData, rng: np.random.Generator) -> CellEmbedding:
    """Run a method on the cells with counts in every modality.

    A cell that has only some joins its nearest complete cells; one that has none lies at the origin.
    """
    check_cells(data, method.info.step)
    measured = data.measured()
    complete = np.flatnonzero(measured.all(axis=1))
    method.check_size(len(complete))
    if "counts" in method.info.needs:
        for modality in data.modalities:
            modality.assay.require("counts")
    result = method(data.take_cells(complete), rng)
    if not isinstance(result, CellEmbedding):
        raise TypeError(f"{method.info.name!r} returned {type(result).__name__}, not a `mb.methods.CellEmbedding`.")
    if np.ndim(result.cells) != 2 or len(result.cells) != len(complete) or not np.isfinite(result.cells).all():
        raise ValueError(
            f"{method.info.name!r} must give a row of finite coordinates for each of {len(complete)} cells, but gave "
            f"shape {np.shape(result.cells)}, or NaN or infinity. Try other settings."
        )
    cells = np.zeros((len(measured), result.cells.shape[1]), np.float32)
    cells[complete] = result.cells
    if len(complete) == len(measured):
        return replace(result, cells=cells)
    partial, stand_ins = _stand_ins(data, measured, rng)
    cells[partial] = result.cells[stand_ins].mean(axis=1)
    graph = result.graph and _widened(result.graph, measured, partial, stand_ins[:, 0])
    return CellEmbedding(cells, result.details, graph)


def _stand_ins(data: CellData, measured: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The cells with some modalities only, and their nearest among the complete cells, by the modalities they have."""
    complete = measured.all(axis=1)
    partial = np.flatnonzero(measured.any(axis=1) & ~complete)
    if not len(partial):
        return partial, np.zeros((0, _STAND_INS), int)
    spaces = [
        unit_rows(modality.reduced(30, rng)) * has[:, None]
        for modality, has in zip(data.modalities, measured.T, strict=True)
        if has[partial].any()
    ]
    # Every complete cell has the same length in the modalities that a cell lacks, so these do not change the order.
    points = np.hstack(spaces)
    return partial, nearest(points[partial], points[complete], k=_STAND_INS).indices


def _widened(graph: WeightedGraph, measured: np.ndarray, partial: np.ndarray, twins: np.ndarray) -> WeightedGraph:
    """The graph on all cells. A partial cell has its twin's edges; an empty one has loops of weight 0."""
    n_cells, complete = len(measured), np.flatnonzero(measured.all(axis=1))
    rows, sources = np.append(complete, partial), np.append(np.arange(len(complete)), twins)
    indices = np.repeat(np.arange(n_cells, dtype=np.int32)[:, None], graph.neighbors.indices.shape[1], axis=1)
    distances = np.zeros(indices.shape, np.float32)
    indices[rows], distances[rows] = complete[graph.neighbors.indices[sources]], graph.neighbors.distances[sources]
    edges = graph.connectivities[sources].tocoo()
    ends = rows[edges.row].astype(np.int32), complete[edges.col].astype(np.int32)
    directed = csr_array((edges.data, ends), shape=(n_cells, n_cells))
    weights = measured / np.maximum(measured.sum(axis=1, keepdims=True), 1)
    weights[complete] = graph.weights
    return WeightedGraph(Neighbors(indices, distances), directed.maximum(directed.T).tocsr(), weights)
