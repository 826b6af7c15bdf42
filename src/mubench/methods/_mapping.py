"""Place new cells in an embedding, from cells of the same modality that are already in it."""

import numpy as np
from scipy.sparse import csr_array

from mubench._log import examples, logger
from mubench._math.neighbors import nearest
from mubench._math.sparse import column_counts, column_moments, matmul, rmatmul, row_sums
from mubench._math.svd import as_operator, truncated_svd
from mubench.methods._assay import Assay
from mubench.methods.unpaired._linked.reduce import specificity, weigh

_LEAST_SHARED = 0.5
_RIDGE = 0.01


def on_shared_features(reference: Assay, query: Assay) -> tuple[Assay, Assay]:
    """Both assays on the features that they share, which must carry most of the reference's signal."""
    columns = query.features.get_indexer(reference.features)
    shared, seen = np.flatnonzero(columns >= 0), column_counts(reference.values)
    if (share := seen[shared].sum() / seen.sum()) < _LEAST_SHARED:
        raise ValueError(
            f"The query's features ({examples(query.features)}) cover only {share:.0%} of the signal in "
            f"{reference.name!r} ({examples(reference.features)}). Check `modality=`, and give the query the "
            "reference's gene names, or count its fragments in the reference's peaks."
        )
    logger.info("the query has %d of the %d features of %r", len(shared), len(columns), reference.name)
    if (reference.scale == "counts") != (query.scale == "counts"):
        for assay in (reference, query):
            assay.require("counts")
    return reference.take_features(shared), query.take_features(columns[shared])


def place_query(reference: Assay, embedding: np.ndarray, query: Assay, rng: np.random.Generator) -> np.ndarray:
    """Regress the embedding on the reference's own features, and apply that to the query. No cell may be empty."""
    known, new = weigh(reference), weigh(query, specificity(reference))
    axes = truncated_svd(as_operator(known, column_moments(known)[0]), 50, rng, oversampling=4)[2]
    centre = embedding.mean(axis=0)
    target = embedding - centre
    loadings = np.hstack([axes, rmatmul(known, target)])

    def features(weighted: csr_array) -> np.ndarray:
        return np.column_stack([matmul(weighted, loadings), np.log(np.diff(weighted.indptr))])

    # A query cell has no vote in the loadings, so the regression must learn from cells without theirs.
    fitted_on = features(known)
    fitted_on[:, axes.shape[1] : -1] -= row_sums(known, 2)[:, None] * target
    mean, deviation = fitted_on.mean(axis=0), fitted_on.std(axis=0) + 1e-12
    x, x_new = (fitted_on - mean) / deviation, (features(new) - mean) / deviation
    slopes = np.linalg.solve(x.T @ x + _RIDGE * len(x) * np.eye(x.shape[1]), x.T @ target)
    # What a linear map misses, such as a method's pull towards clusters, is borrowed from similar cells.
    fitted, placed = x @ slopes, x_new @ slopes
    missed = (target - fitted).astype(np.float32)[nearest(placed, fitted, k=10).indices].mean(axis=1)
    return (placed + missed + centre).astype(np.float32)
