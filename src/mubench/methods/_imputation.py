"""Carry expression from the RNA cells to the other modality's cells that lie near them."""

import numba
import numpy as np
from scipy.sparse import csr_array

from mubench._log import progress
from mubench._math.blocks import map_blocks, row_blocks
from mubench._math.graph import neighbor_matrix
from mubench._math.neighbors import Metric, nearest
from mubench._math.sparse import reciprocal

_DONORS_PER_SEARCH = 2**23
_ENTRIES_PER_BLOCK = 2**22


def fading_weights(distances: np.ndarray) -> np.ndarray:
    """Weights for each row of rising distances. They sum to 1, and the last is e^-2 times the first."""
    gaps = distances - distances[:, :1]
    weights = np.exp(gaps * (-2 * reciprocal(gaps[:, -1:])).astype(np.float32))
    return weights / weights.sum(axis=1, keepdims=True)


def donor_weights(reference: np.ndarray, query: np.ndarray, *, k: int, metric: Metric) -> csr_array:
    """Query x reference weights on each cell's `k` nearest."""
    indices, distances = nearest(query, reference, k=k, metric=metric)
    return neighbor_matrix(indices, fading_weights(distances), len(reference))


def donor_means(reference: np.ndarray, query: np.ndarray, values: csr_array, *, k: int, metric: Metric) -> csr_array:
    """Each query cell's weighted mean of its donors' `values`. Beside the result, only a block of cells is held."""
    n_genes = values.shape[1]
    # Room for a full result, of which the system provides only the pages that are written.
    data, columns = np.empty(len(query) * n_genes, np.float32), np.empty(len(query) * n_genes, np.int32)
    indptr = np.zeros(len(query) + 1, np.int64)
    with progress(None, "imputing", total=len(query)) as bar:
        for cells in row_blocks(len(query), k, _DONORS_PER_SEARCH):
            indices, distances = nearest(query[cells], reference, k=k, metric=metric)
            for rows in row_blocks(len(indices), max(n_genes, k), _ENTRIES_PER_BLOCK):
                means = _means(indices[rows], fading_weights(distances[rows]), values)
                _append(means, data, columns, indptr[cells.start + rows.start :])
                bar.update(len(means))
    for array in (data, columns):
        array.resize(indptr[-1], refcheck=False)
    return csr_array((data, columns, indptr.astype(np.int32) if indptr[-1] < 2**31 else indptr), (len(query), n_genes))


def _means(donors: np.ndarray, weights: np.ndarray, values: csr_array) -> np.ndarray:
    means = np.zeros((len(donors), values.shape[1]), np.float32)
    map_blocks(
        lambda rows: _add_rows(donors[rows], weights[rows], values.indptr, values.indices, values.data, means[rows]),
        row_blocks(len(donors), 1, 256),
    )
    return means


@numba.njit(cache=True, nogil=True)
def _add_rows(
    donors: np.ndarray, weights: np.ndarray, indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, out: np.ndarray
) -> None:
    for cell in range(len(donors)):
        for slot in range(donors.shape[1]):
            donor, weight = donors[cell, slot], weights[cell, slot]
            for entry in range(np.uint64(indptr[donor]), np.uint64(indptr[donor + 1])):
                out[cell, np.uint64(indices[entry])] += weight * data[entry]


@numba.njit(cache=True, nogil=True)
def _append(dense: np.ndarray, data: np.ndarray, columns: np.ndarray, indptr: np.ndarray) -> None:
    """Write rows into a CSR matrix's arrays, starting at `indptr[0]`."""
    end = indptr[0]
    for row in range(len(dense)):
        for column in range(dense.shape[1]):
            if dense[row, column] != 0:
                data[end], columns[end] = dense[row, column], column
                end += 1
        indptr[row + 1] = end
