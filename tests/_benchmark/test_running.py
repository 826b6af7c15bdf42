"""Shared steps, failures, time limits, the cache and Dask."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

import mubench as mb
from mubench._benchmark.fingerprint import fingerprint
from mubench.methods import Embedding, register

QUICK = {"label_key": "cell_type", "metrics": ["foscttm", "accuracy"]}


def first_columns(data, n_columns=5):
    return Embedding(*(side.values[:, :n_columns].toarray() + 1 for side in (data.rna, data.atac)))


def results(mdata):
    return mb.get.benchmark(mdata).drop(columns=["seconds", "memory_mb"])


def statuses(mdata):
    return mb.get.benchmark(mdata).groupby("embedding")[["status", "reason"]].first()


@pytest.fixture
def counted():
    """The settings class of an embedding, and the list of its calls."""
    calls = []

    @register("unpaired", "counted", needs=["activity"])
    @dataclass(frozen=True)
    class Counted:
        n_columns: int = 5

        def __call__(self, data, rng):
            calls.append(self.n_columns)
            return first_columns(data, self.n_columns)

    return Counted, calls


def test_shared_steps_run_once(small, counted):
    settings, calls = counted

    @register("activity", "counted")
    def linking(data, rng):
        calls.append("linking")
        return mb.methods.activity.Signac()(data, rng)

    mb.tl.benchmark(small, linkings="counted", embeddings=["counted", settings(), settings(7)], **QUICK)
    assert calls == ["linking", 5, 7]
    table = mb.get.benchmark(small).query("not control")
    assert set(table["embedding"]) == {"counted"}
    assert sorted(set(table["pipeline"])) == [
        f"counted + counted{shown} + {transfer}" for shown in ("", "(n_columns=7)") for transfer in ("knn", "ot")
    ]


def test_transfers_learn_of_unrefined_columns_as_they_do_by_hand(small):
    seen = []
    register("unpaired", "parts")(lambda data, rng: replace(first_columns(data), details={"unrefined_columns": [2, 5]}))
    register("transfer", "watch")(lambda data, rng: seen.append(data.unrefined) or mb.methods.transfer.KNN()(data, rng))
    mb.tl.benchmark(small, embeddings="parts", transfers=["knn", "watch"], **QUICK)
    mb.tl.unpaired_embed(small, "parts")
    mb.tl.transfer(small, "cell_type", "watch")
    assert seen == [slice(2, 5)] * 2


def test_time_and_memory_are_those_of_the_pipeline(small):
    @register("unpaired", "heavy")
    def heavy(data, rng):
        ballast = np.ones(10_000_000)
        time.sleep(0.2)
        return first_columns(data, int(ballast[0]))

    mb.tl.benchmark(small, embeddings="heavy", **QUICK)
    table = mb.get.benchmark(small).query("not control")
    assert table["seconds"].min() >= 0.2
    assert table["memory_mb"].between(70, 160).all()


def test_a_failure_is_a_row_and_spares_the_rest(small):
    @register("activity", "broken")
    def linking(data, rng):
        raise RuntimeError("no\ngenes")

    @register("transfer", "broken")
    def transfer(data, rng):
        sys.exit(3)

    mb.tl.benchmark(small, linkings=["broken", "signac"], embeddings="cca", transfers=["knn", "broken"])
    table = mb.get.benchmark(small)
    reasons = table.groupby("pipeline")["reason"].unique().map(list)
    assert reasons["broken + cca + knn"] == ["activity broken: RuntimeError: no genes"]
    assert reasons["signac + cca + broken"] == ["transfer broken: SystemExit: 3"]
    assert reasons["signac + cca + knn"] == [""]
    assert table["value"].isna().equals(table["status"] == "failed")
    assert mb.get.ranking(small)["status"].tolist() == ["ok"] * 3 + ["failed"] * 3
    assert mb.get.ranking(small, by="embedding").loc["signac + cca", "status"] == "ok"
    assert "3 of 4 pipelines gave no result" in mb.get.recommendation(small)


def test_a_slow_or_crashing_method_is_stopped_in_its_own_process(small):
    register("unpaired", "slow")(lambda data, rng: time.sleep(600))
    register("unpaired", "crash")(lambda data, rng: os._exit(9))
    register("unpaired", "talks")(lambda data, rng: os.write(1, b"hello") and first_columns(data))
    grid = {"transfers": [], "metrics": ["foscttm"]}
    mb.tl.benchmark(small, embeddings=["slow", "crash", "talks"], timeout=1, **grid)
    found = statuses(small)
    assert found.loc[["slow", "crash", "talks"], "status"].tolist() == ["timeout", "failed", "ok"]
    assert "after 1 s" in found.loc["slow", "reason"]
    assert "status 9" in found.loc["crash", "reason"]
    here = mb.tl.benchmark(small, embeddings="talks", copy=True, **grid)
    assert results(here)["value"].tolist() == results(small)["value"].dropna().tolist()


def test_the_cache_serves_equal_runs_only(small, counted, tmp_path):
    settings, calls = counted

    def run(mdata=small, **changes):
        before = len(calls)
        mb.tl.benchmark(mdata, **{"embeddings": "counted", "transfers": "knn", "cache": tmp_path} | QUICK | changes)
        return len(calls) - before

    assert run() == 1
    first = mb.get.benchmark(small)
    assert run() == 0
    pd.testing.assert_frame_equal(mb.get.benchmark(small), first)
    assert run(transfers="ot") == 0
    for changes in ({"embeddings": settings(6)}, {"rng": 1}, {"linkings": "liger"}, {"batch_key": "batch"}):
        assert run(**changes) == 1, changes

    recounted, relabelled, moved = small.copy(), small.copy(), small.copy()
    recounted["atac"].X.data[0] += 1
    relabelled["atac"].obs["cell_type"] = relabelled["atac"].obs["cell_type"].to_numpy()[::-1]
    mb.tl.gene_activity(moved)
    assert (run(recounted), run(relabelled), run(moved)) == (1, 0, 1)
    assert not results(relabelled).equals(results(small))
    moved["atac"].obsm["gene_activity"].data[0] += 1
    assert run(moved) == 1

    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:100])
    assert run() == 1
    assert results(small)["value"].equals(first["value"])


def test_fragments_follow_the_shuffle_and_are_in_the_cache_key(small, counted, tmp_path):
    path, calls = tmp_path / "fragments.tsv.gz", counted[1]
    options = {"transfers": [], "metrics": ["activity_correlation"], "cache": tmp_path / "cache"}
    for seed in (0, 1):
        mb.datasets.write_fragments(small, path, rng=seed)
        for _ in range(2):
            mb.tl.benchmark(small, linkings="signac", embeddings="counted", fragments=path, **options)
    assert len(calls) == 2
    streamed = results(small)["value"].item()
    mb.tl.gene_activity(small, fragments=path)
    mb.tl.benchmark(small, embeddings="counted", **options)
    assert results(small)["value"].item() == pytest.approx(streamed)
    assert streamed > 0.03


def test_a_users_code_and_constants_are_in_the_fingerprint():
    def make(source, **constants):
        exec(source, scope := {"__name__": "notebook", **constants})
        return fingerprint(scope["method"])

    source = "def helper(): return SCALE\ndef method(data, rng): return helper() + 1"
    assert make(source, SCALE={"a": 1}) == make(source, SCALE={"a": 1})
    assert make(source, SCALE={"a": 1}) != make(source, SCALE={"a": 2})
    assert make(source, SCALE=1) != make(source.replace("+ 1", "+ 2"), SCALE=1)
    assert make(source, SCALE=1) != make(source.replace("return SCALE", "return -SCALE"), SCALE=1)
    counting = "def method(data, rng): CALLS['n'] += 1"
    assert make(counting, CALLS={"n": 0}) == make(counting, CALLS={"n": 1})
    assert fingerprint(["ab", "c"]) != fingerprint(["a", "bc"])


KILLED = """
import os, pathlib, signal, sys
import mudata, mubench as mb

