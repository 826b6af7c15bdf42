"""Multi-view spectral embedding."""

from dataclasses import dataclass

import numpy as np

from mubench._math.sparse import reciprocal
from mubench._math.spectral import affinity_norms, spectral
from mubench.methods._cell_embedding import CellData, CellEmbedding
from mubench.methods._registry import register
from mubench.methods._settings import check_whole
from mubench.methods.batch.mnc import MNC


@register(
    "paired",
    "multi_spectral",
    use_when="The default: the quickest, and linear in cells.",
    departs="The modalities' norms are estimated from random probes. Proteins enter as their centred log-ratios above "
    "the median, without weights for rarity. The most open peaks are trimmed only if there are more than "
    "`n_peaks`. Batches are merged by `mnc`.",
    citation="Zhang et al. 2024, doi:10.1038/s41592-023-02139-9",
)
@dataclass(frozen=True, kw_only=True)
class MultiSpectral:
    """The leading eigenvectors of the modalities' cosine affinities, summed after scaling each to the same norm.

    Attributes
    ----------
    n_comps
        The most dimensions.
    n_genes, n_peaks
        The most variable genes and the most open peaks to use.
    weights
        How much each modality counts, in their order. By default equally.
    """

    n_comps: int = 30
    n_genes: int = 5000
    n_peaks: int = 500_000
    weights: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        check_whole(self, n_comps=2, n_genes=1, n_peaks=1)
        if self.weights is not None and not (np.isfinite(self.weights).all() and min(self.weights) > 0):
            raise ValueError(f"`weights` must be positive numbers, not {self.weights}.")

    def __call__(self, data: CellData, rng: np.random.Generator) -> CellEmbedding:
        names = [modality.assay.name for modality in data.modalities]
        if self.weights is not None and len(self.weights) != len(names):
            raise ValueError(f"`weights` needs a number for each of {names}; got {self.weights}.")
        views = [modality.selected(self.n_genes, self.n_peaks).for_affinities() for modality in data.modalities]
        shares = reciprocal(affinity_norms(views, rng)) * np.asarray(self.weights or 1)
        shares /= shares.sum()
        cells, eigenvalues = spectral(views, shares, self.n_comps, rng)
        details = {"eigenvalues": eigenvalues, "shares": dict(zip(names, shares, strict=True))}
        return CellEmbedding(MNC().correct(cells, data.members(), rng), details)
