import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.sparse import csr_array
from sklearn.decomposition import NMF

from mubench._math.nmf import coupled_nmf, descend, integrative_nmf, nmf


def sparse(x):
    return csr_array(x.astype(np.float32))


@pytest.mark.parametrize("seed", range(3))
def test_descent_reaches_the_least_squares_solution(seed):
    rng = np.random.default_rng(seed)
    other, x = rng.random((30, 5)) ** 3, rng.normal(0.3, 1, (20, 30))
    factor = np.zeros((20, 5), np.float32)
    for _ in range(20):
        descend(factor, other.T @ other, x @ other)
    np.testing.assert_allclose(factor, [nnls(other, row)[0] for row in x], atol=1e-4)


def test_nmf_fits_as_well_as_scikit_learn():
    rng = np.random.default_rng(0)
    x = rng.poisson(rng.gamma(0.5, 1, (200, 4)) @ rng.gamma(0.5, 2, (4, 80))).astype(float)
    cells, features = nmf(sparse(x), 4, rng, sweeps=60)
    assert np.linalg.norm(x - cells @ features.T) < 1.001 * NMF(4, max_iter=1000).fit(x).reconstruction_err_


def test_integrative_nmf_descends_to_a_stationary_point_of_ligers_objective():
    rng = np.random.default_rng(0)
    common = rng.gamma(0.5, 2, (3, 40))
    xs = [rng.poisson(rng.gamma(0.5, 1, (n, 3)) @ (common + rng.gamma(0.1, 3, (3, 40)))) for n in (60, 90)]
    fit = integrative_nmf([sparse(x) for x in xs], 3, rng, penalty=5, sweeps=200)
    parts = list(zip(xs, fit.cells, fit.private, strict=True))
    objective = sum(np.square(x - h @ (fit.shared + v).T).sum() + 5 * np.square(h @ v.T).sum() for x, h, v in parts)
    assert fit.objective[-1] == pytest.approx(objective, rel=1e-4)
    assert (np.diff(fit.objective) < 1e-4 * objective).all()
    for x, h, v in parts:  # the stacked least-squares problem that LIGER solves
        design = np.vstack([h, np.sqrt(5) * h])
        exact = [nnls(design, np.append(gene, 0 * gene))[0] for gene in (x - h @ fit.shared.T).T]
        np.testing.assert_allclose(v, exact, atol=0.01 * v.max())
        assert v.any()


def test_coupled_nmf_finds_the_true_links_among_decoys():
    rng = np.random.default_rng(0)
    peaks = np.eye(4)[np.arange(80) % 4] + 0.02
    true = np.eye(80)[::5]  # gene g follows peak 5g, and the graph also offers it two neighbours of other factors
    links = true + 0.5 * (np.roll(true, 1, axis=1) + np.roll(true, 2, axis=1))
    atac_types, rna_types = rng.integers(4, size=(2, 300))
    openness, expression = rng.poisson(3 * peaks.T[atac_types]), rng.poisson(3 * (true @ peaks).T[rna_types])
    fit = coupled_nmf(sparse(openness), sparse(expression), sparse(links), 4, rng, weight=1, sweeps=100)
    regulation = fit.regulation.toarray()
    assert not regulation[links == 0].any()
    assert (regulation * true).sum() > 0.9 * regulation.sum()
    factor_of_type = np.array([fit.rna[rna_types == kind].mean(axis=0).argmax() for kind in range(4)])
    assert len(set(factor_of_type)) == 4
    assert (fit.atac.argmax(axis=1) == factor_of_type[atac_types]).all()
