"""Interval arithmetic on one axis, along which the chromosomes lie far apart."""

from typing import NamedTuple

import numpy as np
import pandas as pd

STRIDE = 2**40
"""The distance between the starts of two chromosomes on the axis."""

LARGEST_COORDINATE = 10**11
"""Longer than any chromosome, and so short of `STRIDE` that no window reaches the next."""


class Intervals(NamedTuple):
    """Half-open intervals on the axis."""

    start: np.ndarray
    end: np.ndarray

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Intervals":
        """The rows of a table. To be compared, tables must share the categories of their `chrom`."""
        origin = table["chrom"].cat.codes.to_numpy(np.int64) * STRIDE
        return cls(origin + table["start"].to_numpy(np.int64), origin + table["end"].to_numpy(np.int64))

    @classmethod
    def at(cls, positions: np.ndarray) -> "Intervals":
        """Single bases."""
        return cls(positions, positions + 1)

    @property
    def middle(self) -> np.ndarray:
        """The midpoints, rounded down."""
        return (self.start + self.end) // 2

    def take(self, positions: np.ndarray) -> "Intervals":
        """A selection."""
        return Intervals(self.start[positions], self.end[positions])

    def widened(self, by: int) -> "Intervals":
        """Longer by this much at each end."""
        return Intervals(self.start - by, self.end + by)


def on_minus_strand(genes: pd.DataFrame) -> np.ndarray:
    """Which genes are read from their high end."""
    return (genes["strand"] == "-").to_numpy(bool)


def start_sites(spans: Intervals, minus: np.ndarray) -> np.ndarray:
    """The first transcribed base of each span."""
    return np.where(minus, spans.end - 1, spans.start)


def extended(spans: Intervals, minus: np.ndarray, upstream: int, downstream: int = 0) -> Intervals:
    """Spans made longer before their start site and after their end."""
    return Intervals(
        spans.start - np.where(minus, downstream, upstream), spans.end + np.where(minus, upstream, downstream)
    )


def gene_regions(genes: pd.DataFrame, upstream: int, downstream: int = 0) -> Intervals:
    """Gene bodies with their flanks."""
    return extended(Intervals.of(genes), on_minus_strand(genes), upstream, downstream)


def promoters(genes: pd.DataFrame, upstream: int) -> Intervals:
    """The bases just before each gene."""
    body, minus = Intervals.of(genes), on_minus_strand(genes)
    start = np.where(minus, body.end, body.start - upstream)
    return Intervals(start, start + upstream)


def overlaps(first: Intervals, second: Intervals) -> tuple[np.ndarray, np.ndarray]:
    """The positions in `first` and `second` of every pair that shares a base, in time linear in their number."""
    # Of two overlapping intervals, one starts inside the other.
    outer_first, inner_second = _starts_within(first.start, first.end, second)
    outer_second, inner_first = _starts_within(second.start + 1, second.end, first)
    return np.concatenate([outer_first, inner_first]), np.concatenate([inner_second, outer_second])


def pairs_within(first: Intervals, second: Intervals, reach: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs at most `reach` apart, and that distance: 0 if they overlap, 1 if they touch, as in bedtools."""
    left, right = overlaps(first, second.widened(reach))
    gap = np.maximum(first.start[left] - second.end[right], second.start[right] - first.end[left])
    return left, right, np.maximum(gap + 1, 0)


def merged(intervals: Intervals) -> tuple[Intervals, np.ndarray]:
    """Overlapping intervals joined and sorted, and the joined one that holds each of the input."""
    order = np.argsort(intervals.start, kind="stable")
    start, reach = intervals.start[order], np.maximum.accumulate(intervals.end[order])
    opens = np.ones(len(order), bool)
    opens[1:] = start[1:] >= reach[:-1]
    holder = np.empty(len(order), np.int64)
    holder[order] = np.cumsum(opens) - 1
    return Intervals(start[opens], reach[np.roll(opens, -1)]), holder


def expand_ranges(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every integer of each range `low[i]:high[i]`: its `i`, and the integer."""
    sizes = np.maximum(high - low, 0)
    owner = np.repeat(np.arange(len(low)), sizes)
    return owner, np.arange(len(owner)) + (low - np.cumsum(sizes) + sizes)[owner]


def _starts_within(low: np.ndarray, high: np.ndarray, others: Intervals) -> tuple[np.ndarray, np.ndarray]:
    filled = np.flatnonzero(others.end > others.start)
    order = filled[np.argsort(others.start[filled], kind="stable")]
    starts = others.start[order]
    owner, ranks = expand_ranges(np.searchsorted(starts, low), np.searchsorted(starts, high))
    return owner, order[ranks]
