"""Wilcoxon's rank-sum test of every group against the rest, from a sparse matrix's stored entries alone."""

import numba
import numpy as np
from scipy.sparse import csr_array

from mubench._math.blocks import map_blocks, row_blocks
from mubench._math.sparse import reciprocal


def rank_sum_scores(values: csr_array, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Groups x features z-scores of non-negative values, corrected for ties; 0 where nothing can be compared."""
    n_cells, n_features = values.shape
    columns, sizes = values.tocsc(), np.bincount(groups, minlength=n_groups).astype(np.float64)
    excess, ties = np.zeros((n_features, n_groups)), np.zeros(n_features)
    map_blocks(
        lambda part: _rank(
            columns.indptr, columns.indices, columns.data, groups, sizes, excess, ties, part.start, part.stop
        ),
        row_blocks(n_features, 1, 512),
    )
    spread = np.maximum(n_cells + 1 - ties / max(n_cells * (n_cells - 1), 1), 0) / 12
    return excess.T * reciprocal(np.sqrt(np.outer(sizes * (n_cells - sizes), spread)))


@numba.njit(cache=True, nogil=True)
def _rank(
    indptr: np.ndarray,
    cells: np.ndarray,
    data: np.ndarray,
    groups: np.ndarray,
    sizes: np.ndarray,
    excess: np.ndarray,
    ties: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Each group's rank sum less its expectation. Every cell starts as a zero, and stored ones add what they gain."""
    for feature in range(start, stop):
        stored, owners = data[indptr[feature] : indptr[feature + 1]], cells[indptr[feature] : indptr[feature + 1]]
        order, n_zeros = np.argsort(stored), float(len(groups) - len(stored))
        for group in range(len(sizes)):
            excess[feature, group] = -sizes[group] * len(stored) / 2
        ties[feature], first = n_zeros**3 - n_zeros, 0
        while first < len(order):
            last = first + 1
            while last < len(order) and stored[order[last]] == stored[order[first]]:
                last += 1
            for entry in range(first, last):
                excess[feature, groups[owners[order[entry]]]] += (n_zeros + first + last) / 2
            ties[feature] += float(last - first) ** 3 - (last - first)
            first = last
