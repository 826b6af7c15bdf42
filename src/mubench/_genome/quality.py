"""Each cell's nucleosome signal and enrichment at start sites, from one pass over its fragments."""

from collections.abc import Iterable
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


class Quality(NamedTuple):
    """Three values per cell; and over all cells, the fragments by length and the coverage by distance downstream."""

    n_fragments: np.ndarray
    nucleosome_signal: np.ndarray
    tss_enrichment: np.ndarray
    lengths: np.ndarray
    coverage: np.ndarray


def fragment_quality(batches: Iterable[FragmentBatch], n_cells: int, sites: np.ndarray, minus: np.ndarray) -> Quality:
    """The scores as muon defines them, but every fragment counts once. They are NaN for a cell without fragments."""
    sites, first = np.unique(sites, return_index=True)
    minus, width = minus[first], 2 * REACH + 1
    by_size, centre, flank = np.zeros(3 * n_cells, np.int64), np.zeros(n_cells), np.zeros(n_cells)
    lengths, steps = np.zeros(LONGEST + 1, np.int64), np.zeros(width + 1, np.int64)
    for cell, (start, end) in batches:
        length = end - start
        lengths += np.bincount(np.minimum(length, LONGEST), minlength=len(lengths))
        by_size += np.bincount(3 * cell + np.minimum(length // _NUCLEOSOME, 2), minlength=len(by_size))
        fragment, site = expand_ranges(np.searchsorted(sites, start - REACH), np.searchsorted(sites, end + REACH))
        low, high = (np.clip(edge[fragment] - sites[site] + REACH, 0, width) for edge in (start, end))
        owner = cell[fragment]
        centre += np.bincount(owner, _within(low, high, REACH - _CENTRE, REACH + _CENTRE + 1), n_cells)
        flank += np.bincount(owner, _within(low, high, 0, _FLANK) + _within(low, high, width - _FLANK, width), n_cells)
        flipped = minus[site]
        steps += np.bincount(np.where(flipped, width - high, low), minlength=len(steps))
        steps -= np.bincount(np.where(flipped, width - low, high), minlength=len(steps))
    free, single, longer = by_size.reshape(n_cells, 3).T
    total = free + single + longer
    if not flank.any():
        raise ValueError(
            f"None of the {total.sum():,} fragments lies about {REACH} bases from a start site, so there is no "
            "background to compare with. Check that the annotation and the fragments belong to one genome."
        )
    background = np.where(flank > 0, flank, flank[total > 0].mean()) / (2 * _FLANK)
    scores = (single + (free == 0)) / np.maximum(free, 1), centre / (2 * _CENTRE + 1) / background
    signal, enrichment = (np.where(total > 0, score, np.nan) for score in scores)
    coverage = np.cumsum(steps)[:width]
    return Quality(total, signal, enrichment, lengths, coverage / np.r_[coverage[:_FLANK], coverage[-_FLANK:]].mean())


def _within(low: np.ndarray, high: np.ndarray, start: int, end: int) -> np.ndarray:
    return np.clip(high, start, end) - np.clip(low, start, end)
