"""Links whose weight falls exponentially with the distance from a gene."""

from dataclasses import dataclass

import numpy as np

from mubench._genome.intervals import Intervals, gene_regions, pairs_within
from mubench.methods._linking import Graph, LinkingData, check_distances
from mubench.methods._registry import register


@register("graph", "decay", use_when="The links of `linked_ot`. It reaches distal peaks, and genes of every biotype.")
@dataclass(frozen=True, kw_only=True)
class Decay:
    """Weight `exp(-distance / scale)` between a peak and a gene's body and promoter; the distance is 0 on overlap.

    Attributes
    ----------
    scale
        The distance at which the weight has fallen to 1/e.
    max_distance
        Peaks further away are not linked.
    upstream
        The promoter's length.
    """

    scale: float = 50_000
    max_distance: int = 250_000
    upstream: int = 2000

    def __post_init__(self) -> None:
        check_distances(self, positive=("scale",), non_negative=("max_distance", "upstream"))

    def __call__(self, data: LinkingData, rng: np.random.Generator) -> Graph:
        genes = data.rna_genes()
        regions = gene_regions(genes, self.upstream)
        peak, gene, distance = pairs_within(Intervals.of(data.peaks), regions, self.max_distance)
        return Graph.of(np.exp(-distance / self.scale), peak, gene, data, genes)
