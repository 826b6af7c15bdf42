import re

import numpy as np
import pytest
from sklearn.metrics import silhouette_samples

import mubench as mb
from mubench.metrics import _sampling, _silhouette
from mubench.metrics._separation import bclisi_change, mean_bclisi

N = 900
_rng = np.random.default_rng(0)
TYPES = np.repeat([0, 1, 2, 3], [500, 300, 91, 9])
X = (np.array([2, 2, 2, 9])[TYPES, None] * np.eye(6)[TYPES] + _rng.normal(size=(N, 6))).astype(np.float32)
Y = X + _rng.normal(0.3, 0.6, X.shape).astype(np.float32)
POOLED, BOTH, SIDES = np.vstack([X, Y]), np.tile(TYPES, 2), np.repeat([0, 1], N)
COUNTS = _rng.poisson(np.exp(X[:, [0, 1, 2, 4, 5]] / 2).repeat(4, axis=1), (2, N, 20))

ARGUMENTS = {
    "foscttm": (X, Y),
    "mnn_share": (X, Y),
    "contrastive_similarity": (X, Y),
    "neighborhood_overlap": (X, Y),
    "alignment_score": (POOLED, SIDES),
    "mean_average_precision": (POOLED, BOTH),
    "neighbor_conservation": (X, Y),
    "type_silhouette": (X, TYPES),
    "pooled_silhouette": (X, TYPES),
    "modality_silhouette": (POOLED, BOTH, SIDES),
    "neighborhood_consistency": tuple(COUNTS),
}


@pytest.fixture(autouse=True)
def _sample_small_data(monkeypatch):
    for name, value in {"MOST_EXACT": 500, "N_SCORED": 100, "SUBSET_SIZE": 200}.items():
        monkeypatch.setattr(_sampling, name, value)


def assert_covered(score, exact, most=1.6):
    """The misses are about as large as the errors say: neither much larger, nor much smaller."""
    with _sampling.keeping_errors():
        estimates = [score(seed) for seed in range(20)]
    misses = np.array([(it - exact) / it.error for it in estimates])
    assert 0.15 < np.sqrt(np.mean(misses**2)) < most
    assert abs(misses.mean()) < 0.8


@pytest.mark.parametrize("name", ARGUMENTS)
def test_the_error_covers_the_exact_score(name):
    metric = getattr(mb.metrics, name)
    assert_covered(lambda seed: metric(*ARGUMENTS[name], rng=seed), metric(*ARGUMENTS[name], exact=True))


def test_the_error_covers_the_exact_bclisi_and_c_index():
    assert_covered(lambda seed: mean_bclisi(X, TYPES, None, seed), mb.metrics.type_bclisi(X, TYPES)["value"].mean())
    change = mb.metrics.average_deviation(*(mb.metrics.bclisi(it, TYPES) for it in (X, Y)), TYPES, min_cells=41)
    assert_covered(lambda seed: bclisi_change([X], [Y], [TYPES], seed), change["value"].mean())
    exact = mb.metrics.c_index(X, TYPES, exact=True)
    assert_covered(lambda seed: mb.metrics.c_index(X, TYPES, rng=seed), exact, most=2)  # from five subsets


def test_a_sampled_score_is_a_plain_number_and_the_log_has_its_error(caplog):
    score = mb.metrics.foscttm(X, Y)
    assert type(score) is float
    assert re.search(rf"foscttm is sampled: {score:.4f}, with a standard error of 0\.\d+ from 100 cells", caplog.text)
    caplog.clear()
    mb.metrics.foscttm(X, Y, exact=True)
    mb.metrics.foscttm(X[:500], Y[:500])
    assert not caplog.text


def test_a_rare_type_is_in_every_sample_and_subset():
    assert set(range(N - 9, N)) <= set(_sampling.Sample.of(TYPES, False, 0).rows)
    assert all((TYPES[rows] == 3).sum() >= 5 for rows in _sampling.subsets(TYPES, 0))


def test_each_cell_gets_a_silhouette_within_the_logged_error(monkeypatch, caplog):
    monkeypatch.setattr(_silhouette, "_COMPARED", 300)
    labels = np.where(np.arange(N) % 50 == 0, np.nan, TYPES)
    known, widths = ~np.isnan(labels), mb.metrics.silhouette(X, labels)
    assert np.isnan(widths[~known]).all()
    miss = np.sqrt(np.mean((widths[known] - silhouette_samples(X[known], TYPES[known])) ** 2))
    assert miss < 0.04
    assert float(re.search(r"standard error of (\S+)", caplog.text)[1]) == pytest.approx(miss, rel=0.25)


def test_scib_scores_carry_their_errors():
    names = ["label_silhouette", "batch_silhouette"]
    sampled, exact = (mb.metrics.scib(POOLED, BOTH, SIDES, metrics=names, exact=it) for it in (False, True))
    assert not exact.attrs
    assert all(0 < sampled.attrs["standard_error"][name] < 0.02 for name in names)
    np.testing.assert_allclose(sampled, exact, atol=0.03)


def test_unequal_modalities_are_sampled_too():
    cells = np.r_[0:N, N : 2 * N : 2]
    with _sampling.keeping_errors():
        score = mb.metrics.alignment_score(POOLED[cells], SIDES[cells])
    assert abs(score - mb.metrics.alignment_score(POOLED[cells], SIDES[cells], exact=True)) < 3 * score.error
