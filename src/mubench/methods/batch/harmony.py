"""Harmony within one modality."""

from dataclasses import dataclass

import numpy as np

from mubench._math.harmony import harmonise
from mubench.methods._cell_embedding import CellData, CellEmbedding
from mubench.methods._registry import register
from mubench.methods._settings import check_between, check_whole


@register(
    "batch",
    "harmony",
    use_when="The default, for any modality: quick, and it copes with many batches.",
    departs="The correction is harmonypy's, run to the published tolerance of 1e-4.",
    citation="Korsunsky et al. 2019, doi:10.1038/s41592-019-0619-0",
)
@dataclass(frozen=True, kw_only=True)
class Harmony:
    """PCA, or LSI of peaks, from which each batch's offset is removed within soft clusters that mix the batches.

    Attributes
    ----------
    n_comps
        The number of dimensions.
    theta
        How strongly clusters are made to mix the batches.
    ridge
        The penalty on each correction; None estimates it in each cluster.
    max_iter
        The most rounds of clustering and correction.
    """

    n_comps: int = 30
    theta: float = 2
    ridge: float | None = None
    max_iter: int = 10

    def __post_init__(self) -> None:
        check_whole(self, n_comps=2, max_iter=1)
        check_between(self, theta=(0, np.inf))
        if self.ridge is not None:
            check_between(self, ridge=(1e-6, np.inf))

    def __call__(self, data: CellData, rng: np.random.Generator) -> CellEmbedding:
        reduced = data.only.reduced(self.n_comps, rng)
        return CellEmbedding(
            harmonise(reduced, [data.batches], rng, theta=self.theta, ridge=self.ridge, max_iter=self.max_iter)
        )
