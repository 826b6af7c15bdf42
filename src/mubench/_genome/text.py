"""Read a text file of any size, compressed or not, in blocks of whole lines."""

import codecs
import lzma
import re
import zlib
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
from isal import igzip, isal_zlib
from pyarrow import csv
from xopen import xopen

LONGEST_LINE = 1_000_000

Item = TypeVar("Item")

_PIECES_PER_BLOCK = 8
_COMMENT = re.compile(rb"\n#[^\n]*")
_BLANK_ROW = re.compile(rb"(?m)^[ \t,;]+\r?$")
_READ_ERRORS: tuple[Any, ...] = (EOFError, OSError, isal_zlib.error, zlib.error, lzma.LZMAError)
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_BGZF_START = _BGZF_END[:16]
_LARGEST_BGZF_BLOCK = 2**16
_PART = 2**25


def existing_file(path: Any, what: str) -> Path:
    """The path of a file that is there."""
    if not (file := Path(path).expanduser()).is_file():
        raise MissingFileError(f"There is no {what} file {str(path)!r}. Correct the path.")
    return file


class MissingFileError(FileNotFoundError, ValueError):
    """A path that names no file, which is bad input like any other."""


def ahead(items: Generator[Item]) -> Generator[Item]:
    """The same items, each made in another thread while the caller works on the one before."""
    with closing(items), ThreadPoolExecutor(1) as worker:
        coming = worker.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = worker.submit(next, items, None)
            yield item


def line_blocks(path: Path, part: range | None = None, size: int = 0) -> Generator[bytes]:
    """The lines of a file or of one of its `file_parts`, about 8 MB at a time, or `size` bytes if that is more."""
    _check_bgzf_is_whole(path)
    n_pieces = max(_PIECES_PER_BLOCK, size // LONGEST_LINE)
    try:
        yield from _whole_file(path, n_pieces) if part is None else _bgzf_part(path, part, n_pieces)
    except _READ_ERRORS as error:
        raise ValueError(f"{path} is truncated or damaged ({error}). Download or copy it again.") from error


def file_parts(path: Path) -> list[range | None]:
    """Ranges of bytes that can be read apart, or only None for a file that cannot be cut.

    BGZF is a series of small gzip files, each of which opens with the same 16 bytes.
    """
    size, cuts = path.stat().st_size, {0}
    with path.open("rb") as file:
        if file.read(len(_BGZF_START)) == _BGZF_START:
            for offset in range(_PART, size, _PART):
                file.seek(offset)
                if (ahead_by := file.read(_LARGEST_BGZF_BLOCK + len(_BGZF_START)).find(_BGZF_START)) >= 0:
                    cuts.add(offset + ahead_by)
    return [range(*ends) for ends in pairwise([*sorted(cuts), size])] if len(cuts) > 1 else [None]


def without_comments(block: bytes) -> bytes:
    """A block without the lines that start with `#`."""
    return _COMMENT.sub(b"", b"\n" + block) if b"#" in block else block


def parse_lines(
    block: bytes, n_columns: int, types: dict[int, pa.DataType], *, separator: str = "\t", quoted: bool = False
) -> list[pa.Array]:
    """The wanted columns of a block. Blank lines are skipped; other faults raise `pa.ArrowInvalid`."""
    names = [str(column) for column in range(n_columns)]
    options = (
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
        csv.ParseOptions(delimiter=separator, quote_char=quoted and b'"' in block and '"'),
        csv.ConvertOptions(
            column_types={names[column]: kind for column, kind in types.items()},
            include_columns=[names[column] for column in types],
            null_values=[],
        ),
    )
    try:
        table = csv.read_csv(pa.py_buffer(block), *options)
    except pa.ArrowInvalid:  # looking for rows of blanks beforehand would take as long as parsing
        table = csv.read_csv(pa.py_buffer(_BLANK_ROW.sub(b"", block)), *options)
    return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]


def _whole_file(path: Path, n_pieces: int) -> Generator[bytes]:
    with xopen(path, "rb", threads=0) as stream:
        block = _read_block(stream, path, n_pieces).removeprefix(codecs.BOM_UTF8)
        while block:
            yield block
            block = _read_block(stream, path, n_pieces)


def _bgzf_part(path: Path, part: range, n_pieces: int) -> Generator[bytes]:
    """A part leaves its first line, whole or not, to the part before, and so reads one more line than it holds."""
    with path.open("rb") as file:
        file.seek(part.start)
        own = igzip.IGzipFile(fileobj=BytesIO(file.read(len(part))))
        beyond = igzip.IGzipFile(fileobj=file).readline(LONGEST_LINE + 1)
    if part.start and not own.readline(LONGEST_LINE + 1).endswith(b"\n"):
        return
    block = _read_block(own, path, n_pieces).removeprefix(codecs.BOM_UTF8)
    while following := _read_block(own, path, n_pieces):
        yield block
        block = following
    _check_last_line(block, beyond, path)
    yield block + beyond


def _read_block(stream: Any, path: Path, n_pieces: int) -> bytes:
    pieces = []
    for _ in range(n_pieces):
        # A piece is no longer than the limit, so only its last line can be too long.
        piece, rest = stream.read(LONGEST_LINE), stream.readline(LONGEST_LINE + 1)
        _check_last_line(piece, rest, path)
        pieces += [piece, rest]
    return b"".join(pieces)


def _check_last_line(piece: bytes, rest: bytes, path: Path) -> None:
    if len(piece) - piece.rfind(b"\n") - 1 + len(rest.rstrip(b"\n")) > LONGEST_LINE:
        raise ValueError(f"{path} has a line of over 1 MB, so it is no annotation or fragment file.")


def _check_bgzf_is_whole(path: Path) -> None:
    """A BGZF file cut between two blocks is still valid gzip; only its closing block shows that it is whole."""
    with path.open("rb") as file:
        head = file.read(14)
        file.seek(max(path.stat().st_size - len(_BGZF_END), 0))
        if head[:4] == _BGZF_END[:4] and head[12:] == b"BC" and file.read() != _BGZF_END:
            raise ValueError(f"{path} is truncated: it lacks the closing block of BGZF. Download or copy it again.")
