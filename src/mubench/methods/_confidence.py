"""Probabilities that allow for the noise in the query cells' positions."""

import numpy as np

from mubench._math.blocks import in_blocks
from mubench._math.cluster import kmeans
from mubench._math.dense import group_sums, unit_rows
from mubench._math.mixture import fit_noisy_copy

_DIMENSIONS = 30
_COMPONENTS = 80
_MOST_CELLS = 50_000
_CELLS_PER_DIMENSION = 5  # fewer leave the noise's covariance undetermined
_TEMPERING = 3  # the model is only roughly right


def allow_for_noise(
    votes: np.ndarray, reference: np.ndarray, query: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Pool neighbours' votes with a model of the query as a noisy copy of the reference; the best guess stays.

    Neighbours show where a cell landed, and agree even if noise put it there. The model shows where else it may
    have come from.
    """
    n_dims = min(_DIMENSIONS, reference.shape[1], len(query) // _CELLS_PER_DIMENSION)
    n_components = min(_COMPONENTS, len(reference) // 4)
    if min(n_dims, n_components) < 2:
        return votes
    if len(reference) > _MOST_CELLS:
        some = rng.choice(len(reference), _MOST_CELLS, replace=False)
        reference, labels = reference[some], labels[some]
    reference, query = unit_rows(reference), unit_rows(query)
    axes = np.linalg.eigh(np.cov(reference, rowvar=False))[1][:, -n_dims:]
    members = kmeans((reference @ axes).astype(np.float32), n_components, rng, max_iter=10)
    sizes = np.bincount(members)
    centres = group_sums(reference, members, len(sizes)) / sizes[:, None]
    classes = np.zeros((len(sizes), votes.shape[1]), np.float32)
    np.add.at(classes, (members, labels), 1 / sizes[members])
    query = query @ axes
    mixture = fit_noisy_copy(query, centres @ axes, sizes / sizes.sum(), rng)
    modelled = in_blocks(lambda points: mixture.assign_cautiously(points, _TEMPERING) @ classes, query)
    pooled = (modelled + votes) / 2
    cells, best = np.arange(len(votes)), votes.argmax(axis=1)
    pooled[cells, best] = pooled.max(axis=1) + 1e-4
    return pooled / pooled.sum(axis=1, keepdims=True)
