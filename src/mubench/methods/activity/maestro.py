"""Regulatory potential: peaks count for less the further they are from a start site."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mubench._genome.genes import protein_coding
from mubench._genome.intervals import Intervals, extended, overlaps, pairs_within
from mubench._genome.transcripts import Transcripts, transcripts_of
from mubench._log import logger
from mubench._math.sparse import column_moments
from mubench.methods._linking import Activity, LinkingData, check_distances, weight_matrix
from mubench.methods._registry import register

_HALF_LIVES = 15
_PROMOTER = 2000


@register(
    "activity",
    "maestro",
    use_when="To let distal peaks count. The enhanced model is best with an annotation that has exons.",
    departs="A gene without exons in the annotation is one transcript, which claims only its promoter's peaks.",
    citation="Wang et al. 2020, doi:10.1186/s13059-020-02116-x",
)
@dataclass(frozen=True, kw_only=True)
class Maestro:
    """Peak counts weighted by `2 ** (-distance / half_life)`, for the best-scoring transcript of each gene.

    Attributes
    ----------
    model
        `"simple"` weights every peak so. In `"enhanced"`, a peak in an exon has weight 1 / (the transcript's exons
        in kb), and a peak in an exon or a promoter counts for no other gene.
    half_life
        The distance at which the weight has halved. Peaks beyond 15 of them are left out.
    coding_only
        Score only protein-coding genes, which makes the result about a third of the size.
    """

    model: Literal["enhanced", "simple"] = "enhanced"
    half_life: int = 10_000
    coding_only: bool = False

    def __post_init__(self) -> None:
        check_distances(self, positive=("half_life",))
        if self.model not in ("enhanced", "simple"):
            raise ValueError(f"`model` is 'enhanced' or 'simple', not {self.model!r}.")

    def __call__(self, data: LinkingData, rng: np.random.Generator) -> Activity:
        totals = sum(data.map_signal(lambda signal: column_moments(signal)[0] * signal.shape[0]))
        transcripts = transcripts_of(data.genes, data.exons)
        peaks = Intervals.at(Intervals.of(data.peaks).middle)
        sites = Intervals.at(transcripts.start_sites)
        peak, transcript, distance = pairs_within(peaks, sites, int(_HALF_LIVES * self.half_life))
        links = peak, transcript, np.exp2(-distance / self.half_life)
        if self.model == "enhanced":
            if data.exons is None:
                logger.info("The annotation has no exons, so MAESTRO's enhanced model treats only promoters apart")
            claims = self._claims(peaks, transcripts)
            free = ~np.isin(peak, claims[0])
            links = tuple(np.r_[claimed, part[free]] for claimed, part in zip(claims, links, strict=True))
        weights = weight_matrix(links[2], links[0], links[1], (len(data.peaks), len(transcripts.gene)))
        ranked = np.lexsort((-(totals @ weights), transcripts.gene))
        best = ranked[np.unique(transcripts.gene[ranked], return_index=True)[1]]
        scored = protein_coding(data.genes) | (not self.coding_only)
        return Activity(data.signal_times(weights[:, best[scored]]), data.genes.index[scored])

    def _claims(self, peaks: Intervals, transcripts: Transcripts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The peaks in a transcript's exons or else in its promoter: peak, transcript and weight."""
        n_transcripts, exons, owner = len(transcripts.gene), transcripts.exons, transcripts.transcript_of_exon
        peak, transcript = overlaps(peaks, extended(transcripts.spans, transcripts.minus, _PROMOTER))
        exonic_peak, exon = overlaps(peaks, exons)
        exonic = np.isin(peak * n_transcripts + transcript, exonic_peak * n_transcripts + owner[exon])
        distance = np.abs(peaks.start[peak] - transcripts.start_sites[transcript])
        weight = np.exp2(-distance / self.half_life) * (distance <= _HALF_LIVES * self.half_life)
        weight[exonic] = 1000 / np.bincount(owner, exons.end - exons.start, n_transcripts)[transcript[exonic]]
        claimed = exonic | (distance <= _PROMOTER)
        return peak[claimed], transcript[claimed], weight[claimed]
