"""A failure is undone also where storing had to rebuild the object. `tests/conventions` tries every function."""

import numpy as np
import pytest

from mubench._access.rollback import all_or_nothing
from mubench._access.store import store_joint, store_obs, writable


@all_or_nothing
def store_and_fail(mdata):
    writable(mdata, False, "new")
    store_joint(mdata, "X_joint", {name: np.ones((adata.n_obs, 2)) for name, adata in mdata.mod.items()})
    store_obs(mdata, {"atac": {"cell_type": "overwritten", "new": 1}})
    raise MemoryError


def test_a_view_stays_a_view_of_its_parent(unpaired):
    view = unpaired[100:900]
    with pytest.raises(MemoryError):
        store_and_fail(view)
    assert view.is_view and view["atac"].is_view
    for mdata in view, unpaired:
        assert "X_joint" not in {*mdata.obsm, *mdata["atac"].obsm}
        assert "new" not in mdata["atac"].obs and "overwritten" not in set(mdata["atac"].obs["cell_type"])


def test_an_update_after_filtering_is_undone_and_can_be_made_again(unpaired):
    earlier = unpaired.obsm["X_joint"] = np.arange(2400.0).reshape(-1, 2)
    names, columns = unpaired.obs_names, list(unpaired.obs)
    unpaired.mod["atac"] = unpaired["atac"][::2].copy()
    with pytest.raises(MemoryError):
        store_and_fail(unpaired)
    assert unpaired.obs_names.equals(names) and list(unpaired.obs) == columns
    unpaired.update()
    assert unpaired.n_obs == 900
    np.testing.assert_array_equal(unpaired.obsm["X_joint"], earlier[names.get_indexer(unpaired.obs_names)])
