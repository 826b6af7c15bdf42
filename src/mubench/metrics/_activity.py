"""How well gene activity stands in for expression."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse

from mubench._math.blocks import map_blocks, row_blocks
from mubench._math.normalise import log_normalise, pca, variable_features
from mubench._math.sparse import column_moments, matmul, reciprocal, row_sums, scale
from mubench.metrics._checks import UndefinedMetricError
from mubench.metrics._conservation import count_shared
from mubench.metrics._sampling import Rng, Sample, may_sample
from mubench.metrics._silhouette import type_silhouette


def activity_correlation(expression: Any, activity: Any) -> float:
    """Pearson's correlation of each gene across cells, averaged over genes (PCC). A constant gene counts as 0.

    Parameters
    ----------
    expression, activity
        The same cells x the same genes, sparse or dense, not normalised.

    Examples
    --------
    >>> import mubench as mb
    >>> round(mb.metrics.activity_correlation([[0, 1], [2, 1]], [[0, 3], [5, 4]]), 3)
    0.5
    """
    first, second = _as_matrices(expression, activity)
    (first_mean, first_spread), (second_mean, second_spread) = column_moments(first), column_moments(second)
    covariance = first.astype(np.float64).multiply(second).mean(axis=0) - first_mean * second_mean
    varying = (first_spread > 1e-6 * np.abs(first_mean)) & (second_spread > 1e-6 * np.abs(second_mean))
    return float((covariance[varying] / (first_spread * second_spread)[varying]).sum() / len(varying))


@may_sample
def neighborhood_consistency(expression: Any, activity: Any, *, exact: bool = False, rng: Rng = 0) -> float:
    """The overlap of a cell's nearest 5% by expression and by activity (LNC). Chance is about 0.05.

    Nearness is cosine similarity less its expectation from the two cells' total similarities. The most similar cell
    is taken to be the cell itself, and skipped.

    Parameters
    ----------
    expression, activity
        As in :func:`activity_correlation`.
    exact, rng
        As in :func:`foscttm`.

    Examples
    --------
    >>> import mubench as mb
    >>> import numpy as np
    >>> counts = np.random.default_rng(0).poisson(2, (100, 30))
    >>> round(mb.metrics.neighborhood_consistency(counts, counts), 3)
    0.8
    """
    units = [scale(side, rows=reciprocal(np.sqrt(row_sums(side, 2)))) for side in _as_matrices(expression, activity)]
    n_cells = units[0].shape[0]
    if (k := round(n_cells / 20)) < 2 or not all(unit.nnz for unit in units):
        raise UndefinedMetricError("Neighbourhoods need at least 30 cells, and counts in both matrices.")
    totals = [unit @ unit.sum(axis=0, dtype=np.float64) for unit in units]
    sample = Sample.of(n_cells, exact, rng)

    def overlap(block: slice) -> np.ndarray:
        rows, lists = sample.rows[block], []
        for unit, total in zip(units, totals, strict=True):
            costs = np.outer(total[rows], total / total.sum()) - matmul(unit, unit[rows].toarray().T).T
            costs[np.arange(len(costs)), costs.argmin(axis=1)] = np.inf
            lists.append(np.argpartition(costs, k - 2, axis=1)[:, : k - 1])
        return count_shared(*lists)

    return sample.mean(np.concatenate(map_blocks(overlap, row_blocks(len(sample.rows), 1, 64))) / k)


@may_sample
def activity_silhouette(activity: Any, labels: ArrayLike, *, exact: bool = False, rng: Rng = 0) -> float:
    """The :func:`type_silhouette` on 15 principal components of the 2,000 most variable genes' log activity.

    Parameters
    ----------
    activity
        Cells x genes, sparse or dense, not normalised.
    labels
        Each cell's type.
    exact, rng
        As in :func:`foscttm`. `rng` also starts the PCA.

    Examples
    --------
    >>> import mubench as mb
    >>> round(mb.metrics.activity_silhouette([[9, 1], [9, 1], [1, 9], [1, 9]], ["a", "a", "b", "b"]), 3)
    1.0
    """
    (values,) = _as_matrices(activity)
    genes = variable_features(values, 2000)
    if not len(genes):
        raise UndefinedMetricError("No gene's activity varies.")
    logged = log_normalise(values, row_sums(values), 1e4)[:, genes]
    return type_silhouette(pca(logged, 15, np.random.default_rng(rng)), labels, exact=exact, rng=rng)


def _as_matrices(*matrices: Any) -> list[csr_array]:
    converted = [
        csr_array(matrix if issparse(matrix) else np.asarray(matrix)).astype(np.float32) for matrix in matrices
    ]
    if len(shapes := {matrix.shape for matrix in converted}) > 1 or converted[0].ndim != 2 or 0 in converted[0].shape:
        raise ValueError(f"Expected the same cells x the same genes, but the shapes are {sorted(shapes)}.")
    for matrix in converted:
        matrix.sum_duplicates()
        if not np.isfinite(matrix.data).all():
            raise ValueError("A matrix holds NaN or infinity. Remove those cells.")
    return converted
