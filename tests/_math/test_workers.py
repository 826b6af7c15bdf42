"""Streams of work in threads and on Dask."""

import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

from mubench._math.blocks import map_blocks
from mubench._math.workers import active_client, in_threads, spread


@pytest.fixture(params=["1", "3"])
def threads(request, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", request.param)
    return int(request.param)


def test_results_come_in_order_and_items_are_drawn_as_needed(threads):
    drawn = []

    def square(item):
        time.sleep(0.002 * (item % 3 == 0))
        return item**2

    for position, result in enumerate(spread(square, (drawn.append(item) or item for item in range(30)))):
        assert result == position**2
        assert len(drawn) <= position + threads + 1
    assert position == 29
    assert list(spread(square, [])) == []


def test_an_error_arrives_in_its_place_and_stops_the_work(threads):
    started = []
    results = spread(lambda item: started.append(item) or 6 // (2 - item), range(100))
    assert [next(results), next(results)] == [3, 6]
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert len(started) <= 3 + threads


def test_nested_work_stays_in_its_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")

    def nested(_):
        inner = [run(lambda _: threading.get_ident(), [slice(0)] * 4) for run in (map_blocks, spread)]
        return {threading.get_ident(), *inner[0], *inner[1]}

    seen = list(spread(nested, range(4)))
    assert all(len(each) == 1 and threading.get_ident() not in each for each in seen)
    assert len(next(spread(nested, [0]))) > 1  # a lone item may use all cores


def test_dask_is_not_imported():
    code = "import sys; from mubench._math.workers import spread; list(spread(abs, [1, 2])); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "distributed" not in modules


def test_a_cluster_gets_large_work_once_and_survives_losing_its_only_worker(tmp_path):
    distributed = pytest.importorskip("distributed")
    packed = []

    class Work:
        table = np.arange(2_000_000)

        def __getstate__(self):
            packed.append(1)
            return {}

        def __call__(self, item):
            if item == 5 and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os._exit(1)
            return self.table[item], os.getpid(), active_client()

    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        assert active_client() is client
        values, processes, clients = zip(*spread(Work(), range(12)), strict=True)
        assert set(in_threads(lambda _: os.getpid(), range(3))) == {os.getpid()}
        with pytest.raises(ZeroDivisionError):
            list(spread(lambda item: 1 / item, [1, 0, 2]))
    assert values == tuple(range(12))
    assert len(set(processes) - {os.getpid()}) == 2
    assert (len(packed), set(clients), active_client()) == (1, {None}, None)
