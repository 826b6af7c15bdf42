"""Count streamed fragments into a sparse matrix, in memory that follows the result."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

import numba
import numpy as np
from scipy.sparse import csr_array

from mubench._genome.fragments import FragmentBatch
from mubench._genome.intervals import Intervals, overlaps

Hits = tuple[np.ndarray, np.ndarray]
"""Rows and columns, each pair of which counts once."""

_BUFFERED = 2**22
_SPOOLED_BYTES = 2**26


class OverlapCounter:
    """Counts batches into cells x columns: a fragment adds 1 to the column of every region that it overlaps."""

    def __init__(self, regions: Intervals, columns: np.ndarray, shape: tuple[int, int]) -> None:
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
        self._index = edges, first_covering, covering, first_after, np.append(regions.start, limits.max), columns
        self._shape = shape

    def __call__(self, batches: Iterable[FragmentBatch]) -> csr_array:
        """The counts of these batches."""
        return tally((_hits(cell, *spans, *self._index) for cell, spans in batches), self._shape)


def tally(hits: Iterable[Hits], shape: tuple[int, int]) -> csr_array:
    """How often each pair of a row and a column occurs, as float32."""
    return add_up(_counted(some, shape) for some in _buffered(hits))


def tally_by_rows(hits: Iterable[Hits], shape: tuple[int, int]) -> Iterator[csr_array]:
    """The same in blocks of rows, for a matrix that need not fit in memory. Many hits wait in a temporary file."""
    with SpooledTemporaryFile(_SPOOLED_BYTES) as file:
        runs, ends = [], np.zeros(shape[0] + 1, np.int64)
        for some in _buffered(hits):
            indptr, columns = _grouped(*some, shape[0])
            runs.append(_Run.write(file, indptr, columns))
            ends += indptr
        cuts = np.searchsorted(ends, np.arange(_BUFFERED, ends[-1], _BUFFERED))
        for start, stop in pairwise(np.unique(np.r_[0, cuts, shape[0]]).tolist()):
            yield _counted(_joined([run.read(file, start, stop) for run in runs]), (stop - start, shape[1]))


def add_up(parts: Iterable[csr_array]) -> csr_array:
    """The sum of one or more matrices. Those of like size are added first, so that no entry is copied often."""
    stack: list[csr_array] = []
    for part in parts:
        stack.append(part)
        del part
        while len(stack) > 1 and 3 * stack[-1].nnz >= stack[-2].nnz:
            stack.append(stack.pop() + stack.pop())
    while len(stack) > 1:
        stack.append(stack.pop() + stack.pop())
    return stack[0]


class _Run(NamedTuple):
    """The places in a file of some hits, which are grouped by row."""

    indptr: int
    columns: int

    @classmethod
    def write(cls, file: IO[bytes], indptr: np.ndarray, columns: np.ndarray) -> "_Run":
        place = file.tell()
        file.write(indptr.data)
        file.write(columns.data)
        return cls(place, place + indptr.nbytes)

    def read(self, file: IO[bytes], start: int, stop: int) -> Hits:
        """The hits of these rows, which are numbered from 0."""
        indptr = _read_integers(file, self.indptr, start, stop + 1)
        columns = _read_integers(file, self.columns, int(indptr[0]), int(indptr[-1]))
        return np.repeat(np.arange(stop - start, dtype=np.int32), np.diff(indptr)), columns


def _read_integers(file: IO[bytes], place: int, start: int, stop: int) -> np.ndarray:
    file.seek(place + 4 * start)
    return np.frombuffer(file.read(4 * (stop - start)), np.int32)


def _buffered(hits: Iterable[Hits]) -> Iterator[Hits]:
    """The same hits in large lots, of which there is at least one."""
    waiting, n_waiting = [], 0
    for some in hits:
        waiting.append(some)
        if (n_waiting := n_waiting + len(some[0])) >= _BUFFERED:
            waiting, n_waiting = [_joined(waiting)], 0
            yield waiting.pop()
    yield _joined(waiting or [(np.empty(0, np.int32),) * 2])


def _joined(hits: list[Hits]) -> Hits:
    rows, columns = (np.concatenate(part, dtype=np.int32) for part in zip(*hits, strict=True))
    return rows, columns


def _counted(hits: Hits, shape: tuple[int, int]) -> csr_array:
    keys = np.left_shift(hits[0], 32, dtype=np.int64)
    keys |= hits[1]
    keys.sort()  # several times as fast as SciPy's sorting within rows
    return csr_array(_run_lengths(keys, shape[0]), shape=shape)


@numba.njit(cache=True, nogil=True)
def _run_lengths(keys: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The CSR arrays that count sorted keys, whose high half is the row."""
    n_distinct = min(len(keys), 1) + np.count_nonzero(keys[1:] != keys[:-1])
    data, indices = np.zeros(n_distinct, np.float32), np.empty(n_distinct, np.int32)
    indptr, entry, previous = np.zeros(n_rows + 1, np.int32), -1, -1
    for key in keys:
        entry += key != previous
        data[entry] += 1
        indices[entry], indptr[(key >> 32) + 1], previous = key & 0xFFFFFFFF, entry + 1, key
    for row in range(n_rows):
        indptr[row + 1] = max(indptr[row], indptr[row + 1])
    return data, indices, indptr


@numba.njit(cache=True, nogil=True)
def _grouped(rows: np.ndarray, columns: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each row starts, and the columns in the order of their rows."""
    indptr = np.zeros(n_rows + 1, np.int32)
    for row in rows:
        indptr[row + 1] += 1
    indptr[:] = np.cumsum(indptr)
    free, ordered = indptr.copy(), np.empty_like(columns)
    for hit, row in enumerate(rows):
        ordered[free[row]] = columns[hit]
        free[row] += 1
    return indptr, ordered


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
            stretch = np.searchsorted(edges, start[fragment], side="right") - 1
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
