"""Products, scalings and moments of sparse matrices. All take CSR arrays of float32."""

import numba
import numpy as np
from scipy.sparse import csr_array

from mubench._math.blocks import map_blocks
from mubench._math.lanes import gather, padded, padded_zeros, scatter

_ENTRIES_PER_BLOCK = 400_000
_MOST_BLOCKS = 4  # each block of a transposed product holds a result of its own


def matmul(matrix: csr_array, dense: np.ndarray) -> np.ndarray:
    """`matrix @ dense` for a two-dimensional `dense`, in float32."""
    factor, out = _checked(dense, matrix.shape[1]), padded_zeros(matrix.shape[0], dense.shape[1])
    map_blocks(
        lambda rows: gather(matrix.indptr, matrix.indices, matrix.data, factor, out, rows.start, rows.stop),
        _blocks(matrix),
    )
    return np.ascontiguousarray(out[:, : dense.shape[1]])


def rmatmul(matrix: csr_array, dense: np.ndarray) -> np.ndarray:
    """`matrix.T @ dense` for a two-dimensional `dense`, in float32."""
    factor = _checked(dense, matrix.shape[0])

    def partial(rows: slice) -> np.ndarray:
        out = padded_zeros(matrix.shape[1], dense.shape[1])
        scatter(matrix.indptr, matrix.indices, matrix.data, factor, out, rows.start, rows.stop)
        return out

    total, *others = map_blocks(partial, _blocks(matrix))
    for other in others:
        total += other
    return np.ascontiguousarray(total[:, : dense.shape[1]])


def with_data(matrix: csr_array, data: np.ndarray) -> csr_array:
    """The same entries with other values. The index arrays are shared, so do not restructure the result in place."""
    return csr_array((data.astype(np.float32, copy=False), matrix.indices, matrix.indptr), shape=matrix.shape)


def scale(
    matrix: csr_array, *, rows: np.ndarray | None = None, columns: np.ndarray | None = None, overwrite: bool = False
) -> csr_array:
    """Multiply each row and each column by its factor; with `overwrite`, in the memory of a matrix that you own."""
    row_factors, column_factors = (
        np.ones(size, np.float32) if factors is None else np.asarray(factors, np.float32).reshape(size)
        for factors, size in zip((rows, columns), matrix.shape, strict=True)
    )
    out = matrix.data if overwrite else np.empty(len(matrix.data), np.float32)
    _scale(matrix.indptr, matrix.indices, matrix.data, row_factors, column_factors, out)
    return with_data(matrix, out)


def log1p(matrix: csr_array, *, overwrite: bool = False) -> csr_array:
    """`log(1 + x)` to within 1e-7. Without AVX-512, NumPy's `log1p` is many times slower than its `log`."""
    data = np.add(matrix.data, np.float32(1), out=matrix.data if overwrite else None)
    return with_data(matrix, np.log(data, out=data))


def row_sums(matrix: csr_array, power: int = 1) -> np.ndarray:
    """Each row's sum of values (`power=1`) or of squares (`power=2`), in float64."""
    return _row_sums(matrix.indptr, matrix.data, power == 2)


def column_counts(matrix: csr_array) -> np.ndarray:
    """The number of stored entries in each column."""
    return _column_sums(matrix.indptr, matrix.indices, matrix.data, np.ones(matrix.shape[0]), matrix.shape[1])[:, 0]


def column_moments(matrix: csr_array, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation (over n), under optional row weights, in float64."""
    weights = np.ones(matrix.shape[0]) if weights is None else np.asarray(weights, np.float64)
    sums = _column_sums(matrix.indptr, matrix.indices, matrix.data, weights / weights.sum(), matrix.shape[1])
    mean, square = sums[:, 1], sums[:, 2]
    variance = square - mean**2
    return mean, np.sqrt(np.where(variance > 1e-10 * square, variance, 0))  # a constant column gets exactly 0


def reciprocal(values: np.ndarray) -> np.ndarray:
    """`1 / values`, and 0 where a value is 0, so that empty cells and features stay empty."""
    return np.divide(1.0, values, out=np.zeros(np.shape(values)), where=values != 0)


def _checked(dense: np.ndarray, n_rows: int) -> np.ndarray:
    if dense.ndim != 2 or len(dense) != n_rows:  # the kernels check no bounds
        raise ValueError(f"Expected a matrix of {n_rows} rows, got shape {dense.shape}.")
    return padded(dense)


def _blocks(matrix: csr_array) -> list[slice]:
    # Independent of the number of threads, so that sums round alike on every machine.
    n_blocks = _MOST_BLOCKS if matrix.nnz > 20 * _ENTRIES_PER_BLOCK else 2 if matrix.nnz > _ENTRIES_PER_BLOCK else 1
    cuts = np.searchsorted(matrix.indptr, np.linspace(0, matrix.nnz, n_blocks + 1)[1:-1].astype(matrix.indptr.dtype))
    edges = [0, *cuts.tolist(), matrix.shape[0]]
    return [slice(start, stop) for start, stop in zip(edges[:-1], edges[1:], strict=True)]


@numba.njit(cache=True, nogil=True)
def _scale(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(rows)):
        factor = rows[row]
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):  # unsigned: no test for negatives
            out[entry] = data[entry] * factor * columns[np.uint64(indices[entry])]


@numba.njit(cache=True, nogil=True, fastmath=True)
def _row_sums(indptr: np.ndarray, data: np.ndarray, squared: bool) -> np.ndarray:
    out = np.zeros(len(indptr) - 1)
    for row in range(len(out)):
        total, squares, values = 0.0, 0.0, data[indptr[row] : indptr[row + 1]]
        for entry in range(len(values)):  # in this form the loop vectorises
            total += np.float64(values[entry])
            squares += np.float64(values[entry]) * np.float64(values[entry])
        out[row] = squares if squared else total
    return out


@numba.njit(cache=True, nogil=True)
def _column_sums(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, weights: np.ndarray, n_columns: int
) -> np.ndarray:
    out = np.zeros((n_columns, 3))
    for row in range(len(weights)):
        weight = weights[row]
        for entry in range(indptr[row], indptr[row + 1]):
            column, value = indices[entry], np.float64(data[entry])
            out[column, 0] += weight
            out[column, 1] += weight * value
            out[column, 2] += weight * value * value
    return out
