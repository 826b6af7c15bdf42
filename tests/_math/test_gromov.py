import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

from mubench._math.gromov import fused_gromov_wasserstein
from mubench._math.transport import sinkhorn


def clouds(n, m, seed):
    rng = np.random.default_rng(seed)
    centres = 2 * rng.normal(size=(4, 8))
    return tuple(centres[rng.integers(4, size=size)] + rng.normal(size=(size, 8)) for size in (n, m))


def plan(x, y, **settings):
    logs = fused_gromov_wasserstein(x, y, np.random.default_rng(0), **({"alpha": 0.7, "epsilon": 0.005} | settings))
    return softmax(logs.left @ logs.right.T, axis=1) / len(x)


@pytest.mark.parametrize(("n", "m"), [(300, 250), (12, 600), (600, 12)])
def test_plan_matches_pot(n, m):
    import ot

    x, y = clouds(n, m, 0)
    costs = [cost / cost.mean() for cost in (cdist(a, b, "sqeuclidean") for a, b in ((x, y), (x, x), (y, y)))]
    # POT's step uses twice our quadratic term: 2 * w * Q + (1 - w) * M is proportional to Q + 3/7 * M at w = 7/13.
    expected = ot.gromov.entropic_fused_gromov_wasserstein(*costs, epsilon=0.05 * 14 / 13, alpha=7 / 13, tol=1e-6)
    assert np.abs(plan(x, y, epsilon=0.05) - expected).sum() < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_marginals_hold_with_far_outliers(seed):
    x, y = clouds(300, 350, seed)
    x[:2] *= 8
    y[:3] *= 8
    assert np.abs(plan(x, y).sum(axis=0) - 1 / len(y)).sum() < 0.02


def test_units_and_origin_do_not_matter():
    x, y = clouds(100, 120, 1)
    assert np.abs(plan(x, y) - plan(1e-4 * x + 7, 1e-4 * y + 7)).sum() < 0.02


def test_momentum_reaches_the_same_plan_sooner_and_the_bound_holds():
    x, y = clouds(60, 70, 2)
    kernel, a, b = np.exp(-cdist(x, y, "sqeuclidean") / 3), np.full(60, 1 / 60), np.full(70, 1 / 70)

    def solve(**options):
        scaling = sinkhorn(kernel, a, b, **options)
        return scaling.rows[:, None] * kernel * scaling.columns

    exact = solve(steps=20_000, tolerance=1e-12)
    assert np.abs(solve(steps=60, momentum=0.8) - exact).sum() < 0.2 * np.abs(solve(steps=60) - exact).sum()
    columns = sinkhorn(kernel, a, b, steps=60, momentum=0.8, bound=2).columns
    assert (columns.min(), columns.max()) == (0.5, 2)
