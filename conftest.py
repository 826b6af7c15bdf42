"""What the tests and the docstring examples share."""

import os
import sys
import tempfile

import pytest

# The workers inherit these. Idle threads that spin would take the cores from the other workers.
os.environ.update(MPLBACKEND="agg", OPENBLAS_NUM_THREADS="1", OMP_WAIT_POLICY="passive")

# JAX then compiles each model once in a process, and not once in every call.
_COMPILED = tempfile.TemporaryDirectory(prefix="mubench-jax-")
os.environ.update(JAX_COMPILATION_CACHE_DIR=_COMPILED.name, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0")


def pytest_configure(config):
    """Make a warning from our code fail the test that meets it."""
    for rule in (
        "error::mubench._log.MubenchWarning",
        # Libraries blame the line that called them, or one of their own.
        r"error:::(mubench|numpy|scipy|pandas|sklearn|matplotlib)(\.|$)",
        "ignore:From 0.4 .update:FutureWarning",  # mudata 0.3 says this on every update
    ):
        config.addinivalue_line("filterwarnings", rule)


@pytest.fixture(autouse=True)
def _keep_floating_point_warnings():
    import numpy as np  # only now, as it reads the variables above

    with np.errstate():  # lifelines' Kaplan-Meier fit turns them off for good
        yield


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
