import numpy as np
import pytest
from scipy import sparse

from mubench._math import sparse as ops
from mubench._math.normalise import pca, standardise, variable_features
from mubench._math.svd import as_operator, truncated_svd


def random_matrix(n, m, density=0.1, seed=0):
    return sparse.random_array((n, m), density=density, format="csr", dtype=np.float32, rng=seed)


@pytest.mark.parametrize(("n", "m", "density"), [(1, 1, 1), (30, 7, 0), (50, 80, 0.1), (1500, 900, 0.5)])
def test_products_and_moments_match_numpy(n, m, density):
    matrix, rng = random_matrix(n, m, density), np.random.default_rng(0)
    dense, right, left, weights = matrix.toarray(), rng.normal(size=(m, 5)), rng.normal(size=(n, 5)), rng.random(n)
    np.testing.assert_allclose(ops.matmul(matrix, right), dense @ right, atol=1e-3)
    np.testing.assert_allclose(ops.rmatmul(matrix, left), dense.T @ left, atol=1e-3)
    mean, deviation = ops.column_moments(matrix, weights)
    np.testing.assert_allclose(mean, np.average(dense, 0, weights), atol=1e-6)
    np.testing.assert_allclose(deviation**2, np.average((dense - mean) ** 2, 0, weights), atol=1e-6)
    np.testing.assert_array_equal(ops.column_counts(matrix), (dense != 0).sum(0))
    np.testing.assert_allclose(ops.row_sums(matrix, 2), (dense**2).sum(1), rtol=1e-5)


@pytest.mark.parametrize("shape", [(40, 12), (900, 600), (600, 900)])
def test_centred_svd_matches_lapack(shape):
    rng = np.random.default_rng(0)
    dense = rng.poisson(np.exp(0.3 * rng.normal(size=(shape[0], 6)) @ rng.normal(size=(6, shape[1])) - 1))
    matrix = sparse.csr_array(dense.astype(np.float32))
    u, s, v = truncated_svd(as_operator(matrix, dense.mean(0)), 10, rng)
    exact_u, exact_s, exact_v = np.linalg.svd(dense - dense.mean(0), full_matrices=False)
    np.testing.assert_allclose(s, exact_s[:10], rtol=1e-3)
    np.testing.assert_allclose(u[:, :6] * s[:6] @ v[:, :6].T, exact_u[:, :6] * exact_s[:6] @ exact_v[:6], atol=0.05)


@pytest.mark.parametrize("rank", [0, 3])
def test_svd_of_a_low_rank_matrix(rank):
    rng = np.random.default_rng(0)
    matrix = (rng.normal(size=(700, rank)) @ rng.normal(size=(rank, 800))).astype(np.float32)
    u, s, _ = truncated_svd(matrix, 20, rng)
    np.testing.assert_allclose(s, np.linalg.svd(matrix, compute_uv=False)[:20], atol=0.5)
    np.testing.assert_allclose(u.T @ u, np.eye(20), atol=1e-3)


def test_scaled_pca_matches_scanpy():
    import scanpy as sc

    matrix = random_matrix(300, 40, 0.01)
    scaled = sc.pp.scale(matrix.toarray().astype(float), max_value=10)
    values, centre = standardise(matrix)
    np.testing.assert_allclose(values.toarray() - centre, scaled, atol=0.03)
    expected = np.linalg.svd(scaled - scaled.mean(0), compute_uv=False)[:5]
    np.testing.assert_allclose(np.linalg.norm(pca(matrix, 5, np.random.default_rng(0)), axis=0), expected, rtol=0.01)


def test_variable_features_finds_planted_ones():
    rng = np.random.default_rng(0)
    rates = np.tile(np.exp(rng.uniform(-2, 2, 400)), (500, 1))
    planted = np.arange(0, 400, 20)
    rates[:, planted] *= np.where(rng.random((500, 20)) < 0.1, 9, 0.1)
    counts = sparse.csr_array(rng.poisson(rates).astype(np.float32))
    assert len(np.intersect1d(variable_features(counts, 20), planted)) >= 18


def test_the_blas_thread_limit_is_restored_when_uses_overlap():
    from threadpoolctl import threadpool_info, threadpool_limits

    from mubench._math.blocks import serial_blas

    def threads():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    with threadpool_limits(2, "blas"):
        before, first, second = threads(), serial_blas(), serial_blas()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert not before or min(threads()) == 1
        second.__exit__(None, None, None)
        assert threads() == before
