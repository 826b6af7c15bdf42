"""Work in row blocks, on all cores."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

_worker = threading.local()
_limit_lock = threading.Lock()
_limits: list[Any] = []


def n_threads() -> int:
    """The cores that we may use; `OMP_NUM_THREADS` limits them, as it does NumPy's."""
    requested = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(requested), 1) if requested.isdigit() else _usable_cores()


def row_blocks(n_rows: int, row_size: int, block_size: int = 2**20) -> list[slice]:
    """Cut rows of `row_size` entries into blocks of about `block_size` entries."""
    step = max(block_size // max(row_size, 1), 1)
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def map_blocks(work: Callable[[slice], Result], blocks: Sequence[slice]) -> list[Result]:
    """Do `work` on each block in threads, and return the results in order.

    This pays where `work` releases the interpreter lock, as NumPy and `nogil` kernels do. Unlike numba's own
    parallel loops, it is safe inside other threads and after a fork.
    """
    workers = min(n_threads(), len(blocks))
    if workers <= 1 or is_worker():
        return [work(block) for block in blocks]
    with serial_blas(), ThreadPoolExecutor(workers, initializer=mark_worker) as pool:
        return list(pool.map(work, blocks))


def in_blocks(work: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
    """`work(x)` in float32, for work that treats each row alone and whose temporaries would be large."""
    return np.vstack(map_blocks(lambda rows: work(x[rows]).astype(np.float32), row_blocks(len(x), 1, 2**13)))


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread, also as a decorator. After each small product its idle threads spin, and slow ours."""
    with _limit_lock:
        _limits.append(None if _limits else _thread_pools().limit(limits=1))
    try:
        yield
    finally:
        with _limit_lock:
            if (limit := _limits.pop()) is not None:  # the last one out restores, whichever thread it is
                limit.restore_original_limits()


def is_worker() -> bool:
    """Whether this thread is one of several that share the cores, and so should start no more."""
    return getattr(_worker, "busy", False)


def mark_worker(busy: bool = True) -> None:
    """Set what `is_worker` says in this thread."""
    _worker.busy = busy


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _usable_cores() -> int:
    from joblib import cpu_count

    return cpu_count()
