"""Visit a matrix in row blocks, wherever it is kept: in memory, in HDF5, in Zarr or in Dask."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import h5py
import numpy as np
from anndata.abc import CSCDataset, CSRDataset
from anndata.io import sparse_dataset
from scipy.sparse import csr_array, issparse

from mubench._math.blocks import row_blocks
from mubench._math.workers import spread

Result = TypeVar("Result")

_DASK_WAVES = 20


def is_dask(matrix: Any) -> bool:
    """Whether it is a Dask array; this does not import Dask."""
    return hasattr(matrix, "__dask_graph__")


def is_in_memory(matrix: Any) -> bool:
    """Whether reading it costs nothing."""
    return issparse(matrix) or isinstance(matrix, np.ndarray)


def has_cheap_rows(matrix: Any) -> bool:
    """Whether some rows can be read without reading all."""
    return len(matrix.chunks[0]) > 1 if is_dask(matrix) else getattr(matrix, "format", "csr") == "csr"


def in_memory(matrix: Any) -> Any:
    """The whole matrix, as a NumPy or SciPy one."""
    if isinstance(matrix, CSRDataset | CSCDataset):
        return matrix.to_memory()
    if is_dask(matrix):
        matrix = matrix.compute()
    return matrix if issparse(matrix) else np.asarray(matrix)


def blocks_of(matrix: Any, row_size: int, block_size: int) -> list[slice]:
    """Row blocks of about `block_size` entries; for a Dask array, its own chunks."""
    if not is_dask(matrix):
        is_sparse = issparse(matrix) or isinstance(matrix, CSRDataset)
        return row_blocks(matrix.shape[0], row_size if is_sparse else matrix.shape[1], block_size)
    edges = np.cumsum([0, *matrix.chunks[0]]).tolist()
    return [slice(start, stop) for start, stop in zip(edges[:-1], edges[1:], strict=True) if stop > start]


def map_rows(matrix: Any, blocks: list[slice], work: Callable[[Any, slice], Result]) -> Iterator[Result]:
    """`work(matrix[rows], rows)` for each block, in order. A Dask client's workers read files for themselves."""
    if is_dask(matrix):
        return _map_dask(matrix, blocks, work)
    node = matrix.group if isinstance(matrix, CSRDataset) else matrix
    if is_in_memory(matrix) or (isinstance(node, h5py.HLObject) and node.file.mode != "r"):
        # A file that is open for writing is locked against other processes.
        return spread(partial(_on_pair, work), ((_rows_of(matrix, rows), rows) for rows in blocks))
    return spread(_Reader(matrix, work), blocks)


def _rows_of(matrix: Any, rows: slice) -> Any:
    """SciPy's slices copy, and silently drop entries that lie outside the matrix."""
    if not issparse(matrix):
        return matrix[rows]
    edges = matrix.indptr[rows.start : rows.stop + 1]
    entries = slice(edges[0], edges[-1])
    return csr_array(
        (matrix.data[entries], matrix.indices[entries], edges - edges[0]), (len(edges) - 1, matrix.shape[1])
    )


def _on_pair(work: Callable[[Any, slice], Result], pair: tuple[Any, slice]) -> Result:
    return work(*pair)


class _Reader:
    """Reads a block and works on it. It travels to another process as the place of its matrix."""

    def __init__(self, matrix: Any, work: Callable[[Any, slice], Any]) -> None:
        self.matrix, self.work = matrix, work

    def __call__(self, rows: slice) -> Any:
        return self.work(self.matrix[rows], rows)

    def __reduce__(self) -> tuple[Any, ...]:
        is_sparse = isinstance(self.matrix, CSRDataset)
        node = self.matrix.group if is_sparse else self.matrix
        if isinstance(node, h5py.HLObject):
            node = (str(Path(node.file.filename).resolve()), node.name)
        return _reopen, (node, is_sparse, self.work)


def _reopen(node: Any, is_sparse: bool, work: Callable[[Any, slice], Any]) -> _Reader:
    if isinstance(node, tuple):
        node = h5py.File(node[0], "r")[node[1]]
    return _Reader(sparse_dataset(node) if is_sparse else node, work)


def _map_dask(matrix: Any, blocks: list[slice], work: Callable[[Any, slice], Result]) -> Iterator[Result]:
    """Dask runs the blocks where their chunks are. They go in a few waves, so that progress shows."""
    import dask

    task = dask.delayed(work, traverse=False)
    for wave in row_blocks(len(blocks), 1, max(len(blocks) // _DASK_WAVES, 32)):
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
            results = dask.compute(*(task(matrix[rows], rows) for rows in blocks[wave]))
        yield from results
