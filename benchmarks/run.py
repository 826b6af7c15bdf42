"""Time every public function, method and command, beside the fastest peer, and print the results as Markdown.

    python benchmarks/run.py                  the sweep
    python benchmarks/run.py --all            and the slow cases, and the runs at scale: several hours
    python benchmarks/run.py scores gaudi     an area, and the cases with `gaudi` in their names
    python benchmarks/run.py main_job.py      one of the runs at scale
    python benchmarks/run.py --tables         the tables alone, from earlier results

Inputs are simulated. Small is 1,200 cells a side with 2,300 genes and 11,000 peaks, or 130 samples with 5,300 features;
large has ten times the cells or samples; wide is small with 36,000 genes and 500,000 peaks, or 86,300 features.
Every call gets a fresh copy of its input, which is not timed.

An area's cases share a new process, which has imported anndata and mudata. A *first* call pays for whatever imports,
loading of cached kernels and JAX compilation the area's earlier cases have not paid for; with `--isolate`, for all of
them. Only a command's first call compiles numba's kernels. The *second* is the next call, or the best of up to five
quick ones. Above the small size our calls of over 2 s are made once, with everything loaded. Each peer follows our
call, in a process that all peers share, and is always called twice. Those of `sweep/outside.py`, which says how to
install them, are too unless they take over 100 s. A ratio is the peer's second time over ours.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sweep import AREAS, cases
from sweep.case import EVERY_SIZE, size_named
from sweep.outside import PEERS
from sweep.tables import render, seconds
from sweep.timing import OURS, Worker, measure, prepare

AT_SCALE = {"main_job.py": [], "scale.py": ["--after"], "fragments.py": [], "neighbors.py": ["speed"]}
COLUMNS = ["case", "who", "size", "first_wall", "first_cpu", "second_wall", "second_cpu", "calls", "status", "seed"]


def parse():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("only", nargs="*", help=f"parts of case names, or any of {', '.join([*AREAS, *AT_SCALE])}")
    parser.add_argument("--all", action="store_true", help="--slow, and the runs at scale")
    parser.add_argument("--slow", action="store_true", help="also scglue, scvi-tools, whole trainings, slow peers")
    parser.add_argument("--sizes", type=lambda text: text.split(","), default=EVERY_SIZE, help="of small,large,wide")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--isolate", action="store_true", help="give each case a new process")
    parser.add_argument("--cpu", dest="clock", action="store_const", const="cpu", default="wall", help="show CPU time")
    parser.add_argument("--seed", type=int, default=4100)
    parser.add_argument("--timeout", type=int, help="seconds for a case at one size: 300, or with --slow 7,200")
    parser.add_argument("--csv", type=Path, default=Path(tempfile.gettempdir(), "mubench-sweep.csv"), help="appended")
    parser.add_argument("--inputs", type=Path, help="a folder of your own that keeps the inputs for the next run")
    parser.add_argument("--tables", action="store_true", help="time nothing")
    options = parser.parse_args()
    options.slow |= options.all
    options.timeout = options.timeout or (7200 if options.slow else 300)
    known = [*AREAS, *AT_SCALE, *(name for area in AREAS for name in cases(area))]
    if unknown := [word for word in options.only if not any(word in name for name in known)]:
        parser.error(f"no case matches {unknown}")
    if not set(options.sizes) <= set(EVERY_SIZE):
        parser.error(f"the sizes are {','.join(EVERY_SIZE)}")
    return options


def is_chosen(only, area, name):
    return not only or area in only or any(word in name for word in only if word not in AREAS)


def jobs(area, options):
    """The case, caller and size of each measurement."""
    calls = [
        (case, who, call)
        for name, case in cases(area).items()
        for who, call in ({OURS: case.ours} | case.peers).items()
        if is_chosen(options.only, area, name) and (who == OURS or not options.no_peers)
    ]
    return [
        (case.name, who, size)
        for case, who, call in calls
        for size in case.sizes
        if size in options.sizes and (options.slow or size not in call.slow + case.ours.slow)
    ]


def sweep(options, folder):
    builder, ours, theirs = (Worker(options.timeout) for _ in range(3))
    for area in AREAS:
        start, previous, todo = time.perf_counter(), None, jobs(area, options)
        for name, who, size in todo:
            if options.isolate and previous != (previous := name):
                ours.close()
            job = area, name, who, size_named(size, options.seed, folder)
            if (row := builder.do(prepare, *job))["status"] == "ok":
                row = (ours if who == OURS else theirs).do(measure, *job, options.clock)
            append(options.csv, {"case": name, "who": who, "size": size, "seed": options.seed} | row)
            times = [seconds(row[key]) for call in ("first", "second") if (key := f"{call}_{options.clock}") in row]
            print(f"{name}, {who}, {size}: {' then '.join(times) or row['status']}", file=sys.stderr)
        ours.close()
        if todo:
            print(f"The area {area} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    builder.close()
    theirs.close()


def append(path, row):
    with path.open("a", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS)
        if not file.tell():
            writer.writeheader()
        writer.writerow(row)


def main():
    options = parse()
    if not options.tables:
        with tempfile.TemporaryDirectory() as folder:
            sweep(options, options.inputs.resolve() if options.inputs else folder)
    if options.csv.exists():
        print(render(options.csv, options.clock, lambda area, name: is_chosen(options.only, area, name)), flush=True)
    if PEERS in os.environ:
        AT_SCALE["fragments.py"] += ["--snapatac2", os.environ[PEERS]]
    for script, arguments in AT_SCALE.items():
        if not options.tables and (options.all or script in options.only):
            print(f"\n### {script}\n", flush=True)
            subprocess.run([sys.executable, Path(__file__).with_name(script), *arguments], check=False)


if __name__ == "__main__":
    main()
