"""Tensorial independent component analysis."""

from dataclasses import dataclass

import numpy as np

from mubench._math.dense import inverse_root, unit_rows
from mubench._math.svd import truncated_svd
from mubench.methods._bulk import BulkData, Factors
from mubench.methods._registry import register
from mubench.methods._settings import check_whole


@register(
    "bulk",
    "tica",
    max_cells=5_000,
    use_when="Values are on odd scales or have outliers: it reads only each sample's ranks.",
    departs="As in Cantini et al. 2021, it runs on the samples' correlations. The factors are truly unmixed, where "
    "that code multiplies by the transpose; both span the same space.",
    citation="Teschendorff et al. 2018, doi:10.1186/s13059-018-1455-8",
)
@dataclass(frozen=True, kw_only=True)
class TICA:
    """Fourth-order blind identification on the tensor of each omic's Spearman correlations between samples.

    Attributes
    ----------
    n_factors
        The number of independent components.
    """

    n_factors: int = 5

    def __post_init__(self) -> None:
        check_whole(self, n_factors=1)

    def __call__(self, data: BulkData, rng: np.random.Generator) -> Factors:
        correlations = [_centred_spearman(x) for x in data.omics.values()]
        basis, strengths, _ = truncated_svd(np.hstack(correlations), data.most_factors(self.n_factors), rng)
        if not strengths[0] > 1e-5:
            raise ValueError("All samples rank the features alike, so 'tica' finds nothing. Scale the features.")
        basis = basis[:, strengths > 1e-3 * strengths[0]].astype(np.float64)
        observed = np.stack([c.T @ basis for c in correlations], axis=2)  # samples x factors x omics
        n_samples, n_factors, n_omics = observed.shape
        whitening = inverse_root(np.einsum("ikm,ilm->kl", observed, observed) / (n_samples * n_omics))
        white = (
            whitening @ observed @ inverse_root(np.einsum("ikm,ikn->mn", observed, observed) / (n_samples * n_factors))
        )
        squares = white @ white.transpose(0, 2, 1)
        rotation = np.linalg.eigh((squares @ squares).mean(axis=0))[1][:, ::-1]
        factors = basis @ whitening @ rotation
        inverse = np.linalg.pinv(factors.T).astype(np.float32)
        return Factors(factors, {name: (x - x.mean(axis=0)).T @ inverse for name, x in data.omics.items()})


def _centred_spearman(x: np.ndarray) -> np.ndarray:
    from scipy.stats import rankdata

    ranks = unit_rows((rankdata(x, axis=1) - (x.shape[1] + 1) / 2).astype(np.float32))
    correlations = ranks @ ranks.T
    return correlations - correlations.mean(axis=1, keepdims=True)
