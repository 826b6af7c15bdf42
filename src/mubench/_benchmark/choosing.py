"""The methods that the user named for a task, or else its defaults."""

from collections.abc import Sequence
from typing import Any

from mubench._benchmark.table import Choice
from mubench.methods._registry import Method, MethodLike, resolve

Methods = MethodLike | Sequence[MethodLike] | None
QUICK_EMBEDDINGS = {
    "unpaired": ("linked_ot", "cca", "inmf", "bindsc", "harmony", "multimap", "coupled_nmf"),
    "mosaic": ("linked_ot", "bridge"),
    "paired": ("multi_spectral", "wnn"),
    "batch": ("harmony", "mnc", "scanorama"),
}


def listed(methods: Any, default: Sequence[str]) -> list[Any]:
    """One method or several as a list; for None, the default."""
    if methods is None:
        return list(default)
    return [methods] if isinstance(methods, str) or callable(methods) else list(methods)


def distinct_methods(task: str, embeddings: Methods, default: Sequence[str]) -> list[Method]:
    """The checked methods of a task that has one step, each once."""
    methods = [resolve(method, task) for method in listed(embeddings, default)]
    if not methods:
        raise ValueError("The grid is empty. Name at least one embedding, or leave the option out for the default.")
    return list({Choice.of(method): method for method in methods}.values())
