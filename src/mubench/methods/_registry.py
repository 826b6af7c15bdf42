"""The one registry of methods, which dispatch, the benchmark, the command line and the docs all read."""

import dataclasses
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

Registered = TypeVar("Registered", bound=Callable[..., Any])

MethodLike = str | Callable[..., Any]
"""A registered name, a settings object such as `mb.methods.unpaired.CCA(n_comps=20)`, or a registered function."""

NEEDS = {
    "activity": "a gene activity matrix",
    "graph": "a peak-gene graph",
    "linking": "a gene activity matrix or a peak-gene graph",
    "assays": "whichever matrices and activity there are, beside the embedding",
    "activating": "a signal that goes with expression, and so no repressive mark",
    "counts": "raw counts in every modality",
    "labels": "the reference's cell types",
    "pairs": "cells measured in several modalities",
}

_FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class MethodInfo:
    """What the registry knows of a method."""

    name: str
    step: str
    needs: tuple[str, ...]
    supervised: bool
    linking: str | None
    max_cells: int | None
    extra: str | None
    use_when: str
    departs: str
    citation: str
    implementation: Callable[..., Any]

    @property
    def is_ours(self) -> bool:
        """Whether it ships with mubench, so that any process can import it."""
        return self.implementation.__module__.startswith("mubench.")


@dataclass(frozen=True)
class Method:
    """A registered method with its settings, ready to run."""

    info: MethodInfo
    settings: Callable[..., Any]

    def __call__(self, data: Any, rng: np.random.Generator) -> Any:
        """Run it."""
        return self.settings(data, rng)

    @property
    def parameters(self) -> dict[str, Any]:
        """The settings by name; a plain function has none."""
        settings: Any = self.settings
        return dataclasses.asdict(settings) if isinstance(self.info.implementation, type) else {}

    def check_size(self, n_cells: int) -> None:
        """Refuse more cells in one modality than the method can take."""
        limit, step = self.info.max_cells, self.info.step
        if limit is not None and n_cells > limit:
            scalable = [info.name for info in registered(step) if info.max_cells is None]
            raise ValueError(
                f"The time that {self.info.name!r} takes grows faster than the number of cells, so it accepts at most "
                f"{limit:,} per modality; there are {n_cells:,}. Subsample, or use one of {scalable}."
            )

    def check_sign(self, sign: int) -> None:
        """Refuse a repressive mark, whose `sign` is negative, if the method cannot model one."""
        if sign < 0 and "activating" in self.info.needs:
            able = [info.name for info in registered(self.info.step) if "activating" not in info.needs]
            raise ValueError(f"{self.info.name!r} cannot model a repressive mark. Use one of {able}.")


_methods: dict[tuple[str, str], MethodInfo] = {}


