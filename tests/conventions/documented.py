"""What a function's docstring says of its parameters, and of the keys that it writes."""

import inspect
import re

from .calls import PUBLIC

_SLOT = re.compile(r'(obsm|obsp|obs|varm|var|uns|layers)\[f?(key_added|key|"[^"]+")\]')


def section(function, title):
    found = re.search(rf"^{title}\n-+\n(.*?)(?=^\w[\w ]*\n---|\Z)", inspect.getdoc(function) or "", re.M | re.S)
    return found[1] if found else ""


def documented_parameters(function):
    lines = re.findall(r"^\S.*", section(function, "Parameters"), re.M)
    return [name.strip(" *\\") for line in lines for name in line.split(",")]


def documented_keys(function, stem, labels=None):
    """Patterns for `(slot, key)`. A name that stands alone has no slot. "The keys of" another function are included."""
    returns, keys = section(function, "Returns"), set()
    for span in re.findall(r"(?<!:)`([^`]+)`", re.sub(r":\w+:`[^`]+`", "", returns)):
        if placed := _SLOT.search(span):
            keys.add((placed[1], "{key}" if placed[2].startswith("key") else placed[2].strip('"')))
        else:
            keys |= {(None, name) for name in re.findall(r'"([^"]+)"', span) or [span]}
    keys = {(slot, _pattern(name, stem)) for slot, name in keys}
    for other in re.findall(r"keys\s+(?:of|as)\s+:func:`(?:[\w.~]+\.)?(\w+)`", returns):
        keys |= documented_keys(PUBLIC[f"tl.{other}"], labels or stem)
    return keys


def _pattern(name, stem):
    parts = re.split(r"(\{\w+\})", name.removeprefix("{modality}:"))
    return "".join(
        stem if part.startswith("{key") else ".+" if part.startswith("{") else re.escape(part) for part in parts
    )
