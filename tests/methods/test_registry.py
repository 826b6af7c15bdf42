import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import mubench as mb
from mubench.methods import _registry

PUBLISHED = {
    "activity": "signac liger maestro cicero archr",
    "graph": "glue scdart coupled_nmf",
    "unpaired": "linked_ot cca bindsc inmf coupled_nmf harmony multimap "
    "glue scjoint uniport scdart simba unioncom mmd_ma",
    "transfer": "ot fused_gw knn anchors figr leiden scomm",
    "paired": "multi_spectral wnn mofa scmvp",
    "mosaic": "linked_ot multivi cobolt bridge",
    "batch": "harmony mnc scanorama scvi peakvi poissonvi",
    "bulk": "gaudi rgcca mcia mofa intnmf jive tica",
}


@pytest.fixture
def own_registry():
    mb.methods.available()
    before = dict(_registry._methods)
    yield
    _registry._methods.clear()
    _registry._methods.update(before)


@pytest.mark.parametrize("step", PUBLISHED)
def test_every_method_is_listed_with_its_source(step):
    table = mb.methods.available(step).set_index("name").loc[PUBLISHED[step].split()]
    assert (table[["use_when", "citation"]] != "").all().all()


def test_a_users_method_joins_by_name_or_settings_and_sees_no_labels(own_registry, unpaired):
    @mb.methods.register("unpaired", "constant", max_cells=600)
    @dataclass(frozen=True)
    class Constant:
        value: float = 1

        def __call__(self, data, rng):
            assert data.labels is None
            return mb.methods.Embedding(*(np.full((side.n_cells, 2), self.value) for side in (data.rna, data.atac)))

    assert "constant" in set(mb.methods.available()["name"])
    for method, value in (("constant", 1), (Constant(3), 3)):
        mb.tl.unpaired_embed(unpaired, method, label_key="cell_type")
        assert (unpaired.obsm["X_joint"] == value).all()
        assert unpaired.uns["X_joint"]["params"]["settings"] == {"value": value}
    with pytest.raises(ValueError, match="NaN"):
        mb.tl.unpaired_embed(unpaired, Constant(np.nan))
    with pytest.raises(ValueError, match="at most 600.*linked_ot"):
        mb.tl.unpaired_embed(mb.datasets.simulate_multiome(601), "constant")


def test_our_names_cannot_be_taken(own_registry):
    with pytest.raises(ValueError, match="one of mubench's"):
        mb.methods.register("transfer", "knn")(lambda data, rng: None)


def test_importing_loads_nothing_heavy():
    code = "import sys, mubench; print(sorted({'jax', 'numba', 'scanpy', 'muon', 'matplotlib'} & set(sys.modules)))"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.strip() == "[]"
    )
