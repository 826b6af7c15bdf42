import pytest

import mubench as mb
from mubench.methods import _registry


@pytest.fixture(scope="session")
def _small():
    return mb.datasets.simulate_multiome(200, n_genes=150, n_peaks=700, n_types=4)


@pytest.fixture
def small(_small):
    """A multiome on which a whole benchmark takes a moment."""
    return _small.copy()


@pytest.fixture(autouse=True)
def _forget_test_methods():
    yield
    for key, info in list(_registry._methods.items()):
        if not info.implementation.__module__.startswith("mubench."):
            del _registry._methods[key]
