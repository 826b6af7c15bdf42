"""All that an object holds, as a flat dict that can be kept and compared."""

import hashlib
from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy.sparse import issparse

SLOTS = ("obs", "var", "obsm", "varm", "obsp", "varp", "layers", "uns")


def state(value):
    """Each leaf's digest, by its path. Numbers count by value and text by content, however they are typed."""
    return {path: _digest(leaf) for path, leaf in _leaves(value, ())}


def differences(before, after, ignore=()):
    """The paths that were added, removed or changed, except those through a key in `ignore`."""
    paths = (path for path in before | after if before.get(path) != after.get(path))
    return [path for path in paths if not set(path) & set(ignore)]


def _leaves(value, path):
    if isinstance(value, AnnData | MuData):
        value = _parts(value)
    elif isinstance(value, pd.DataFrame | pd.Series):
        value = {"index": value.index} | {name: column.array for name, column in pd.DataFrame(value).items()}
    elif isinstance(value, list | tuple):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _leaves(item, (*path, key))
    else:
        yield path, value


def _parts(data):
    slots = {name: getattr(data, name) for name in SLOTS if getattr(data, name) is not None}
    if isinstance(data, MuData):
        return slots | {"mod": data.mod}
    layers = {name: layer for name, layer in data.layers.items() if name is not None}  # in anndata 0.13, None is `X`
    return slots | {"layers": layers, "X": data.X, "raw": data.raw and data.raw.X}


def _digest(leaf):
    array = leaf.toarray() if issparse(leaf) else np.asarray(leaf)
    if array.dtype.kind in "biuf":
        content = np.nan_to_num(array.astype(float), nan=-1e300).tobytes()
    else:
        items = np.where(pd.isna(array.ravel()), np.nan, array.ravel().astype(object)).tolist()
        if all(isinstance(item, int | float) for item in items):
            return _digest(np.reshape(items, array.shape).astype(float))
        content = repr(list(map(str, items))).encode()
    return issparse(leaf), array.shape, hashlib.md5(content).hexdigest()
