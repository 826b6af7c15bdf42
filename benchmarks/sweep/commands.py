"""Start-up and the commands, each in a process of its own. A command's first call compiles the kernels."""

import os
import subprocess
import sys

from sweep.case import SMALL, Call, Case, Input
from sweep.inputs import LABEL, paired, tables, unpaired

MAIN = "from mubench._cli import main; main()"


@Input
def saved(size):
    for name, build in ("paired", paired), ("unpaired", unpaired):
        build(size).write(size.folder / f"{name}.h5mu")
    return size.folder


@Input
def tabulated(size):
    return tables(size)["clinical"].parent


def python(code, *words, **options):
    finished = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True, **options)
    if finished.returncode:
        raise RuntimeError(finished.stderr)


def run(folder, line):
    kernels = folder.parent / f"kernels-{line.split()[0]}-{os.getppid()}"
    python(MAIN, *line.split(), cwd=folder, env=os.environ | {"NUMBA_CACHE_DIR": str(kernels)})


def command(line, folder=saved, **options):
    return Case(f"mubench {line.split()[0]}", "", Call(run, (folder, line)), **options)


def start_up(name, *arguments):
    return Case(name, "", Call(python, arguments), (SMALL,)).beside("import mudata", python, "import mudata")


CASES = [
    start_up("import mubench", "import mubench"),
    start_up("mubench --help", MAIN, "--help"),
    command("methods", sizes=(SMALL,)),
    command("demo", sizes=(SMALL,)),
    command(f"integrate unpaired.h5mu --label-key {LABEL} --overwrite"),
    command(f"benchmark paired.h5mu --label-key {LABEL} --embedding linked_ot --transfer ot --overwrite"),
    command("gaudi methylation.csv expression.csv protein.csv --clinical clinical.csv --overwrite", tabulated),
]
