"""Find the table in a CSV, TSV or xlsx file as people save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import Any
from unicodedata import normalize
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xopen import xopen

from mubench._extras import import_extra
from mubench._files import FilePath
from mubench._log import examples, logger

_SEPARATORS = "\t;,|"
_HEAD = 100  # the rows from which the layout is judged
_WORKBOOK = re.compile(r"(.*\.xls[xm])(?:#(.+))?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)

Row = tuple[int, list[str]]
"""A line's number, and its cells."""


@dataclass(frozen=True)
class Sheet:
    """A table as text: its `header`, and the `cells` below it, row after row, which came from these `lines`."""

    source: str
    header: list[str]
    cells: pa.ChunkedArray
    lines: np.ndarray
    semicolons: bool

    def columns(self, positions: Any) -> pa.ChunkedArray:
        """The cells of these columns, row after row."""
        starts = np.arange(len(self.lines))[:, None] * len(self.header)
        return self.cells.take((starts + np.atleast_1d(positions)).ravel())

    def head(self, position: int) -> list[str]:
        """The first cells of a column."""
        return self.cells.take(np.arange(min(len(self.lines), 20)) * len(self.header) + position).to_pylist()


def file_of(path: FilePath) -> Path:
    """The file that a path names, without the sheet of `book.xlsx#Sheet`."""
    return Path(match[1] if (match := _WORKBOOK.fullmatch(str(path))) else path).expanduser()


def omic_name(path: FilePath) -> str:
    """The name of a workbook's sheet, or else of the file without its suffixes."""
    workbook = _WORKBOOK.fullmatch(str(path))
    return (workbook and workbook[2]) or re.sub(r"\.\w+(\.(gz|bz2|xz|zst))?$", "", file_of(path).name)


def read_sheet(path: FilePath, encoding: str) -> Sheet:
    """The table in a file, without titles, notes, totals, and empty rows and columns."""
    if file_of(path).suffix.lower() in (".xls", ".ods", ".numbers"):
        raise ValueError(f"{path} is in a format that cannot be read. Save it as .xlsx or .csv.")
    if workbook := _WORKBOOK.fullmatch(str(path)):
        separator, rows = "", _workbook_rows(file_of(path), workbook[2])
    else:
        lines = text_lines(path, encoding)
        first = list(islice(lines, _HEAD))
        separator = _separator(first)
        rows = _text_rows(chain(first, lines), separator, path)
    with closing(rows):  # type: ignore[type-var]
        filled = (row for row in rows if any(map(str.strip, row[1])))
        head = [(number, [cell.strip() for cell in cells]) for number, cells in islice(filled, _HEAD)]
        start, header = _header(head, str(path))
        header = [normalize("NFC", name) for name in header]
        body = list(_body(chain(head[start + 1 :], filled), header, str(path)))
    if not body:
        raise ValueError(f"{path} has a header ({examples(header)}), but no rows below it.")
    cells = pc.utf8_trim_whitespace(pa.concat_arrays([cells for _, cells in body]))
    if not pc.all(pc.string_is_ascii(cells)).as_py():  # macOS writes accents as characters of their own
        cells = pa.array([normalize("NFC", cell) for cell in cells.to_pylist()], cells.type)
    sheet = Sheet(str(path), header, pa.chunked_array([cells]), np.array([line for line, _ in body]), separator == ";")
    used = [at for at, name in enumerate(header) if name or any(sheet.columns(at).to_pylist())]
    if len(used) == len(header):
        return sheet
    return Sheet(sheet.source, [header[at] for at in used], sheet.columns(used), sheet.lines, sheet.semicolons)


def text_lines(path: FilePath, encoding: str) -> Iterator[str]:
    """The lines of a text file, which may be compressed."""
    try:
        with xopen(Path(path).expanduser(), "rt", encoding=encoding, threads=0) as file:
            yield from file
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as 'CSV UTF-8', or pass `encoding=`: "
            "'cp1252' for Excel's plain CSV, 'utf-16' for its 'Unicode text'."
        ) from error
    except EOFError as error:
        raise ValueError(f"{path} is cut short. Copy it again.") from error


