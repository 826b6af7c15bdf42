"""scDART's binary mask."""

from dataclasses import dataclass

import numpy as np

from mubench._genome.genes import protein_coding
from mubench._genome.intervals import Intervals, gene_regions, overlaps
from mubench.methods._linking import Graph, LinkingData, check_distances
from mubench.methods._registry import register


@register(
    "graph",
    "scdart",
    use_when="The mask of the `scdart` embedding: peaks on a coding gene or its promoter.",
    departs="It covers all the RNA's coding genes; the embedding chooses the variable ones.",
    citation="Zhang, Yang and Zhang 2022, doi:10.1186/s13059-022-02706-x",
)
@dataclass(frozen=True, kw_only=True)
class ScDART:
    """Weight 1 where a peak overlaps a gene's body or promoter.

    Attributes
    ----------
    upstream
        The promoter's length.
    coding_only
        Keep only protein-coding genes, and those of unknown biotype.
    """

    upstream: int = 2000
    coding_only: bool = True

    def __post_init__(self) -> None:
        check_distances(self, non_negative=("upstream",))

    def __call__(self, data: LinkingData, rng: np.random.Generator) -> Graph:
        genes = data.rna_genes()
        genes = genes[protein_coding(genes)] if self.coding_only else genes
        return Graph.of(1, *overlaps(Intervals.of(data.peaks), gene_regions(genes, self.upstream)), data, genes)
