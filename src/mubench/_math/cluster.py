"""Clustering of points and of graphs."""

import random
import threading
import warnings

import numpy as np
from scipy.sparse import csr_array, triu

from mubench._math.graph import fuzzy_graph
from mubench._math.landmarks import through_landmarks
from mubench._math.neighbors import Metric, nearest

_igraph_lock = threading.Lock()  # igraph has one random generator for the whole process


def kmeans(x: np.ndarray, k: int, rng: np.random.Generator, *, max_iter: int = 20, spread: bool = True) -> np.ndarray:
    """Each row's cluster, numbered without gaps; at most `k` of them. `spread` starts from k-means++."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    init = "k-means++" if spread else "random"
    model = KMeans(min(k, len(x)), init=init, n_init=1, max_iter=max_iter, random_state=int(rng.integers(2**31)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct points than clusters
        return np.unique(model.fit_predict(x), return_inverse=True)[1]


def leiden(graph: csr_array, resolutions: list[float], rng: np.random.Generator) -> list[np.ndarray]:
    """Leiden communities of a symmetric weighted graph at each resolution, numbered from the largest."""
    import igraph

    edges = triu(graph, k=1, format="coo")
    network = igraph.Graph(graph.shape[0], np.column_stack([edges.row, edges.col]))
    weights = edges.data.astype(np.float64).tolist()
    with _igraph_lock:
        igraph.set_random_number_generator(random.Random(int(rng.integers(2**31))))
        try:
            found = [network.community_leiden("modularity", weights, resolution=r, n_iterations=2) for r in resolutions]
        finally:
            igraph.set_random_number_generator(random)
    return [_by_size(np.array(partition.membership)) for partition in found]


def leiden_of_cells(
    x: np.ndarray, k: int, resolution: float, rng: np.random.Generator, metric: Metric = "euclidean"
) -> np.ndarray:
    """Leiden communities in the graph of each cell's `k` nearest others, numbered from the largest."""

    def communities(cells: np.ndarray) -> np.ndarray:
        return leiden(fuzzy_graph(nearest(cells, k=k, metric=metric)), [resolution], rng)[0]

    return _by_size(through_landmarks(x, communities, _commonest, metric, rng))


def _commonest(clusters: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Each row's majority; a tie goes to the nearest voter."""
    votes = (clusters[:, :, None] == clusters[:, None, :]).sum(axis=2)
    return clusters[np.arange(len(clusters)), votes.argmax(axis=1)]


def _by_size(clusters: np.ndarray) -> np.ndarray:
    return np.argsort(np.argsort(-np.bincount(clusters), kind="stable"))[clusters]
