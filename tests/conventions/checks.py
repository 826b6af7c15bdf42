"""Run a call and name the conventions that it breaks, with the keys at fault."""

import inspect
import re
import sys
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .documented import documented_keys
from .state import differences, state

MEASURED = ("seconds", "memory_mb")
"""These differ from run to run."""

_OTHER_KEY = "elsewhere"


def step_faults(call, objects, folder):
    """Run a step on a copy, then with an interruption, and then in place."""
    used = {shared: objects[shared] for shared in call.uses}
    call.arguments(objects, folder)  # writes the input files
    before, settings = state(used), _global_settings()
    copied = call(objects, folder, copy=True)
    faults = {"copy changes its input": differences(before, state(used))}

    before = state(used)
    options = {"key_added": _OTHER_KEY} if "key_added" in call.parameters else {}
    at_last = _interrupted(call.function, lambda: call(objects, folder, **options), lambda: state(used))
    faults["an interrupted call leaves changes"] = differences(before, state(used))
    if options:
        elsewhere = _keys(differences(before, at_last))
        faults["key_added is ignored"] = not any(_OTHER_KEY in key for _, key in elsewhere) or [
            key for _, key in elsewhere if re.search(call.key, key) and _OTHER_KEY not in key
        ]

    before = state(used)
    faults["returns something in place"] = call(objects, folder) is not None
    after = state(used)
    changed = differences(before, after)
    faults["copy and in place differ"] = differences(state(copied), state(used[call.into]), (*MEASURED, _OTHER_KEY))
    faults["changes another object"] = [path for path in changed if path[0] is not call.into]
    faults["changes counts"] = [path for path in changed if path[-1] in ("X", "raw")]
    faults["changes global settings"] = settings != _global_settings()
    entries = {path[: path.index("uns") + 2] for path in changed if "uns" in path}
    recorded = {path[len(entry)] for entry in entries for path in after if path[: len(entry)] == entry != path}
    faults["has no record"] = {"format", "version", "params"} - recorded
    return _found(faults | _documentation_faults(call, _keys(changed)))


def reader_faults(call, objects, folder):
    """Run a function that returns something, twice."""
    args, kwargs = call.arguments(objects, folder)
    before, settings = state([args, kwargs]), _global_settings()
    first, second = (state(call.function(*args, **kwargs)) for _ in range(2))
    return _found(
        {
            "changes its input": differences(before, state([args, kwargs])),
            "does not repeat": differences(first, second),
            "changes global settings": settings != _global_settings(),
        }
    )


def plot_faults(call, objects, folder):
    """Draw into given axes, while others are current, or for several panels into a new figure."""
    args, kwargs = call.arguments(objects, folder)
    ax = plt.figure().add_subplot(polar="radar" in call.name) if "ax" in call.parameters else None
    current = plt.figure().add_subplot()
    before, settings, figures = state([args, kwargs]), _global_settings(), plt.get_fignums()
    drawn = call.function(*args, **kwargs | ({} if ax is None else {"ax": ax}))
    faults = {
        "changes its input": differences(before, state([args, kwargs])),
        "changes global settings": settings != _global_settings(),
        "draws elsewhere": _has_content(current) or len(plt.get_fignums()) != len(figures) + (ax is None),
    }
    if ax is None:
        return _found(faults | {"takes no ax": not isinstance(drawn, Figure) or len(drawn.axes) < 2})
    return _found(faults | {"does not return ax": drawn is not ax, "leaves ax empty": not _has_content(ax)})


def file_faults(call, objects, folder):
    """Write files, and interrupt just as the first is to be moved into place."""
    args, kwargs = call.arguments(objects, folder)
    before = state([args, kwargs])
    with mock.patch.object(Path, "replace", side_effect=KeyboardInterrupt) as move, suppress(KeyboardInterrupt):
        call.function(*args, **kwargs)
    return _found(
        {
            "changes its input": differences(before, state([args, kwargs])),
            "leaves files": [file.name for file in folder.rglob("*") if file.is_file()] or not move.called,
        }
    )


def _interrupted(function, run, look):
    """Interrupt a function just as it returns, when it has written everything, and say what `look` saw then."""
    code, seen, tracer = inspect.unwrap(function).__code__, [], sys.gettrace()

    def on_return(frame, event, value):
        if event == "exception":
            return on_exception
        if event == "return":
            seen.append(look())
            raise KeyboardInterrupt
        return on_return

    def on_exception(frame, event, value):  # a further line means that it was handled
        return on_return if event == "line" else on_exception

    sys.settrace(lambda frame, event, value: on_return if frame.f_code is code else None)
    try:
        with pytest.raises(KeyboardInterrupt):
            run()
    finally:
        sys.settrace(tracer)
    return seen[0]


def _keys(paths):
    """The `(slot, key)` of each path into an object or a modality. A pulled column counts as the modality's own."""
    inner = (path[3:] if path[1] == "mod" else path[1:] for path in paths)
    return {(path[0], re.sub("^(rna|atac):", "", path[1])) for path in inner if len(path) > 1}


def _documentation_faults(call, written):
    documented = documented_keys(call.function, call.key, call.labels)

    def fits(slot, pattern, keys):
        return any(slot in (None, place) and re.fullmatch(pattern, key) for place, key in keys)

    possible = written | {(slot, key) for slot, _ in documented for key in call.sometimes}
    return {
        "writes undocumented keys": sorted(key for key in written if not any(fits(*it, [key]) for it in documented)),
        "documents unwritten keys": sorted(it for it in documented if it[0] and not fits(*it, possible)),
    }


def _global_settings():
    settings = {key: value for key, value in dict.items(plt.rcParams) if key != "backend"}
    return deepcopy(settings), np.geterr(), np.random.get_state()[1].tobytes(), np.random.get_state()[2]  # noqa: NPY002


def _has_content(ax: Axes):
    return bool(ax.has_data() or ax.texts or ax.child_axes)


def _found(faults):
    return {name: details for name, details in faults.items() if details}
