"""Carry expression from the RNA cells to the ATAC cells that lie near them."""

import numpy as np
from scipy.sparse import csr_array, hstack

from mubench._log import progress
from mubench._math.blocks import row_blocks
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
    """`weights @ values`, a block of genes at a time, so that only the result is ever held whole."""
    by_gene, blocks = values.tocsc(), row_blocks(values.shape[1], max(weights.shape), 2**21)
    parts = [csr_array(matmul(weights, by_gene[:, genes].toarray("C"))) for genes in progress(blocks, "imputing")]
    return hstack(parts, format="csr")
