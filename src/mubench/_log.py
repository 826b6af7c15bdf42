"""How the package speaks to its user: one logger, warnings, progress bars and the wording of errors."""

import contextlib
import logging
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from tqdm import tqdm

logger = logging.getLogger("mubench")

_OUR_FILES = str(Path(__file__).parent), contextlib.__file__  # the latter runs functions that we decorate


class MubenchWarning(UserWarning):
    """The category of all our warnings. They point at the caller's line, so a filter by module would miss them."""


def warn(message: str) -> None:
    """Warn about a doubtful result, pointing at the user's line."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_OUR_FILES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, MubenchWarning, stacklevel=level)


@contextlib.contextmanager
def quiet_mudata() -> Iterator[None]:
    """Keep mudata 0.3 from announcing its new `update()` for each object that we build: users cannot act on that."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"From 0\.4 \.update", FutureWarning)
        yield


def progress(iterable: Iterable[Any] | None, description: str, **options: Any) -> tqdm:
    """A progress bar that appears only once the work has taken a few seconds."""
    return tqdm(iterable, desc=description, delay=3, leave=False, mininterval=0.5, **options)


def examples(values: Iterable[Any], limit: int = 3) -> str:
    """A few offending values, for a message."""
    shown: list[str] = []
    for value in values:
        if len(shown) == limit:
            return ", ".join([*shown, "..."])
        shown.append(repr(str(value)[:80]))
    return ", ".join(shown) or "none"
