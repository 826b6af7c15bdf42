"""TF-IDF weighting and latent semantic indexing of cells x peaks, as each published tool defines them."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mubench._math.dense import unit_rows
from mubench._math.normalise import log_normalise
from mubench._math.sparse import column_counts, column_moments, reciprocal, row_sums, scale, with_data
from mubench._math.svd import truncated_svd

Variant = Literal["signac", "signac_log_idf", "muon", "scglue", "binary", "coupled_nmf"]


class LSI(NamedTuple):
    """Cells' coordinates, peaks' loadings of unit length, and the singular values."""

    cells: np.ndarray
    loadings: np.ndarray
    singular_values: np.ndarray


def check_variant(variant: str) -> None:
    """Refuse an unknown name."""
    if variant not in _WEIGHTINGS:
        raise ValueError(f"{variant!r} is no TF-IDF variant. Choose from {list(_WEIGHTINGS)}.")


def tfidf(counts: csr_array, variant: Variant = "signac") -> csr_array:
    """Weight the counts. The result shares their index arrays, and empty cells and peaks stay zero."""
    check_variant(variant)
    return _WEIGHTINGS[variant](counts)


def lsi(
    weighted: csr_array, k: int, rng: np.random.Generator, variant: Variant = "signac", *, drop_first: bool = False
) -> LSI:
    """At most `k` components of a weighted matrix, scaled as in `variant`. Empty cells lie at the origin.

    With `drop_first` these are the `k` that follow the first, which mostly measures depth.
    """
    check_variant(variant)
    u, s, v = truncated_svd(weighted, k + drop_first, rng)
    u[:, s < 1e-5 * s[0]] = 0  # beyond the rank there is only rounding error, which scaling would blow up
    kept = slice(1 if drop_first and len(s) > 1 else 0, None)
    u, s, v = u[:, kept], s[kept], v[:, kept]
    filled = np.diff(weighted.indptr) > 0
    cells = np.zeros(u.shape, np.float32)
    if variant in ("binary", "coupled_nmf"):
        cells[filled] = u[filled] * s
    elif variant == "scglue":
        cells[filled] = _z_scored_rows(u[filled], ddof=1)
    else:
        cells[filled] = _z_scored_rows(u[filled].T, ddof=int(variant != "muon")).T
    return LSI(cells, np.ascontiguousarray(v), s)


def _z_scored_rows(x: np.ndarray, ddof: int) -> np.ndarray:
    return unit_rows(x - x.mean(axis=1, keepdims=True, dtype=np.float64)) * np.sqrt(x.shape[1] - ddof)


def _idf(counts: csr_array) -> np.ndarray:
    return reciprocal(column_moments(counts)[0])


def _binary(counts: csr_array) -> csr_array:
    return with_data(counts, np.ones(counts.nnz, np.float32))


def _signac(counts: csr_array) -> csr_array:
    return log_normalise(scale(counts, columns=_idf(counts)), row_sums(counts), 1e4)


def _signac_log_idf(counts: csr_array) -> csr_array:
    return scale(counts, rows=reciprocal(row_sums(counts)), columns=np.log1p(_idf(counts)))


def _muon(counts: csr_array) -> csr_array:
    return scale(log_normalise(counts, row_sums(counts), 1e4), columns=np.log1p(_idf(counts)))


def _scglue(counts: csr_array) -> csr_array:
    weighted = scale(counts, columns=_idf(counts))
    return log_normalise(weighted, row_sums(weighted), 1e4)


def _smooth_binary(counts: csr_array) -> csr_array:
    weighted = scale(_binary(counts), columns=1 + np.log((1 + counts.shape[0]) / (1 + column_counts(counts))))
    return scale(weighted, rows=reciprocal(np.sqrt(row_sums(weighted, 2))))


def _coupled_nmf(counts: csr_array) -> csr_array:
    rarity = np.log1p(counts.shape[0] / (1 + column_counts(counts)))
    return scale(_binary(counts), rows=reciprocal(np.log1p(np.diff(counts.indptr))), columns=rarity)


_WEIGHTINGS: dict[str, Callable[[csr_array], csr_array]] = {
    "signac": _signac,
    "signac_log_idf": _signac_log_idf,
    "muon": _muon,
    "scglue": _scglue,
    "binary": _smooth_binary,
    "coupled_nmf": _coupled_nmf,
}
