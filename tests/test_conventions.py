"""Habits that the whole public API keeps."""

import inspect
from importlib import import_module

import pytest

FUNCTIONS = [
    pytest.param(space, member, id=f"{space}.{name}")
    for space in ("pp", "tl", "pl", "get", "io", "datasets", "metrics")
    for name in import_module(f"mubench.{space}").__all__
    if inspect.isfunction(member := getattr(import_module(f"mubench.{space}"), name))
]


@pytest.mark.parametrize(("space", "function"), FUNCTIONS)
def test_signature_and_docstring(space, function):
    parameters = inspect.signature(function).parameters
    assert sum(parameter.kind is parameter.POSITIONAL_OR_KEYWORD for parameter in parameters.values()) <= 3
    assert not {"seed", "random_state", "inplace"} & set(parameters)
    if "rng" in parameters:
        assert parameters["rng"].default == 0
    if "copy" in parameters:
        assert parameters["copy"].default is False
    assert function.__doc__
    if space in ("pp", "tl"):
        assert ">>>" in function.__doc__
