"""The one streamed pass over fragment files."""

import hashlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mubench._genome.chromosomes import Chromosomes, nothing_in_common
from mubench._genome.intervals import LARGEST_COORDINATE, STRIDE, Intervals
from mubench._genome.text import ahead, line_blocks, parse_lines, without_comments
from mubench._log import examples, logger, progress, warn

_COLUMNS = {0: pa.dictionary(pa.int32(), pa.string()), 1: pa.int64(), 2: pa.int64(), 3: pa.string()}
_LEAST_MATCHED_SHARE = 0.1
_DOUBTFUL_MATCHED_SHARE = 0.9
_REMEDY = (
    "If the cells' names carry a sample, pass `fragments={sample: file}`; "
    "if their barcodes are in a column of `obs`, name it with `barcode_key=`."
)


class FragmentBatch(NamedTuple):
    """Some fragments: each one's cell, and its place on the axis of :class:`Intervals`."""

    cell: np.ndarray
    spans: Intervals

    def cut_sites(self) -> "FragmentBatch":
        """Both ends of each fragment, as single bases."""
        ends = np.column_stack([self.spans.start, self.spans.end - 1]).ravel()
        return FragmentBatch(np.repeat(self.cell, 2), Intervals.at(ends))


@dataclass(frozen=True)
class Sample:
    """A fragment file and the cells that it holds.

    Attributes
    ----------
    path
        The file.
    cells
        The cells' positions.
    spellings
        Ways in which the file may write these cells' barcodes, the likeliest first. Each has no repeats.
    n_open
        These cells' numbers of open peaks.
    """

    path: Path
    cells: np.ndarray
    spellings: Sequence[np.ndarray]
    n_open: np.ndarray


class Fragments:
    """The fragments of numbered cells, which are read from their files on each pass. Barcodes stay inside."""

    def __init__(self, samples: Sequence[Sample], chromosomes: Chromosomes) -> None:
        self._samples, self._chromosomes = samples, chromosomes
        self.n_cells = sum(len(sample.cells) for sample in samples)
        self.was_read = False

    def take_cells(self, positions: np.ndarray) -> "Fragments":
        """Keep these cells, each at most once, in this order. Nothing remains of the earlier order."""
        row = np.full(self.n_cells, -1, np.int32)
        row[positions] = np.arange(len(positions))
        if (row >= 0).sum() < len(positions):
            raise ValueError("A cell's fragments cannot be taken twice.")
        samples = []
        for sample in self._samples:
            rows = row[sample.cells]
            if len(kept := np.argsort(rows)[(rows < 0).sum() :]):
                spellings = [spelling[kept] for spelling in sample.spellings]
                samples.append(Sample(sample.path, rows[kept], spellings, sample.n_open[kept]))
        return Fragments(samples, self._chromosomes)

    def batches(self) -> Iterator[FragmentBatch]:
        """Every fragment of these cells once, in the files' order, whatever its number of duplicates.

        Those on contigs without genes or peaks lie on one spare chromosome. A file that is damaged or is not of these
        cells raises ValueError, at the latest when it ends.
        """
        self.was_read = True
        with progress(None, "Reading fragments", unit="", unit_scale=True) as bar:
            for sample in self._samples:
                rows = sample.cells.astype(np.int32)
                for cell, spans in _read_sample(sample, self._chromosomes):
                    bar.update(len(cell))
                    yield FragmentBatch(rows[cell], spans)

    def digest(self) -> str:
        """A key for caches, which changes with the files, the cells and their order."""
        summary = hashlib.sha256(repr(sorted(self._chromosomes.aliases.items())).encode())
        for sample in self._samples:
            status = sample.path.stat()
            summary.update(f"{sample.path.resolve()} {status.st_size} {status.st_mtime_ns}".encode())
            summary.update(sample.cells.tobytes() + "\n".join(np.concatenate(sample.spellings)).encode())
        return summary.hexdigest()