def register(
    step: str,
    name: str,
    *,
    needs: Sequence[str] = (),
    supervised: bool = False,
    linking: str | None = None,
    max_cells: int | None = None,
    extra: str | None = None,
    use_when: str = "",
    departs: str = "",
    citation: str = "",
) -> Callable[[Registered], Registered]:
    """Register a method, so that `method=name` and the benchmark can use it.

    Decorate a function `(data, rng)`, or a frozen dataclass of settings whose `__call__` takes the same.

    Parameters
    ----------
    step
        `"activity"` and `"graph"` methods take :class:`LinkingData` and return :class:`Activity` or :class:`Graph`;
        `"unpaired"` ones take :class:`UnpairedData` and return :class:`Embedding`; `"transfer"` ones take
        :class:`TransferData` and return :class:`Transfer`; `"paired"` and `"batch"` ones take :class:`CellData` and
        return :class:`CellEmbedding`; `"mosaic"` ones take :class:`MosaicData` and return :class:`Embedding`;
        `"bulk"` ones take :class:`BulkData` and return :class:`Factors`.
    name
        Its name within the step. Registering your own name again replaces the method; ours cannot be replaced.
    needs
        What it must be handed: `"activity"`, `"graph"`, `"linking"` (either), `"assays"` (for a transfer, the
        matrices as well as the embedding), `"counts"` (not normalised values), `"activating"` (no repressive mark),
        `"labels"`, `"pairs"`.
    supervised
        Whether it learns from cell types. This implies the need `"labels"`, and the reverse.
    linking
        The linking method to run for it when none is named or stored.
    max_cells
        The most cells per modality that it accepts.
    extra
        The extra of mubench that it needs.
    use_when, departs, citation
        For :func:`available` and the docs: when to choose it, how it differs from the publication, and that.

    Examples
    --------
    >>> import mubench as mb
    >>> @mb.methods.register("unpaired", "first_genes", needs=["activity"])
    ... def first_genes(data, rng):
    ...     rna, activity = data.shared_genes()
    ...     return mb.methods.Embedding(*(side.log_normalised()[:, :20].toarray() for side in (rna, activity)))
    """
    _check_step(step)
    if unknown := sorted(set(needs) - set(NEEDS)):
        raise ValueError(f"Unknown needs {unknown}. Choose from {list(NEEDS)}.")
    supervised = supervised or "labels" in needs
    all_needs = tuple(dict.fromkeys([*needs, *(["labels"] if supervised else [])]))

    def decorate(implementation: Registered) -> Registered:
        if name in _built_in(step) and implementation.__module__ != f"{__package__}.{step}.{name}":
            raise ValueError(f"{name!r} is the name of one of mubench's {step} methods. Choose another.")
        if isinstance(implementation, type) and not dataclasses.is_dataclass(implementation):
            raise TypeError(f"{implementation.__name__} must be a dataclass: put @dataclass(frozen=True) on it.")
        _methods[step, name] = MethodInfo(
            name, step, all_needs, supervised, linking, max_cells, extra, use_when, departs, citation, implementation
        )
        return implementation

    return decorate


def available(step: str | None = None) -> pd.DataFrame:
    """List the registered methods.

    Parameters
    ----------
    step
        Only those of this step.

    Returns
    -------
    A row per method: `name`, `step`, `needs`, `supervised`, `linking` (its default), `max_cells`, `extra`,
    `use_when`, `departs` and `citation`.

    Examples
    --------
    >>> import mubench as mb
    >>> "knn" in mb.methods.available("transfer")["name"].tolist()
    True
    """
    rows = [vars(info) for each in ([step] if step else steps()) for info in registered(each)]
    return pd.DataFrame(rows).drop(columns="implementation").astype({"max_cells": "Int64"})


def steps() -> list[str]:
    """The steps: a folder of methods each."""
    return [module.name for module in pkgutil.iter_modules([str(_FOLDER)]) if module.ispkg]


def registered(step: str) -> list[MethodInfo]:
    """Every method of a step, by name. This imports them all."""
    _check_step(step)
    for name in _built_in(step):
        import_module(f"{__package__}.{step}.{name}")
    return [info for (its_step, _), info in sorted(_methods.items()) if its_step == step]


def resolve(method: MethodLike, *in_steps: str) -> Method:
    """Find a name, settings object or function among the methods of the given steps, importing only its file."""
    for step in in_steps:
        if isinstance(method, str) and method in _built_in(step):
            import_module(f"{__package__}.{step}.{method}")
        for info in _methods.values():
            if info.step != step:
                continue
            if method is info.implementation or (isinstance(method, str) and method == info.name):
                is_class = isinstance(info.implementation, type)
                return Method(info, info.implementation() if is_class else info.implementation)
            if type(method) is info.implementation and callable(method):
                return Method(info, method)
    names = sorted({name for step in in_steps for name in _built_in(step)} | {n for s, n in _methods if s in in_steps})
    raise ValueError(
        f"{method!r} is no {' or '.join(in_steps)} method. Choose from {names}, "
        "or add your own with `mb.methods.register`."
    )


def _built_in(step: str) -> list[str]:
    return [module.name for module in pkgutil.iter_modules([str(_FOLDER / step)]) if not module.name.startswith("_")]


def _check_step(step: str) -> None:
    if step not in steps():
        raise ValueError(f"Unknown step {step!r}. Choose from {steps()}.")
