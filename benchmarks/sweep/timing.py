"""Time the cases in worker processes, so that a crash or a hang costs one row."""

import faulthandler
import gc
import logging
import os
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context

from sweep import cases
from sweep.case import SMALL
from sweep.outside import Absent, Timed

OURS = "mubench"
REPEAT_BELOW = 2  # seconds. Above the small size, where imports are paid already, our longer calls are not repeated
SHORTEST = 0.05  # seconds. A quicker call is repeated up to five times, and the best one counts


class Worker:
    """A process that starts when needed, and again after it has died."""

    def __init__(self, timeout):
        self.timeout, self.pool = timeout, None

    def do(self, task, *arguments):
        self.pool = self.pool or ProcessPoolExecutor(1, get_context("spawn"), _quieten)
        try:
            return self.pool.submit(_guarded, self.timeout, task, *arguments).result()
        except BrokenProcessPool:
            self.close()
            return {"status": f"failed: crashed, or took over {self.timeout} s"}

    def close(self):
        if self.pool:
            self.pool.shutdown()
        self.pool = None


def prepare(area, name, who, size):
    for needed in _call(area, name, who).inputs():
        needed.prepare(size)
    return {"status": "ok"}


def measure(area, name, who, size, clock):
    call = _call(area, name, who)
    first, later = _timed(call.bound(size)), []
    is_outside = first.result is not None  # and has been repeated there
    if not is_outside and (size.name == SMALL or who != OURS or getattr(first, clock) < REPEAT_BELOW):
        later.append(_timed(call.bound(size)))
    while 0 < len(later) < 5 and sum(getattr(times, clock) for times in later) < SHORTEST:
        later.append(_timed(call.bound(size)))
    second = min(later or [first], key=lambda times: getattr(times, clock))
    both = {"first": first, "second": second}
    figures = {f"{which}_{kind}": getattr(times, kind) for which, times in both.items() for kind in ("wall", "cpu")}
    return figures | {"calls": 1 + len(later), "status": "ok"}


def _call(area, name, who):
    case = cases(area)[name]
    return case.ours if who == OURS else case.peers[who]


def _timed(work):
    """The time of `work()` and its child processes, unless it is a peer in another program and reports its own."""
    gc.collect(1)
    wall, cpu = time.perf_counter(), _cpu_seconds()
    result = work()
    return result if isinstance(result, Timed) else Timed(time.perf_counter() - wall, _cpu_seconds() - cpu)


def _cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _guarded(timeout, task, *arguments):
    faulthandler.dump_traceback_later(timeout, exit=True)
    try:
        return task(*arguments)
    except (Absent, ModuleNotFoundError) as error:
        return {"status": f"absent: {error}"}
    except Exception as error:  # noqa: BLE001 (any failure becomes the row's status)
        return {"status": f"failed: {type(error).__name__}: {' '.join(str(error).split())[-300:]}"}
    finally:
        faulthandler.cancel_dump_traceback_later()


def _quieten():
    os.environ.update(MPLBACKEND="agg", TQDM_DISABLE="1")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # some peers print
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