for name in ("first", "second"):
    @mb.methods.register("unpaired", name)
    def method(data, rng, name=name):
        print(name, flush=True)
        if name == "second" and sys.argv[1] == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        return mb.methods.Embedding(*(side.values[:, :5].toarray() for side in (data.rna, data.atac)))

mdata = mudata.read_h5mu("small.h5mu")
mb.tl.benchmark(mdata, embeddings=["first", "second"], transfers=[], metrics=["foscttm"], cache="cache")
print(*mb.get.benchmark(mdata)["status"].unique())
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_run_resumes(small, tmp_path):
    small.write(tmp_path / "small.h5mu")
    killed, resumed = (
        subprocess.run([sys.executable, "-c", KILLED, mode], cwd=tmp_path, capture_output=True, text=True)
        for mode in ("kill", "go")
    )
    assert (killed.returncode, killed.stdout.split()) == (-signal.SIGKILL, ["first", "second"])
    assert resumed.stdout.split() == ["second", "ok"]


def test_dask_gives_the_same_table(small, tmp_path):
    distributed = pytest.importorskip("distributed")
    register("unpaired", "mine")(lambda data, rng: first_columns(data))
    register("unpaired", "broken")(lambda data, rng: 1 / 0)
    register("unpaired", "slow")(lambda data, rng: time.sleep(600))
    grid = {"embeddings": ["cca", "mine", "broken"], "label_key": "cell_type"}
    here = results(mb.tl.benchmark(small, copy=True, **grid))
    options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        for transfers in (["knn"], None):  # the second run starts from cached embeddings
            mb.tl.benchmark(small, client=client, cache=tmp_path, transfers=transfers, **grid)
        pd.testing.assert_frame_equal(results(small), here, atol=1e-6)
        mb.tl.benchmark(small, embeddings="slow", transfers=[], metrics=["foscttm"], client=client, timeout=0.3)
    assert statuses(small).loc["slow", "status"] == "timeout"
