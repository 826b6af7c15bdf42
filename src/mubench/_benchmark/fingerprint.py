"""Digests of data, settings and code that are equal in every process, and differ if a result could."""

import dataclasses
import dis
import hashlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import distributions
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

_COMPUTING_LAYERS = ("_benchmark", "methods", "metrics", "_genome", "_nn", "_math")
_LIBRARIES = (
    *("numpy", "scipy", "scikit-learn", "faiss-cpu", "igraph", "jax", "optax", "pot"),
    *("harmonypy", "mofapy2", "moscot", "scvi-tools", "scib-metrics", "lifelines"),
)


def fingerprint(*values: Any) -> str:
    """A digest of the values' contents. A file is known by its path, size and time of change."""
    digest = hashlib.sha256()
    for piece in _pieces(values, ()):
        digest.update(b"%d:" % len(piece))
        digest.update(piece)
    return digest.hexdigest()


@cache
def code_fingerprint() -> str:
    """A digest of our own numerical code, and of the releases of the libraries under it."""
    package = Path(__file__).parents[1]
    sources = [file.read_bytes() for layer in _COMPUTING_LAYERS for file in sorted((package / layer).rglob("*.py"))]
    return fingerprint(sources, [found.version for name in _LIBRARIES for found in distributions(name=name)])


def _pieces(value: Any, within: tuple[int, ...]) -> Iterator[Any]:
    yield type(value).__name__.encode()
    if isinstance(value, bytes):
        yield value
    elif value is None or isinstance(value, str | int | float | complex | np.generic | range | type(...)):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield f"{value.dtype}{value.shape}".encode()
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8)
    elif id(value) not in within:
        parts = _parts(value)
        yield b"%d" % len(parts)
        for part in parts:
            yield from _pieces(part, (*within, id(value)))


def _parts(value: Any) -> list[Any]:
    if isinstance(value, pd.Index | pd.Series | np.ndarray) or type(value).__name__ == "ArrayImpl":  # JAX's
        values = np.asarray(value)
        return [values if values.dtype != object else repr(values.tolist())]
    if isinstance(value, pd.DataFrame):
        return [value.index, *value.items()]
    if issparse(value):
        rows = csr_array(value)
        return [rows.shape, rows.data, rows.indices, rows.indptr]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(map(fingerprint, value))
    if isinstance(value, Path):
        status = value.stat() if value.is_file() else None
        return [str(value.resolve()), status and (status.st_size, status.st_mtime_ns)]
    if isinstance(value, type | FunctionType | CodeType | ModuleType | partial):
        return _code_parts(value)
    if hasattr(value, "digest"):
        return [value.digest()]
    if dataclasses.is_dataclass(value):
        return [type(value), *(getattr(value, field.name) for field in dataclasses.fields(value))]
    if hasattr(value, "__wrapped__"):  # compiled by numba or JAX
        return [value.__wrapped__]
    return [repr(value)]  # often holds an address: the entry is then missed, and never stale


def _code_parts(value: type | FunctionType | CodeType | ModuleType | partial) -> list[Any]:
    """Users edit their own methods between runs, so those are known by their code and the constants that it reads."""
    if isinstance(value, ModuleType):
        return [value.__name__, str(getattr(value, "__version__", ""))]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if str(value.__module__).partition(".")[0] in ("mubench", "builtins", "numpy", "scipy", "pandas", "sklearn"):
        return [value.__module__, value.__qualname__]
    if isinstance(value, type):
        own = {name: item for name, item in vars(value).items() if name == "__call__" or not name.startswith("__")}
        return [value.__qualname__, value.__bases__, own]
    steps = list(_instructions(value.__code__))
    scope = {step.argval: value.__globals__.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"}
    for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            scope[name] = cell.cell_contents
    changed = _changed_names(steps)
    # A path may be the method's own log, so only its name counts.
    read = {name: str(item) if isinstance(item, Path) else item for name, item in scope.items() if name not in changed}
    return [value.__code__, value.__defaults__, value.__kwdefaults__, read]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _changed_names(steps: list[dis.Instruction]) -> set[str]:
    """Outer names that a function assigns, adds to or stores in. They are its notes, such as a count, not its input."""
    changed = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    for load, second, third in zip(steps, steps[1:], steps[2:], strict=False):
        if load.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            is_item = second.opname in ("LOAD_CONST", "LOAD_FAST", "LOAD_DEREF")
            stored = is_item and (third.opname == "STORE_SUBSCR" or (third.opname, third.arg) == ("COPY", 2))
            if stored or (second.opname in ("LOAD_ATTR", "LOAD_METHOD") and second.argval in ("append", "extend")):
                changed.add(load.argval)
    return changed
