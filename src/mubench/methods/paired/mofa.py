"""MOFA+ on single cells."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from mubench._math.mofa import Convergence, mofa
from mubench._math.pseudobulk import group_totals
from mubench._math.sampling import draw_from_each
from mubench._math.sparse import column_moments, matmul, rmatmul
from mubench.methods._cell_embedding import CellData, CellEmbedding
from mubench.methods._registry import register
from mubench.methods._settings import check_whole

_FEWEST_OF_A_BATCH = 50


@register(
    "paired",
    "mofa",
    use_when="You want factors with loadings, and the share of each modality that they explain.",
    departs="The fit is mofapy2's, in single precision. Batches are its groups, within which features are centred. "
    "Of more than 10,000 cells it fits a sample, and all are then placed by the loadings.",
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
    n_fitted
        About the most cells that mofapy2 sees. It holds several dense copies of them.
    max_iter, convergence
        mofapy2's limit, and how small a gain ends the fit: `"fast"`, `"medium"` or `"slow"`.
    """

    n_comps: int = 10
    n_genes: int = 2500
    n_peaks: int = 5000
    n_fitted: int = 10_000
    max_iter: int = 1000
    convergence: Convergence = "fast"

    def __post_init__(self) -> None:
        check_whole(self, n_comps=1, n_genes=1, n_peaks=1, n_fitted=_FEWEST_OF_A_BATCH, max_iter=2)

    def __call__(self, data: CellData, rng: np.random.Generator) -> CellEmbedding:
        n_cells = data.modalities[0].assay.n_cells
        groups = np.zeros(n_cells, int) if data.batches is None else data.batches
        fitted = np.arange(n_cells)
        if n_cells > self.n_fitted:
            sizes = np.maximum(np.bincount(groups) * self.n_fitted / n_cells, _FEWEST_OF_A_BATCH)
            fitted = np.flatnonzero(draw_from_each(groups, sizes, rng))
        views, features = [], {}
        for modality in data.modalities:
            chosen = modality.selected(self.n_genes, self.n_peaks)
            values = chosen.normalised()
            varying = np.flatnonzero(column_moments(values[fitted])[1])  # else its precision would be infinite
            views.append(values[:, varying])
            features[chosen.assay.name] = chosen.assay.features[varying]
        dense = [view[fitted].toarray() for view in views]
        fit = mofa(
            dense, self.n_comps, rng, groups=groups[fitted], max_iter=self.max_iter, convergence=self.convergence
        )
        cells = fit.factors if len(fitted) == n_cells else _placed(views, groups, fitted, fit.factors, fit.loadings)
        factors = [f"factor_{number + 1}" for number in range(fit.factors.shape[1])]
        loadings = {
            name: pd.DataFrame(weights, index, factors)
            for (name, index), weights in zip(features.items(), fit.loadings, strict=True)
        }
        explained = pd.DataFrame(fit.explained.T, factors, list(features))
        return CellEmbedding(cells, {"loadings": loadings, "explained": explained})


def _placed(
    views: list[csr_array], groups: np.ndarray, fitted: np.ndarray, factors: np.ndarray, loadings: list[np.ndarray]
) -> np.ndarray:
    """Every cell's factors, from those of the `fitted` cells.

    A posterior mean is linear in the cell's centred values times the loadings over each feature's noise.
    """
    sizes, pull = np.bincount(groups), np.zeros((len(groups), factors.shape[1]))
    for view, weights in zip(views, loadings, strict=True):
        sample = view[fitted]
        variance = column_moments(sample)[1] ** 2
        covariance = rmatmul(sample, factors - factors.mean(axis=0)) / len(fitted)
        noise = variance - np.sum(weights * (2 * covariance - weights @ (factors.T @ factors) / len(fitted)), axis=1)
        weighted = weights / np.maximum(noise, 1e-3 * variance)[:, None]
        pull += matmul(view, weighted) - (group_totals(view, groups, len(sizes)) @ weighted / sizes[:, None])[groups]
    return pull @ np.linalg.lstsq(pull[fitted], factors)[0]
