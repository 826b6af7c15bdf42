"""Weighted nearest neighbours against their definition, on all pairs of cells."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

from mubench._math.wnn import weighted_neighbors


def by_definition(spaces, k):
    distances = [cdist(x, x) + np.diag(np.full(len(x), np.inf)) for x in spaces]
    lists = [d.argsort(axis=1)[:, : k - 1] for d in distances]
    widths, ratios = [], []
    for number, (x, d) in enumerate(zip(spaces, distances, strict=True)):
        sets, width = [set(row) for row in lists[number]], []
        for i, own in enumerate(sets):
            ranked = sorted((len(own & other), -d[i, j]) for j, other in enumerate(sets) if j != i and own & other)
            width.append(-np.mean([distance for _, distance in ranked[:k]]))
        errors = [np.linalg.norm(x - x[found].mean(axis=1), axis=1) for found in lists]
        affinities = [np.exp(-np.maximum(e - d.min(axis=1), 0) / (width - d.min(axis=1))) for e in errors]
        ratios.append(affinities.pop(number) / (np.max(affinities, axis=0) + 1e-4))
        widths.append(np.array(width))
    weights = softmax(ratios, axis=0)
    joint = sum(w[:, None] * np.exp(-d / s[:, None]) for w, d, s in zip(weights, distances, widths, strict=True))
    return np.sqrt((1 - joint) / 2), weights.T


@pytest.mark.parametrize("n_spaces", [2, 3])
def test_weights_and_neighbours_follow_the_definition(n_spaces):
    rng = np.random.default_rng(n_spaces)
    shared = rng.normal(size=(120, 4))
    spaces = [shared + noise * rng.normal(size=shared.shape) for noise in (0.2, 1, 0.5)[:n_spaces]]
    found, weights = weighted_neighbors(spaces, 8, 119)
    distances, expected = by_definition(spaces, 8)
    np.testing.assert_allclose(weights, expected, atol=1e-4)
    np.testing.assert_allclose(found.distances, np.sort(distances)[:, :9], atol=1e-4)
    np.testing.assert_allclose(found.distances, np.take_along_axis(distances, found.indices, 1), atol=1e-4)


def test_many_identical_cells_keep_finite_weights_and_distinct_neighbours():
    spaces = list(np.random.default_rng(0).normal(size=(2, 200, 5)))
    spaces[1][:80] = spaces[1][0]
    found, weights = weighted_neighbors(spaces, 10, 30)
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    assert np.isfinite(found.distances).all()
    assert all(len({cell, *row}) == 12 for cell, row in enumerate(found.indices))
