"""Spectral embeddings: of cosine affinities that are never formed (Zhang et al. 2024), and of a sparse graph."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from mubench._math.sparse import column_counts, matmul, reciprocal, rmatmul, row_sums, scale
from mubench._math.svd import Operator, as_operator, truncated_svd

_OVERSAMPLING = 12  # the last eigenvalues lie close together
_LOWEST_DEGREE = 0.5  # a cell that resembles no other would get an eigenvector to itself
_SAMPLED_CELLS = 2000
_DIFFUSION_STEPS = 6


def unit_profiles(values: csr_array, *, by_rarity: bool = True) -> csr_array:
    """Non-negative rows at length 1, after weighting each feature by the log of how rare it is."""
    if by_rarity and np.ptp(detected := column_counts(values)) > 0:
        n_cells = values.shape[0]
        values = scale(values, columns=np.log(n_cells / np.clip(detected, 1, n_cells - 1)))
    return scale(values, rows=reciprocal(np.sqrt(row_sums(values, 2))))


def affinity_norms(views: Sequence[csr_array], rng: np.random.Generator) -> np.ndarray:
    """The Frobenius norm of each view's affinities between different cells, among a sample of the cells."""
    cells = np.sort(rng.permutation(views[0].shape[0])[:_SAMPLED_CELLS])
    # |A|² is the mean of |A p|² over random signs p. The first probe takes out the constant, which holds most of it.
    signs = rng.choice([-1.0, 1.0], (len(cells), 31))
    probes = np.column_stack([np.full(len(cells), len(cells) ** -0.5), (signs - signs.mean(axis=0)) / np.sqrt(31)])
    return np.array([np.linalg.norm(_affinities_times(view[cells], probes)) for view in views])


def spectral(
    views: Sequence[csr_array], shares: np.ndarray, k: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The leading eigenvectors, times the roots of their eigenvalues, and those; at most `k`, all positive.

    They belong to the degree-normalised mixture, in `shares` that sum to 1, of the views' cosine affinities. Each view
    is a result of `unit_profiles`.
    """
    n_cells = views[0].shape[0]
    ones = np.ones((n_cells, 1), np.float32)
    inverse = 1 / np.maximum(shares @ [_affinities_times(view, ones)[:, 0] for view in views], _LOWEST_DEGREE)
    diagonal = inverse * (shares @ [row_sums(view, 2) for view in views])
    # The affinities are YY' less a diagonal. Plus a constant on the diagonal, they are the Gram matrix of [Y, slack].
    shift = diagonal.max()
    slack = np.sqrt(shift - diagonal).astype(np.float32)[:, None]
    blocks = [scale(view, rows=np.sqrt(share * inverse)) for view, share in zip(views, shares, strict=True)]
    ends = np.cumsum([block.shape[1] for block in blocks])

    def times(x: np.ndarray) -> np.ndarray:
        *parts, own = np.split(x, ends)
        return sum(map(matmul, blocks, parts), slack * own)

    def transposed_times(x: np.ndarray) -> np.ndarray:
        return np.vstack([*(rmatmul(block, x) for block in blocks), slack * x])

    factor = Operator((n_cells, ends[-1] + n_cells), times, transposed_times)
    vectors, roots, _ = truncated_svd(factor, k, rng, oversampling=_OVERSAMPLING, close_values=True)
    values = roots**2 - shift
    if not (kept := values > 1e-6).any():
        raise ValueError("No two cells have a feature in common, so there is nothing to embed. Keep more features.")
    return vectors[:, kept] * np.sqrt(values[kept], dtype=np.float32), values[kept]


def graph_eigenvectors(graph: csr_array, k: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The `k` smoothest non-trivial eigenvectors of a symmetric graph's normalised Laplacian, of length 1.

    Also gives the share of each that outlasts a few steps of a lazy random walk.
    """
    roots = np.sqrt(row_sums(graph))
    adjacency = as_operator(scale(graph, rows=reciprocal(roots), columns=reciprocal(roots)))
    trivial = (roots / np.linalg.norm(roots)).astype(np.float32)[:, None]

    def walk(x: np.ndarray) -> np.ndarray:
        x = x - trivial * (trivial.T @ x)
        for _ in range(_DIFFUSION_STEPS):  # this spreads the eigenvalues, which crowd near 1
            x = (x + adjacency @ x) / 2
        return x

    vectors, lasting, _ = truncated_svd(Operator(graph.shape, walk, walk), min(k, len(roots) - 1), rng)
    return vectors, lasting.astype(np.float32)


def _affinities_times(view: csr_array, x: np.ndarray) -> np.ndarray:
    return matmul(view, rmatmul(view, x)) - row_sums(view, 2)[:, None] * x
