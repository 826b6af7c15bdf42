"""Kernels for sparse x dense products that keep sixteen columns in vector registers.

numba vectorises only long inner loops, and ours have a few dozen steps. So the kernels name the vectors themselves, and
LLVM maps them to whatever registers the processor has. The dense arrays come from `padded`; no bounds are checked.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, models, register_model

_WIDTH = 16  # one cache line of float32
_VECTOR = ir.VectorType(ir.FloatType(), _WIDTH)


def padded_zeros(n_rows: int, n_columns: int) -> np.ndarray:
    """Zeros in float32, with the columns rounded up to whole vectors, each of which lies in one cache line."""
    width = -(-n_columns // _WIDTH) * _WIDTH
    memory = np.zeros(n_rows * width + _WIDTH, np.float32)
    start = -memory.ctypes.data % (4 * _WIDTH) // 4
    return memory[start : start + n_rows * width].reshape(n_rows, width)


def padded(dense: np.ndarray) -> np.ndarray:
    """A matrix in the layout of `padded_zeros`."""
    copy = padded_zeros(*dense.shape)
    copy[:, : dense.shape[1]] = dense
    return copy


@numba.njit(cache=True, nogil=True)
def gather(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, dense: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """Add these rows of `matrix @ dense` to `out`."""
    width = dense.shape[1]
    for row in range(start, stop):
        for column in range(0, width, _WIDTH):
            total = _load(out, row * width + column)
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):  # unsigned: no test for negatives
                total = _add_scaled(total, np.float32(data[entry]), _load(dense, indices[entry] * width + column))
            _store(out, row * width + column, total)


@numba.njit(cache=True, nogil=True)
def scatter(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, dense: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """Add these rows' part of `matrix.T @ dense` to `out`."""
    width = dense.shape[1]
    for row in range(start, stop):
        for column in range(0, width, _WIDTH):
            source = _load(dense, row * width + column)
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                target = indices[entry] * width + column
                _store(out, target, _add_scaled(_load(out, target), np.float32(data[entry]), source))


class _Lanes(numba.types.Type):
    """A vector, as a value inside a kernel."""


_LANES = _Lanes("mubench.lanes")
_MATRIX = numba.types.Array(numba.float32, 2, "C")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, matrix: Any, position: Any) -> Any:
    first = context.make_array(_MATRIX)(context, builder, matrix).data
    return builder.bitcast(builder.gep(first, [position]), _VECTOR.as_pointer())


@intrinsic
def _load(_typing: Any, matrix: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, *arguments), align=4)

    return _LANES(_MATRIX, numba.intp), emit


@intrinsic
def _store(_typing: Any, matrix: Any, position: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, *arguments[:2]), align=4)

    return numba.void(_MATRIX, numba.intp, _LANES), emit


@intrinsic
def _add_scaled(_typing: Any, total: Any, weight: Any, values: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        weights = _VECTOR(ir.Undefined)
        for lane in range(_WIDTH):
            weights = builder.insert_element(weights, arguments[1], ir.IntType(32)(lane))
        return builder.fadd(arguments[0], builder.fmul(weights, arguments[2]))

    return _LANES(_LANES, numba.float32, _LANES), emit
