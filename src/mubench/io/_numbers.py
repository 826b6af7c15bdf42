"""Read numbers as they are typed, with a point or a comma before the decimals."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mubench._log import examples
from mubench._math.blocks import map_blocks, row_blocks

_MISSING = ["", "-", "--", "–", ".", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n", "'--", "missing"]
_MISSING += [f"[{reason}]" for reason in ("not available", "not applicable", "not evaluated", "unknown")]
_GROUPING = {".": "[, '\u00a0\u202f’]", ",": "[. '\u00a0\u202f’]"}


def without_missing(cells: pa.Array, wanted: np.ndarray | bool = True) -> pa.Array:
    """Cells in which every spelling of a missing value is null, as is all that is not `wanted`. No text is copied."""
    cells = cells.cast(pa.large_string())
    _, offsets, text = cells.buffers()
    ends = np.frombuffer(offsets, np.int64)[cells.offset :][: len(cells) + 1]
    present = (ends[1:] > ends[:-1]) & wanted
    if present.any():  # no spelling ends in a digit
        odd = np.flatnonzero(present & (np.frombuffer(text, np.uint8).take(ends[1:] - 1) - ord("0") > 9))
        present[odd] = ~np.asarray(pc.is_in(pc.utf8_lower(cells.take(odd)), pa.array(_MISSING, cells.type)))
    return pa.Array.from_buffers(cells.type, len(cells), [pa.array(present).buffers()[1], pa.py_buffer(ends), text])


def read_numbers(cells: pa.Array, semicolons: bool, source: str, in_doubt: str | None) -> tuple[np.ndarray, np.ndarray]:
    """As :func:`as_numbers`, with the mark that the cells show."""
    if semicolons or in_doubt == ",":
        # Where the first cells show decimal commas, and no cell has a point, each mark is a decimal one or an error.
        pointless = not pc.any(pc.match_substring(cells, ".")).as_py()
        with suppress(ValueError):
            if pointless and _decimal_mark(cells[:1000].drop_null(), True, source, ".") == ",":
                return _plain(pc.replace_substring(cells, ",", "."))
    else:
        with suppress(pa.ArrowInvalid):  # commas, grouped digits, or words
            return _plain(cells)
    return as_numbers(cells, _decimal_mark(cells, semicolons, source, in_doubt))


def _plain(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    values = np.empty(len(cells))

    def parse(part: slice) -> None:
        values[part] = cells[part].cast(pa.float64()).to_numpy(zero_copy_only=False)

    map_blocks(parse, row_blocks(len(cells), 1, 2**17))
    return values, np.zeros(0, int)


def _decimal_mark(cells: pa.Array, semicolons: bool, source: str, in_doubt: str | None) -> str:
    """The mark that the cells show, or else the one given for cases of doubt."""
    if not semicolons and in_doubt != "," and not pc.any(pc.match_substring(cells, ",")).as_py():
        return "."
    marked = cells.filter(pc.match_substring_regex(cells, "[.,]"))
    point, comma = (_is_number(marked, mark) for mark in ".,")
    only_point, only_comma = marked.filter(pc.and_not(point, comma)), marked.filter(pc.and_not(comma, point))
    if len(only_point) and len(only_comma):
        raise ValueError(
            f"{source} mixes decimal points ({examples(only_point[:3])}) and decimal commas "
            f"({examples(only_comma[:3])}). Use one of them throughout."
        )
    either = marked.filter(pc.and_(point, comma))
    doubtful = len(either) and (semicolons or in_doubt or pc.any(pc.match_substring(either, ",")).as_py())
    if doubtful and not len(only_point) and not len(only_comma):
        if in_doubt is not None:
            return in_doubt
        raise ValueError(
            f"In {source}, {examples(either[:3])} may be decimals or thousands. Give the decimal mark, '.' or ',', "
            "as `decimal=`."
        )
    return "," if len(only_comma) else "."


def as_numbers(cells: pa.Array, mark: str) -> tuple[np.ndarray, np.ndarray]:
    """The cells' values, NaN where one is null or no number; and the positions of those that are no number."""
    if mark == ".":
        with suppress(pa.ArrowInvalid):  # grouped digits, or words
            return _plain(cells)
    fits = _is_number(cells, mark)
    plain = pc.replace_substring_regex(pc.if_else(fits, cells, None), _GROUPING[mark] + r"|^\+", "")
    plain = pc.replace_substring(pc.replace_substring(plain, ",", "."), "−", "-")
    return _plain(plain)[0], np.flatnonzero(~np.asarray(fits.fill_null(True)))


def _is_number(cells: pa.Array, mark: str) -> pa.Array:
    whole = rf"(\d+|[1-9]\d{{0,2}}({_GROUPING[mark]}\d{{3}})+)"
    return pc.match_substring_regex(cells, rf"^[-+−]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$")
