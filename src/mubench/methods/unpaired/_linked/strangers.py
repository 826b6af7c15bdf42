"""Step 4: set aside ATAC cells of types that the RNA lacks, which push related types out of place."""

import numpy as np

from mubench._math.cluster import leiden
from mubench._math.graph import fuzzy_graph
from mubench._math.neighbors import nearest
from mubench.methods._novelty import FEWEST_CELLS, loneliness, novelty, thin
from mubench.methods.unpaired._linked.align import Alignment, align
from mubench.methods.unpaired._linked.problem import Problem, Weights

_RESOLUTION = 1.5
_SUSPICIOUS = 0.15
_MOST_TRIALS = 6
_DISCOUNT = 0.07
_TOLERANCE = 0.1  # dropping a shared type costs about its share of the cells


def discount_strangers(
    problem: Problem, start: Alignment, weights: Weights, rng: np.random.Generator
) -> tuple[Alignment, Weights]:
    """Try the alignment without each suspicious ATAC cluster, and keep it if the RNA cells find closer partners.

    Dropping a shared type leaves its RNA cells alone; dropping a stranger lets the others settle.
    """
    if len(start.atac) < FEWEST_CELLS:
        return start, weights
    rna, atac = thin(len(start.rna), rng), thin(len(start.atac), rng)

    clusters = leiden(fuzzy_graph(nearest(start.atac[atac], k=14, metric="cosine")), [_RESOLUTION], rng)[0]
    everyone = clusters
    if len(atac) < len(start.atac):
        everyone = clusters[nearest(start.atac, start.atac[atac], k=1, metric="cosine").indices[:, 0]]
    sizes, tried = np.bincount(clusters), np.zeros(clusters.max() + 1, bool)
    scores, best = novelty(start.rna[rna], start.atac[atac]), loneliness(start.rna[rna], start.atac[atac])
    for _ in range(_MOST_TRIALS):
        suspicion = np.where(tried, 0, np.bincount(clusters, scores) / sizes)
        if suspicion.max() < _SUSPICIOUS:
            break
        tried[suspicion.argmax()] = True
        discounted = weights.atac * np.where(everyone == suspicion.argmax(), _DISCOUNT, 1)
        trial_weights = Weights(weights.rna, discounted / discounted.sum())
        trial = align(problem, trial_weights)
        result = loneliness(trial.rna[rna], trial.atac[atac])
        if result < best + _TOLERANCE * sizes[suspicion.argmax()] / len(atac):
            start, weights, best = trial, trial_weights, result
            scores = novelty(start.rna[rna], start.atac[atac])
    return start, weights
