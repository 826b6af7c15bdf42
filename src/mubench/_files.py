"""Write files whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

FilePath = str | os.PathLike[str]


def check_destination(path: FilePath) -> Path:
    """The place that writing to `path` would change, once it is clear that a file can go there."""
    destination = Path(path).expanduser().resolve()
    if destination.exists() and not destination.is_file():
        raise ValueError(f"{path} is a folder or a device. Name a file to write.")
    if not destination.parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {destination.parent}. Create it first.")
    if not all(os.access(place, os.W_OK) for place in (destination.parent, destination) if place.exists()):
        raise ValueError(f"Cannot write {path}: permission is denied. Choose another place.")
    return destination


@contextmanager
def atomic_path(path: FilePath) -> Iterator[Path]:
    """A hidden, temporary name beside `path`, with the same suffix, that is moved there if the block succeeds."""
    destination = check_destination(path)
    temporary = destination.with_name(f".partial-{secrets.token_hex(6)}{Path(path).suffix}")
    try:
        yield temporary
        if destination.exists():
            temporary.chmod(destination.stat().st_mode)
        temporary.replace(destination)
    finally:
        temporary.unlink(missing_ok=True)
