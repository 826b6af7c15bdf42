"""Fixtures that every test may use. Real data is read from MUBENCH_TEST_DATA, and its tests skip without it."""

import os
from functools import cache
from pathlib import Path

import mudata as md
import numpy as np
import pytest

import mubench as mb

DATA = Path(os.environ.get("MUBENCH_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data_dir():
    if not DATA.is_dir():
        pytest.skip(f"no real data in {DATA}; set MUBENCH_TEST_DATA")
    return DATA


@cache
def _annotated(name):
    mdata = md.read_h5mu(DATA / "rna_atac" / f"{name}.h5mu")
    well_peaked = name in ("pbmc10k_2000", "snare_adult_cortex")
    mb.pp.annotate_genes(mdata, DATA / "genes" / f"genes_{mdata.uns['genome']}.tsv.gz", check_build=well_peaked)
    return mdata


@pytest.fixture(scope="session")
def real(data_dir):
    """`real(name)` is a fresh copy of a paired, annotated data set."""
    return lambda name: _annotated(name).copy()


@pytest.fixture
def pbmc(real):
    """Annotated PBMC with the pairing hidden."""
    return mb.pp.unpair(real("pbmc10k_2000"))


@pytest.fixture(scope="session")
def _simulated():
    return mb.datasets.simulate_multiome(600)


@pytest.fixture
def paired(_simulated):
    """A small, annotated, simulated multiome."""
    return _simulated.copy()


@pytest.fixture
def unpaired(_simulated):
    """The same with the pairing hidden."""
    return mb.pp.unpair(_simulated)


@pytest.fixture(scope="session")
def score():
    """`score(mdata)` gives FOSCTTM and the plain and balanced accuracy of a 15-neighbour vote, by other libraries."""
    from scipy.spatial.distance import cdist
    from sklearn.metrics import accuracy_score, balanced_accuracy_score
    from sklearn.neighbors import KNeighborsClassifier

    def measure(mdata, key="X_joint"):
        rna, atac = mdata["rna"], mdata["atac"]
        x, y = (side.obsm[key][np.argsort(side.obs["pair_id"].to_numpy(str))] for side in (rna, atac))
        closer = [
            (distances < np.diag(distances[:, start:])[:, None]).sum()
            for a, b in ((x, y), (y, x))
            for start in range(0, len(a), 2000)
            for distances in [cdist(a[start : start + 2000], b, "cosine")]
        ]
        voters = KNeighborsClassifier(15, metric="cosine").fit(rna.obsm[key], rna.obs["cell_type"].to_numpy(str))
        truth, guess = atac.obs["cell_type"].to_numpy(str), voters.predict(atac.obsm[key])
        return {
            "foscttm": sum(closer) / (2 * len(x) ** 2),
            "accuracy": accuracy_score(truth, guess),
            "balanced": balanced_accuracy_score(truth, guess),
        }

    return measure
