"""Checks of an embedding's settings, and of data that it cannot take."""

from numbers import Integral

from mubench.methods._embedding import UnpairedData


def check_whole(settings: object, **least: int) -> None:
    """Each named setting must be a whole number, no smaller than the one given."""
    for name, smallest in least.items():
        if not isinstance(value := getattr(settings, name), Integral) or int(value) < smallest:
            raise ValueError(f"`{name}` must be a whole number of at least {smallest}, not {value!r}.")


def check_between(settings: object, **ranges: tuple[float, float]) -> None:
    """Each named setting must lie in its closed range."""
    for name, (low, high) in ranges.items():
        if not low <= (value := getattr(settings, name)) <= high:
            raise ValueError(f"`{name}` must lie between {low} and {high}, not {value!r}.")


def refuse_repressive(data: UnpairedData, method: str) -> None:
    """For methods whose factors are non-negative."""
    if data.sign < 0:
        raise ValueError(
            f"{method!r} has non-negative factors, so it cannot model {data.atac.name!r} as a repressive mark. "
            "Use 'linked_ot', 'cca', 'bindsc', 'harmony' or 'multimap'."
        )
