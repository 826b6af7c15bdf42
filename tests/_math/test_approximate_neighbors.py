import multiprocessing

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mubench._math import inverted, neighbors
from mubench._math.neighbors import nearest


@pytest.fixture(autouse=True)
def searches(monkeypatch):
    """Small searches become approximate; the list holds the number of queries of each one that reaches the index."""
    monkeypatch.setattr(neighbors, "MOST_EXACT_ROWS", 500)
    monkeypatch.setattr(neighbors, "MOST_EXACT_QUERIES", 300)
    seen, order = [], inverted.InvertedFile.visiting_order
    monkeypatch.setattr(inverted.InvertedFile, "visiting_order", lambda i, q: seen.append(len(q)) or order(i, q))
    return seen


def clustered(n, seed, shift=0.0):
    rng = np.random.default_rng(seed)
    return (3 * np.eye(12)[rng.integers(6, size=n)] + rng.normal(shift, size=(n, 12))).astype(np.float32)


def recall(found, distances):
    k = found.indices.shape[1]
    return (np.take_along_axis(distances, found.indices, 1) <= np.partition(distances, k - 1)[:, [k - 1]]).mean()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("n", "k", "shift", "unit"), [(4000, 1, 0, 1e-9), (4000, 15, 2, 1e7), (20_001, 200, 0, 1)])
def test_most_true_neighbours_are_found_with_true_distances(searches, metric, n, k, shift, unit):
    query, reference = unit * clustered(400, 0, shift), unit * clustered(n, 1)
    found, distances = nearest(query, reference, k=k, metric=metric), cdist(query, reference, metric)
    assert searches == [400]
    assert recall(found, distances) > 0.93
    np.testing.assert_allclose(found.distances, np.take_along_axis(distances, found.indices, 1), rtol=1e-3)
    assert (np.diff(found.distances) >= 0).all()
    assert (np.diff(np.sort(found.indices)) > 0).all()


def test_exact_on_request(searches):
    query, reference = clustered(400, 0), clustered(3000, 1)
    assert recall(nearest(query, reference, k=10, exact=True), cdist(query, reference)) == 1
    assert not searches


@pytest.mark.parametrize("misleading", [False, True])
def test_a_wide_search_stays_exact_whatever_its_pilot_sees(misleading):
    query, reference = clustered(5, 0), clustered(30_000, 1)
    reference[np.arange(30_000) % 16 > 0] += 20 * misleading
    found = nearest(query, reference, k=600)
    np.testing.assert_allclose(found.distances, np.sort(cdist(query, reference))[:, :600], rtol=1e-4)


def test_copies_and_a_rare_group_keep_their_own_neighbours(searches):
    cells = np.vstack([np.ones((2000, 12)), clustered(2000, 0), clustered(12, 1) + 30])
    found = nearest(cells, k=10)
    assert searches
    assert not (found.indices == np.arange(len(cells))[:, None]).any()
    assert not found.distances[:2000].any()
    assert (found.indices[-12:] >= 4000).all()


def test_a_zero_row_is_no_close_neighbour_by_cosine():
    cells = np.random.default_rng(0).normal(size=(1500, 64))  # the nearest are more than 60 degrees away
    cells[:100] = 0
    found = nearest(cells, k=5, metric="cosine")
    assert (found.indices[100:] >= 100).all()
    assert (found.distances[:100] == 1).all()


def test_clusters_with_too_few_rows_are_made_up_for(monkeypatch):
    search = inverted.InvertedFile.search

    def leave_gaps(*arguments):
        found = search(*arguments)
        found[::3, 2:] = -1
        return found

    monkeypatch.setattr(inverted.InvertedFile, "search", leave_gaps)
    query, reference = clustered(400, 0), clustered(3000, 1)
    assert recall(nearest(query, reference, k=10), cdist(query, reference)) > 0.93


def _indices():
    return nearest(clustered(3000, 0), k=10).indices


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork on this system")
def test_any_number_of_threads_and_a_forked_process_agree(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    alone = _indices()
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    np.testing.assert_array_equal(_indices(), alone)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(_indices).get(60), alone)