def _read_sample(sample: Sample, chromosomes: Chromosomes) -> Iterator[FragmentBatch]:
    """One file's fragments, with cells numbered within the sample."""
    spellings = [pa.array(spelling, pa.string()) for spelling in sample.spellings]
    found, n_lines = np.zeros(len(sample.cells), np.int64), 0
    contigs: dict[str, int] = {}
    seen: list[str] = []
    for chrom, start, end, barcode in ahead(_read_columns(sample.path)):
        matches = [pc.index_in(barcode, value_set=spelling) for spelling in spellings]
        best = int(np.argmin([match.null_count for match in matches]))
        if matches[best].null_count < len(barcode):
            spellings = [spellings[best]]  # two spellings in one file would be two cells
        cell = matches[best].fill_null(-1).to_numpy()
        names = chrom.dictionary.to_pylist()
        contigs.update(zip(names, codes := chromosomes.codes(names), strict=True))
        seen, n_lines = seen or barcode[:100].unique().to_pylist(), n_lines + len(cell)
        kept = np.flatnonzero(cell >= 0) if matches[best].null_count else slice(None)
        origin = (np.where(codes < 0, len(chromosomes.names), codes) * STRIDE)[chrom.indices.to_numpy()[kept]]
        found += np.bincount(cell[kept], minlength=len(found))
        yield FragmentBatch(cell[kept], Intervals(origin + start[kept], origin + end[kept]))
    if not n_lines:
        raise ValueError(f"{sample.path} holds no fragments. Download or copy it again.")
    _check_cells(sample, found, n_lines, seen)
    if max(contigs.values()) < 0:
        raise nothing_in_common(str(sample.path), contigs, chromosomes.names)


def _read_columns(path: Path) -> Generator[tuple[pa.Array, np.ndarray, np.ndarray, pa.Array]]:
    n_columns = 0
    with closing(ahead(line_blocks(path))) as blocks:
        for block in blocks:
            block = without_comments(block)
            if not n_columns:
                block, n_columns, separator = _check_opening(block.lstrip(), path)
            if not block or block.isspace():
                continue
            try:
                chrom, starts, ends, barcode = parse_lines(block, n_columns, _COLUMNS, separator=separator, quoted=True)
            except pa.ArrowInvalid as error:
                raise ValueError(
                    f"{path} is truncated or is no fragment file ({str(error)[:300]}). Each line needs a chromosome, "
                    "a start, an end and a barcode, separated by tabs."
                ) from error
            start, end = starts.to_numpy(), ends.to_numpy()
            if (bad := (start < 0) | (end <= start) | (end >= LARGEST_COORDINATE)).any():
                shown = examples(f"{chrom[row]}:{start[row]}-{end[row]}" for row in np.flatnonzero(bad))
                raise ValueError(f"{path} has fragments with impossible coordinates ({shown}). Remove those lines.")
            if b" " in block:
                barcode = pc.utf8_trim_whitespace(barcode)
            if not block.endswith((b"\n", b"\r")):
                _check_ending(block, barcode, path)
            yield chrom, start, end, barcode


def _check_ending(block: bytes, barcode: pa.Array, path: Path) -> None:
    """A last line without a line break is either typed by hand or cut."""
    lengths = pc.binary_length(barcode).to_numpy()
    is_cut_barcode = block.endswith(barcode[-1].as_py().encode()) and lengths[-1] < lengths[:-1].min(initial=0xFFFF)
    if block.endswith(b"\t") or (len(lengths) > 1 and is_cut_barcode):
        raise ValueError(f"{path} is truncated: its last line is incomplete. Download or copy it again.")
    logger.warning("The last line of %s has no line break: make sure that the file is not truncated", path)


def _check_opening(block: bytes, path: Path) -> tuple[bytes, int, str]:
    """The first block without any line of headings; the number of columns, 0 while there is no line; the separator."""
    line, _, rest = block.partition(b"\n")
    text = line.rstrip(b"\r").decode(errors="replace")
    separator = next((mark for mark in "\t,; " if text.count(mark) >= 3), "\t")
    fields = text.split(separator)
    if not line:
        return block, 0, separator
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
    return rest if "start" in fields[1].lower() else block, len(fields), separator


def _check_cells(sample: Sample, found: np.ndarray, n_lines: int, seen: list[str]) -> None:
    n_found, n_cells = np.count_nonzero(found), len(found)
    rate = f"{n_found} of {n_cells} cells have fragments in {sample.path}"
    if n_found < _LEAST_MATCHED_SHARE * n_cells:
        raise ValueError(
            f"Only {rate}. The cells are called {examples(sample.spellings[0][found == 0])}, and the file's barcodes "
            f"are {examples(seen)}. {_REMEDY}"
        )
    # Another run's file holds most barcodes too, as empty droplets with a few fragments each.
    typical, wanted = np.median(found), np.median(sample.n_open)
    if wanted >= 100 and typical < 0.05 * wanted and n_lines > sample.n_open.sum() / 2:
        raise ValueError(
            f"The cells ({examples(sample.spellings[0])}) typically have {wanted:.0f} open peaks, but only "
            f"{typical:.0f} fragments in {sample.path}, so it is of another sample. {_REMEDY}"
        )
    if n_found < _DOUBTFUL_MATCHED_SHARE * n_cells:
        warn(f"Only {rate}; the others ({examples(sample.spellings[0][found == 0])}) get no counts. {_REMEDY}")
    logger.info(rate)
