"""Harmony across modalities."""

from dataclasses import dataclass

import numpy as np

from mubench._math.harmony import harmonise
from mubench.methods._embedding import Embedding, UnpairedData
from mubench.methods._registry import register
from mubench.methods._settings import check_between, check_whole
from mubench.methods.unpaired._batches import without_batches
from mubench.methods.unpaired._reductions import stacked_pca, variable_shared_genes


@register(
    "unpaired",
    "harmony",
    needs=["activity"],
    use_when="The activity is good, and both modalities hold the same types in similar shares.",
    departs="Genes are z-scored within each modality before the joint PCA. The correction is harmonypy's.",
    citation="Korsunsky et al. 2019, doi:10.1038/s41592-019-0619-0",
)
@dataclass(frozen=True, kw_only=True)
class Harmony:
    """A joint PCA of expression and activity, with the modality removed as a batch effect within soft clusters.

    Attributes
    ----------
    n_comps
        The number of dimensions.
    n_genes
        The number of variable genes.
    theta
        How strongly clusters are made to mix the modalities.
    ridge
        The penalty on each correction; None estimates it in each cluster.
    sigma
        The softness of the clusters.
    max_iter
        The most rounds of clustering and correction.
    """

    n_comps: int = 50
    n_genes: int = 2000
    theta: float = 2
    ridge: float | None = 1
    sigma: float = 0.1
    max_iter: int = 10

    def __post_init__(self) -> None:
        check_whole(self, n_comps=2, n_genes=1, max_iter=1)
        check_between(self, theta=(0, np.inf), sigma=(0.01, np.inf))
        if self.ridge is not None:
            check_between(self, ridge=(1e-6, np.inf))

    def __call__(self, data: UnpairedData, rng: np.random.Generator) -> Embedding:
        components = stacked_pca(*variable_shared_genes(data, self.n_genes), data.sign, self.n_comps, rng)
        n_rna = data.rna.n_cells
        components = np.vstack(without_batches(data, components[:n_rna], components[n_rna:], rng))
        modality = (np.arange(len(components)) >= n_rna).astype(int)
        corrected = harmonise(
            components, [modality], rng, theta=self.theta, ridge=self.ridge, sigma=self.sigma, max_iter=self.max_iter
        )
        return Embedding(corrected[:n_rna], corrected[n_rna:])