def _separator(lines: list[str]) -> str:
    """The separator that parts the most lines into one and the same number of cells."""

    def agreement(separator: str) -> int:
        widths = Counter(len(next(csv.reader([line[:100_000]], delimiter=separator), [])) for line in lines)
        return sum(count for width, count in widths.items() if width > 1)

    best = max(
        _SEPARATORS, key=lambda separator: min(agreement(separator), 0.6 * sum(map(bool, map(str.strip, lines))))
    )
    return best if 2 * agreement(best) >= agreement(" ") else " "


def _text_rows(lines: Iterator[str], separator: str, path: FilePath) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error as error:
        raise ValueError(f"Line {reader.line_num} of {path} is no row of a table ({error}).") from error


def _workbook_rows(path: Path, name: str | None) -> Iterator[Row]:
    try:
        book = import_extra("openpyxl", "bulk").load_workbook(path, read_only=True, data_only=True)
    except (BadZipFile, KeyError) as error:
        raise ValueError(f"{path} is no xlsx workbook, or is damaged. Save it again.") from error
    with closing(book):
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some writers state too few
        tables = [sheet.title for sheet in book.worksheets if _holds_table(sheet)]
        if not tables:
            raise ValueError(f"{path} holds no table: a header and rows, with at least two columns.")
        if name not in book.sheetnames and (name is not None or len(tables) > 1):
            raise ValueError(f"The tables of {path} are {examples(tables, 10)}. Name one, as in '{path.name}#Sheet'.")
        for number, cells in enumerate(book[name or tables[0]].iter_rows(values_only=True), 1):
            yield number, [_cell_text(cell) for cell in cells]


def _holds_table(sheet: Any) -> bool:
    rows = islice(sheet.iter_rows(values_only=True), _HEAD)
    return sum(sum(cell is not None for cell in cells) > 1 for cells in rows) > 1


def _cell_text(cell: Any) -> str:
    return "" if cell is None else str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime) else str(cell)


def _header(head: list[Row], source: str) -> tuple[int, list[str]]:
    """The first row that spans the table, unless it is a title or a comment above another row of words."""
    rows = [cells for _, cells in head]
    counts = [sum(map(bool, cells)) for cells in rows]
    width = np.median(counts[len(rows) // 2 :]) if rows else 0
    for position, cells in enumerate(rows[:-1]):
        below = rows[position + 1]
        above_words = not any(map(_NUMBER.fullmatch, below))
        is_title = above_words and (
            cells[0].startswith("#") or counts[position + 1] > counts[position] + (not cells[0])
        )
        if counts[position] > max(width / 2, bool(cells[0])) and not is_title:
            if position:
                logger.info("%s: the header is on line %d, and the text above it is skipped", source, head[position][0])
            lacks_corner = cells[0] and all(len(row) == len(cells) + 1 and row[-1] for row in rows[position + 1 :][:5])
            return position, [""] * bool(lacks_corner) + cells  # as R writes row names
    raise ValueError(f"{source} holds no table: a header and rows, with at least two columns.")


def _body(rows: Iterator[Row], header: list[str], source: str) -> Iterator[tuple[int, pa.Array]]:
    width, named = len(header), max(at for at, name in enumerate(header) if name) + 1
    start = next(at for at, name in enumerate(header) if name)
    for line, cells in rows:
        first = next(filter(None, map(str.strip, cells)))
        is_note = (" " in first or len(cells) < named) and named > 2 and not any(map(str.strip, cells[start + 1 :]))
        if (
            is_note
            or _SUMMARY.fullmatch(first)
            or cells[0].startswith("# ")
            or (cells[0] == header[0] and cells[:width] == header)
        ):
            logger.info("%s: line %d (%s) is no row of data, and is skipped", source, line, examples([first]))
        elif any(map(str.strip, cells[width:])):
            raise ValueError(
                f"Line {line} of {source} has {len(cells)} cells, and the header {width}. Name every column, and "
                "quote values that hold the separator."
            )
        else:
            cells[width:] = [""] * (width - len(cells))
            yield line, pa.array(cells, pa.large_string())
