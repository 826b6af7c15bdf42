"""Step 1: reduce each modality, on its own features, to a few dozen components."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mubench._math.dense import residuals
from mubench._math.harmony import harmonise
from mubench._math.sparse import column_counts, column_moments, log1p, reciprocal, row_sums, scale
from mubench._math.svd import as_operator, truncated_svd
from mubench.methods._assay import Assay

_COMPONENTS = 50
_PRIOR_CELLS = 10  # keeps a feature seen in one or two cells from counting as specific


def weigh(assay: Assay, weights: np.ndarray | None = None) -> csr_array:
    """Log counts times each feature's weight, by default its `specificity`, in rows of length 1."""
    logged = log1p(assay.values) if assay.scale == "counts" else assay.log_normalised()
    weighted = scale(logged, columns=specificity(assay) if weights is None else weights, overwrite=assay.scale != "log")
    return scale(weighted, rows=reciprocal(np.sqrt(row_sums(weighted, 2))), overwrite=True)


def specificity(assay: Assay) -> np.ndarray:
    """One over the root of the number of cells that have each feature."""
    return ((column_counts(assay.values) + _PRIOR_CELLS) ** -0.5).astype(np.float32)


class Reduction(NamedTuple):
    """One modality in a few dozen dimensions.

    Attributes
    ----------
    scores, harmonised
        The cells' scores without the nuisance, before and after Harmony.
    axes
        The features' singular vectors; a user's own reduction has none.
    n_removed
        Each effect that is removed empties a direction, which must not be taken for the noise floor.
    name
        The modality's.
    """

    scores: np.ndarray
    harmonised: np.ndarray
    axes: np.ndarray
    n_removed: int
    name: str

    def components(self) -> np.ndarray:
        """Uncorrelated components. The deviation of each is its share of signal."""
        scores = self.harmonised - self.harmonised.mean(axis=0)
        variances, axes = np.linalg.eigh(scores.T @ scores / len(scores))
        kept = np.flatnonzero(variances > max(1e-6 * variances[-1], 1e-12))[::-1]
        kept = kept[: min(max(len(variances) - self.n_removed, 3), _COMPONENTS)]
        if len(kept) < 2:
            raise ValueError(f"The cells of {self.name!r} hardly differ from each other, so there is nothing to align.")
        variances = variances[kept]
        noise_floor = 0.999 * variances[-1]
        return scores @ axes[:, kept] * (np.sqrt(1 - noise_floor / variances) / np.sqrt(variances))


def reduce(assay: Assay, weighted: csr_array, nuisance: np.ndarray, rng: np.random.Generator) -> Reduction:
    """The leading scores of `weighted`, or the user's own, free of `nuisance` and of batches."""
    n_removed = nuisance.shape[1] - 1 + (0 if assay.batches is None else min(int(assay.batches.max()), 10))
    if assay.reduced is None:
        centred = as_operator(weighted, column_moments(weighted)[0])
        u, s, axes = truncated_svd(centred, _COMPONENTS + n_removed, rng, oversampling=4)
        scores = u * s
    else:
        axes, scores = np.zeros((weighted.shape[1], 0), np.float32), assay.reduced.astype(np.float64)
    scores = residuals(scores, nuisance)
    return Reduction(scores, harmonise(scores, [assay.batches], rng).astype(np.float64), axes, n_removed, assay.name)
