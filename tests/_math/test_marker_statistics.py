import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import ndtr
from scipy.stats import mannwhitneyu

from mubench._math.logistic import GroupTest
from mubench._math.pseudobulk import tmm_factors
from mubench._math.ranksum import rank_sum_scores
from mubench._math.sampling import representative_cells, stratified_split, thinned


@pytest.mark.parametrize("seed", range(3))
def test_rank_sums_agree_with_scipy_despite_ties(seed):
    rng = np.random.default_rng(seed)
    x, groups = rng.poisson(rng.gamma(1, 1, 30) + 0.1, (80, 30)).astype(np.float32), rng.integers(3, size=80)
    z = rank_sum_scores(csr_array(x), groups, 4)
    for group in range(3):
        peer = mannwhitneyu(x[groups == group], x[groups != group], alternative="greater", use_continuity=False)
        np.testing.assert_allclose(ndtr(-z[group]), peer.pvalue, rtol=1e-6)
    assert not z[3].any()


def test_constant_features_score_nothing():
    assert not rank_sum_scores(csr_array(np.tile(np.float32([0, 2]), (6, 1))), np.arange(6) % 2, 2).any()


def test_likelihood_ratios_agree_with_exact_fits():
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss

    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=900)
    depth = rng.normal(8 + 0.5 * (groups == 0), 0.7)
    logits = rng.normal(-2, 1, 12) + (depth[:, None] - 8) + np.outer(groups == 0, np.linspace(0, 2, 12))
    x = rng.random(logits.shape) < 1 / (1 + np.exp(-logits))
    x[groups != 0, 11] = False  # open in one group alone, so its coefficient has no finite optimum

    def deviance(design, y):
        model = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-9).fit(design, y)
        return 2 * log_loss(y, model.predict_proba(design), normalize=False)

    design = np.column_stack([depth - 8, groups == 0])
    exact = [deviance(design[:, :1], y) - deviance(design, y) for y in x.T]
    ours = GroupTest(csr_array(x.astype(np.float32)), depth, groups, 3).statistic(0, np.arange(12))
    np.testing.assert_allclose(ours, exact, rtol=3e-3, atol=0.02)


def test_degenerate_peaks_stay_finite():
    depth, groups = np.linspace(5, 9, 200), np.arange(200) % 2
    x = np.column_stack([np.ones(200), np.zeros(200), depth == 9, depth > 7]).astype(np.float32)
    ratios = GroupTest(csr_array(x), depth, groups, 2).statistic(1, np.arange(4))
    assert (ratios[:2] < 1e-3).all()
    assert (ratios < 3.84).all()


def test_tmm_undoes_a_few_dominant_genes():
    counts = np.tile(np.arange(100, 200.0), (2, 1))
    counts[1, :5] *= 20
    sizes = counts.sum(axis=1) * tmm_factors(counts)
    assert sizes[0] == pytest.approx(sizes[1])


def test_tmm_gives_the_factors_of_rnanorm():
    counts = (np.arange(1, 121).reshape(4, 30) ** 2 % 97 + np.arange(30) * 3).astype(float)
    counts[1, :3] *= 20
    counts[2, 5] = 0
    np.testing.assert_allclose(tmm_factors(counts), [1.151006, 0.567719, 1.264398, 1.210333], atol=1e-6)


def test_a_split_takes_its_share_of_every_group():
    groups = np.repeat([0, 1, 3], [10, 1, 25])
    assert np.bincount(groups[stratified_split(groups, 0.7, np.random.default_rng(0))]).tolist() == [7, 1, 0, 17]


def test_draws_keep_proportions_and_depths():
    rng = np.random.default_rng(0)
    groups = np.repeat([0, 1, 2, 3], [2400, 1400, 120, 80])
    values = csr_array(rng.poisson(rng.lognormal(0.5, 0.4, (4000, 1)), (4000, 60)).astype(np.float32))
    cells, shift = representative_cells(values, groups, 1000, rng)
    sizes = np.bincount(groups[np.unique(cells)])
    assert (*sizes[:2], sizes[2:].sum()) == (600, 350, 50)
    assert shift <= 0.05
    assert np.quantile(values.sum(axis=1)[cells], 0.8) == pytest.approx(np.quantile(values.sum(axis=1), 0.8), rel=0.05)


def test_thinning_draws_without_replacement_and_spares_small_cells():
    counts = np.float32([[1] * 30, [1, 2, 3] + [0] * 27])
    result = thinned(csr_array(counts), 29, np.random.default_rng(0)).toarray()
    assert sorted(result[0]) == [0] + [1] * 29
    assert (result[1] == counts[1]).all()
