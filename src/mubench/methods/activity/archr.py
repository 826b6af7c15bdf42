"""ArchR's gene score, its model 42."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numba
import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from mubench._genome.chromosomes import Chromosomes, plain_name
from mubench._genome.counting import add_up, tally_by_rows
from mubench._genome.fragments import FragmentBatch
from mubench._genome.genes import protein_coding
from mubench._genome.intervals import STRIDE, Intervals, expand_ranges, gene_regions, merged, overlaps
from mubench._genome.peaks import parse_peaks
from mubench._math.sparse import reciprocal, row_sums, scale
from mubench._math.stacking import sorted_product, stack_rows
from mubench._math.workers import in_threads
from mubench.methods._linking import Activity, LinkingData, check_distances, weight_matrix
from mubench.methods._registry import register

_TILE = 500
_CEILING = 4
_LEAST_FLANK = 1000
_SKIPPED = ("Y", "MT")


@register(
    "activity",
    "archr",
    use_when="With fragments, to let the signal around a gene count up to its neighbours.",
    departs="No blacklist is built in. Without fragments, a peak's counts lie in the tile of its midpoint.",
    citation="Granja et al. 2021, doi:10.1038/s41588-021-00790-6",
)
@dataclass(frozen=True, kw_only=True)
class ArchR:
    """Cut sites in 500 bp tiles, weighted by their distance from a gene's body, with short genes boosted.

    A tile counts at most 4 times in a cell. Genes on chrY and chrM are left out, and each cell sums to 10,000.

    Attributes
    ----------
    upstream
        The bases before the start site that count as the body.
    flank
        How far beyond the body tiles count, unless a neighbouring gene comes first.
    decay
        A tile's weight is `exp(-distance / decay) + exp(-1)`.
    blacklist
        Regions whose tiles do not count, written like peak names.
    coding_only
        Score, and stop at, only protein-coding genes.
    """

    upstream: int = 5000
    flank: int = 100_000
    decay: float = 5000
    blacklist: Sequence[str] = ()
    coding_only: bool = False

    def __post_init__(self) -> None:
        check_distances(self, positive=("decay",), non_negative=("upstream", "flank"))

    def __call__(self, data: LinkingData, rng: np.random.Generator) -> Activity:
        skipped = [name for name in data.genes["chrom"].cat.categories if plain_name(name) in _SKIPPED]
        genes = data.genes[~data.genes["chrom"].isin(skipped) & (protein_coding(data.genes) | (not self.coding_only))]
        if genes.empty:
            raise ValueError("The annotation has no genes for `archr`, which leaves out chrY and chrM.")
        regions = gene_regions(genes, self.upstream)
        windows = _whole_tiles(self._windows(regions))
        tiles = _Tiles(windows)
        weights = self._weights(genes, regions, windows, tiles)
        if data.fragments is not None:
            work = partial(_score_fragments, n_cells=data.n_cells, tiles=tiles, weights=weights)
            return Activity(add_up(data.fragments.map(work, whole_files=True)), genes.index)
        tile = tiles.number(Intervals.of(data.peaks).middle)
        placed = weight_matrix(1, np.flatnonzero(tile >= 0), tile[tile >= 0], (len(tile), tiles.n_tiles))
        return Activity(stack_rows(data.map_signal(lambda signal: _score(signal @ placed, weights))), genes.index)

    def _weights(self, genes: pd.DataFrame, regions: Intervals, windows: Intervals, tiles: "_Tiles") -> csr_array:
        """Tiles x genes."""
        gene, tile = expand_ranges(tiles.number(windows.start), tiles.number(windows.end - 1) + 1)
        start = tiles.start(tile)
        gap = np.maximum(np.maximum(start - regions.end[gene], regions.start[gene] - start - _TILE), 0)
        weight = (np.exp(-gap / self.decay) + np.exp(-1)) * _boost(regions)[gene]
        if self.blacklist:
            weight[overlaps(Intervals(start, start + _TILE), self._blacklisted(genes))[0]] = 0
        return weight_matrix(weight, tile, gene, (tiles.n_tiles, len(genes)))

    def _windows(self, regions: Intervals) -> Intervals:
        """The flanked regions, cut one tile short of the regions before and after."""
        distinct, which = np.unique(np.column_stack(regions), axis=0, return_inverse=True)
        start, end = distinct.T
        low = np.maximum(start - self.flank, np.r_[-STRIDE, end[:-1] + _TILE])
        high = np.minimum(end + self.flank, np.r_[start[1:] - _TILE, end[-1] + STRIDE])
        least = min(_LEAST_FLANK, self.flank)
        return Intervals(np.minimum(low, start - least), np.maximum(high, end + least)).take(which.ravel())

    def _blacklisted(self, genes: pd.DataFrame) -> Intervals:
        regions = parse_peaks(pd.Index(self.blacklist, dtype=object))
        chromosomes = Chromosomes.of([*genes["chrom"].cat.categories, *regions["chrom"].cat.categories])
        return Intervals.of(chromosomes.recode(regions))


class _Tiles:
    """The tiles inside any window, numbered along the genome."""

    def __init__(self, windows: Intervals) -> None:
        self._stretches = merged(windows)[0]
        self._first = np.r_[0, np.cumsum((self._stretches.end - self._stretches.start) // _TILE)]
        self.n_tiles = int(self._first[-1])

    def number(self, positions: np.ndarray) -> np.ndarray:
        """The tile of each position, or -1."""
        return _tile_numbers(positions, *self._stretches, self._first)

    def start(self, tiles: np.ndarray) -> np.ndarray:
        """The first base of each tile."""
        stretch = np.searchsorted(self._first, tiles, side="right") - 1
        return self._stretches.start[stretch] + (tiles - self._first[stretch]) * _TILE


def _whole_tiles(windows: Intervals) -> Intervals:
    origin = (windows.start + STRIDE // 2) // STRIDE * STRIDE  # a window may begin before its chromosome
    return Intervals(windows.start - (windows.start - origin) % _TILE, windows.end + (origin - windows.end) % _TILE)


def _boost(regions: Intervals) -> np.ndarray:
    shortness = 1 / (regions.end - regions.start)
    return 1 + 4 * shortness * reciprocal(np.ptp(shortness))


def _score(counts: csr_array, weights: csr_array) -> csr_array:
    """Cells x genes from cells x tiles, which is overwritten."""
    np.minimum(counts.data, _CEILING, out=counts.data)
    scores = sorted_product(counts, weights)
    scores = scale(scores, rows=1e4 * reciprocal(row_sums(scores)), overwrite=True)
    scores.data.round(3, out=scores.data)
    return scores


def _score_fragments(batches: Iterable[FragmentBatch], n_cells: int, tiles: _Tiles, weights: csr_array) -> csr_array:
    """The ceiling needs all of a cell's fragments at once, but all cells' tiles take as much memory as the file."""

    def hits(batch: FragmentBatch) -> tuple[np.ndarray, np.ndarray]:
        cell, sites = batch.cut_sites()
        tile = tiles.number(sites.start)
        return cell[tile >= 0], tile[tile >= 0]

    blocks = tally_by_rows(map(hits, batches), (n_cells, tiles.n_tiles))
    return stack_rows(in_threads(partial(_score, weights=weights), blocks))


@numba.njit(cache=True, nogil=True)
def _tile_numbers(positions: np.ndarray, starts: np.ndarray, ends: np.ndarray, first: np.ndarray) -> np.ndarray:
    numbers, stretch = np.full(len(positions), -1, np.int32), 0
    for number, position in enumerate(positions):
        if position < starts[stretch] or (stretch + 1 < len(starts) and starts[stretch + 1] <= position):
            stretch = max(np.searchsorted(starts, position, side="right") - 1, 0)
        if starts[stretch] <= position < ends[stretch]:
            numbers[number] = first[stretch] + (position - starts[stretch]) // _TILE
    return numbers
