"""Find query cells of a type that the reference lacks, from the embedding alone."""

import numpy as np

from mubench._math.neighbors import nearest

FEWEST_CELLS = 30

_NEAREST = 3
_SMOOTHING_NEIGHBORS = 15
_RIVALRY_SCALE = 3
_BENEFIT_OF_DOUBT = 0.7
_UNKNOWN_ABOVE = 0.45
# Distances shrink as cells are added, and the offset between modalities does not: compare at one density.
_MOST_CELLS = 4000
_KEPT_PER_TYPE = 30


def find_unknown(
    reference: np.ndarray, query: np.ndarray, rng: np.random.Generator, labels: np.ndarray | None = None
) -> np.ndarray:
    """Flag query cells whose novelty stands out from that of the query as a whole."""
    if len(query) < FEWEST_CELLS:
        return np.zeros(len(query), bool)
    sample = query[thin(len(query), rng)]
    scores = novelty(reference[thin(len(reference), rng, labels)], sample)
    if len(sample) < len(query):
        scores = scores[nearest(query, sample, k=_NEAREST, metric="cosine").indices].mean(axis=1)
    return scores > _UNKNOWN_ABOVE


def novelty(reference: np.ndarray, query: np.ndarray) -> np.ndarray:
    """The lesser of two log ratios, each smoothed over query neighbours and relative to the median cell.

    Isolation: the reference is farther from the cell than other query cells are. Rivalry: its nearest reference
    cells have closer query cells. A type that is merely rare on one side has only one of the two. Noise hides
    rivalry, so extreme isolation counts without it.
    """
    among = nearest(query, k=_SMOOTHING_NEIGHBORS, metric="cosine")
    across = nearest(query, reference, k=_NEAREST, metric="cosine")
    back = nearest(reference, query, k=_NEAREST, metric="cosine").distances.mean(axis=1)
    yardsticks = np.column_stack([among.distances[:, :_NEAREST].mean(axis=1), back[across.indices].mean(axis=1)])
    ratios = np.log((across.distances.mean(axis=1, keepdims=True) + 1e-6) / (yardsticks + 1e-6))
    for _ in range(2):
        ratios = (ratios + ratios[among.indices].sum(axis=1)) / (1 + _SMOOTHING_NEIGHBORS)
    isolation, rivalry = (ratios - np.median(ratios, axis=0)).T
    return np.clip(_RIVALRY_SCALE * rivalry, isolation - _BENEFIT_OF_DOUBT, isolation)


def loneliness(reference: np.ndarray, query: np.ndarray) -> float:
    """The mean log distance from a reference cell to its nearest query cells."""
    return float(np.log(nearest(reference, query, k=_NEAREST, metric="cosine").distances.mean(axis=1) + 1e-6).mean())


def thin(n_cells: int, rng: np.random.Generator, labels: np.ndarray | None = None) -> np.ndarray:
    """A random sample of the cells that loses no type."""
    if n_cells <= _MOST_CELLS:
        return np.arange(n_cells)
    rare = 0 if labels is None else _KEPT_PER_TYPE / np.bincount(labels)[labels]
    return np.flatnonzero(rng.random(n_cells) < np.maximum(_MOST_CELLS / n_cells, rare))
