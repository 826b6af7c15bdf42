"""The truncated singular value decomposition, of a matrix or of anything that multiplies like one."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, issparse

from mubench._math.blocks import serial_blas
from mubench._math.sparse import matmul, rmatmul


@dataclass(frozen=True)
class Operator:
    """A matrix known by its products with two-dimensional arrays."""

    shape: tuple[int, int]
    times: Callable[[np.ndarray], np.ndarray]
    transposed_times: Callable[[np.ndarray], np.ndarray]

    @property
    def T(self) -> "Operator":
        """The transpose."""
        return Operator(self.shape[::-1], self.transposed_times, self.times)

    def __matmul__(self, dense: np.ndarray) -> np.ndarray:
        return self.times(dense)

    def then(self, right: "Operator") -> "Operator":
        """The product with `right`, never formed."""
        return Operator((self.shape[0], right.shape[1]), lambda x: self @ (right @ x), lambda x: right.T @ (self.T @ x))


def as_operator(matrix: csr_array | np.ndarray, centre: np.ndarray | None = None) -> Operator:
    """A sparse or dense matrix, less the row `centre` from each of its rows, without making it dense."""
    if issparse(matrix):
        plain = Operator(matrix.shape, lambda x: matmul(matrix, x), lambda x: rmatmul(matrix, x))
    else:
        plain = Operator(matrix.shape, lambda x: matrix @ x, lambda x: matrix.T @ x)
    if centre is None:
        return plain
    row = centre.astype(np.float32)
    return Operator(
        plain.shape,
        lambda x: plain @ x - (row @ x).astype(np.float32),
        lambda x: plain.T @ x - np.outer(row, x.sum(axis=0, dtype=np.float64).astype(np.float32)),
    )


def truncated_svd(
    matrix: csr_array | np.ndarray | Operator,
    k: int,
    rng: np.random.Generator,
    *,
    oversampling: float = 6,
    close_values: bool = False,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `k` leading singular triplets `u, s, v`, with `matrix ≈ u * s @ v.T`; fewer if the matrix is smaller.

    Block Lanczos on the shorter side builds a basis of `oversampling * k` vectors; a matrix that short is solved
    exactly. Products are in float32, so values below a thousandth of the largest are imprecise. With
    `close_values`, it takes more and narrower steps, which are slower but tell nearly equal values apart.
    """
    operator = matrix if isinstance(matrix, Operator) else as_operator(matrix)
    if operator.shape[0] > operator.shape[1]:
        v, s, u = truncated_svd(
            matrix.T if isinstance(matrix, np.ndarray) else operator.T,
            k,
            rng,
            oversampling=oversampling,
            close_values=close_values,
        )
        return u, s, v
    size = operator.shape[0]
    width = 32 if k > 16 and not close_values else 16
    n_blocks = max(int(np.ceil(oversampling * k / width)), 7)
    if size <= width * (n_blocks + 1):
        basis = np.eye(size, dtype=np.float32)
        gram = np.hstack([operator @ (operator.T @ basis[:, i : i + 64]) for i in range(0, size, 64)])
    else:
        with nullcontext() if isinstance(matrix, np.ndarray) else serial_blas():
            basis, gram = _lanczos(operator, width, n_blocks, rng)
    vectors = np.linalg.eigh(gram.astype(np.float64), UPLO="U")[1][:, ::-1][:, :k]
    u = basis @ vectors.astype(np.float32)
    u *= np.sign(u[np.abs(u).argmax(axis=0), np.arange(u.shape[1])])
    v = operator.T @ u
    s = np.sqrt(np.einsum("ij,ij->j", v, v, dtype=np.float64))
    return u, s, v / np.where(s > 0, s, 1).astype(np.float32)


def _lanczos(operator: Operator, width: int, n_blocks: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An orthonormal Krylov basis of `A A'`, and the upper triangle of that operator in the basis."""
    size = operator.shape[0]
    basis = np.empty((size, width * n_blocks), np.float32, order="F")
    gram = np.zeros((width * n_blocks, width * n_blocks))
    noise = rng.standard_normal((size, width), np.float32)
    block = noise
    for start in range(0, width * n_blocks, width):
        known = basis[:, :start]
        for _ in range(2):  # once is not enough in float32
            block = _orthonormal(block - known @ (known.T @ block))
        basis[:, start : start + width] = block
        block = np.asarray(operator @ (operator.T @ block), np.float32)
        gram[: start + width, start : start + width] = basis[:, : start + width].T @ block
        # A trace of noise supplies new directions once those of a low-rank matrix are used up.
        block = block + np.roll(noise, start + 1, axis=0) * np.float32(1e-6 * np.abs(block).mean() + 1e-20)
    return basis, gram


def _orthonormal(block: np.ndarray) -> np.ndarray:
    wide = block.astype(np.float64)
    values, vectors = np.linalg.eigh(wide.T @ wide)
    return (wide @ (vectors / np.sqrt(np.maximum(values, 1e-14 * values[-1])))).astype(np.float32)
