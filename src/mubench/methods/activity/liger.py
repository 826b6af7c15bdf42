"""Count over a gene's body and over its promoter, and add the two."""

from dataclasses import dataclass

import numpy as np

from mubench._genome.intervals import Intervals, promoters
from mubench.methods._linking import Activity, LinkingData, check_distances
from mubench.methods._registry import register


@register(
    "activity",
    "liger",
    use_when="Like `signac`, but for genes of every biotype and length, with more weight on the start site.",
    departs="No cell is filtered out. Without fragments, the counts of the overlapping peaks are added.",
    citation="Liu et al. 2020, doi:10.1038/s41596-020-0391-8",
)
@dataclass(frozen=True, kw_only=True)
class Liger:
    """Fragments on a gene's body plus fragments on its promoter; one that crosses the start site counts twice.

    Attributes
    ----------
    upstream
        The promoter's length.
    """

    upstream: int = 2000

    def __post_init__(self) -> None:
        check_distances(self, non_negative=("upstream",))

    def __call__(self, data: LinkingData, rng: np.random.Generator) -> Activity:
        genes = data.genes
        regions = Intervals(*np.hstack([Intervals.of(genes), promoters(genes, self.upstream)]))
        return Activity(data.count_in(regions, np.tile(np.arange(len(genes)), 2), len(genes)), genes.index)
