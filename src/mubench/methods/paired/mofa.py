"""MOFA+ on single cells."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mubench._math.mofa import Convergence, mofa
from mubench._math.sparse import column_moments
from mubench.methods._cell_embedding import CellData, CellEmbedding
from mubench.methods._registry import register
from mubench.methods._settings import check_whole


@register(
    "paired",
    "mofa",
    use_when="You want factors with loadings, and the share of each modality that they explain. It holds the chosen "
    "features dense in memory.",
    departs="The fit is mofapy2's, in single precision. Batches are its groups, within which features are centred.",
    citation="Argelaguet et al. 2020, doi:10.1186/s13059-020-02015-1",
)
@dataclass(frozen=True, kw_only=True)
class MOFA:
    """Shared linear factors of the normalised modalities, each of which may switch a factor off.

    Its `details` hold each modality's `loadings` by feature, and the variance `explained`, as factors x modalities.

    Attributes
    ----------
    n_comps
        The number of factors.
    n_genes, n_peaks
        The most variable genes and the most open peaks to use.
    max_iter, convergence
        mofapy2's limit, and how small a gain ends the fit: `"fast"`, `"medium"` or `"slow"`.
    """

    n_comps: int = 10
    n_genes: int = 2500
    n_peaks: int = 5000
    max_iter: int = 1000
    convergence: Convergence = "fast"

    def __post_init__(self) -> None:
        check_whole(self, n_comps=1, n_genes=1, n_peaks=1, max_iter=2)

    def __call__(self, data: CellData, rng: np.random.Generator) -> CellEmbedding:
        views, features = [], {}
        for modality in data.modalities:
            chosen = modality.selected(self.n_genes, self.n_peaks)
            values = chosen.normalised()
            varying = np.flatnonzero(column_moments(values)[1])  # a constant feature's precision would be infinite
            views.append(values[:, varying].toarray())
            features[chosen.assay.name] = chosen.assay.features[varying]
        fit = mofa(views, self.n_comps, rng, groups=data.batches, max_iter=self.max_iter, convergence=self.convergence)
        factors = [f"factor_{number + 1}" for number in range(fit.factors.shape[1])]
        loadings = {
            name: pd.DataFrame(weights, index, factors)
            for (name, index), weights in zip(features.items(), fit.loadings, strict=True)
        }
        explained = pd.DataFrame(fit.explained.T, factors, list(features))
        return CellEmbedding(fit.factors, {"loadings": loadings, "explained": explained})
