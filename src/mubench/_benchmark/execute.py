"""Run jobs once each, in this process or on a Dask cluster."""

import pickle
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

import cloudpickle

from mubench._benchmark.cache import Cache
from mubench._benchmark.jobs import FAILED, OK, Arrays, Job, Outcome, Shared
from mubench._benchmark.measuring import describe, measure
from mubench._benchmark.worker import Worker
from mubench._extras import import_extra
from mubench._files import FilePath
from mubench._log import logger, progress
from mubench.methods._registry import Method


class Runner:
    """How jobs are run: with a cache folder, a limit in seconds for each step, and a Dask client, or without."""

    def __init__(self, cache: FilePath | None = None, timeout: float | None = None, client: Any = None) -> None:
        if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < 1e9):
            raise ValueError(f"`timeout=` must be a positive number of seconds, or None; got {timeout!r}.")
        if client is not None and not isinstance(client, import_extra("distributed", "dask").Client):
            raise TypeError(f"`client=` must be a `dask.distributed.Client`, not {type(client).__name__}.")
        self.timeout = timeout
        self.client: Any = client
        self.cache = None if cache is None else Cache(cache)

    def run(self, jobs: Iterable[Job], keep: Iterable[Job]) -> dict[Job, Outcome]:
        """The outcome of these jobs and their ancestors. Only those in `keep` still hold their values."""
        ordered, kept = _parents_first(jobs), set(keep)
        finished = self._here(ordered) if self.client is None else self._on_cluster(ordered)
        outcomes = {}
        with closing(finished):  # type: ignore[type-var]
            for job, outcome in progress(finished, "Benchmark", total=len(ordered), unit="step"):
                logger.info("%s: %s after %.1f s", job.name, outcome.status, outcome.seconds)
                outcomes[job] = outcome if job in kept else replace(outcome, value={})
        return outcomes

    def _here(self, jobs: list[Job]) -> Iterator[tuple[Job, Outcome]]:
        readers = Counter(parent for job in jobs for parent in job.parents)
        live: dict[Job, Outcome] = {}
        with closing(Worker(self.timeout or 0)) as worker:
            for job in jobs:
                if (outcome := self._cached(job)) is None:
                    call, isolated = _Call.of(job), job.limited and self.timeout is not None
                    inputs = [_given(item, live, lambda shared: shared.value, isolated) for item in job.inputs]
                    outcome = self._finish(job, call.perform(inputs, worker.run if isolated else measure))
                live[job] = outcome
                readers.subtract(job.parents)
                for done in [each for each in {job, *job.parents} if not readers[each]]:
                    del live[done]
                yield job, outcome

    def _on_cluster(self, jobs: list[Job]) -> Iterator[tuple[Job, Outcome]]:
        from distributed import as_completed

        futures: dict[Any, Any] = {}
        pending = {}

        def send(shared: Any) -> Any:
            if shared not in futures:
                futures[shared] = self.client.scatter([shared], broadcast=True, hash=False)[0]
            return futures[shared]

        try:
            for job in jobs:
                if (outcome := self._cached(job)) is not None:
                    if any(job in other.parents for other in jobs):
                        futures[job] = self.client.scatter([outcome], hash=False)[0]
                    yield job, outcome
                    continue
                inputs = [_given(item, futures, send, True) for item in job.inputs]
                limit = self.timeout if job.limited else None
                futures[job] = self.client.submit(_remote, _Call.of(job), limit, *inputs, key=f"mubench-{uuid4()}")
                pending[futures[job].key] = job
            for future in as_completed([futures[job] for job in pending.values()]):
                job = pending[future.key]
                if future.status == "finished":
                    yield job, self._finish(job, future.result())
                else:  # its worker died each time, or was lost
                    cause = future.exception() if future.status == "error" else RuntimeError(future.status)
                    yield job, Outcome(FAILED, f"{job.name}: {describe(cause)}")
        finally:
            self.client.cancel(list(futures.values()))

    def _cached(self, job: Job) -> Outcome | None:
        return None if self.cache is None else self.cache.load(job)

    def _finish(self, job: Job, outcome: Outcome) -> Outcome:
        if self.cache is not None:
            self.cache.save(job, outcome)
        return outcome


@dataclass(frozen=True)
class _Call:
    """A job without its inputs, which travel apart."""

    name: str
    function: Callable[..., Arrays]
    tolerant: bool

    @classmethod
    def of(cls, job: Job) -> "_Call":
        return cls(job.name, job.function, job.tolerant)

    def perform(self, inputs: list[Any], run: Callable[[Callable[..., Arrays], list[Any]], Outcome]) -> Outcome:
        parents = [item for item in inputs if isinstance(item, Outcome)]
        broken = [parent for parent in parents if parent.status != OK]
        if broken and not self.tolerant:
            return Outcome(broken[0].status, broken[0].reason)
        values = [(item.value if item.status == OK else None) if isinstance(item, Outcome) else item for item in inputs]
        outcome = run(self.function, values)
        partial = bool(broken) or any(parent.partial for parent in parents)
        return replace(outcome, reason=outcome.reason and f"{self.name}: {outcome.reason}", partial=partial)


@dataclass(frozen=True)
class _Travelling:
    """A user's method on its way to another process. It takes its code along, as its module may not import there."""

    method: Method

    def __reduce__(self) -> tuple[Any, ...]:
        name = self.method.info.implementation.__module__
        if name not in sys.modules or name in cloudpickle.list_registry_pickle_by_value():
            return pickle.loads, (cloudpickle.dumps(self.method),)
        cloudpickle.register_pickle_by_value(sys.modules[name])
        try:
            return pickle.loads, (cloudpickle.dumps(self.method),)
        finally:
            cloudpickle.unregister_pickle_by_value(sys.modules[name])


def _given(item: Any, results: dict[Job, Any], unpack: Callable[[Shared], Any], travels: bool) -> Any:
    if isinstance(item, Job):
        return results[item]
    if isinstance(item, Shared):
        return unpack(item)
    is_foreign = isinstance(item, Method) and not item.info.is_ours
    return _Travelling(item) if travels and is_foreign else item


def _remote(call: _Call, timeout: float | None, *inputs: Any) -> Outcome:
    values = [item.value if isinstance(item, Shared) else item for item in inputs]
    if timeout is None:
        return call.perform([item.method if isinstance(item, _Travelling) else item for item in values], measure)
    with closing(Worker(timeout)) as worker:
        return call.perform(values, worker.run)


def _parents_first(jobs: Iterable[Job]) -> list[Job]:
    ordered: dict[Job, None] = {}

    def visit(job: Job) -> None:
        if job not in ordered:
            for parent in job.parents:
                visit(parent)
            ordered[job] = None

    for job in jobs:
        visit(job)
    return list(ordered)
