"""Find the table in a CSV, TSV or xlsx file as people save them."""

import csv
import re
from collections.abc import Generator, Iterator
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
from mubench._math.blocks import map_blocks, row_blocks

_SEPARATORS = "\t;,|"
_HEAD, _HEAD_WIDTH = 100, 200  # the rows and columns from which the layout is judged
_QUOTED_SEPARATOR = "\ufdd0"  # a code point that Unicode keeps out of text, for such uses
_WORKBOOK = re.compile(r"(.*\.xls[xm])(?:#(.+))?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)

Row = tuple[int, str]
"""A line's number, and its cells joined by the separator. Arrow parts them far quicker than Python can."""


@dataclass(frozen=True)
class Sheet:
    """A table as text: its `header`, and the `cells` below it, row after row, which came from these `lines`."""

    source: str
    header: list[str]
    cells: pa.Array
    lines: np.ndarray
    semicolons: bool

    def columns(self, positions: Any) -> pa.Array:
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
        separator = "\t"
        rows = ((line, _joined(cells, separator)) for line, cells in _workbook_rows(file_of(path), workbook[2]))
    else:
        lines = text_lines(path, encoding)
        first = list(islice(lines, _HEAD))
        separator = _separator(first)
        rows = _text_rows(chain(first, lines), separator, path)
    with closing(rows):
        has_text = re.compile(rf"[^\s{separator}]").search
        filled = (row for row in rows if has_text(row[1]))
        head = list(islice(filled, _HEAD))
        start, header = _header(head, separator, str(path))
        body = list(_body(chain(head[start + 1 :], filled), header, separator, str(path)))
    if not body:
        raise ValueError(f"{path} has a header ({examples(header)}), but no rows below it.")
    blocks = row_blocks(len(body), len(header), 2**16)
    cells = pa.concat_arrays(map_blocks(lambda rows: _cells(body[rows], len(header), separator, str(path)), blocks))
    sheet = Sheet(str(path), header, cells, np.array([line for line, _ in body]), separator == ";")
    used = [at for at, name in enumerate(header) if name or pc.any(pc.not_equal(sheet.columns(at), "")).as_py()]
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
    """The separator that parts the most lines."""

    def agreement(separator: str) -> int:
        starts = (line[:2000] for line in lines)
        return sum(separator in text and len(next(csv.reader([text], delimiter=separator))) > 1 for text in starts)

    enough = 0.6 * sum(not line.isspace() for line in lines)
    best = max(_SEPARATORS, key=lambda separator: min(agreement(separator), enough))
    return best if 2 * agreement(best) >= agreement(" ") else " "


def _text_rows(lines: Iterator[str], separator: str, path: FilePath) -> Generator[Row, None, None]:
    number = 0
    for line in lines:
        number += 1
        if '"' not in line and separator != " ":
            yield number, line.removesuffix("\n")
            continue
        quoted, _, rest = line.removesuffix("\n").rpartition('"' + separator)
        if separator != " " and quoted.startswith('"') and '"' not in quoted[1:] and '"' not in rest:  # a name, from R
            yield number, _joined([quoted[1:]], separator) + separator + rest
            continue
        reader = csv.reader(chain([line], lines), delimiter=separator, skipinitialspace=True)  # a cell may span lines
        try:
            cells = next(reader)
        except csv.Error as error:
            raise ValueError(f"Line {number} of {path} is no row of a table ({error}).") from error
        number += reader.line_num - 1
        yield number, _joined(cells, separator)


def _joined(cells: list[str], separator: str) -> str:
    if (text := separator.join(cells)).count(separator) < len(cells):
        return text
    return separator.join(cell.strip().replace(separator, _QUOTED_SEPARATOR) for cell in cells)


def _parted(text: str, separator: str, most: int | None = None) -> list[str]:
    return [cell.strip().replace(_QUOTED_SEPARATOR, separator) for cell in text.split(separator, most or -1)[:most]]


def _workbook_rows(path: Path, name: str | None) -> Iterator[tuple[int, list[str]]]:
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


def _header(head: list[Row], separator: str, source: str) -> tuple[int, list[str]]:
    """The first row that spans the table, unless it is a title or a comment above another row of words."""
    rows = [_parted(text, separator, _HEAD_WIDTH) for _, text in head]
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
            names = _parted(head[position][1], separator)
            lacks_corner = cells[0] and all(
                text.count(separator) == len(names) and text.rpartition(separator)[2].strip()
                for _, text in head[position + 1 :][:5]
            )  # as R writes row names
            return position, [""] * bool(lacks_corner) + [normalize("NFC", name) for name in names]
    raise ValueError(f"{source} holds no table: a header and rows, with at least two columns.")


def _body(rows: Iterator[Row], header: list[str], separator: str, source: str) -> Iterator[Row]:
    width, named = len(header), max(at for at, name in enumerate(header) if name) + 1
    start, blank = next(at for at, name in enumerate(header) if name), re.compile(rf"[\s{separator}]*")
    for line, text in rows:
        *leading, rest = text.split(separator, start + 1)
        alone = len(leading) <= start or blank.fullmatch(rest)
        (first,) = _parted(text[blank.match(text).end() :], separator, 1)  # type: ignore[union-attr]
        if (
            (alone and named > 2 and (" " in first or text.count(separator) + 1 < named))
            or _SUMMARY.fullmatch(first)
            or text.lstrip(" ").startswith("# ")
            or (first == header[start] and _parted(text, separator, width) == header)
        ):
            logger.info("%s: line %d (%s) is no row of data, and is skipped", source, line, examples([first]))
        else:
            yield line, text


def _cells(rows: list[Row], width: int, separator: str, source: str) -> pa.Array:
    """`width` cells for each row, without spaces around them."""
    # macOS writes accents as characters of their own
    texts = [text if text.isascii() else normalize("NFC", text) for _, text in rows]
    parted = pc.split_pattern(pa.array(texts, pa.large_string()), separator)
    if len(uneven := np.flatnonzero(parted.value_lengths().to_numpy() != width)):
        for row in uneven:
            cells = texts[row].split(separator)
            if any(map(str.strip, cells[width:])):
                raise ValueError(
                    f"Line {rows[row][0]} of {source} has {len(cells)} cells, and the header {width}. Name every "
                    "column, and quote values that hold the separator."
                )
            texts[row] = separator.join(cells[:width]) + separator * (width - len(cells))
        parted = pc.split_pattern(pa.array(texts, pa.large_string()), separator)
    flat, spaces = parted.flatten(), " \t".replace(separator, "")
    if any(not text.isascii() or any(space in text for space in spaces) for text in texts):
        flat = pc.utf8_trim_whitespace(flat)
    if any(_QUOTED_SEPARATOR in text for text in texts):
        flat = pc.replace_substring(flat, _QUOTED_SEPARATOR, separator)
    return flat
