"""A modality that is left where it is, and read in row blocks. `modality.open_assay` and `open_matrix` make one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from mubench._access.rows import blocks_of, is_in_memory, map_rows
from mubench._access.values import Units, as_csr, check_fits, classify, off_scale
from mubench._log import examples, progress
from mubench._math.sampling import draw_from_each
from mubench._math.stacking import stack_rows
from mubench.methods._assay import Assay, Scale

Result = TypeVar("Result")

PROBED_ABOVE = 20_000
"""Of a matrix with more cells, only some are read to tell what it holds."""

_PROBED_RUNS, _RUN_LENGTH = 16, 128
_BLOCK_ENTRIES = 2**22
_FEWEST_PER_BATCH = 100


@dataclass(frozen=True)
class Decoder:
    """Turns rows of a stored matrix into checked values, in the same way for every block.

    Attributes
    ----------
    name, features, scale
        As in :class:`Assay`.
    place
        What to call the matrix in messages.
    cell_names
        For messages too.
    columns
        The features' positions in the matrix, if it has others as well.
    units
        How to recover counts, if the matrix is normalised.
    """

    name: str
    features: pd.Index
    scale: Scale
    place: str
    cell_names: pd.Index
    columns: np.ndarray | None = None
    units: Units | None = None

    def values(self, matrix: Any, rows: slice) -> csr_array:
        """The values of `matrix`, which holds these rows."""
        values = as_csr(matrix, self.place, self.cell_names[rows])
        if self.columns is not None:
            values = values[:, self.columns]
            values.sort_indices()
        if self.units is None:
            return values
        self._check_scale(values, rows, "linear" if self.units.log_base is None else "log")
        return self.units.counts(values)

    def block(self, matrix: Any, rows: slice) -> Assay:
        """The same as an assay, which must be on the scale of the other blocks."""
        values = self.values(matrix, rows)
        if self.units is None:
            self._check_scale(values, rows, self.scale)
        return Assay.of(self.name, values, self.features, self.scale)

    def _check_scale(self, values: csr_array, rows: slice, scale: Scale) -> None:
        if (odd := off_scale(values, scale)).any():
            raise ValueError(
                f"{self.place} mixes scales: some cells ({examples(self.cell_names[rows][odd])}) were normalised or "
                "scaled, and others were not. Pass `layer=` with raw counts for all cells."
            )


@dataclass(frozen=True)
class AssayStream:
    """An :class:`Assay` whose values are read only when they are asked for, and never changed.

    Attributes
    ----------
    matrix
        Cells x features, in memory, in HDF5, in Zarr or in Dask.
    decoder
        What its rows mean.
    glimpse
        The cells that were read to tell that: all, if there are few.
    batches, reduced
        As in :class:`Assay`.
    """

    matrix: Any
    decoder: Decoder
    glimpse: Assay
    batches: np.ndarray | None = None
    reduced: np.ndarray | None = None

    @classmethod
    def of(cls, assay: Assay) -> "AssayStream":
        """An assay that is in memory already."""
        decoder = Decoder(assay.name, assay.features, assay.scale, repr(assay.name), pd.RangeIndex(assay.n_cells))
        return cls(assay.values, decoder, assay, assay.batches, assay.reduced)

    @property
    def name(self) -> str:
        """What to call it in messages."""
        return self.decoder.name

    @property
    def features(self) -> pd.Index:
        """Unique feature names."""
        return self.decoder.features

    @property
    def n_cells(self) -> int:
        """The number of rows."""
        return int(self.matrix.shape[0])

    @property
    def row_size(self) -> float:
        """The stored entries of an average cell."""
        return float(self.glimpse.values.nnz / max(self.glimpse.n_cells, 1))

    def load(self) -> Assay:
        """All cells at once, or an error if they would not fit in memory."""
        assay = self.glimpse
        if assay.n_cells < self.n_cells:
            if not is_in_memory(self.matrix):
                check_fits(self.n_cells * self.row_size, self.decoder.place)
            values = self.decoder.values(self.matrix, slice(None))
            scale = classify(values) if self.decoder.scale == "counts" else self.decoder.scale
            assay = Assay.of(self.name, values, self.features, scale)
        return replace(assay, batches=self.batches, reduced=self.reduced)

    def map(self, work: Callable[[Assay, slice], Result], description: str = "reading") -> Iterator[Result]:
        """`work(block, rows)` for each block of cells, in order, in threads or on a Dask client's workers.

        Blocks have no `batches` and no `reduced`. `work` may be pickled, so it should hold only what it needs.
        """
        blocks = blocks_of(self.matrix, int(self.row_size), _BLOCK_ENTRIES)
        results = map_rows(self.matrix, blocks, partial(_on_block, self.decoder, work))
        return iter(progress(results, f"{description} {self.name}", total=len(blocks)))

    def take_cells(self, positions: np.ndarray) -> Assay:
        """These cells, whose positions must rise, in memory. The pass checks all the others too."""
        if self.n_cells in (self.glimpse.n_cells, len(positions)):
            return self.load().take_cells(positions)
        values = stack_rows(self.map(partial(_picked, positions)))
        batches = None if self.batches is None else np.unique(self.batches[positions], return_inverse=True)[1]
        reduced = None if self.reduced is None else self.reduced[positions]
        return replace(Assay.of(self.name, values, self.features, self.decoder.scale), batches=batches, reduced=reduced)

    def draw(self, n_cells: int, rng: np.random.Generator) -> np.ndarray:
        """The positions of about `n_cells` random cells, with some of every batch; of all, if there are no more."""
        if self.n_cells <= n_cells:
            return np.arange(self.n_cells)
        groups = np.zeros(self.n_cells, np.int64) if self.batches is None else self.batches
        sizes = np.maximum(np.rint(np.bincount(groups) * (n_cells / self.n_cells)), _FEWEST_PER_BATCH)
        return np.flatnonzero(draw_from_each(groups, sizes, rng))


def probe(matrix: Any, place: str, cell_names: pd.Index) -> csr_array:
    """Short runs of cells from all over a large matrix."""
    starts = np.linspace(0, matrix.shape[0] - _RUN_LENGTH, _PROBED_RUNS).astype(int).tolist()
    runs = [slice(start, start + _RUN_LENGTH) for start in starts]
    return stack_rows(as_csr(matrix[rows], place, cell_names[rows]) for rows in runs)


def _on_block(decoder: Decoder, work: Callable[[Assay, slice], Result], matrix: Any, rows: slice) -> Result:
    return work(decoder.block(matrix, rows), rows)


def _picked(positions: np.ndarray, block: Assay, rows: slice) -> csr_array:
    first, last = np.searchsorted(positions, [rows.start, rows.stop])
    return block.values[positions[first:last] - rows.start]
