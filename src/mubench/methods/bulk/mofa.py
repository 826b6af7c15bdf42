"""Multi-omics factor analysis."""

from dataclasses import dataclass

import numpy as np

from mubench._log import progress
from mubench._math.mofa import mofa
from mubench._math.svd import truncated_svd
from mubench.methods._bulk import BulkData, Factors
from mubench.methods._registry import register
from mubench.methods._settings import check_whole
from mubench.methods.bulk._blocks import unit

_PRIOR = 1e-3  # the shape of every precision's gamma prior
_TOLERANCE = 5e-6  # of the bound's gain, for each entry of the data


@register(
    "bulk",
    "mofa",
    use_when="You want to know which omics each factor is active in. It weighs each feature by its noise.",
    departs="The defaults are those of its R interface, and samples that lack an omic are dropped. As no entry is "
    "missing, mofapy2's updates reduce to two matrix products, which we compute ourselves; with `sparse_loadings` "
    "mofapy2 itself runs.",
    citation="Argelaguet et al. 2020, doi:10.1186/s13059-020-02015-1",
)
@dataclass(frozen=True, kw_only=True)
class MOFA:
    """Gaussian factor analysis with a relevance prior for each omic and factor.

    Attributes
    ----------
    n_factors
        The number of factors, sorted by the variance that they explain.
    scale_views
        Give every omic the same total variance.
    sparse_loadings
        Put a spike-and-slab prior on the loadings.
    max_iter
        The most iterations.
    """

    n_factors: int = 5
    scale_views: bool = False
    sparse_loadings: bool = False
    max_iter: int = 1000

    def __post_init__(self) -> None:
        check_whole(self, n_factors=1, max_iter=2)

    def __call__(self, data: BulkData, rng: np.random.Generator) -> Factors:
        views = [x - x.mean(axis=0) for x in data.omics.values()]
        views = [x / x.std() for x in views] if self.scale_views else views
        if self.sparse_loadings:
            factors, loadings, _ = mofa(views, self.n_factors, rng, max_iter=self.max_iter)
        else:
            factors, loadings = _fit(views, data.most_factors(self.n_factors), self.max_iter, rng)
        explained = np.array([_explained(y, factors, w) for y, w in zip(views, loadings, strict=True)])
        order = np.argsort(-explained.sum(axis=0), kind="stable")
        details = {"variance_explained": dict(zip(data.omics, explained[:, order], strict=True))}
        named = {name: w[:, order] for name, w in zip(data.omics, loadings, strict=True)}
        return Factors(factors[:, order], named, details=details)


def _fit(
    views: list[np.ndarray], k: int, max_iter: int, rng: np.random.Generator
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Mean-field updates for complete data, for which all samples share their factors' posterior variance."""
    n_samples, before = len(views[0]), -np.inf
    z = truncated_svd(np.hstack([unit(y) for y in views]), k, rng)[0].astype(np.float64) * n_samples**0.5
    z_variance, loadings = np.zeros(k), [np.zeros((y.shape[1], k)) for y in views]
    squares = [np.einsum("ij,ij->j", y, y, dtype=np.float64) for y in views]
    noise = [n_samples / total for total in squares]  # precisions, as is the relevance
    relevance = [np.full(k, total.size * n_samples / total.sum()) for total in squares]
    for _ in progress(range(max_iter), "MOFA"):
        zz = z.T @ z + np.diag(n_samples * z_variance)
        bound = (n_samples * np.log(z_variance + 1e-300).sum() - np.trace(zz)) / 2
        ww, pull = np.eye(k), np.zeros_like(z)
        for y, w, total, tau, alpha in zip(views, loadings, squares, noise, relevance, strict=True):
            product = (z.T.astype(np.float32) @ y).T
            w_variance = 1 / (alpha + np.outer(tau, np.diag(zz)))
            _sweep(w, zz, product, tau[:, None] * w_variance)
            error = total + np.sum(w * (w @ zz - 2 * product), axis=1) + w_variance @ np.diag(zz)
            bound += _set_precision(tau, n_samples, np.maximum(error, 1e-6 * total))
            bound += _set_precision(alpha, len(w), np.sum(w**2 + w_variance, axis=0)) + np.log(w_variance).sum() / 2
            ww += (w.T * tau) @ w + np.diag(tau @ w_variance)
            pull += y @ (w * tau[:, None]).astype(np.float32)
        if bound - before < _TOLERANCE * sum(y.size for y in views):
            break
        before, z_variance = bound, 1 / np.diag(ww)
        _sweep(z, ww, pull, z_variance[None, :])
    return z, loadings


def _sweep(means: np.ndarray, moments: np.ndarray, pull: np.ndarray, steps: np.ndarray) -> None:
    """Set each factor's posterior means in turn, given those of the others."""
    for factor in range(means.shape[1]):
        means[:, factor] = 0
        means[:, factor] = steps[:, factor] * (pull[:, factor] - means @ moments[factor])


def _set_precision(precision: np.ndarray, count: int, squares: np.ndarray) -> float:
    """Update precisions from sums of `count` squares, and return their part of the bound."""
    shape, rate = _PRIOR + count / 2, 1e-14 + squares / 2
    precision[:] = shape / rate
    return float(-shape * np.log(rate).sum())


def _explained(y: np.ndarray, z: np.ndarray, w: np.ndarray) -> np.ndarray:
    gain = 2 * np.sum(z * (y @ w.astype(np.float32)), axis=0) - np.sum(z**2, axis=0) * np.sum(w**2, axis=0)
    return gain / np.einsum("ij,ij->", y, y, dtype=np.float64)
