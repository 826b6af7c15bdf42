"""Pick values out of the ninth column of GTF and GFF3, several times faster than regular expressions do."""

from collections.abc import Mapping

import numba
import numpy as np
import pyarrow as pa

_SPACE, _QUOTE, _SEMICOLON, _EQUALS = b' ";='


def attributes(column: pa.Array, wanted: Mapping[str, str]) -> dict[str, pa.Array]:
    """For each name in `wanted`, the value of the first of its space-separated keys that a row has, or ""."""
    pairs = [(slot, key.encode()) for slot, keys in enumerate(wanted.values()) for key in keys.split()]
    slots, lengths = np.array([slot for slot, _ in pairs]), np.array([len(key) for _, key in pairs])
    keys = np.array([key for _, key in pairs]).view(np.uint8).reshape(len(pairs), -1)
    _, offsets, text = column.buffers()
    bounds = np.frombuffer(offsets, np.int32)[column.offset : column.offset + len(column) + 1]
    letters = np.frombuffer(text or b"", np.uint8)
    letters.flags.writeable = bounds.flags.writeable = False  # one type, and so one compiled kernel
    starts, ends = _locate(letters, bounds, keys, lengths, slots, len(wanted))
    return {
        name: pa.StringArray.from_buffers(len(column), *map(pa.py_buffer, _gather(letters, start, end)))
        for name, start, end in zip(wanted, starts, ends, strict=True)
    }


@numba.njit(cache=True, nogil=True)
def _locate(
    text: np.ndarray, bounds: np.ndarray, keys: np.ndarray, lengths: np.ndarray, slots: np.ndarray, n_slots: int
) -> tuple[np.ndarray, np.ndarray]:
    starts, ends = np.zeros((n_slots, len(bounds) - 1), np.int32), np.zeros((n_slots, len(bounds) - 1), np.int32)
    for row in range(len(bounds) - 1):
        at, stop, missing = bounds[row], bounds[row + 1], n_slots
        while at < stop and missing:
            while at < stop and (text[at] == _SPACE or text[at] == _QUOTE):
                at += 1
            for key in range(len(keys)):
                after = at + lengths[key]
                if after >= stop or (text[after] != _SPACE and text[after] != _EQUALS) or ends[slots[key], row]:
                    continue
                same = 0
                while same < lengths[key] and text[at + same] == keys[key, same]:
                    same += 1
                if same == lengths[key]:
                    at = after + 1
                    while at < stop and (text[at] == _SPACE or text[at] == _QUOTE):
                        at += 1
                    starts[slots[key], row] = at
                    while at < stop and text[at] != _SEMICOLON and text[at] != _QUOTE:
                        at += 1
                    ends[slots[key], row], missing = at, missing - 1
                    break
            while at < stop and text[at] != _SEMICOLON:
                at += 1
            at += 1
    return starts, ends


@numba.njit(cache=True, nogil=True)
def _gather(text: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.zeros(len(starts) + 1, np.int32)
    for row in range(len(starts)):
        offsets[row + 1] = offsets[row] + ends[row] - starts[row]
    values = np.empty(offsets[-1], np.uint8)
    for row in range(len(starts)):
        source, target = text[starts[row] : ends[row]], values[offsets[row] :]
        for letter in range(len(source)):
            target[letter] = source[letter]
    return offsets, values
