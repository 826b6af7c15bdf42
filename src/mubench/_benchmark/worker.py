"""A process in which jobs can be stopped when their time is up, and can crash without ending the run.

It is a plain subprocess: a fork is unsafe beside JAX's threads, `multiprocessing` would run the user's script again,
and Dask's workers may not have children of that kind.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

import cloudpickle
import psutil

from mubench._benchmark.jobs import FAILED, TIMEOUT, Arrays, Outcome
from mubench._benchmark.measuring import describe, measure

_START = "import sys; sys.path[:] = sys.argv[1:]; from mubench._benchmark.worker import serve; serve()"


class Worker:
    """Runs one job at a time under a time limit. The process starts when needed, and again after it was stopped."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._process: Any = None

    def run(self, function: Callable[..., Arrays], inputs: list[Any]) -> Outcome:
        """As `measure`. Starting the process and sending the data do not count towards the limit."""
        try:
            message = cloudpickle.dumps((function, inputs))
        except (pickle.PicklingError, TypeError) as error:
            return Outcome(FAILED, f"`timeout=` needs a method that can be sent to a process. {describe(error)}")
        if self._process is None:
            command = [sys.executable, "-c", _START, *map(str, sys.path)]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        process, start = self._process, float("inf")
        alarm = threading.Timer(self.timeout, process.kill)
        try:
            _send(message, process.stdin)
            pickle.load(process.stdout)  # it has the job
            start = time.perf_counter()
            alarm.start()
            return pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            seconds, status = max(time.perf_counter() - start, 0), process.wait()
            if seconds >= self.timeout:
                return Outcome(TIMEOUT, f"Stopped after {self.timeout:g} s", seconds=seconds)
            return Outcome(FAILED, f"Its process ended with status {status}, perhaps out of memory", seconds=seconds)
        finally:
            alarm.cancel()
            if time.perf_counter() - start >= self.timeout or process.poll() is not None:
                self.close()

    def close(self) -> None:
        """End the process."""
        process, self._process = self._process, None
        if process is not None:
            with suppress(OSError), process:  # closing flushes into a pipe that nobody reads
                process.kill()


def serve() -> None:
    """The process's own loop."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a method prints must not get among the replies
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            message = pickle.load(sys.stdin.buffer)
            try:
                function, inputs = pickle.loads(message)
            except (ImportError, AttributeError) as error:
                _send(None, replies)
                _send(Outcome(FAILED, f"The method could not be loaded in a new process. {describe(error)}"), replies)
                continue
            _send(None, replies)
            _send(measure(function, inputs), replies)


def _send(value: Any, pipe: IO[bytes]) -> None:
    pickle.dump(value, pipe)
    pipe.flush()


def _end_with_parent() -> None:
    psutil.Process(os.getppid()).wait()
    os._exit(1)
