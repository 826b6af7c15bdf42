"""Step 1: reduce each modality, on its own features, to a few dozen components."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mubench._math.dense import residuals
from mubench._math.harmony import harmonise
from mubench._math.sparse import column_counts, column_moments, reciprocal, row_sums, scale, with_data
from mubench._math.svd import as_operator, truncated_svd
from mubench.methods._assay import Assay

_COMPONENTS = 50
_PRIOR_CELLS = 10  # keeps a feature seen in one or two cells from counting as specific


def weigh(assay: Assay, weights: np.ndarray | None = None) -> csr_array:
    """Log counts times each feature's weight, by default its `specificity`, in rows of length 1."""
    logged = with_data(assay.values, np.log1p(assay.values.data)) if assay.scale == "counts" else assay.log_normalised()
    weighted = scale(logged, columns=specificity(assay) if weights is None else weights, overwrite=assay.scale != "log")
    return scale(weighted, rows=reciprocal(np.sqrt(row_sums(weighted, 2))), overwrite=True)


def specificity(assay: Assay) -> np.ndarray:
    """One over the root of the number of cells that have each feature."""
    return ((column_counts(assay.values) + _PRIOR_CELLS) ** -0.5).astype(np.float32)


class Reduction(NamedTuple):
    """Cells x components, and the features' singular vectors behind them; a user's own reduction has none."""

    components: np.ndarray
    axes: np.ndarray


def reduce(assay: Assay, weighted: csr_array, nuisance: np.ndarray, rng: np.random.Generator) -> Reduction:
    """Uncorrelated components, free of `nuisance` and of batches. The deviation of each is its share of signal."""
    # Each effect that is removed empties a direction, which must not be taken for the noise floor.
    n_removed = nuisance.shape[1] - 1 + (0 if assay.batches is None else min(int(assay.batches.max()), 10))
    if assay.reduced is None:
        mean = column_moments(weighted)[0]
        u, s, feature_axes = truncated_svd(as_operator(weighted, mean), _COMPONENTS + n_removed, rng, oversampling=4)
        scores = u * s
    else:
        feature_axes, scores = np.zeros((weighted.shape[1], 0), np.float32), assay.reduced.astype(np.float64)
    scores = residuals(scores, nuisance)
    scores = harmonise(scores, [assay.batches], rng).astype(np.float64)
    scores -= scores.mean(axis=0)
    variances, axes = np.linalg.eigh(scores.T @ scores / len(scores))
    kept = np.flatnonzero(variances > max(1e-6 * variances[-1], 1e-12))[::-1]
    kept = kept[: min(max(len(variances) - n_removed, 3), _COMPONENTS)]
    if len(kept) < 2:
        raise ValueError(f"The cells of {assay.name!r} hardly differ from each other, so there is nothing to align.")
    variances = variances[kept]
    noise_floor = 0.999 * variances[-1]
    return Reduction(scores @ axes[:, kept] * (np.sqrt(1 - noise_floor / variances) / np.sqrt(variances)), feature_axes)
