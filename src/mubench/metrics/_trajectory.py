"""Whether an embedding keeps a developmental trajectory."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import cdist

from mubench._log import examples
from mubench._math.cluster import leiden
from mubench._math.dense import group_sums
from mubench._math.graph import fuzzy_graph, neighbor_matrix
from mubench._math.neighbors import Neighbors
from mubench.metrics._checks import UndefinedMetricError, as_codes, as_points, as_sides, labelled_points
from mubench.metrics._distances import first_neighbors

_EXACT_UP_TO = 500
_N_EIGENVECTORS = 50


def pseudotime(x: ArrayLike, root: int, *, neighbors: Neighbors | None = None) -> np.ndarray:
    """Diffusion pseudotime from a root cell, as ranks scaled to 0 to 1.

    The kernel reaches at most 50 neighbours. Above 500 cells, the 50 leading eigenvectors stand for all.

    Parameters
    ----------
    x
        Cells x dimensions.
    root
        The root's row.
    neighbors
        The result of :func:`neighbors` for `x`.

    Examples
    --------
    >>> import mubench as mb
    >>> float(mb.metrics.pseudotime(range(100), 0)[0])
    0.0
    """
    points = as_points(x)
    _check_root(root, len(points))
    indices, distances = first_neighbors(points, 50, neighbors)
    ratios = distances / np.maximum(distances[:, :10][:, -1:], 1e-30).astype(np.float64)
    weights = np.exp(-(np.minimum(ratios, 2) ** 40))
    directed = neighbor_matrix(indices, np.where(weights < 1e-4, 0, weights), len(points)).astype(np.float64)
    kernel = csr_array((directed + directed.T) / 2 + eye_array(len(points)))
    kernel.eliminate_zeros()
    if (n_parts := connected_components(kernel, directed=False)[0]) > 1:
        raise UndefinedMetricError(f"The neighbour graph falls into {n_parts} parts, so diffusion has no pseudotime.")
    roots = np.sqrt(kernel.sum(axis=1))[:, None]
    symmetric = csr_array(kernel / roots / roots.T)
    if len(points) <= _EXACT_UP_TO:
        values, vectors = np.linalg.eigh(symmetric.toarray())
    else:
        values, vectors = eigsh(symmetric, _N_EIGENVECTORS + 1, which="LA", v0=np.ones(len(points)), tol=1e-8)
    values, vectors = values[:-1], vectors[:, :-1]  # the stationary part is the same for every cell
    right, left = vectors / roots * (values / np.maximum(1 - values, 1e-12)), vectors * roots
    steps = right - right[root]
    squares = np.einsum("ij,ij->i", steps @ (left.T @ left), steps)
    return (pd.Series(squares).rank().to_numpy() - 1) / (len(points) - 1)


def pseudotime_correlation(x: ArrayLike, y: ArrayLike, root: int) -> tuple[float, float]:
    """Spearman's and Pearson's correlation between partners, in one :func:`pseudotime` over both modalities.

    Parameters
    ----------
    x, y
        The two modalities' coordinates, with partners in equal rows.
    root
        The root's row in `x`.

    Examples
    --------
    >>> import mubench as mb
    >>> import numpy as np
    >>> mb.metrics.pseudotime_correlation(np.arange(100), np.arange(100) + 0.1, 0)[0] > 0.99
    True
    """
    first, second = as_sides(x, y, paired=True)
    _check_root(root, len(first))
    return correlations(*pseudotime(np.vstack([first, second]), root).reshape(2, -1))


def correlations(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Spearman's and Pearson's coefficient."""
    if not (np.ptp(first) and np.ptp(second)):
        raise UndefinedMetricError("One modality's pseudotime is constant.")
    ranks = pd.DataFrame([first, second]).rank(axis=1)
    return float(np.corrcoef(ranks)[0, 1]), float(np.corrcoef(first, second)[0, 1])


def branch_f1(x: ArrayLike, branches: ArrayLike, root: int, *, rng: int | np.random.Generator = 0) -> float:
    """How well the branches of a tree through one modality's Leiden clusters match the true ones, from 0 to 1.

    The minimum spanning tree of the clusters is cut after each fork. The score is the harmonic mean of the best
    Jaccard match of each true branch, averaged, and that of each inferred branch.

    Parameters
    ----------
    x, branches
        One modality's cells, and the true branch of each. Cells with None or NaN are not scored.
    root
        The root's row.
    rng
        A seed or generator.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.branch_f1(range(200), ["trunk"] * 200, 0)
    1.0
    """
    points = as_points(x)
    truth = as_codes(branches, len(points), "branches")
    _check_root(root, len(points))
    if (truth < 0).all():
        raise UndefinedMetricError("No cell has a branch.")
    clusters = leiden(fuzzy_graph(first_neighbors(points, 14, None)), [0.5], np.random.default_rng(rng))[0]
    order, parents = breadth_first_order(_centroid_tree(points, clusters), clusters[root], directed=False)
    n_children, segments = np.bincount(parents[order[1:]], minlength=len(order)), np.arange(len(order))
    for node in order[1:]:
        if n_children[parents[node]] == 1:
            segments[node] = segments[parents[node]]
    shared = pd.crosstab(truth[truth >= 0], segments[clusters][truth >= 0]).to_numpy()
    jaccard = shared / (shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared)
    recovery, relevance = jaccard.max(axis=1).mean(), jaccard.max(axis=0).mean()
    return float(2 * recovery * relevance / (recovery + relevance))


def lineage_recovery(x: ArrayLike, labels: ArrayLike, edges: Iterable[tuple[Hashable, Hashable]]) -> float:
    """The share of the expected edges that the minimum spanning tree of the types' centroids has.

    Parameters
    ----------
    x, labels
        The pooled cells, in the embedding or in a UMAP of it, and their types.
    edges
        Pairs of types that follow each other, in either direction.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.lineage_recovery([0, 1, 2], ["a", "b", "c"], [("a", "b"), ("a", "c")])
    0.5
    """
    points, codes = labelled_points(x, labels)
    names, ends = pd.Index(pd.Series(np.asarray(labels, dtype=object)).dropna().unique()), list(edges)
    if not ends:
        raise ValueError("`edges` is empty. Pass pairs of types.")
    if absent := [name for edge in ends for name in edge if name not in names]:
        raise UndefinedMetricError(f"The lineage has types without cells: {examples(absent)}.")
    tree = _centroid_tree(points, codes)
    linked = (tree + tree.T).toarray() > 0
    return float(np.mean([linked[names.get_loc(first), names.get_loc(second)] for first, second in ends]))


def _centroid_tree(points: np.ndarray, codes: np.ndarray) -> csr_array:
    centroids = group_sums(points, codes, codes.max() + 1) / np.bincount(codes)[:, None]
    return minimum_spanning_tree(cdist(centroids, centroids) + 1)  # SciPy takes 0 for no edge


def _check_root(root: int, n_cells: int) -> None:
    if not isinstance(root, int | np.integer) or not 0 <= root < n_cells:
        raise ValueError(f"`root` must be a row from 0 to {n_cells - 1}, not {root!r}.")
