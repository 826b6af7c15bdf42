"""Find query cells of a type that the reference lacks."""

import numpy as np

from mubench._math.neighbors import nearest


def find_unknown(reference: np.ndarray, query: np.ndarray) -> np.ndarray:
    """Flag query cells that lie much farther from the reference than from each other."""
    if len(query) <= 10:
        return np.zeros(len(query), bool)
    across = nearest(query, reference, k=10, metric="cosine").distances.mean(axis=1)
    within = nearest(query, k=10, metric="cosine").distances.mean(axis=1)
    ratio = np.log((across + 1e-6) / (within + 1e-6))
    centre = np.median(ratio)
    return ratio > centre + max(6 * np.median(np.abs(ratio - centre)), np.log(2))
