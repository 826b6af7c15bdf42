"""Compile a function once in a process, however often it is defined anew."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import sha256
from typing import Any

import jax


@dataclass(frozen=True)
class _Program:
    """Two are equal if they compute the same from the same nests of arrays."""

    digest: bytes
    nests: tuple[Any, Any]
    lowered: Any = field(compare=False)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `jax.jit`, which knows a function by its identity, and so would compile every call's closures again."""
    jitted = jax.jit(function, keep_unused=True)  # else the program's text would not say which arguments it reads
    by_shapes: dict[Any, Any] = {}

    def run(*arguments: Any) -> Any:
        leaves, nest = jax.tree.flatten(arguments)
        if (shapes := (nest, *map(jax.typeof, leaves))) not in by_shapes:
            lowered = jitted.lower(*arguments)
            digest = sha256(lowered.as_text().encode()).digest()
            by_shapes[shapes] = _executable(_Program(digest, (lowered.in_tree, lowered.out_tree), lowered))
        return by_shapes[shapes](*arguments)

    return run


@lru_cache(maxsize=32)
def _executable(program: _Program) -> Any:
    return program.lowered.compile()
