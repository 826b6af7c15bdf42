"""Count streamed fragments into a sparse matrix, in memory that follows the result."""

from collections.abc import Iterable

import numba
import numpy as np
from scipy.sparse import csr_array

from mubench._genome.fragments import FragmentBatch
from mubench._genome.intervals import Intervals, overlaps

_LEAST_BUFFERED = 2**22


def count_overlaps(
    batches: Iterable[FragmentBatch], regions: Intervals, columns: np.ndarray, shape: tuple[int, int]
) -> csr_array:
    """Cells x columns: a fragment adds 1 to the column of every region that it overlaps."""
    filled = np.flatnonzero(regions.end > regions.start)
    order = filled[np.argsort(regions.start[filled], kind="stable")]
    regions, columns = regions.take(order), columns[order].astype(np.int32)
    # Between two edges, the same regions cover every base.
    limits = np.iinfo(np.int64)
    edges = np.unique(np.r_[limits.min, regions.start, regions.end, limits.max - 1])
    stretch, region = overlaps(Intervals.at(edges), regions)
    covering = columns[region[np.argsort(stretch, kind="stable")]]
    first_covering = np.r_[0, np.cumsum(np.bincount(stretch, minlength=len(edges)))]
    first_after = np.searchsorted(regions.start, edges, side="right")
    index = edges, first_covering, covering, first_after, np.append(regions.start, limits.max), columns
    return tally((_hits(cell, *spans, *index) for cell, spans in batches), shape)


def tally(hits: Iterable[tuple[np.ndarray, np.ndarray]], shape: tuple[int, int]) -> csr_array:
    """How often each pair of a row and a column occurs, as float32."""
    total = csr_array(shape, dtype=np.float32)
    waiting, n_waiting = [], 0
    for pairs in hits:
        waiting.append(pairs)
        n_waiting += len(pairs[0])
        if n_waiting > max(_LEAST_BUFFERED, total.nnz // 3):  # so that all additions together take linear time
            total, waiting, n_waiting = total + _counted(waiting, shape), [], 0
    return total + _counted(waiting, shape) if waiting else total


def _counted(hits: list[tuple[np.ndarray, np.ndarray]], shape: tuple[int, int]) -> csr_array:
    rows, columns = (np.concatenate(part, dtype=np.int32) for part in zip(*hits, strict=True))
    return csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)


@numba.njit(cache=True, nogil=True)
def _hits(
    cell: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
    edges: np.ndarray,
    first_covering: np.ndarray,
    covering: np.ndarray,
    first_after: np.ndarray,
    region_start: np.ndarray,
    columns: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """A fragment overlaps the regions that cover its first base, and those that start later inside it."""
    stretches, stops = np.empty(len(cell), np.int64), np.empty(len(cell), np.int64)
    stretch, n_hits = 0, 0
    for fragment in range(len(cell)):
        if not edges[stretch] <= start[fragment] < edges[stretch + 1]:  # in a sorted file it rarely moves
            stretch, beyond = 0, len(edges) - 1
            while beyond - stretch > 1:
                middle = (stretch + beyond) // 2
                stretch, beyond = (middle, beyond) if edges[middle] <= start[fragment] else (stretch, middle)
        stop = first_after[stretch]
        while region_start[stop] < end[fragment]:
            stop += 1
        stretches[fragment], stops[fragment] = stretch, stop
        n_hits += first_covering[stretch + 1] - first_covering[stretch] + stop - first_after[stretch]
    rows, hit_columns, hit = np.empty(n_hits, np.int32), np.empty(n_hits, np.int32), 0
    for fragment in range(len(cell)):
        stretch = stretches[fragment]
        for entry in range(first_covering[stretch], first_covering[stretch + 1]):
            rows[hit], hit_columns[hit] = cell[fragment], covering[entry]
            hit += 1
        for region in range(first_after[stretch], stops[fragment]):
            rows[hit], hit_columns[hit] = cell[fragment], columns[region]
            hit += 1
    return rows, hit_columns
