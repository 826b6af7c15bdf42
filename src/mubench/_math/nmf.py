"""Non-negative factorisations of sparse matrices, by coordinate descent on small Gram matrices."""

from collections.abc import Sequence
from typing import NamedTuple

import numba
import numpy as np
from scipy.sparse import csr_array

from mubench._log import progress
from mubench._math.blocks import map_blocks, row_blocks
from mubench._math.sparse import column_moments, matmul, reciprocal, rmatmul, row_sums, scale, with_data

_PASSES = 3  # more buy less than another sweep does
_TINY = np.float32(1e-12)  # multiplicative updates never leave 0, and subnormal floats are slow


class Factorisation(NamedTuple):
    """Matrix `d` is about `cells[d] @ (shared + private[d]).T`."""

    cells: list[np.ndarray]
    shared: np.ndarray
    private: list[np.ndarray]
    objective: np.ndarray
    """Its value after each sweep."""


class CoupledFactorisation(NamedTuple):
    """Openness is about `atac @ peaks.T` and expression about `rna @ genes.T`, where `genes = regulation @ peaks`."""

    atac: np.ndarray
    rna: np.ndarray
    peaks: np.ndarray
    genes: np.ndarray
    regulation: csr_array


def descend(factor: np.ndarray, gram: np.ndarray, target: np.ndarray) -> None:
    """Lower `f @ gram @ f - 2 * f @ t` over non-negative `f`, for each row `f` of a float32 factor, in place.

    To fit `x ≈ factor @ other.T`, `gram` is `other.T @ other` and `target` is `x @ other`.
    """
    gram = np.ascontiguousarray(gram, np.float32)

    def update(rows: slice) -> None:
        _descend(factor[rows], gram, (factor[rows] @ gram - target[rows]).astype(np.float32, copy=False))

    map_blocks(update, row_blocks(len(factor), gram.size, 2**22))


def nmf(matrix: csr_array, k: int, rng: np.random.Generator, *, sweeps: int) -> tuple[np.ndarray, np.ndarray]:
    """Non-negative `cells` and `features` with `matrix ≈ cells @ features.T`, from a random start."""
    cells, features = np.zeros((matrix.shape[0], k), np.float32), _start(matrix, k, rng)
    for _ in progress(range(sweeps), "NMF"):
        descend(cells, features.T @ features, matmul(matrix, features))
        descend(features, cells.T @ cells, rmatmul(matrix, cells))
    return cells, features


def integrative_nmf(
    matrices: Sequence[csr_array], k: int, rng: np.random.Generator, *, penalty: float, sweeps: int
) -> Factorisation:
    """Minimise the sum over matrices of `|x - h @ (w + v).T|² + penalty * |h @ v.T|²`, with `w` common to all."""
    shared = _start(matrices[0], k, rng)
    private = [np.zeros_like(shared) for _ in matrices]
    cells = [np.zeros((x.shape[0], k), np.float32) for x in matrices]
    total, objective = sum(row_sums(x, 2).sum() for x in matrices), []

    def loading_gram(v: np.ndarray) -> np.ndarray:
        whole = shared + v
        return whole.T @ whole + penalty * (v.T @ v)

    for _ in progress(range(sweeps), "iNMF"):
        fits = []
        for x, h, v in zip(matrices, cells, private, strict=True):
            descend(h, loading_gram(v), matmul(x, shared + v))
            gram, product = h.T @ h, rmatmul(x, h)
            descend(v, (1 + penalty) * gram, product - shared @ gram)
            fits.append((v, gram, product))
        target = np.sum([product - v @ gram for v, gram, product in fits], axis=0)
        descend(shared, np.sum([gram for _, gram, _ in fits], axis=0), target)
        objective.append(total + sum(_dot(g, loading_gram(v)) - 2 * _dot(p, shared + v) for v, g, p in fits))
    return Factorisation(cells, shared, private, np.array(objective))


def coupled_nmf(
    openness: csr_array,
    expression: csr_array,
    links: csr_array,
    k: int,
    rng: np.random.Generator,
    *,
    weight: float,
    sweeps: int,
) -> CoupledFactorisation:
    """Minimise the squared error of the openness plus `weight` times that of the expression.

    The regulatory matrix starts at `links`, genes x peaks, and has no other entries.
    """
    rna, genes = nmf(expression, k, rng, sweeps=30)
    size = np.linalg.norm(rna, axis=0) + _TINY
    rna, genes = rna / size, genes * size
    peaks = _peak_start(openness, genes, links)
    regulation = scale(links, rows=genes.sum(axis=1) * reciprocal(matmul(links, peaks).sum(axis=1)))
    atac, genes = np.zeros((openness.shape[0], k), np.float32), matmul(regulation, peaks)
    for _ in progress(range(sweeps), "CoupledNMF"):
        descend(atac, peaks.T @ peaks, matmul(openness, peaks))
        gram, product = rna.T @ rna, rmatmul(expression, rna)
        wanted = rmatmul(openness, atac) + weight * rmatmul(regulation, product)
        fitted = peaks @ (atac.T @ atac) + weight * rmatmul(regulation, genes @ gram)
        peaks = np.maximum(peaks * wanted / (fitted + _TINY), _TINY)
        wanted, fitted = (_at_entries(regulation, x, peaks) for x in (product, matmul(regulation, peaks) @ gram))
        regulation = with_data(regulation, np.maximum(regulation.data * wanted / (fitted + _TINY), _TINY))
        genes = matmul(regulation, peaks)
        descend(rna, genes.T @ genes, matmul(expression, genes))
    return CoupledFactorisation(atac, rna, peaks, genes, regulation)


def _peak_start(openness: csr_array, genes: np.ndarray, links: csr_array) -> np.ndarray:
    """Share out each peak's signal among the factors that its genes prefer; evenly, if it has none."""
    preference = rmatmul(links, genes / np.sqrt(genes.sum(axis=1, keepdims=True) + _TINY))
    preference = preference / (preference.mean(axis=0) + _TINY) + np.float32(0.01)
    signal = column_moments(openness)[0] * np.sqrt(openness.shape[0])
    return preference * (signal / preference.sum(axis=1)).astype(np.float32)[:, None]


def _at_entries(pattern: csr_array, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right.T` at the stored entries of `pattern`."""
    rows = np.repeat(np.arange(pattern.shape[0]), np.diff(pattern.indptr))
    parts = row_blocks(pattern.nnz, left.shape[1], 2**17)
    return np.concatenate([np.einsum("ij,ij->i", left[rows[part]], right[pattern.indices[part]]) for part in parts])


def _dot(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.einsum("ij,ij->", a, b, dtype=np.float64))


def _start(matrix: csr_array, k: int, rng: np.random.Generator) -> np.ndarray:
    """Random loadings. The power makes the factors differ from the start, so that fewer of them die."""
    return rng.random((matrix.shape[1], k), np.float32) ** 4


@numba.njit(cache=True, nogil=True, fastmath=True)
def _descend(factor: np.ndarray, gram: np.ndarray, gradient: np.ndarray) -> None:
    k = len(gram)
    inverse = np.zeros(k, np.float32)
    for j in range(k):
        if gram[j, j] > 1e-30:
            inverse[j] = 1 / gram[j, j]
    for row in range(len(factor)):
        values, slope = factor[row], gradient[row]
        for _ in range(_PASSES):
            for j in range(k):
                step = max(-slope[j] * inverse[j], -values[j])
                if step != 0:
                    values[j] += step
                    for other in range(k):
                        slope[other] += step * gram[j, other]
