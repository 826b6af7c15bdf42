"""Read a text file of any size, compressed or not, in blocks of whole lines."""

import codecs
import lzma
import re
import zlib
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import IO, Any, TypeVar

import pyarrow as pa
from isal import isal_zlib
from pyarrow import csv
from xopen import xopen

LONGEST_LINE = 1_000_000

Item = TypeVar("Item")

_PIECES_PER_BLOCK = 8
_COMMENT = re.compile(rb"\n#[^\n]*")
_BLANK_ROW = re.compile(rb"(?m)^[ \t,;]+\r?$")
_READ_ERRORS: tuple[Any, ...] = (EOFError, OSError, isal_zlib.error, zlib.error, lzma.LZMAError)
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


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


def line_blocks(path: Path) -> Generator[bytes]:
    """The file's lines, about 8 MB at a time."""
    _check_bgzf_is_whole(path)
    try:
        with xopen(path, "rb", threads=0) as stream:
            block = _read_block(stream, path).removeprefix(codecs.BOM_UTF8)
            while block:
                yield block
                block = _read_block(stream, path)
    except _READ_ERRORS as error:
        raise ValueError(f"{path} is truncated or damaged ({error}). Download or copy it again.") from error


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


def _read_block(stream: IO[bytes], path: Path) -> bytes:
    pieces = []
    for _ in range(_PIECES_PER_BLOCK):
        # A piece is no longer than the limit, so only its last line can be too long.
        piece, rest = stream.read(LONGEST_LINE), stream.readline(LONGEST_LINE + 1)
        if len(piece) - piece.rfind(b"\n") - 1 + len(rest.rstrip(b"\n")) > LONGEST_LINE:
            raise ValueError(f"{path} has a line of over 1 MB, so it is no annotation or fragment file.")
        pieces += [piece, rest]
    return b"".join(pieces)


def _check_bgzf_is_whole(path: Path) -> None:
    """A BGZF file cut between two blocks is still valid gzip; only its closing block shows that it is whole."""
    with path.open("rb") as file:
        head = file.read(14)
        file.seek(max(path.stat().st_size - len(_BGZF_END), 0))
        if head[:4] == _BGZF_END[:4] and head[12:] == b"BC" and file.read() != _BGZF_END:
            raise ValueError(f"{path} is truncated: it lacks the closing block of BGZF. Download or copy it again.")
