import jax
import numpy as np
import pytest
from scipy import integrate, special, stats
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from mubench._nn import likelihoods

rng = np.random.default_rng(0)
COUNTS = rng.negative_binomial(0.5, 0.1, (40, 7)).astype(np.float32)
LOG_MEAN = rng.normal(0, 2, COUNTS.shape).astype(np.float32)


def test_softplus_and_its_slope_hold_at_zero_and_at_extremes():
    x = np.array([-200, -5, 0, 0.3, 200], np.float32)
    np.testing.assert_allclose(likelihoods.softplus(x), np.logaddexp(0, x), atol=1e-6)
    np.testing.assert_allclose(jax.grad(lambda x: likelihoods.softplus(x).sum())(x), special.expit(x), atol=1e-6)


@pytest.mark.parametrize("n_batches", [1, 3])
def test_negative_binomial_agrees_with_scipy(n_batches):
    batches = np.arange(len(COUNTS)) % n_batches
    log_theta = np.random.default_rng(1).normal(size=(n_batches, 7)).astype(np.float32)
    theta = np.exp(log_theta[batches].astype(float))
    expected = stats.nbinom.logpmf(COUNTS, theta, theta / (theta + np.exp(LOG_MEAN))).sum(axis=1).mean()
    table = likelihoods.CountTable.of(csr_array(COUNTS), batches if n_batches > 1 else None)
    kernel = likelihoods.negative_binomial_kernel(COUNTS, LOG_MEAN, log_theta[batches])
    assert kernel.sum(axis=1).mean() + table.gamma_terms(log_theta) == pytest.approx(expected, rel=1e-5)


def test_poisson_bernoulli_and_categorical_agree_with_scipy():
    expected = stats.poisson.logpmf(COUNTS, np.exp(LOG_MEAN))
    np.testing.assert_allclose(likelihoods.poisson(COUNTS, LOG_MEAN), expected, rtol=1e-4, atol=1e-5)
    expected = stats.bernoulli.logpmf(COUNTS > 0, special.expit(LOG_MEAN.astype(float)))
    np.testing.assert_allclose(likelihoods.bernoulli(COUNTS > 0, LOG_MEAN), expected, atol=1e-5)
    expected = special.log_softmax(LOG_MEAN[:3], axis=1)
    found = likelihoods.categorical(np.array([2, -1, 6]), LOG_MEAN[:3])
    np.testing.assert_allclose(found, [expected[0, 2], 0, expected[2, 6]], atol=1e-5)


def test_normal_kl_agrees_with_integration():
    q, p = stats.norm(0.7, 0.4), stats.norm(-0.2, 1.5)
    expected = integrate.quad(lambda x: q.pdf(x) * (q.logpdf(x) - p.logpdf(x)), -6, 6)[0]
    assert likelihoods.normal_kl(np.full(2, 0.7), np.full(2, 0.4), -0.2, 1.5) == pytest.approx(2 * expected, rel=1e-5)


def test_relative_entropy_agrees_with_scipy():
    expected = stats.entropy(COUNTS.ravel(), np.exp(LOG_MEAN).ravel())
    assert likelihoods.relative_entropy(COUNTS, np.exp(LOG_MEAN)) == pytest.approx(expected, rel=1e-4)


def test_mmd_agrees_with_its_definition():
    x, y = LOG_MEAN[:15, :3], LOG_MEAN[15:, :3] + 1

    def mean_kernel(a, b):
        return sum(np.exp(-cdist(a, b, "sqeuclidean") / (2 * variance)).mean() for variance in (0.5, 4))

    expected = mean_kernel(x, x) + mean_kernel(y, y) - 2 * mean_kernel(x, y)
    assert likelihoods.squared_mmd(x, y, (0.5, 4)) == pytest.approx(expected, rel=1e-4)
