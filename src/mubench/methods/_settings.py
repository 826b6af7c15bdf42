"""Checks of methods' settings."""

import math
from dataclasses import fields
from numbers import Integral, Real
from typing import Any


def check_counts(least: int, **counts: int | None) -> None:
    """Each argument that is given must be a whole number, no smaller than `least`."""
    for name, value in counts.items():
        if value is not None and (not isinstance(value, Integral) or value < least):
            raise ValueError(f"`{name}` must be a whole number of at least {least}, not {value!r}.")


def check_whole(settings: object, **least: int) -> None:
    """Each named setting must be a whole number, no smaller than the one given."""
    for name, smallest in least.items():
        check_counts(smallest, **{name: getattr(settings, name)})


def check_between(settings: object, **ranges: tuple[float, float]) -> None:
    """Each named setting must lie in its closed range."""
    for name, (low, high) in ranges.items():
        if not low <= (value := getattr(settings, name)) <= high:
            raise ValueError(f"`{name}` must lie between {low} and {high}, not {value!r}.")


def check_settings(settings: Any) -> None:
    """Refuse fractional sizes, negative settings, and zero for all but the weights of loss terms."""
    for field in fields(settings):
        value, zero_allowed = getattr(settings, field.name), field.name.endswith("_weight")
        if value is None or isinstance(value, bool):
            continue
        kind, noun = (Real, "number") if field.type is float else (Integral, "whole number")
        if not isinstance(value, kind) or not 0 <= float(value) < math.inf or (value == 0 and not zero_allowed):
            allowed = f"a positive {noun}{' or zero' if zero_allowed else ''}"
            raise ValueError(f"`{field.name}` of {type(settings).__name__} must be {allowed}, not {value!r}.")
