"""How well the modalities mix. A random embedding mixes perfectly, so read these beside the conservation metrics."""

import numba
import numpy as np
from numpy.typing import ArrayLike

from mubench._math.neighbors import Metric, Neighbors
from mubench.metrics import _sampling
from mubench.metrics._checks import UndefinedMetricError, as_codes, as_points, as_sides, share_of, some_labels
from mubench.metrics._distances import first_neighbors, neighbor_blocks, search
from mubench.metrics._sampling import Rng, Sample, estimate, may_sample, mean_of, sampling_of

_SUBSAMPLES = 4


def graph_connectivity(x: ArrayLike, labels: ArrayLike, *, k: int = 15, neighbors: Neighbors | None = None) -> float:
    """The share of a type's cells in its largest connected part of the symmetric neighbour graph, averaged over types.

    Parameters
    ----------
    x, labels
        The pooled cells, and their types.
    k
        The neighbourhood's size, in which the cell itself takes one place.
    neighbors
        The result of :func:`neighbors` for `x`.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.graph_connectivity([0, 1, 8, 9], ["T"] * 4, k=2)
    0.5
    """
    points = as_points(x)
    codes = some_labels(labels, len(points))
    parts = _parts_within_types(np.ascontiguousarray(first_neighbors(points, k - 1, neighbors).indices), codes)
    largest, labelled = np.zeros(codes.max() + 1, np.int64), codes >= 0
    np.maximum.at(largest, codes[labelled], np.bincount(parts)[parts[labelled]])
    return float(np.mean(largest / np.bincount(codes[labelled])))


@may_sample
def alignment_score(
    x: ArrayLike, modalities: ArrayLike, *, neighbors: Neighbors | None = None, exact: bool = False, rng: Rng = 0
) -> float:
    """Seurat's alignment score: 1 if a cell's nearest 1% hold its modality by chance alone, 0 if they hold no other.

    Parameters
    ----------
    x, modalities
        The pooled cells, and the modality of each.
    neighbors
        The result of :func:`neighbors` for `x`. It serves if the modalities are equally large.
    exact, rng
        As in :func:`foscttm`. `rng` also subsamples unequal modalities to the smallest, four times unless sampling.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.alignment_score([0, 1, 8, 9], ["rna", "rna", "atac", "atac"])
    0.0
    """
    points, generator = as_points(x), np.random.default_rng(rng)
    sides = as_codes(modalities, len(points), "modalities")
    members = [np.flatnonzero(sides == side) for side in range(sides.max() + 1)]
    if len(members) < 2:
        raise UndefinedMetricError("Mixing needs at least two modalities.")
    smallest = min(map(len, members))
    if smallest * len(members) == len(points):
        return _alignment(points, sides, neighbors, exact, generator)
    samples = (
        np.concatenate([generator.choice(cells, smallest, replace=False) for cells in members])
        for _ in range(_SUBSAMPLES if exact or smallest * len(members) <= _sampling.MOST_EXACT else 1)
    )
    return mean_of([_alignment(points[sample], sides[sample], None, exact, generator) for sample in samples])


def neighbor_use(x: ArrayLike, y: ArrayLike, *, metric: Metric = "euclidean") -> np.ndarray:
    """How often each cell of `x` is the nearest neighbour of a cell of `y`.

    Parameters
    ----------
    x, y
        The two modalities' coordinates.
    metric
        `"euclidean"` or `"cosine"`.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.neighbor_use([0, 10], [1, 2, 9]).tolist()
    [2, 1]
    """
    used, users = as_sides(x, y, paired=False)
    return np.bincount(search(users, used, k=1, metric=metric).indices[:, 0], minlength=len(used))


def lorenz_curve(counts: ArrayLike) -> np.ndarray:
    """The share of the total that the 0, 1, ..., n smallest counts hold.

    Parameters
    ----------
    counts
        Non-negative numbers, such as those of :func:`neighbor_use`.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.lorenz_curve([3, 1]).tolist()
    [0.0, 0.25, 1.0]
    """
    ascending = np.sort(as_points(counts, "counts").ravel())
    if ascending[0] < 0 or not ascending.any():
        raise ValueError("`counts` must be non-negative, and not all 0.")
    return np.append(0, np.cumsum(ascending)) / ascending.sum()


def gini(counts: ArrayLike) -> float:
    """The Gini coefficient: 0 if all counts are equal, near 1 if one holds everything.

    For :func:`neighbor_use`, lower is better, and random choices among equally many cells give about 0.52.

    Parameters
    ----------
    counts
        Non-negative numbers.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.gini([0, 0, 0, 4])
    0.75
    """
    curve = lorenz_curve(counts)
    return float(1 - 2 * np.trapezoid(curve) / (len(curve) - 1))


@numba.njit(cache=True, nogil=True, boundscheck=True)
def _parts_within_types(indices: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each cell's connected part, by union-find over the edges within types; SciPy would first build and transpose."""
    parents = np.arange(len(indices))
    for cell in range(len(indices)):
        for other in indices[cell]:
            first, second = cell, other if codes[other] == codes[cell] else cell
            while parents[first] != parents[second]:  # Rem's algorithm: a parent never comes after its child
                if parents[first] < parents[second]:
                    first, second = second, first
                above = parents[first]
                parents[first], first = parents[second], above
    for cell in range(len(parents)):
        parents[cell] = parents[parents[cell]]
    return parents


def _alignment(points: np.ndarray, sides: np.ndarray, shared: Neighbors | None, exact: bool, rng: Rng) -> float:
    k, chance, sample = share_of(len(points), 0.01), 1 / (sides.max() + 1), Sample.of(sides, exact, rng)
    same = [
        (sides[found] == sides[rows, None]).mean(axis=1) for rows, found in neighbor_blocks(points, k, shared, sample)
    ]
    score = sample.mean(1 - (np.concatenate(same) - chance) / (1 - chance))
    return estimate(min(1, score), *sampling_of(score))
