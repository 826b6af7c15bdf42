"""Optional dependencies."""

from importlib import import_module
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that comes with an extra, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if str(error.name).partition(".")[0] != module.partition(".")[0]:
            raise  # the extra is there, and lacks something of its own
        raise ImportError(
            f"This needs `{module}`, which comes with the `{extra}` extra. "
            f'In a clone of mubench, run: pip install ".[{extra}]"'
        ) from error
