"""Call a job's function, and note its time, its memory and any error."""

import ctypes
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import psutil

from mubench._benchmark.jobs import FAILED, OK, Arrays, Outcome
from mubench._log import logger


def measure(function: Callable[..., Arrays], inputs: list[Any]) -> Outcome:
    """Call a function here, with its wall time and the most that the process's resident memory grew."""
    _release_freed_memory()
    process, finished = psutil.Process(), threading.Event()
    before = peak = process.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not finished.wait(0.01):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    try:
        status, reason, value = OK, "", function(*inputs)
    except (Exception, SystemExit) as error:  # noqa: BLE001 (whatever a method raises is its row's reason)
        logger.debug("A job failed", exc_info=True)
        status, reason, value = FAILED, describe(error), {}
    finally:
        finished.set()
    grown = max(peak, process.memory_info().rss) - before
    return Outcome(status, reason, value, time.perf_counter() - start, grown / 1e6)


def _release_freed_memory() -> None:
    """Glibc keeps what earlier jobs freed, and a job that reused it would seem to need none."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)) is not None:
        trim(0)


def describe(error: BaseException) -> str:
    """An error as one line of a table."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:500]}".removesuffix(": ")
