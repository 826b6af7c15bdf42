"""Bring any matrix to one sparse form, and tell counts from normalised values."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

from mubench._log import examples
from mubench._math.blocks import row_blocks
from mubench._math.sparse import reciprocal, row_sums, scale, with_data
from mubench.methods._assay import Scale

_LARGEST_LOG = 20  # log1p of any real expression value is smaller


def as_csr(matrix: Any, place: str, cell_names: pd.Index) -> csr_array:
    """Any matrix as a canonical CSR array of finite float32. It may share memory with the input, which is unchanged."""
    if hasattr(matrix, "to_memory"):
        matrix = matrix.to_memory()
    elif hasattr(matrix, "compute"):
        matrix = matrix.compute()
    if not issparse(matrix):
        matrix = np.asarray(matrix)
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"{place} holds {matrix.dtype} values, not numbers. Convert it with `.astype('float32')`.")
    with np.errstate(over="ignore"):  # reported below, as infinity
        rows = csr_array(matrix if issparse(matrix) else matrix.astype(np.float32, copy=False))
        index_type = np.int32 if rows.nnz < 2**31 else np.int64
        indices, indptr = (index.astype(index_type, copy=False) for index in (rows.indices, rows.indptr))
        values = csr_array((rows.data.astype(np.float32, copy=False), indices, indptr), shape=rows.shape)
    if not values.has_canonical_format or not values.data.all():
        values = values.copy()
        values.sum_duplicates()
        values.eliminate_zeros()
    if (bad := ~np.isfinite(row_sums(values))).any() or not np.isfinite(values.data.max(initial=0)):
        raise ValueError(
            f"{place} holds NaN or infinity in {bad.sum()} cells ({examples(cell_names[bad])}). "
            "Remove those cells, or pass `layer=` with raw counts."
        )
    return values


def classify(values: csr_array) -> Scale:
    """Tell what has been done to a matrix, from its values alone."""
    if values.data.min(initial=0) < 0:
        return "signed"
    if all(np.array_equal(values.data[part], np.rint(values.data[part])) for part in row_blocks(values.nnz, 1, 2**16)):
        return "counts"
    totals = row_sums(values)
    totals = totals[totals > 0]
    equal_totals = len(totals) > 1 and np.ptp(totals) < 0.01 * totals.mean()
    return "linear" if equal_totals or values.data.max() > _LARGEST_LOG else "log"


def recover_counts(values: csr_array) -> csr_array | None:
    """Undo a scaling per cell, with or without `log1p`, if that gives whole numbers; else None.

    Nearly every cell has some feature that was seen once, so its smallest value is its unit.
    """
    for log_base in (None, np.e, 2):
        if log_base is not None and values.data.max() > _LARGEST_LOG:
            break
        if _in_units(values[:200], log_base) is not None and (counts := _in_units(values, log_base)) is not None:
            return counts
    return None


def _in_units(values: csr_array, log_base: float | None) -> csr_array | None:
    linear = values if log_base is None else with_data(values, np.expm1(values.data * np.float32(np.log(log_base))))
    filled = np.diff(linear.indptr) > 0
    unit = np.zeros(len(filled))
    unit[filled] = np.minimum.reduceat(linear.data, linear.indptr[:-1][filled])
    counts = scale(linear, rows=reciprocal(unit))
    whole = np.rint(counts.data)
    fractional = row_sums(with_data(counts, np.abs(counts.data - whole) > 0.02 + 1e-5 * whole)) > 0
    if fractional.mean() > 0.02 or np.median(whole[:100_000]) > 100:  # large float32 values all look whole
        return None
    return with_data(counts, whole)
