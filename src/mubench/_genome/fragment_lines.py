"""Parse and check the lines of a fragment file."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mubench._genome.intervals import LARGEST_COORDINATE
from mubench._genome.text import line_blocks, parse_lines, without_comments
from mubench._log import examples, logger

_COLUMNS = {0: pa.dictionary(pa.int32(), pa.string()), 1: pa.int64(), 2: pa.int64(), 3: pa.string()}


class Lines(NamedTuple):
    """The four columns that matter."""

    chrom: pa.DictionaryArray
    start: np.ndarray
    end: np.ndarray
    barcode: pa.Array


@dataclass(frozen=True)
class Layout:
    """What a file's first line shows. With it, any block of the file can be parsed on its own."""

    path: Path
    n_columns: int
    separator: str
    headings: bytes

    @classmethod
    def of(cls, path: Path) -> "Layout":
        """The layout of a fragment file, or an error for any other file."""
        with closing(line_blocks(path)) as blocks:
            opening = next(filter(None, (without_comments(block).lstrip() for block in blocks)), b"")
        if not (line := opening.partition(b"\n")[0]):
            raise no_fragments(path)
        text = line.rstrip(b"\r").decode(errors="replace")
        separator = next((mark for mark in "\t,; " if text.count(mark) >= 3), "\t")
        fields = text.split(separator)
        _check_fields(fields, text, path)
        return cls(path, len(fields), separator, line if "start" in fields[1].lower() else b"")

    def parse(self, block: bytes) -> Lines | None:
        """The fragments of a block of whole lines, if it has any."""
        block = without_comments(block.replace(self.headings, b"") if self.headings else block)
        if not block or block.isspace():
            return None
        try:
            chrom, starts, ends, barcode = parse_lines(
                block, self.n_columns, _COLUMNS, separator=self.separator, quoted=True
            )
        except pa.ArrowInvalid as error:
            raise ValueError(
                f"{self.path} is truncated or is no fragment file ({str(error)[:300]}). Each line needs a chromosome, "
                "a start, an end and a barcode, separated by tabs."
            ) from error
        start, end = starts.to_numpy(), ends.to_numpy()
        if (bad := (start < 0) | (end <= start) | (end >= LARGEST_COORDINATE)).any():
            shown = examples(f"{chrom[row]}:{start[row]}-{end[row]}" for row in np.flatnonzero(bad))
            raise ValueError(f"{self.path} has fragments with impossible coordinates ({shown}). Remove those lines.")
        if b" " in block:
            barcode = pc.utf8_trim_whitespace(barcode)
        if not len(barcode):
            return None
        if not block.endswith((b"\n", b"\r")):
            _check_ending(block, barcode, self.path)
        return Lines(chrom, start, end, barcode)


def no_fragments(path: Path) -> ValueError:
    """The error for an empty file."""
    return ValueError(f"{path} holds no fragments. Download or copy it again.")


def _check_ending(block: bytes, barcode: pa.Array, path: Path) -> None:
    """A last line without a line break is either typed by hand or cut."""
    lengths = pc.binary_length(barcode).to_numpy()
    is_cut_barcode = block.endswith(barcode[-1].as_py().encode()) and lengths[-1] < lengths[:-1].min(initial=0xFFFF)
    if block.endswith(b"\t") or (len(lengths) > 1 and is_cut_barcode):
        raise ValueError(f"{path} is truncated: its last line is incomplete. Download or copy it again.")
    logger.warning("The last line of %s has no line break: make sure that the file is not truncated", path)


def _check_fields(fields: list[str], text: str, path: Path) -> None:
    if len(fields) >= 6 and fields[4].isdigit() and fields[5].isdigit() and (len(fields) > 6 or fields[3] == fields[0]):
        raise ValueError(
            f"{path} looks like BEDPE, with two reads a line ({examples([text])}). "
            "Convert it to fragments: chromosome, start, end and barcode."
        )
    if len(fields) < 4:
        raise ValueError(
            f"{path} is no fragment file: it starts with {examples(fields)}. Each line needs a chromosome, a start, "
            "an end and a barcode, separated by tabs."
        )
