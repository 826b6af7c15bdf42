"""What the tests and the docstring examples share."""

import os
import sys

import pytest

# The workers inherit these. Idle threads that spin would take the cores from the other workers.
os.environ.update(MPLBACKEND="agg", OPENBLAS_NUM_THREADS="1", OMP_WAIT_POLICY="passive")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
