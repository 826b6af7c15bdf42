"""Bring any matrix to one sparse form, and tell counts from normalised values."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

from mubench._access.rows import in_memory
from mubench._log import examples
from mubench._math.blocks import row_blocks
from mubench._math.sparse import reciprocal, row_sums, scale, with_data
from mubench.methods._assay import Scale

_LARGEST_LOG = 20  # log1p of any real expression value is smaller
_TELLING_ENTRIES = 30  # fewer logarithms may all be whole by chance
_BYTES_PER_ENTRY = 12  # an index, a value, and the value as it was read


def as_csr(matrix: Any, place: str, cell_names: pd.Index) -> csr_array:
    """Any matrix as a canonical CSR array of finite float32. It may share memory with the input, which is unchanged."""
    matrix = in_memory(matrix)
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"{place} holds {matrix.dtype} values, not numbers. Convert it with `.astype('float32')`.")
    with np.errstate(over="ignore"):  # reported below, as infinity
        rows = csr_array(matrix if issparse(matrix) else matrix.astype(np.float32, copy=False))
        index_type = np.int32 if rows.nnz < 2**31 else np.int64
        indices, indptr = (index.astype(index_type, copy=False) for index in (rows.indices, rows.indptr))
        values = csr_array((rows.data.astype(np.float32, copy=False), indices, indptr), shape=rows.shape)
    if values.nnz and values.indices.view(f"u{values.indices.itemsize}").max() >= values.shape[1]:  # kernels trust them
        raise ValueError(
            f"{place} has entries outside its {values.shape[1]} columns, as when a sparse matrix is exported with "
            "indices that count from 1. Export it again."
        )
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


def off_scale(values: csr_array, scale: Scale) -> np.ndarray:
    """Which cells are plainly not on this scale."""
    if scale == "signed" or (scale == "counts" and classify(values) == "counts"):
        return np.zeros(values.shape[0], bool)
    negative = row_sums(with_data(values, values.data < 0)) > 0
    if scale == "linear":
        return negative
    fractional = row_sums(with_data(values, values.data != np.rint(values.data))) > 0
    return negative | (fractional if scale == "counts" else ~fractional & (np.diff(values.indptr) >= _TELLING_ENTRIES))


def check_fits(n_entries: float, place: str) -> None:
    """Refuse to read a matrix that the machine's memory cannot hold."""
    import psutil

    if (needed := n_entries * _BYTES_PER_ENTRY) > (memory := psutil.virtual_memory().total):
        raise ValueError(
            f"This step reads all of {place}, which needs about {needed / 1e9:,.0f} GB; the machine has "
            f"{memory / 1e9:,.0f} GB. Pass fewer cells. The default embedding and transfer need far less, if the "
            "counts are stored by row (CSR)."
        )


class Units(NamedTuple):
    """A scaling per cell, with a logarithm of this base or none.

    Nearly every cell has some feature that was seen once, so its smallest value is its unit.
    """

    log_base: float | None

    def counts(self, values: csr_array) -> csr_array:
        """The counts behind the values."""
        return with_data(values, np.rint(self._multiples(values)))

    def fit(self, values: csr_array) -> bool:
        """Whether undoing it gives whole numbers."""
        multiples = self._multiples(values)
        whole = np.rint(multiples)
        fractional = row_sums(with_data(values, np.abs(multiples - whole) > 0.02 + 1e-5 * whole)) > 0
        # Large float32 values all look whole.
        return bool(fractional.mean() <= 0.02 and (not len(whole) or np.median(whole[:100_000]) <= 100))

    def _multiples(self, values: csr_array) -> np.ndarray:
        if self.log_base is not None:
            values = with_data(values, np.expm1(values.data * np.float32(np.log(self.log_base))))
        filled = np.diff(values.indptr) > 0
        unit = np.zeros(len(filled))
        unit[filled] = np.minimum.reduceat(values.data, values.indptr[:-1][filled])
        return scale(values, rows=reciprocal(unit)).data


def find_units(values: csr_array) -> Units | None:
    """The normalisation whose undoing gives whole numbers, if there is one."""
    log_bases = [None] if values.data.max() > _LARGEST_LOG else [None, np.e, 2]
    return next((units for units in map(Units, log_bases) if units.fit(values[:200]) and units.fit(values)), None)
