"""Read numbers as they are typed, with a point or a comma before the decimals."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mubench._log import examples

_MISSING = ["", "-", "--", "–", ".", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n", "'--", "missing"]
_MISSING += [f"[{reason}]" for reason in ("not available", "not applicable", "not evaluated", "unknown")]
_GROUPING = {".": "[, '\u00a0\u202f’]", ",": "[. '\u00a0\u202f’]"}


def without_missing(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cells in which every spelling of a missing value is null."""
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(_MISSING, cells.type)), None, cells)


def decimal_mark(cells: pa.ChunkedArray, semicolons: bool, source: str, in_doubt: str | None) -> str:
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


def as_numbers(cells: pa.ChunkedArray, mark: str) -> tuple[np.ndarray, np.ndarray]:
    """The cells' values, NaN where one is null or no number; and the positions of those that are no number."""
    if mark == ".":
        try:
            return cells.cast(pa.float64()).to_numpy(), np.zeros(0, int)
        except pa.ArrowInvalid:
            pass  # grouped digits, or words
    fits = _is_number(cells, mark)
    plain = pc.replace_substring_regex(pc.if_else(fits, cells, None), _GROUPING[mark] + r"|^\+", "")
    plain = pc.replace_substring(pc.replace_substring(plain, ",", "."), "−", "-")
    return plain.cast(pa.float64()).to_numpy(), np.flatnonzero(~fits.fill_null(True).to_numpy())


def _is_number(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    whole = rf"(\d+|[1-9]\d{{0,2}}({_GROUPING[mark]}\d{{3}})+)"
    return pc.match_substring_regex(cells, rf"^[-+−]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$")
