"""Carry expression from the RNA cells to the ATAC cells that lie near them."""

import numpy as np
from scipy.sparse import csr_array, vstack

from mubench._log import progress
from mubench._math.blocks import map_blocks, n_threads, row_blocks
from mubench._math.graph import neighbor_matrix
from mubench._math.neighbors import Metric, nearest
from mubench._math.sparse import matmul, reciprocal


def donor_weights(reference: np.ndarray, query: np.ndarray, *, k: int, metric: Metric) -> csr_array:
    """Query x reference weights on each cell's `k` nearest. They sum to 1, and the last is e^-2 times the first."""
    indices, distances = nearest(query, reference, k=k, metric=metric)
    gaps = distances - distances[:, :1]
    weights = np.exp(-2 * gaps * reciprocal(gaps[:, -1:]))
    return neighbor_matrix(indices, weights / weights.sum(axis=1, keepdims=True), len(reference))


def weighted_means(weights: csr_array, values: csr_array) -> csr_array:
    """`weights @ values`, a block of cells at a time, from the donors of that block alone."""

    def block(rows: slice) -> csr_array:
        part = weights[rows]
        donors = np.unique(part.indices)
        return csr_array(matmul(part[:, donors], values[donors].toarray()))

    blocks = row_blocks(weights.shape[0], values.shape[1] * int(np.diff(weights.indptr).max()), 2**24)
    rounds = progress(row_blocks(len(blocks), 1, 4 * n_threads()), "imputing")
    return vstack([part for some in rounds for part in map_blocks(block, blocks[some])], format="csr")
