"""GLUE's guidance graph."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mubench._genome.intervals import Intervals, gene_regions, pairs_within, promoters
from mubench.methods._linking import Graph, LinkingData, check_distances
from mubench.methods._registry import register


@register(
    "graph",
    "glue",
    use_when="The guidance graph of the `glue` embedding: peaks on a gene or its promoter.",
    departs="Only the peak-gene edges are stored; the embedding adds reverse edges, self-loops and the sign.",
    citation="Cao and Gao 2022, doi:10.1038/s41587-022-01284-4",
)
@dataclass(frozen=True, kw_only=True)
class GLUE:
    """Weight `((distance + 1000) / 1000) ** -0.75` between a peak and a gene's region; 1 on overlap.

    Attributes
    ----------
    region
        `"combined"` (body and promoter), `"body"` or `"promoter"`.
    upstream
        The promoter's length.
    extend_range
        The largest distance that is linked. By default only overlapping peaks are.
    """

    region: Literal["combined", "body", "promoter"] = "combined"
    upstream: int = 2000
    extend_range: int = 0

    def __post_init__(self) -> None:
        check_distances(self, non_negative=("upstream", "extend_range"))
        if self.region not in ("combined", "body", "promoter"):
            raise ValueError(f"`region` is 'combined', 'body' or 'promoter', not {self.region!r}.")

    def __call__(self, data: LinkingData, rng: np.random.Generator) -> Graph:
        genes = data.rna_genes()
        locate = promoters if self.region == "promoter" else gene_regions
        regions = locate(genes, 0 if self.region == "body" else self.upstream)
        peak, gene, distance = pairs_within(Intervals.of(data.peaks), regions, self.extend_range)
        return Graph.of((distance / 1000 + 1) ** -0.75, peak, gene, data, genes)
