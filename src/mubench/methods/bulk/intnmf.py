"""Integrative non-negative matrix factorisation."""

from dataclasses import dataclass

import numpy as np

from mubench._log import progress
from mubench._math.nmf import descend
from mubench._math.svd import Operator, as_operator, truncated_svd
from mubench.methods._bulk import BulkData, Factors
from mubench.methods._registry import register
from mubench.methods._settings import check_whole
from mubench.methods.bulk._blocks import non_negative, unit

_SEARCH_FEATURES = 1000
_TRIAL_ITERATIONS, _FINALISTS = 25, 4
_ROUNDS = 3  # of coordinate descent for one update; the factors of shifted data are strongly correlated


@register(
    "bulk",
    "intnmf",
    use_when="You know how many subgroups to expect: each factor is one.",
    departs="Coordinate descent replaces exact least squares. The starts are compared on a low-rank copy of the 1,000 "
    "most structured features; poor ones stop early, and only the best is fitted to all the data.",
    citation="Chalise and Fridley 2017, doi:10.1371/journal.pone.0176278",
)
@dataclass(frozen=True, kw_only=True)
class IntNMF:
    """Non-negative factors that all omics share. A sample's cluster is its largest factor.

    Attributes
    ----------
    n_factors
        The number of factors, and so the most clusters.
    n_starts
        The number of starts: one from the singular vectors, and the others at random.
    max_iter, patience
        A fit stops after `max_iter` iterations, or once no sample has changed its cluster for `patience`.
    """

    n_factors: int = 5
    n_starts: int = 30
    max_iter: int = 200
    patience: int = 20

    def __post_init__(self) -> None:
        check_whole(self, n_factors=1, n_starts=1, max_iter=1, patience=1)

    def __call__(self, data: BulkData, rng: np.random.Generator) -> Factors:
        joined, k = np.hstack([non_negative(x) for x in data.omics.values()]), data.most_factors(self.n_factors)
        u, s, v = truncated_svd(joined, 2 * k + 10, rng, oversampling=3)
        scores = u * s.astype(np.float32)
        chosen = np.argsort(-np.sum(v[:, 1:] ** 2 * s[1:] ** 2, axis=1))[:_SEARCH_FEATURES]  # the first is the offset
        small = as_operator(scores).then(as_operator(v[chosen].T))
        starts = [_svd_start(u[:, :k], v[:, :k]), *rng.random((self.n_starts - 1, len(u), k), np.float32)]
        for n_iter, n_kept in ((min(_TRIAL_ITERATIONS, self.max_iter), _FINALISTS), (self.max_iter, 1)):
            fits = [self._fit(small, start, n_iter) for start in progress(starts, "intNMF")]
            starts = [fit[0] for fit in sorted(fits, key=lambda fit: fit[2])[:n_kept]]
        factors, loadings, _ = self._fit(as_operator(joined), starts[0], self.max_iter)
        clusters = np.unique(factors.argmax(axis=1), return_inverse=True)[1] + 1
        return Factors(factors, data.by_omic(loadings), clusters)

    def _fit(self, x: Operator, start: np.ndarray, n_iter: int) -> tuple[np.ndarray, np.ndarray, float]:
        """Factors of unit length, loadings, and the squared error less that of no fit."""
        factors, loadings = np.array(start, np.float32, order="C"), np.zeros((x.shape[1], start.shape[1]), np.float32)
        clusters, stable = factors.argmax(axis=1), 0
        for _ in range(n_iter):
            _solve(loadings, factors, x.T @ factors)
            _solve(factors, loadings, product := x @ loadings)
            error = np.sum(factors * (factors @ (loadings.T @ loadings) - 2 * product), dtype=np.float64)
            lengths = np.maximum(np.linalg.norm(factors, axis=0), 1e-12)
            factors /= lengths
            loadings *= lengths
            before, clusters = clusters, factors.argmax(axis=1)
            stable = stable + 1 if np.array_equal(before, clusters) else 0
            if stable == self.patience:
                break
        return factors, loadings, float(error)


def _solve(factor: np.ndarray, other: np.ndarray, target: np.ndarray) -> None:
    gram = other.T @ other
    for _ in range(_ROUNDS):
        descend(factor, gram, target)


def _svd_start(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """NNDSVD: of each pair of singular vectors, the positive or the negative part, whichever is larger."""
    sizes = [np.prod([np.linalg.norm(np.maximum(sign * x, 0), axis=0) for x in (u, v)], axis=0) for sign in (1, -1)]
    return np.column_stack([unit(part) for part in np.maximum(np.where(sizes[0] >= sizes[1], u, -u), 0).T])
