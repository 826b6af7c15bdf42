"""Every public function treats the user's objects, files and figures alike."""

from functools import cache

import anndata as ad
import matplotlib.pyplot as plt
import mudata as md
import numpy as np
import pandas as pd
import pytest
from zarr.storage import MemoryStore

from mubench._access.rollback import all_or_nothing
from mubench._access.store import record

from .calls import FILE_WRITERS, PLAIN, PLOTS, QUERY, READERS, REFERENCE, STEPS, Call, path, simulate
from .checks import MEASURED, file_faults, plot_faults, reader_faults, step_faults
from .state import differences, state

pytestmark = pytest.mark.filterwarnings("ignore:The integration is doubtful", "ignore:Writing zarr v2")  # tiny data


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("inputs")


@pytest.fixture(scope="module")
def run_until(folder):
    """`run_until(step)` runs each step up to this one once, and gives the objects and this step's faults."""
    objects, outcomes = simulate(), []

    def run(step):
        for call in STEPS[len(outcomes) : STEPS.index(step) + 1]:
            try:
                outcomes.append(step_faults(call, objects, folder))
            except Exception as error:  # noqa: BLE001 - it is for that step's test to raise
                outcomes.append(error)
        return objects, outcomes[STEPS.index(step)]

    return run


@pytest.fixture(scope="module")
def finished(run_until):
    return run_until(STEPS[-1])[0]


@pytest.fixture(scope="module")
def reopened(finished, folder):
    """`reopened(form)` gives all objects after saving and reading them."""

    def round_trip(data, form):
        module, suffix = (md, "h5mu") if isinstance(data, md.MuData) else (ad, "h5ad")
        form, place = ("zarr", MemoryStore()) if form == "zarr" else (suffix, folder / f"saved.{suffix}")
        getattr(data.copy(), f"write_{form}")(place)
        return getattr(module, f"read_{form}")(place)

    return cache(lambda form: {shared: round_trip(data, form) for shared, data in finished.items()})


@pytest.mark.parametrize("call", STEPS, ids=repr)
def test_steps(call, run_until):
    if isinstance(outcome := run_until(call)[1], Exception):
        raise outcome
    assert not outcome


@pytest.mark.parametrize("call", READERS + PLAIN, ids=repr)
def test_functions_that_return_something(call, finished, folder):
    assert not reader_faults(call, finished, folder)


@pytest.mark.parametrize("call", PLOTS, ids=repr)
def test_plots(call, reopened, folder):
    assert not plot_faults(call, reopened("zarr"), folder)


@pytest.mark.parametrize("call", FILE_WRITERS, ids=repr)
def test_files(call, finished, tmp_path):
    assert not file_faults(call, finished, tmp_path)


@pytest.mark.parametrize("form", ["h5mu", "zarr"])
def test_results_survive_saving_and_give_the_same_later_results(form, finished, reopened, folder):
    objects = reopened(form)
    before, after = state(finished), state(objects)
    assert not [path for path in differences(before, after) if path in before]  # mudata 0.3 adds pulled columns
    for call in READERS:
        assert not differences(state(call(finished, folder)), state(call(objects, folder))), call
    for call in (step for step in STEPS if step.is_later):
        assert not differences(state(objects[call.into]), state(call(objects, folder, copy=True)), MEASURED), call


def made_up_step(fault):
    """A step that keeps every convention but one."""
    generator = np.random.default_rng(0)

    def step(data, other, *, key_added="result", copy=False):
        """Mark the cells.

        Returns
        -------
        `obs[key_added]` and `uns[key_added]`.
        """
        key = "result" if fault == "key_added is ignored" else key_added
        if copy and fault == "copy changes its input":
            data.uns["seen"] = True
        data = data.copy() if copy else data
        if fault != "documents unwritten keys":
            data.obs[key] = generator.random() if fault == "copy and in place differ" else 1
        data.uns[key] = {"done": True} if fault == "has no record" else record({"size": 1})
        if fault == "writes undocumented keys":
            data.obsm[key] = np.ones((data.n_obs, 2))
        if fault == "changes counts":
            data.X = data.X * 2
        if fault == "changes another object" and not copy:
            other.obs[key] = 1
        if fault == "changes global settings":
            plt.rcParams["font.size"] += 1
        return data if copy or fault == "returns something in place" else None

    return step if fault == "an interrupted call leaves changes" else all_or_nothing(step)


@pytest.fixture
def tiny():
    with plt.rc_context():
        yield {shared: ad.AnnData(pd.DataFrame(1.0, ["a", "b"], ["x"])) for shared in (QUERY, REFERENCE)}


@pytest.mark.parametrize(
    "fault",
    [
        *(None, "copy changes its input", "an interrupted call leaves changes", "key_added is ignored"),
        *("returns something in place", "copy and in place differ", "changes another object", "changes counts"),
        *("changes global settings", "has no record", "writes undocumented keys", "documents unwritten keys"),
    ],
)
def test_each_check_of_a_step_can_fail(fault, tiny, tmp_path):
    assert list(step_faults(Call(made_up_step(fault), QUERY, REFERENCE), tiny, tmp_path)) == ([fault] if fault else [])


def careless_reader(data):
    data.X = data.X + 1
    return np.random.random()  # noqa: NPY002


def careless_plot(data, *, ax=None):
    data.obs["drawn"], plt.rcParams["font.size"] = True, 30
    return plt.plot([1, 2])


def one_panel(data):
    return plt.subplots()[0]


def careless_writer(data, file):
    data.uns["written"] = file.write_text("half")


@pytest.mark.parametrize(
    ("check", "call", "expected"),
    [
        (reader_faults, Call(careless_reader, QUERY), "changes its input, does not repeat, changes global settings"),
        (
            plot_faults,
            Call(careless_plot, QUERY),
            "changes its input, changes global settings, draws elsewhere, does not return ax, leaves ax empty",
        ),
        (plot_faults, Call(one_panel, QUERY), "takes no ax"),
        (file_faults, Call(careless_writer, QUERY, path("file")), "changes its input, leaves files"),
    ],
    ids=["reader", "plot", "panel", "writer"],
)
def test_each_other_check_can_fail(check, call, expected, tiny, tmp_path):
    assert ", ".join(check(call, tiny, tmp_path)) == expected


def test_what_saving_would_lose_is_noticed():
    stored = {"names": np.array(["1", "2"]), "table": pd.DataFrame({"x": [1, np.nan]}), "size": 1.5}
    retyped = {"names": pd.Categorical(["1", "2"]), "table": stored["table"].astype("Int64"), "size": np.float32(1.5)}
    assert not differences(state(stored), state(retyped))
    damaged = {"names": np.array([1, 2]), "table": stored["table"].fillna(0)}
    assert differences(state(stored), state(damaged)) == [("names",), ("table", "x"), ("size",)]
