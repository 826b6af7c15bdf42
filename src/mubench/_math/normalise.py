"""Normalisation, feature selection and principal components of expression-like matrices."""

import numpy as np
from scipy.sparse import csr_array

from mubench._math.sparse import column_moments, log1p, reciprocal, scale
from mubench._math.svd import as_operator, truncated_svd


def log_normalise(matrix: csr_array, depth: np.ndarray, total: float) -> csr_array:
    """`log1p` of each cell's values, scaled from its `depth` to `total`."""
    return log1p(scale(matrix, rows=total * reciprocal(depth)), overwrite=True)


def standardise(
    matrix: csr_array, clip: float = 10, moments: tuple[np.ndarray, np.ndarray] | None = None
) -> tuple[csr_array, np.ndarray]:
    """Z-scores of non-negative columns, capped at `clip`, as a sparse matrix and the row to subtract from it.

    `moments` are the columns' means and deviations, if these are not to be the matrix's own.
    """
    mean, deviation = column_moments(matrix) if moments is None else moments
    scaled = scale(matrix, columns=reciprocal(deviation))
    centre = (mean * reciprocal(deviation)).astype(np.float32)
    np.minimum(scaled.data, (centre + np.float32(clip))[scaled.indices], out=scaled.data)
    return scaled, centre


def variable_features(matrix: csr_array, n_features: int) -> np.ndarray:
    """The sorted positions of the columns that vary most, given their mean. Constant columns are never chosen.

    This is the variance-stabilising rule of Seurat v3 for counts, with a cubic trend in place of its loess.
    """
    mean, deviation = column_moments(matrix)
    varying = np.flatnonzero((deviation > 0) & (mean > 0))
    if len(varying) <= n_features:
        return varying
    log_mean = np.log(mean[varying])
    powers = np.vander(log_mean - log_mean.mean(), 4)
    expected = np.zeros(len(mean))
    expected[varying] = np.exp(powers @ np.linalg.lstsq(powers, np.log(deviation[varying]))[0])
    scaled, centre = scale(matrix, columns=reciprocal(expected)), mean * reciprocal(expected)
    np.minimum(scaled.data, (centre + np.sqrt(matrix.shape[0])).astype(np.float32)[scaled.indices], out=scaled.data)
    spread = column_moments(scaled)[1][varying]
    return np.sort(varying[np.argsort(-spread, kind="stable")[:n_features]])


def pca(matrix: csr_array, k: int, rng: np.random.Generator, *, scaled: bool = True) -> np.ndarray:
    """Cells' scores on the `k` leading principal components, of z-scored columns if `scaled`."""
    values = standardise(matrix)[0] if scaled else matrix
    u, s, _ = truncated_svd(as_operator(values, column_moments(values)[0]), k, rng)
    return u * s.astype(np.float32)
