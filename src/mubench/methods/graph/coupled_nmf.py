"""CoupledNMF's regulatory prior."""

from dataclasses import dataclass

import numpy as np

from mubench._genome.intervals import Intervals, on_minus_strand, pairs_within, start_sites
from mubench.methods._linking import Graph, LinkingData, check_distances
from mubench.methods._registry import register


@register(
    "graph",
    "coupled_nmf",
    use_when="The prior of the `coupled_nmf` embedding: every peak within 1 Mb of a start site.",
    departs="Start sites come from the annotation, not from Cell Ranger's feature table.",
    citation="Duren et al. 2018, doi:10.1073/pnas.1805681115",
)
@dataclass(frozen=True, kw_only=True)
class CoupledNMF:
    """Weight `exp(-distance / scale)` between a peak's start and a gene's start site.

    Attributes
    ----------
    scale
        The distance at which the weight has fallen to 1/e.
    max_distance
        Only peaks nearer than this are linked.
    """

    scale: float = 200_000
    max_distance: int = 1_000_000

    def __post_init__(self) -> None:
        check_distances(self, positive=("scale", "max_distance"))

    def __call__(self, data: LinkingData, rng: np.random.Generator) -> Graph:
        genes = data.rna_genes()
        sites = Intervals.at(start_sites(Intervals.of(genes), on_minus_strand(genes)))
        peak, gene, distance = pairs_within(Intervals.at(Intervals.of(data.peaks).start), sites, self.max_distance - 1)
        return Graph.of(np.exp(-distance / self.scale), peak, gene, data, genes)
