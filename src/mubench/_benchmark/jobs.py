"""A unit of work, and what became of it."""

import ctypes
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import psutil

from mubench._benchmark.fingerprint import code_fingerprint, fingerprint
from mubench._log import logger

OK, FAILED, TIMEOUT, UNDEFINED = "ok", "failed", "timeout", "undefined"

Arrays = dict[str, Any]
"""What a job returns, so that the cache needs no pickles: arrays of numbers or of `str`, and CSR arrays, by name."""


@dataclass(frozen=True, eq=False)
class Shared:
    """A large input of several jobs. It is digested once, and sent to a cluster once."""

    value: Any

    @cached_property
    def key(self) -> str:
        """The digest of its contents."""
        return fingerprint(self.value)


@dataclass(frozen=True, eq=False)
class Job:
    """A call of a module-level function. One object is run once, however many pipelines hold it.

    Attributes
    ----------
    name
        What to call it in a reason.
    function, inputs
        The call. Of the inputs, a `Job` stands for its result and a `Shared` for its value.
    limited
        Whether the time limit applies: to methods, and not to scoring.
    tolerant
        Whether it runs although an input failed, which is then None.
    """

    name: str
    function: Callable[..., Arrays]
    inputs: tuple[Any, ...]
    limited: bool = True
    tolerant: bool = False

    @cached_property
    def key(self) -> str:
        """The digest of everything that its result depends on."""
        inputs = [item.key if isinstance(item, Job | Shared) else item for item in self.inputs]
        return fingerprint(code_fingerprint(), self.function, inputs)

    @property
    def parents(self) -> list["Job"]:
        """The jobs whose results it reads."""
        return [item for item in self.inputs if isinstance(item, Job)]


@dataclass(frozen=True)
class Outcome:
    """A job's result, or the reason that it has none. It is `partial` if an input was missing, and is not cached."""

    status: str
    reason: str = ""
    value: Arrays = field(default_factory=dict)
    seconds: float = 0.0
    memory_mb: float = 0.0
    partial: bool = False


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
