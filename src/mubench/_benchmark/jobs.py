"""A unit of work, and what became of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from mubench._benchmark.fingerprint import code_fingerprint, fingerprint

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
