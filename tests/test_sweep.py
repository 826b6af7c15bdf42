"""The timing sweep in benchmarks/ covers the whole package, and its runner reports what happened."""

import csv
import inspect
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from typer.main import get_command

import mubench as mb
from mubench._cli import app
from mubench.methods._registry import registered, steps

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.fixture
def sweep(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return import_module("sweep")


@pytest.fixture
def cases(sweep):
    return [case for area in sweep.AREAS for case in import_module(f"sweep.{area}").CASES]


def test_every_public_function_and_command_has_a_case(sweep, cases):
    public = {
        f"{package}.{name}"
        for package in ("pp", "tl", "pl", "get", "io", "datasets", "metrics")
        for name in getattr(mb, package).__all__
        if not inspect.isclass(getattr(getattr(mb, package), name))
    }
    public |= {f"mubench {name}" for name in (*get_command(app).commands, "--help")}
    timed = {case.public for case in cases} - {"import mubench", "The main job"}
    assert timed == public - {f"datasets.{name}" for name in sweep.DOWNLOADS}
    assert len({case.name for case in cases}) == len(cases)


def test_every_method_has_a_case(cases):
    ours = {
        (info.step, info.name)
        for step in steps()
        for info in registered(step)
        if info.implementation.__module__.startswith("mubench.methods.")
    }
    assert {case.method for case in cases} - {None} == ours


def test_a_worker_outlives_an_error_and_a_crash(sweep):
    worker = import_module("sweep.timing").Worker(60)
    assert worker.do(int, "x")["status"].startswith("failed: ValueError")
    assert worker.do(os._exit, 1)["status"].startswith("failed: crashed")
    assert worker.do(int, "7") == 7
    worker.close()


def test_tables_compare_with_the_fastest_peer_and_list_failures(tmp_path):
    rows = [
        ("mubench", "small", 9, 9, "ok"),  # replaced by the next
        ("mubench", "small", 1.5, 0.02, "ok"),
        ("mubench", "large", 0.5, 0.4, "ok"),
        ("scikit-learn", "small", 1, 0.06, "ok"),
        ("scib-metrics", "small", 1, 0.08, "ok"),
        ("scikit-learn", "large", 12, 12, "ok"),
        ("scib-metrics", "large", "", "", "failed: MemoryError"),
    ]
    with (path := tmp_path / "times.csv").open("w", newline="") as file:
        header = ("case", "who", "size", "first_wall", "second_wall", "status")
        csv.writer(file).writerows([header, *(("metrics.silhouette", *row) for row in rows)])
    command = [sys.executable, BENCHMARKS / "run.py", "--tables", "--csv", path]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert (
        "| `metrics.silhouette` | 1.5 s | 20 ms | 0.40 s | 20x |  | scikit-learn | 60 ms | 12 s | 3.0x | 30x |  |"
        in lines
    )
    assert "- metrics.silhouette, scib-metrics, large: failed: MemoryError" in lines
