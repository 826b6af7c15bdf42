"""Place the cells that an embedding was not fitted on, through a linear map that is learnt from those it was."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
from scipy.sparse import csr_array

from mubench._math.blocks import in_blocks
from mubench._math.cluster import kmeans
from mubench._math.dense import group_sums, softmax_rows, unit_rows
from mubench._math.sparse import matmul
from mubench.methods._assay import Assay

_CLUSTERS = 100
_CLUSTER_WIDTH = 0.05  # in cosine distance, as in Harmony
_RIDGE = 0.1


class Stream(Protocol):
    """All cells of a matrix, in blocks."""

    @property
    def n_cells(self) -> int:
        """The number of rows."""

    @property
    def batches(self) -> np.ndarray | None:
        """As in :class:`Assay`."""

    @property
    def reduced(self) -> np.ndarray | None:
        """As in :class:`Assay`."""

    def map(self, work: Callable[[Assay, slice], np.ndarray], description: str) -> Iterator[np.ndarray]:
        """`work(block, rows)` for each block, in order."""


class Readout(NamedTuple):
    """The features `weigh(block) @ loadings` of the matrix `source`: `"rna"`, `"atac"` or `"activity"`."""

    source: str
    weigh: Callable[[Assay], csr_array]
    loadings: np.ndarray


@dataclass(frozen=True)
class Placement:
    """How an embedding placed one modality's cells.

    Attributes
    ----------
    readouts
        What it read off them. The first is of the modality itself.
    features
        Those readouts of the fitted cells, side by side, as they would be for cells that were not fitted.
    positions
        The fitted cells before `finish`. They are linear in the features, the depth, the batch and the user's
        reduction, but for a correction of batches that differs by type.
    finish
        Turns positions into coordinates.
    """

    readouts: Sequence[Readout]
    features: np.ndarray
    positions: np.ndarray
    finish: Callable[[np.ndarray], np.ndarray]

    def place(
        self, fitted: Assay, rows: np.ndarray, streams: Mapping[str, Stream], rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Every cell's coordinates, and which cells are empty. The `fitted` cells are these `rows` of the streams."""
        own = streams[self.readouts[0].source]
        given = [np.zeros((len(rows), 0)) if own.reduced is None else own.reduced[rows]]
        given += [np.ones((len(rows), 1)) if own.batches is None else np.eye(own.batches.max() + 1)[own.batches[rows]]]
        design = np.hstack([self.features, _depths(fitted), *given])
        size = np.sqrt((design**2).mean(axis=0)) + 1e-30
        slopes = np.linalg.lstsq(design / size, self.positions, rcond=1e-6)[0] / size[:, None]
        widths = [*(readout.loadings.shape[1] for readout in self.readouts), 2, given[0].shape[1]]
        *by_readout, by_depth, by_reduced, by_batch = np.split(slopes.astype(np.float32), np.cumsum(widths))

        positions = by_batch[np.zeros(own.n_cells, np.int8) if own.batches is None else own.batches]
        if own.reduced is not None:
            positions += own.reduced @ by_reduced
        empty = np.zeros(own.n_cells, bool)
        for readout, by_feature in zip(self.readouts, by_readout, strict=True):
            is_own = readout is self.readouts[0]
            work = partial(_read, readout.weigh, readout.loadings @ by_feature, by_depth if is_own else None)
            start = 0
            for block in streams[readout.source].map(work, "placing"):
                cells = slice(start, start := start + len(block))
                positions[cells] += np.nan_to_num(block)
                empty[cells] |= np.isnan(block[:, 0])
        if own.batches is not None:
            expected = design @ slopes
            _correct_batches(positions, own.batches, expected, self.positions - expected, own.batches[rows], rng)
        positions[rows] = self.positions
        if not empty.any():
            return self.finish(positions), empty
        placed = self.finish(positions[~empty])
        coordinates = np.zeros((own.n_cells, placed.shape[1]), np.float32)
        coordinates[~empty] = placed
        return coordinates, empty


def _depths(assay: Assay) -> np.ndarray:
    """The log of each cell's total and of its number of features; NaN for an empty cell."""
    depths = np.column_stack([assay.depth, np.diff(assay.values.indptr)])
    return np.log(np.where(depths > 0, depths, np.nan))


def _read(
    weigh: Callable[[Assay], csr_array], loadings: np.ndarray, by_depth: np.ndarray | None, block: Assay, rows: slice
) -> np.ndarray:
    read = matmul(weigh(block), loadings)
    return read if by_depth is None else read + (_depths(block) @ by_depth).astype(np.float32)


def _correct_batches(
    positions: np.ndarray,
    batches: np.ndarray,
    expected: np.ndarray,
    missed: np.ndarray,
    fitted_batches: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Add what the linear map `missed` for fitted cells of the same batch and of a similar place."""
    directions = unit_rows(expected).astype(np.float32)
    clusters = kmeans(directions, _CLUSTERS, rng, max_iter=10, spread=False)
    centres = unit_rows(group_sums(directions, clusters, clusters.max() + 1)) / np.float32(_CLUSTER_WIDTH)

    def memberships(x: np.ndarray) -> np.ndarray:
        return softmax_rows(unit_rows(x) @ centres.T)

    for batch in np.unique(fitted_batches):
        known, cells = fitted_batches == batch, np.flatnonzero(batches == batch)
        shares = memberships(directions[known]).astype(np.float64)
        shifts = np.linalg.solve(shares.T @ shares + _RIDGE * np.eye(len(centres)), shares.T @ missed[known])
        positions[cells] += in_blocks(lambda x, shifts=shifts: memberships(x) @ shifts, positions[cells])  # type: ignore[misc]
