"""Transcripts, as far as an annotation's exons show them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mubench._genome.intervals import STRIDE, Intervals, on_minus_strand, start_sites


class Transcripts(NamedTuple):
    """Each transcript's gene, span and strand; and each exon's place and transcript."""

    gene: np.ndarray
    spans: Intervals
    minus: np.ndarray
    exons: Intervals
    transcript_of_exon: np.ndarray

    @property
    def start_sites(self) -> np.ndarray:
        """The first base of each transcript."""
        return start_sites(self.spans, self.minus)


def transcripts_of(genes: pd.DataFrame, exons: pd.DataFrame | None) -> Transcripts:
    """The first transcript of each distinct span of a gene. A gene without exons is one transcript, without any."""
    if exons is None:
        exons = pd.DataFrame(np.empty((0, 4), np.int64), columns=["gene", "transcript", "start", "end"])
    groups = exons.groupby(["gene", "transcript"], sort=False)
    spans = groups.agg(start=("start", "min"), end=("end", "max")).reset_index()
    distinct = ~spans.duplicated(["gene", "start", "end"]).to_numpy(bool)
    number = groups.ngroup().to_numpy()
    exons, owner = exons[distinct[number]], (np.cumsum(distinct) - 1)[number[distinct[number]]]
    bare = np.setdiff1d(np.arange(len(genes)), spans["gene"])
    gene = np.r_[spans["gene"][distinct], bare].astype(np.int64)
    origin = genes["chrom"].cat.codes.to_numpy(np.int64)[gene] * STRIDE
    sides = ("start", "end")
    return Transcripts(
        gene,
        Intervals(*(origin + np.r_[spans[side][distinct], genes[side].to_numpy()[bare]] for side in sides)),
        on_minus_strand(genes)[gene],
        Intervals(*(origin[owner] + exons[side].to_numpy() for side in sides)),
        owner,
    )
