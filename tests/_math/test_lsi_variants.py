import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.stats import zscore
from sklearn.feature_extraction.text import TfidfTransformer

from mubench._math.lsi import lsi, tfidf

VARIANTS = ["signac", "signac_log_idf", "muon", "scglue", "binary", "coupled_nmf"]

# The first cell has tf = 1/4, 3/4. With three cells and peak totals of 3, 3 and 0, idf = 1, 1.
# The first peak is open in two cells and the second in one; the last cell and peak are empty.
TINY = csr_array(np.array([[1, 3, 0], [2, 0, 0], [0, 0, 0]], np.float32))


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    rates = rng.gamma(0.5, 1, (300, 6)) @ rng.gamma(0.3, 1, (6, 500))
    return csr_array(rng.poisson(rates + 0.05).astype(np.float32))


@pytest.mark.parametrize(
    ("variant", "first_cell"),
    [
        ("signac", np.log([2501, 7501])),
        ("signac_log_idf", np.array([0.25, 0.75]) * np.log(2)),
        ("muon", np.log([2501, 7501]) * np.log(2)),
        ("scglue", np.log([2501, 7501])),
        ("coupled_nmf", np.log([2, 2.5]) / np.log(3)),
    ],
)
def test_weights_by_hand(variant, first_cell):
    weighted = tfidf(TINY, variant).toarray()
    np.testing.assert_allclose(weighted[0, :2], first_cell, rtol=1e-6)
    assert not weighted[2].any()
    assert not weighted[:, 2].any()


def test_weights_with_unequal_peak_totals(counts):
    x = counts.toarray().astype(float)
    product = x / x.sum(axis=1, keepdims=True) * len(x) / x.sum(axis=0)
    np.testing.assert_allclose(tfidf(counts, "signac").toarray(), np.log1p(1e4 * product), rtol=1e-5)
    shares = product / product.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(tfidf(counts, "scglue").toarray(), np.log1p(1e4 * shares), rtol=1e-5)


def test_binary_weights_are_scikit_learns(counts):
    expected = TfidfTransformer().fit_transform(counts > 0).toarray()
    np.testing.assert_allclose(tfidf(counts, "binary").toarray(), expected, rtol=1e-5)


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("variant", VARIANTS)
def test_components_match_a_dense_svd(counts, variant, drop_first):
    weighted = tfidf(counts, variant)
    result = lsi(weighted, 5, np.random.default_rng(0), variant, drop_first=drop_first)
    u, s, vt = np.linalg.svd(weighted.toarray().astype(float), full_matrices=False)
    kept = slice(drop_first, 5 + drop_first)
    u = u[:, kept] * np.sign(np.sum(vt[kept].T * result.loadings, axis=0))
    expected = {
        "signac": zscore(u, ddof=1),
        "signac_log_idf": zscore(u, ddof=1),
        "muon": zscore(u),
        "scglue": zscore(u, axis=1, ddof=1),
    }.get(variant, u * s[kept])
    np.testing.assert_allclose(result.singular_values, s[kept], rtol=1e-4)
    np.testing.assert_allclose(result.cells, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("variant", VARIANTS)
def test_an_empty_cell_lies_at_the_origin(variant):
    cells = lsi(tfidf(TINY, variant), 50, np.random.default_rng(0), variant).cells
    assert np.isfinite(cells).all()
    assert cells[:2].any(axis=1).all()
    assert not cells[2].any()
