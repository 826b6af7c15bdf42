"""How much of the cells' own structure an embedding keeps."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from mubench._math.cluster import leiden
from mubench._math.graph import fuzzy_graph
from mubench._math.neighbors import Neighbors
from mubench.metrics._checks import UndefinedMetricError, as_codes, as_points, labelled_points, share_of
from mubench.metrics._distances import first_neighbors, neighbor_blocks
from mubench.metrics._labels import nmi
from mubench.metrics._sampling import Rng, Sample, may_sample

_RESOLUTIONS = tuple(step / 10 for step in range(1, 21))


@may_sample
def mean_average_precision(
    x: ArrayLike, labels: ArrayLike, *, neighbors: Neighbors | None = None, exact: bool = False, rng: Rng = 0
) -> float:
    """The average precision with which a cell's nearest 1% retrieve its type, averaged over cells (MAP).

    Parameters
    ----------
    x, labels
        The pooled cells, and their types. Cells with None or NaN take no part.
    neighbors
        The result of :func:`neighbors` for `x`. It serves if every cell has a label.
    exact, rng
        As in :func:`foscttm`.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.mean_average_precision([0, 1, 3, 9], ["a", "a", "b", "b"])
    0.75
    """
    points, codes = labelled_points(x, labels)
    shared = neighbors if len(points) == len(as_points(x)) else None
    sample, precisions = Sample.of(codes, exact, rng), []
    for rows, found in neighbor_blocks(points, share_of(len(points), 0.01), shared, sample):
        hits = codes[found] == codes[rows, None]
        so_far = hits.cumsum(axis=1, dtype=np.int32)
        precisions.append((so_far * hits) @ (1 / np.arange(1, hits.shape[1] + 1)) / np.maximum(so_far[:, -1], 1))
    return sample.mean(np.concatenate(precisions))


def cluster_nmi(
    x: ArrayLike,
    labels: ArrayLike,
    *,
    resolutions: Sequence[float] = _RESOLUTIONS,
    neighbors: Neighbors | None = None,
    rng: int | np.random.Generator = 0,
) -> float:
    """The best arithmetic-mean NMI between the types and Leiden clusters of the 15-neighbour graph.

    Parameters
    ----------
    x, labels
        The pooled cells, and their types. Cells with None or NaN are clustered, but not scored.
    resolutions
        Those to try: by default 0.1, 0.2, ..., 2.
    neighbors
        The result of :func:`neighbors` for `x`.
    rng
        A seed or generator.

    Examples
    --------
    >>> import mubench as mb
    >>> round(mb.metrics.cluster_nmi([*range(20), *range(100, 120)], ["a"] * 20 + ["b"] * 20), 3)
    1.0
    """
    points = as_points(x)
    codes = as_codes(labels, len(points))
    if codes.max() < 1:
        raise UndefinedMetricError("Clusters cannot be compared with fewer than two types.")
    graph, labelled = fuzzy_graph(first_neighbors(points, 14, neighbors)), codes >= 0
    partitions = leiden(graph, list(resolutions), np.random.default_rng(rng))
    return max(nmi(codes[labelled], clusters[labelled], average="arithmetic") for clusters in partitions)


@may_sample
def neighbor_conservation(
    before: ArrayLike, after: ArrayLike, *, k: int | None = None, exact: bool = False, rng: Rng = 0
) -> float:
    """The mean Jaccard overlap of a cell's neighbours in its modality before and after integration. Needs no labels.

    Parameters
    ----------
    before, after
        One modality's cells in its own reduction, and in the joint embedding.
    k
        The number of neighbours: by default 1% of the cells.
    exact, rng
        As in :func:`foscttm`.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.neighbor_conservation([0, 1, 8, 9], [0, 2, 20, 22])
    1.0
    """
    own, joint = as_points(before, "before"), as_points(after, "after")
    if len(own) != len(joint):
        raise ValueError(f"`before` and `after` must hold the same cells; they have {len(own)} and {len(joint)} rows.")
    k, sample, overlaps = share_of(len(own), 0.01) if k is None else k, Sample.of(len(own), exact, rng), []
    for (_, old), (_, new) in zip(*(neighbor_blocks(x, k, None, sample) for x in (own, joint)), strict=True):
        shared = count_shared(old, new)
        overlaps.append(shared / (2 * old.shape[1] - shared))
    return sample.mean(np.concatenate(overlaps))


def count_shared(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How many cells each row's two neighbour lists have in common."""
    return (np.diff(np.sort(np.hstack([first, second]), axis=1), axis=1) == 0).sum(axis=1)
