import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from mubench._math import blocks
from mubench._math.layout import layout, umap
from mubench._math.neighbors import nearest


@pytest.fixture(scope="module")
def digits():
    return load_digits(return_X_y=True)


def spacing(positions):
    return np.median(nearest(positions, k=5).distances)


def test_digits_are_laid_out_as_well_as_by_umap_learn(digits):
    # The reference values are those of umap-learn 0.5.12, which `benchmarks/umap_layout.py` prints.
    x, labels = digits
    positions = umap(x, rng=np.random.default_rng(0))
    assert trustworthiness(x, positions, n_neighbors=15) > 0.9872 - 0.005
    assert spacing(positions) == pytest.approx(0.0822, rel=0.15)
    assert cross_val_score(KNeighborsClassifier(), positions, labels).mean() > 0.96


def test_five_dimensions_keep_more_than_one(digits):
    x = digits[0][:600]
    one, five = (umap(x, rng=np.random.default_rng(0), n_dims=n, metric="cosine") for n in (1, 5))
    assert five.shape == (600, 5)
    assert trustworthiness(x, five) > max(trustworthiness(x, one), 0.98)


def test_min_dist_spaces_cells(digits):
    tight, loose = (umap(digits[0][:600], rng=np.random.default_rng(0), min_dist=gap) for gap in (0.01, 0.8))
    assert spacing(loose) > 2 * spacing(tight)


def test_a_seed_repeats_on_any_number_of_cores(monkeypatch):
    x = np.random.default_rng(0).normal(size=(5000, 4))

    def run(threads, seed):
        monkeypatch.setattr(blocks, "n_threads", lambda: threads)
        return umap(x, rng=np.random.default_rng(seed), n_epochs=10)

    np.testing.assert_array_equal(run(1, 0), run(3, 0))
    assert not np.array_equal(run(1, 0), run(1, 1))


def test_a_cell_without_mobility_stays():
    graph, start = csr_array(np.array([[0, 1], [1, 0]], np.float32)), np.array([[0, 0], [10, 0]], np.float32)
    positions = layout(graph, start, np.random.default_rng(0), mobility=np.array([0, 1]))
    assert not positions[0].any()
    assert np.linalg.norm(positions[1]) < 3


@pytest.mark.parametrize("x", [np.zeros((20, 3)), np.ones((3, 1)), np.repeat(np.eye(2), 30, axis=0)])
def test_equal_cells_give_finite_positions(x):
    positions = umap(x, rng=np.random.default_rng(0), n_epochs=20)
    assert positions.shape == (len(x), 2)
    assert np.isfinite(positions).all()
