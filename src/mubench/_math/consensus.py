"""Agreement among repeated runs of k-means, and the number of clusters."""

import numpy as np

from mubench._math.cluster import kmeans
from mubench._math.dense import group_sums, vote

_MOST_CLUSTERS = 15


def kmeans_consensus(
    x: np.ndarray, k: int, rng: np.random.Generator, *, n_runs: int = 100
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's most frequent cluster, numbered without gaps, and the share of the runs that agree.

    A run's clusters are arbitrary numbers, so each is first matched one to one with those of the tightest run.
    """
    from scipy.optimize import linear_sum_assignment

    runs = [kmeans(x, k, rng) for _ in range(n_runs)]
    tightest = min(runs, key=lambda clusters: inertia(x, clusters))
    matched = [
        linear_sum_assignment(np.bincount(run * k + tightest, minlength=k * k).reshape(k, k), maximize=True)[1][run]
        for run in runs
    ]
    shares = vote(np.column_stack(matched), k)
    return np.unique(shares.argmax(axis=1), return_inverse=True)[1], shares.max(axis=1)


def elbow(x: np.ndarray, rng: np.random.Generator) -> int:
    """The number of clusters, up to 15, whose inertia lies farthest below the chord from the first to the last."""
    counts = range(1, min(_MOST_CLUSTERS, len(x)) + 1)
    inertias = np.array([min(inertia(x, kmeans(x, k, rng)) for _ in range(3)) for k in counts])
    return counts[int(np.argmax(np.linspace(inertias[0], inertias[-1], len(counts)) - inertias))]


def inertia(x: np.ndarray, clusters: np.ndarray) -> float:
    """The sum of squared distances to the centres of clusters that are numbered without gaps."""
    sizes = np.bincount(clusters)
    return float(np.sum((x - (group_sums(x, clusters, len(sizes)) / sizes[:, None])[clusters]) ** 2))
