"""Seurat's canonical correlation analysis."""

from dataclasses import dataclass

import numpy as np

from mubench._math.dense import unit_rows
from mubench.methods._embedding import Embedding, UnpairedData
from mubench.methods._registry import register
from mubench.methods._settings import check_whole
from mubench.methods.unpaired._batches import without_batches
from mubench.methods.unpaired._reductions import cca, standardised, variable_shared_genes


@register(
    "unpaired",
    "cca",
    needs=["activity"],
    use_when="The most familiar baseline, and the embedding that `anchors` was designed for.",
    departs="Variable genes are chosen among those that have an activity, with a cubic trend in place of loess.",
    citation="Stuart et al. 2019, doi:10.1016/j.cell.2019.05.031",
)
@dataclass(frozen=True, kw_only=True)
class CCA:
    """The singular vectors of the cell-by-cell product of standardised expression and activity.

    Attributes
    ----------
    n_comps
        The number of dimensions.
    n_genes
        The number of variable genes.
    unit_length
        Scale each cell to length 1, as Seurat does before it looks for anchors.
    """

    n_comps: int = 30
    n_genes: int = 2000
    unit_length: bool = True

    def __post_init__(self) -> None:
        check_whole(self, n_comps=1, n_genes=1)

    def __call__(self, data: UnpairedData, rng: np.random.Generator) -> Embedding:
        expression, activity = variable_shared_genes(data, self.n_genes)
        rna, atac = cca(standardised(expression), standardised(activity, data.sign), self.n_comps, rng)
        rna, atac = without_batches(data, rna, atac, rng)
        return Embedding(unit_rows(rna), unit_rows(atac)) if self.unit_length else Embedding(rna, atac)
