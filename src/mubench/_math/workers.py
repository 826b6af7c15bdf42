"""Work through a stream of items, on a Dask cluster if the user has started one, and in threads otherwise."""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

from mubench._math.blocks import is_worker, mark_worker, n_threads, serial_blas

Item = TypeVar("Item")
Result = TypeVar("Result")


def spread(work: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result]:
    """`work(item)` for each item, in order. Items are drawn as results are taken, so few of either exist at a time.

    With an active Dask client, `work` is pickled and sent once, and may run twice on an item if a worker is lost. So it
    must hold paths rather than open files, and return its result rather than store it. Otherwise, see `in_threads`.
    """
    client = active_client()
    return in_threads(work, items) if client is None else _on_cluster(client, work, items)


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result]:
    """`spread` for work that must stay in this process. While the threads run, BLAS and `map_blocks` use one each."""
    rest = iter(items)
    first = list(islice(rest, 2))
    is_serial = len(first) < 2 or n_threads() == 1 or is_worker()
    items = chain(iter(first), rest)
    del first
    if is_serial:
        yield from map(work, items)
        return
    with serial_blas(), ThreadPoolExecutor(n_threads()) as pool:
        yield from _in_order(lambda item: pool.submit(_on_one_core, work, item), items, n_threads() + 1)


def active_client() -> Any:
    """The user's current Dask client. None if there is none, or if this thread is a worker itself."""
    if (distributed := sys.modules.get("distributed")) is None or is_worker():
        return None
    with suppress(ValueError):
        distributed.get_worker()
        return None  # a task that waits for other tasks can block the cluster
    with suppress(ValueError):
        client = distributed.Client.current()
        return client if client.status == "running" and not client.asynchronous else None
    return None


def _on_cluster(client: Any, work: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result]:
    import cloudpickle
    import dask

    # Unlike scattered data, the result of a task outlives its workers. Dask would advise scattering what is large.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
        sent = client.submit(cloudpickle.loads, cloudpickle.dumps(work), pure=False)
    try:
        width = 2 * max(sum(client.nthreads().values()), 1)
        yield from _in_order(partial(client.submit, _on_one_core, sent, pure=False), items, width)
    finally:
        sent.release()


def _in_order(submit: Callable[[Any], Any], items: Iterable[Any], width: int) -> Generator[Any]:
    futures: deque[Any] = deque()
    try:
        for future in map(submit, items):
            futures.append(future)
            if len(futures) >= width:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        for future in futures:
            future.cancel()


def _on_one_core(work: Callable[[Item], Result], item: Item) -> Result:
    mark_worker()
    try:
        with serial_blas():
            return work(item)
    finally:
        mark_worker(False)
