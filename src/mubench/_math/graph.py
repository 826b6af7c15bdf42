"""Weighted graphs from neighbour lists."""

import numpy as np
from scipy.sparse import csr_array

from mubench._math.neighbors import Neighbors


def neighbor_matrix(indices: np.ndarray, values: np.ndarray, n_columns: int) -> csr_array:
    """A sparse matrix that holds `values` at each row's neighbours."""
    n_rows, k = indices.shape
    indptr = (np.arange(n_rows + 1) * k).astype(np.int32 if n_rows * k < 2**31 else np.int64)
    return csr_array((values.astype(np.float32).ravel(), indices.flatten(), indptr), shape=(n_rows, n_columns))


def memberships(distances: np.ndarray, total: float) -> np.ndarray:
    """UMAP's edge strengths `exp(-(d - nearest) / sigma)`, with each row's sigma set so that they sum to `total`."""
    closest = np.where(distances > 0, distances, np.inf).min(axis=1, keepdims=True)
    gaps = np.maximum(distances - closest, 0).astype(np.float32)
    typical = np.maximum(distances.mean(axis=1, keepdims=True), 1e-12).astype(np.float32)
    low, high = np.log(1e-3 * typical), np.log(1e3 * typical)
    for _ in range(20):
        middle = (low + high) / 2
        too_wide = np.exp(-gaps * np.exp(-middle)).sum(axis=1, keepdims=True) > total
        low, high = np.where(too_wide, low, middle), np.where(too_wide, middle, high)
    return np.exp(-gaps * np.exp(-(low + high) / 2))


def fuzzy_union(directed: csr_array) -> csr_array:
    """Make a graph symmetric: an edge's weight is the chance that either direction holds."""
    return csr_array(directed + directed.T - directed * directed.T)


def fuzzy_graph(neighbors: Neighbors) -> csr_array:
    """The connectivities of UMAP and scanpy. Their `n_neighbors` counts the cell itself; these lists do not."""
    n_cells, k = neighbors.indices.shape
    return fuzzy_union(neighbor_matrix(neighbors.indices, memberships(neighbors.distances, np.log2(k + 1)), n_cells))
