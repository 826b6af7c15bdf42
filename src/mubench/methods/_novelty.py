"""Find query cells of a type that the reference lacks, from the embedding alone."""

import numpy as np

from mubench._math.neighbors import nearest

_NEAREST = 3
_SMOOTHING_NEIGHBORS = 15
_RIVALRY_SCALE = 3
_LEAST_EXCESS = 0.35
_DEVIATIONS = 3
# Distances shrink as cells are added, and the offset between modalities does not: compare at one density.
_MOST_CELLS = 4000
_KEPT_PER_TYPE = 30


def find_unknown(
    reference: np.ndarray, query: np.ndarray, rng: np.random.Generator, labels: np.ndarray | None = None
) -> np.ndarray:
    """Flag query cells whose novelty stands out from that of the query as a whole."""
    if len(query) <= 2 * _SMOOTHING_NEIGHBORS:
        return np.zeros(len(query), bool)
    sample = query[_thin(len(query), rng)]
    scores = _novelty(reference[_thin(len(reference), rng, labels)], sample)
    # Unknown cells lie in the upper half only, so the lower half shows the spread among known ones.
    deviation = -np.quantile(scores, 0.16)
    if len(sample) < len(query):
        scores = scores[nearest(query, sample, k=_NEAREST, metric="cosine").indices].mean(axis=1)
    return scores > max(_LEAST_EXCESS, _DEVIATIONS * deviation)


def _novelty(reference: np.ndarray, query: np.ndarray) -> np.ndarray:
    """The lesser of two log ratios, each smoothed over query neighbours and relative to the median cell.

    Isolation: the reference is farther from the cell than other query cells are. Rivalry: its nearest reference
    cells have closer query cells. A type that is merely rare on one side has only one of the two.
    """
    among = nearest(query, k=_SMOOTHING_NEIGHBORS, metric="cosine")
    across = nearest(query, reference, k=_NEAREST, metric="cosine")
    back = nearest(reference, query, k=_NEAREST, metric="cosine").distances.mean(axis=1)
    yardsticks = np.column_stack([among.distances[:, :_NEAREST].mean(axis=1), back[across.indices].mean(axis=1)])
    ratios = np.log((across.distances.mean(axis=1, keepdims=True) + 1e-6) / (yardsticks + 1e-6))
    for _ in range(2):
        ratios = (ratios + ratios[among.indices].sum(axis=1)) / (1 + _SMOOTHING_NEIGHBORS)
    isolation, rivalry = (ratios - np.median(ratios, axis=0)).T
    return np.minimum(isolation, _RIVALRY_SCALE * rivalry)


def _thin(n_cells: int, rng: np.random.Generator, labels: np.ndarray | None = None) -> np.ndarray:
    """A random sample of the cells that loses no type."""
    if n_cells <= _MOST_CELLS:
        return np.arange(n_cells)
    rare = 0 if labels is None else _KEPT_PER_TYPE / np.bincount(labels)[labels]
    return np.flatnonzero(rng.random(n_cells) < np.maximum(_MOST_CELLS / n_cells, rare))
