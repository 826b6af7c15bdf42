"""How well clusters match known classes. Samples with None or NaN in either labelling are dropped."""

import numpy as np
from numpy.typing import ArrayLike

from mubench._math.cluster import kmeans
from mubench.metrics._checks import labelled_points
from mubench.metrics._labels import ari, contingency


def purity(truth: ArrayLike, predicted: ArrayLike) -> float:
    """The share of samples that belong to the largest class of their cluster. More clusters raise it.

    Parameters
    ----------
    truth, predicted
        The classes and the clusters of the same samples. Noise counts as a cluster.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.purity(["a", "a", "b", "b"], [1, 1, 1, 2])
    0.75
    """
    table = contingency(truth, predicted)
    return float(table.max(axis=0).sum() / table.sum())


def composite(truth: ArrayLike, predicted: ArrayLike) -> float:
    """The mean of :func:`ari` and :func:`purity`.

    Parameters
    ----------
    truth, predicted
        As in :func:`purity`.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.composite(["a", "a", "b", "b"], [1, 1, 1, 2])
    0.375
    """
    return (ari(truth, predicted) + purity(truth, predicted)) / 2


def jaccard(truth: ArrayLike, predicted: ArrayLike) -> np.ndarray:
    """Each cluster's Jaccard index with the class that matches it best, from the best to the worst.

    Parameters
    ----------
    truth, predicted
        As in :func:`purity`. Several clusters may match one class.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.jaccard(["a", "a", "b", "b"], [1, 1, 1, 2]).round(2).tolist()
    [0.67, 0.5]
    """
    table = contingency(truth, predicted)
    best = np.zeros(table.shape[1])
    unions = table.sum(axis=1)[table.row] + table.sum(axis=0)[table.col] - table.data
    np.maximum.at(best, table.col, table.data / unions)
    return np.sort(best[best > 0])[::-1]


def kmeans_jaccard(
    x: ArrayLike, labels: ArrayLike, *, n_runs: int = 1000, rng: int | np.random.Generator | None = 0
) -> float:
    """The mean :func:`jaccard` of single runs of k-means from random samples, told the true number of classes.

    This is how Cantini et al. 2021 and GAUDI's authors scored linear factors. Poor starts lower it.

    Parameters
    ----------
    x, labels
        Samples x factors, and each sample's class.
    n_runs
        The number of runs.
    rng
        A seed or generator.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.kmeans_jaccard([0, 1, 8, 9], ["a", "a", "b", "b"], n_runs=5)
    1.0
    """
    if n_runs < 1:
        raise ValueError(f"`n_runs=` must be at least 1, not {n_runs}.")
    (points, codes), generator = labelled_points(x, labels), np.random.default_rng(rng)
    runs = (kmeans(points, codes.max() + 1, generator, max_iter=10, spread=False) for _ in range(n_runs))
    return float(np.mean([jaccard(codes, clusters).mean() for clusters in runs]))


def selectivity(significant: ArrayLike) -> float:
    """How nearly factors and annotations are linked one to one: 1 if exactly, and 0 without any link.

    Parameters
    ----------
    significant
        Factors x annotations, True where they are associated.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.selectivity([[True, True], [False, False]])
    0.75
    """
    links = np.asarray(significant)
    if links.ndim != 2 or not np.isin(links, (0, 1)).all():
        raise ValueError("`significant` must be a factors x annotations table of True and False, such as `p < 0.05`.")
    return float((links.any(axis=0).sum() + links.any(axis=1).sum()) / (2 * links.sum())) if links.any() else 0.0
