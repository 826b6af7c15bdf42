import numpy as np
import pytest
from scipy.sparse import random_array

from mubench._math.lanes import gather, padded, padded_zeros, scatter


@pytest.mark.parametrize("width", [1, 15, 16, 17, 50])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_products_are_scipys(width, index_type):
    rng = np.random.default_rng(width)
    matrix = random_array((40, 23), density=0.1, format="csr", dtype=np.float32, rng=rng)
    stored = matrix.indptr.astype(index_type), matrix.indices.astype(index_type), matrix.data
    for kernel, same in (gather, matrix), (scatter, matrix.T):
        dense, out = rng.normal(size=(same.shape[1], width)), padded_zeros(same.shape[0], width)
        for rows in (0, 11), (11, 40):
            kernel(*stored, padded(dense), out, *rows)
        np.testing.assert_allclose(out[:, :width], same @ dense, atol=1e-5)
        assert not out[:, width:].any()
        assert out.ctypes.data % 64 == 0
