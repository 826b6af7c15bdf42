"""What the timing scripts share: real data, a clock, peak memory and a table."""

import logging
import os
import subprocess
import sys
import time
from pathlib import Path

DATA = Path(os.environ.get("MUBENCH_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
logging.getLogger("mubench").setLevel(logging.ERROR)
PBMC, CORTEX = "pbmc10k_2000", "snare_adult_cortex"


def load(name):
    """A paired real data set with its genes annotated."""
    import mudata as md

    import mubench as mb

    mdata = md.read_h5mu(DATA / "rna_atac" / f"{name}.h5mu")
    genes = DATA / "genes" / f"genes_{mdata.uns['genome']}.tsv.gz"
    mb.pp.annotate_genes(mdata, genes, check_build=name in (PBMC, CORTEX))
    return mdata


def seconds(work, repeats=1):
    """The shortest wall time of `work()`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def in_new_process(*arguments, **options):
    """Run Python with these arguments, and return its wall time and its peak memory in GB."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], **options)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed with status {status}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def report(task, **figures):
    """Print one line of results."""
    shown = (
        f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}" for name, value in figures.items()
    )
    print(f"{task}: {', '.join(shown)}", flush=True)
