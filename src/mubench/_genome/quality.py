"""Each cell's nucleosome signal and enrichment at start sites, from one pass over its fragments."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

from mubench._genome.fragments import FragmentBatch
from mubench._genome.intervals import expand_ranges

REACH = 1000
"""The bases on each side of a start site that are piled up."""

LONGEST = 1000
"""Fragments of this length or more share the last bin of the histogram."""

_CENTRE, _FLANK = 500, 100
_NUCLEOSOME = 147
_WIDTH = 2 * REACH + 1


class Quality(NamedTuple):
    """Three values per cell; and over all cells, the fragments by length and the coverage by distance downstream."""

    n_fragments: np.ndarray
    nucleosome_signal: np.ndarray
    tss_enrichment: np.ndarray
    lengths: np.ndarray
    coverage: np.ndarray


class Pileup(NamedTuple):
    """Sums over fragments, so that those of several parts can be added."""

    by_size: np.ndarray
    centre: np.ndarray
    flank: np.ndarray
    lengths: np.ndarray
    steps: np.ndarray


def pile_up(batches: Iterable[FragmentBatch], n_cells: int, sites: np.ndarray, minus: np.ndarray) -> Pileup:
    """The fragments by cell and size, and their bases around these start sites."""
    sites, first = np.unique(sites, return_index=True)
    minus = minus[first]
    sums = Pileup(*(np.zeros(size, np.int64) for size in (3 * n_cells, n_cells, n_cells, LONGEST + 1, _WIDTH + 1)))
    for cell, (start, end) in batches:
        length = end - start
        np.add.at(sums.lengths, np.minimum(length, LONGEST), 1)
        np.add.at(sums.by_size, 3 * cell + np.minimum(length // _NUCLEOSOME, 2), 1)
        fragment, site = expand_ranges(np.searchsorted(sites, start - REACH), np.searchsorted(sites, end + REACH))
        low, high = (np.clip(edge[fragment] - sites[site] + REACH, 0, _WIDTH) for edge in (start, end))
        owner, flipped = cell[fragment], minus[site]
        np.add.at(sums.centre, owner, _within(low, high, REACH - _CENTRE, REACH + _CENTRE + 1))
        np.add.at(sums.flank, owner, _within(low, high, 0, _FLANK) + _within(low, high, _WIDTH - _FLANK, _WIDTH))
        np.add.at(sums.steps, np.where(flipped, _WIDTH - high, low), 1)
        np.add.at(sums.steps, np.where(flipped, _WIDTH - low, high), -1)
    return sums


def fragment_quality(parts: Iterable[Pileup]) -> Quality:
    """The scores as muon defines them, but every fragment counts once. They are NaN for a cell without fragments."""
    by_size, centre, flank, lengths, steps = reduce(lambda total, part: Pileup(*map(np.add, total, part)), parts)
    free, single, longer = by_size.reshape(-1, 3).T
    total = free + single + longer
    if not flank.any():
        raise ValueError(
            f"None of the {total.sum():,} fragments lies about {REACH} bases from a start site, so there is no "
            "background to compare with. Check that the annotation and the fragments belong to one genome."
        )
    background = np.where(flank > 0, flank, flank[total > 0].mean()) / (2 * _FLANK)
    scores = (single + (free == 0)) / np.maximum(free, 1), centre / (2 * _CENTRE + 1) / background
    signal, enrichment = (np.where(total > 0, score, np.nan) for score in scores)
    coverage = np.cumsum(steps)[:_WIDTH]
    return Quality(total, signal, enrichment, lengths, coverage / np.r_[coverage[:_FLANK], coverage[-_FLANK:]].mean())


def _within(low: np.ndarray, high: np.ndarray, start: int, end: int) -> np.ndarray:
    return np.clip(high, start, end) - np.clip(low, start, end)
