import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.stats import hypergeom

from mubench._math.sampling import thinned


@pytest.mark.parametrize("depth", [1, 50])
def test_thinned_counts_are_hypergeometric(depth):
    row = depth * np.array([1, 0, 6, 2, 11])
    kept = thinned(csr_array(np.tile(row, (4000, 1)).astype(np.float32)), 8, np.random.default_rng(0)).toarray()
    assert (kept.sum(axis=1) == 8).all()
    assert (kept <= row).all()
    mean, variance = hypergeom(row.sum(), row[row > 0], 8).stats()
    np.testing.assert_allclose(kept.mean(axis=0)[row > 0], mean, atol=0.07)
    np.testing.assert_allclose(kept.var(axis=0)[row > 0], variance, rtol=0.12)
