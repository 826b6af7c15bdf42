"""Which genes a peak stands for."""

import numpy as np
import pandas as pd

from mubench._genome.intervals import LARGEST_COORDINATE, Intervals, extended, on_minus_strand, overlaps, start_sites


def gene_starts(genes: pd.DataFrame) -> np.ndarray:
    """Each gene's first transcribed base, on the axis."""
    return start_sites(Intervals.of(genes), on_minus_strand(genes))


def promoter_peaks(
    peaks: pd.DataFrame, genes: pd.DataFrame, upstream: int = 2000, downstream: int = 500
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of each peak and gene such that the peak overlaps the window about the gene's start site."""
    windows = extended(Intervals.at(gene_starts(genes)), on_minus_strand(genes), upstream, downstream - 1)
    return overlaps(Intervals.of(peaks), windows)


def nearest_genes(peaks: pd.DataFrame, genes: pd.DataFrame) -> np.ndarray:
    """The name of the gene whose start site is nearest to each peak's middle; empty on a chromosome without genes."""
    order = np.argsort(sites := gene_starts(genes), kind="stable")
    sites, middle = sites[order], Intervals.of(peaks).middle
    closest = np.searchsorted((sites[1:] + sites[:-1]) // 2, middle)
    return np.where(
        np.abs(sites[closest] - middle) < LARGEST_COORDINATE, genes.index.to_numpy(object)[order[closest]], ""
    )
