"""Compile a function once in a process, however often it is defined anew."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import sha256
from typing import Any

import jax
import numpy as np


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
            by_shapes[shapes] = _shared(jitted.trace(*arguments), len(leaves))
        return by_shapes[shapes](*arguments)

    return run


def _shared(traced: Any, n_arguments: int) -> Any:
    # Newer JAX leaves the arrays that a function closes over out of its text, and passes them as further arguments.
    lowered, constants = traced.lower(), traced.jaxpr.consts
    if len(lowered.compiler_ir("stablehlo").body.operations[0].arguments) > n_arguments + len(constants):
        return lowered.compile()  # some belong to an inner function, and cannot be compared
    digest = sha256(lowered.as_text().encode())
    for constant in constants:
        digest.update(np.asarray(constant).tobytes())
    return _executable(_Program(digest.digest(), (lowered.in_tree, lowered.out_tree), lowered))


@lru_cache(maxsize=32)
def _executable(program: _Program) -> Any:
    return program.lowered.compile()
