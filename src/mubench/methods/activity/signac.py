"""Count what overlaps a gene's body or promoter."""

from dataclasses import dataclass

import numpy as np

from mubench._genome.genes import protein_coding
from mubench._genome.intervals import gene_regions
from mubench.methods._linking import Activity, LinkingData, check_distances
from mubench.methods._registry import register


@register(
    "activity",
    "signac",
    use_when="The default: plain counts over gene body and promoter.",
    departs="Without fragments, the counts of the overlapping peaks are added.",
    citation="Stuart et al. 2021, doi:10.1038/s41592-021-01282-5",
)
@dataclass(frozen=True, kw_only=True)
class Signac:
    """The number of a cell's fragments that overlap a gene or its promoter. Overlapping genes each get them.

    Attributes
    ----------
    upstream, downstream
        The bases added before a gene's start site and after its end.
    max_width
        Only genes narrower than this are kept; None keeps all.
    coding_only
        Keep only protein-coding genes, and those of unknown biotype.
    """

    upstream: int = 2000
    downstream: int = 0
    max_width: int | None = 500_000
    coding_only: bool = True

    def __post_init__(self) -> None:
        check_distances(self, non_negative=("upstream", "downstream"))

    def __call__(self, data: LinkingData, rng: np.random.Generator) -> Activity:
        genes = data.genes[protein_coding(data.genes)] if self.coding_only else data.genes
        if self.max_width is not None:
            genes = genes[genes["end"] - genes["start"] < self.max_width]
        regions = gene_regions(genes, self.upstream, self.downstream)
        return Activity(data.count_in(regions, np.arange(len(genes)), len(genes)), genes.index)
