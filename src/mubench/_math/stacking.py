"""Join row blocks of a sparse matrix as they arrive."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array


def stack_rows(blocks: Iterable[csr_array]) -> csr_array:
    """`vstack` of one or more blocks, as float32. The result grows in place, so its entries are never held twice."""
    data, indices, sizes = np.empty(0, np.float32), np.empty(0, np.int32), []
    for block in blocks:
        for whole, part in (data, block.data), (indices, block.indices):
            whole.resize((start := len(whole)) + block.nnz, refcheck=False)
            whole[start:] = part[: block.nnz]
        sizes.append(np.diff(block.indptr))
    indptr = np.cumsum(np.concatenate([[0], *sizes]), dtype=np.int32 if len(data) < 2**31 else np.int64)
    return csr_array((data, indices, indptr), shape=(len(indptr) - 1, block.shape[1]))


def sorted_product(left: csr_array, right: csr_array) -> csr_array:
    """`left @ right` with sorted indices. Transposing twice takes linear time, unlike sorting each row."""
    return (left @ right).tocsc().tocsr()
