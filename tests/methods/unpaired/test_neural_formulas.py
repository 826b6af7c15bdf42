"""The pieces of the neural and manifold methods, against dense arithmetic and other libraries."""

import jax
import numpy as np
import pytest
from scipy import special, stats
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.manifold._t_sne import _joint_probabilities

from mubench._nn.noise import Noise, NoiseTable
from mubench.methods.unpaired import _glue_model
from mubench.methods.unpaired.glue import balancing_weights
from mubench.methods.unpaired.mmd_ma import kernel_penalties
from mubench.methods.unpaired.scdart import diffusion_sketch
from mubench.methods.unpaired.simba import expression_levels
from mubench.methods.unpaired.unioncom import geodesics, tsne_affinities
from mubench.methods.unpaired.uniport import proximal_plan


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_glues_exact_and_sampled_likelihoods_agree_with_scipy(rng):
    n_cells, n_features = 20, 300
    counts = rng.poisson(rng.gamma(1, 1, n_features), (n_cells, n_features)).astype(np.float32)
    cells, features = (rng.normal(0, 0.7, (n, 3)).astype(np.float32) for n in (n_cells, n_features))
    side = {name: rng.normal(0, 0.3, (2, n_features)).astype(np.float32) for name in ("scale", "bias", "log_theta")}
    side["bias"] += np.log(counts.mean(axis=0) + 0.01)
    batches, rows = np.arange(n_cells) % 2, np.arange(n_cells)
    logits = np.logaddexp(0, side["scale"][batches]) * (cells @ features.T) + side["bias"][batches]
    means, theta = (
        counts.sum(axis=1, keepdims=True) * special.softmax(logits, axis=1),
        np.exp(side["log_theta"][batches]),
    )
    expected = stats.nbinom.logpmf(counts, theta, theta / (theta + means)).sum() / n_cells

    @jax.jit
    def likelihoods(side, modality, features, table, seeds):
        given, rest = (side, modality, rows, cells, features), modality.table.gamma_terms(side["log_theta"])
        sampled = jax.lax.map(lambda seed: _glue_model._sampled_likelihood(*given, Noise(table, seed)), seeds)
        return _glue_model._exact_likelihood(*given) + rest, sampled.mean() + rest

    modality = _glue_model.Modality.of(cells, csr_array(counts), batches, rng)
    exact, sampled = likelihoods(side, modality, features, NoiseTable.draw(rng), np.arange(200, dtype=np.uint32))
    assert exact == pytest.approx(expected, rel=1e-4)
    assert sampled == pytest.approx(expected, rel=0.01)


def test_glues_graph_convolution_by_hand(rng):
    guidance = _glue_model.Guidance.of(csr_array(np.array([[1], [0.5]], np.float32)), -1, rng)  # a gene, two peaks
    found = jax.jit(_glue_model._convolve)(np.array([[1], [10], [100]], np.float32), guidance)
    np.testing.assert_allclose(found[:, 0], np.array([1 - 10 - 50, 10 - 1, 100 - 0.5]) / np.sqrt([2.5, 2, 1.5]), 1e-6)
    np.testing.assert_allclose(np.bincount(guidance.vertex_urn) / len(guidance.vertex_urn), [3 / 6, 2 / 6, 1 / 6], 1e-3)


def test_balancing_evens_out_shared_types_and_drops_others(rng):
    types = np.repeat([0, 1], [80, 20]), np.repeat([0, 1, 2], [20, 80, 30])
    rna, atac = (np.eye(30)[own] + rng.normal(0, 0.02, (len(own), 30)) for own in types)
    weights = balancing_weights(rna, atac, rng)
    left, right = (np.bincount(own, w) / len(own) for own, w in zip(types, weights, strict=True))
    np.testing.assert_allclose([*left, 0], right, atol=0.02)
    assert all((w == 1).all() for w in balancing_weights(rna, -atac, rng))


def test_uniports_plan_follows_the_published_iteration(rng):
    cost = cdist(rng.normal(size=(7, 2)), rng.normal(size=(5, 2)), "sqeuclidean")
    plan, rows = np.full((7, 5), 1 / 35), np.full(7, 1 / 7)
    for _ in range(10):
        kernel = plan * np.exp(-cost / (0.1 * cost.max()))
        columns = 0.2 / (kernel.T @ rows)
        for _ in range(10):
            rows = (1 / 7 / (kernel @ columns)) ** (1 / 1.1)
            columns = (0.2 / (kernel.T @ rows)) ** (1 / 1.1)
        plan = np.diag(rows) @ kernel @ np.diag(columns)
    np.testing.assert_allclose(jax.jit(proximal_plan)(cost), plan, atol=1e-5)


def test_the_diffusion_sketch_keeps_the_distances_between_matrix_powers(rng):
    points = rng.random((200, 2)).astype(np.float32) * np.float32([4, 1])
    distances = squareform(pdist(points))
    kernel = np.exp(-((distances / np.sort(distances)[:, [5]]) ** 40))
    walk = (kernel + kernel.T) / (kernel + kernel.T).sum(axis=1, keepdims=True)
    sketch = diffusion_sketch(points, rng)
    for place, time in enumerate((30, 50, 70)):
        assert np.corrcoef(pdist(sketch[:, place]), pdist(np.linalg.matrix_power(walk, time)))[0, 1] > 0.95


def test_expression_levels_rank_separate_groups(rng):
    levels = rng.integers(0, 6, (30, 20))
    values = csr_array((levels**1.2 * rng.uniform(0.99, 1.01, levels.shape)).astype(np.float32))
    np.testing.assert_array_equal(expression_levels(values, rng).toarray(), levels)


def test_geodesics_follow_an_arc_and_bridge_gaps():
    angles = np.linspace(0, 1.5 * np.pi, 100)
    arc = np.column_stack([np.cos(angles), np.sin(angles)])
    line = np.arange(50.0)[:, None]
    np.testing.assert_allclose(geodesics(np.vstack([line, line + 500]), np.array([0, 49, 50]))[0], [0, 49, 98], 1e-4)
    np.testing.assert_allclose(geodesics(arc, np.array([0, 99]))[0, 1], 1.5 * np.pi, rtol=0.01)


def test_tsne_affinities_agree_with_scikit_learn(rng):
    distances = squareform(pdist(rng.normal(size=(60, 4))))
    found = tsne_affinities(distances, 10)
    np.testing.assert_allclose(found / found.sum(), squareform(_joint_probabilities(distances**2, 10, 0)), atol=1e-6)


def test_mmd_mas_penalties_equal_those_on_the_kernel(rng):
    x, coefficients = rng.normal(size=(30, 6)), rng.normal(0, 0.1, (30, 2))
    kernel = x @ x.T
    z = kernel @ coefficients
    expected = np.linalg.norm(coefficients.T @ z - np.eye(2)), np.linalg.norm(z @ z.T - kernel) / 30
    np.testing.assert_allclose(jax.jit(kernel_penalties)(x.T @ coefficients, x.T @ x / 30), expected, rtol=1e-4)
