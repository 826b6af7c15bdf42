"""The one streamed pass over fragment files, here or on the workers of a Dask client."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mubench._genome.chromosomes import Chromosomes, nothing_in_common
from mubench._genome.fragment_lines import Layout, no_fragments
from mubench._genome.intervals import STRIDE, Intervals
from mubench._genome.text import ahead, file_parts, line_blocks
from mubench._log import examples, logger, progress, warn
from mubench._math.workers import active_client, in_threads, spread

Result = TypeVar("Result")

_BLOCK_BYTES_PER_CELL = 32  # Arrow hashes all barcodes anew for each block, which must be long enough to repay that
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
        for batches in self._streams():
            yield from batches

    def map(self, work: Callable[[Iterator[FragmentBatch]], Result], *, whole_files: bool = False) -> Iterator[Result]:
        """`work` on the `batches` of each file. It must read them all, and the caller combines its results.

        With a Dask client it runs on the workers, and on parts of large files unless it needs `whole_files`.
        """
        return map(work, self._streams()) if active_client() is None else self._on_workers(work, whole_files)

    def digest(self) -> str:
        """A key for caches, which changes with the files, the cells and their order."""
        summary = hashlib.sha256(repr(sorted(self._chromosomes.aliases.items())).encode())
        for sample in self._samples:
            status = sample.path.stat()
            summary.update(f"{sample.path.resolve()} {status.st_size} {status.st_mtime_ns}".encode())
            summary.update(sample.cells.tobytes() + "\n".join(np.concatenate(sample.spellings)).encode())
        return summary.hexdigest()

    def _readers(self) -> list["_Reader"]:
        self.was_read = True
        return [_Reader.of(sample, self._chromosomes) for sample in self._samples]

    def _streams(self) -> Iterator[Iterator[FragmentBatch]]:
        def checked(sample: Sample, reader: _Reader) -> Iterator[FragmentBatch]:
            census = reader.empty_census()
            for batch in reader.batches(None, census):
                bar.update(len(batch.cell))
                yield batch
            _check_census(sample, census, self._chromosomes)

        with progress(None, "Reading fragments", unit="", unit_scale=True) as bar:
            yield from map(checked, self._samples, self._readers())

    def _on_workers(self, work: Callable[[Iterator[FragmentBatch]], Result], whole_files: bool) -> Iterator[Result]:
        readers = self._readers()
        parts = [[None] if whole_files else file_parts(sample.path) for sample in self._samples]
        items = [(number, part) for number, own in enumerate(parts) for part in own]
        with closing(spread(partial(_work_on_part, work, readers), items)) as outcomes:
            finished = iter(progress(outcomes, "Reading fragments", total=len(items), unit="part"))
            for sample, reader, own in zip(self._samples, readers, parts, strict=True):
                total = reader.empty_census()
                for _, (result, census) in zip(own, finished, strict=False):
                    total.add(census)
                    yield result
                _check_census(sample, total, self._chromosomes)


@dataclass
class _Census:
    """What was met in some lines of a file, to tell at its end whether it is the right one."""

    found: np.ndarray
    n_lines: int = 0
    barcodes: list[str] = field(default_factory=list)
    contigs: dict[str, int] = field(default_factory=dict)

    def add(self, other: "_Census") -> None:
        self.found += other.found
        self.n_lines += other.n_lines
        self.barcodes = self.barcodes or other.barcodes
        self.contigs |= other.contigs


@dataclass(frozen=True)
class _Reader:
    """All that it takes to read any part of one sample's file, in any process."""

    layout: Layout
    location: Path
    barcodes: pa.Array
    rows: np.ndarray
    chromosomes: Chromosomes

    @classmethod
    def of(cls, sample: Sample, chromosomes: Chromosomes) -> "_Reader":
        layout = Layout.of(sample.path)
        barcodes = _spelling_in_file(layout, [pa.array(spelling, pa.string()) for spelling in sample.spellings])
        return cls(layout, sample.path.absolute(), barcodes, sample.cells.astype(np.int32), chromosomes)

    def empty_census(self) -> _Census:
        return _Census(np.zeros(len(self.rows), np.int64))

    def batches(self, part: range | None, census: _Census) -> Iterator[FragmentBatch]:
        with closing(ahead(line_blocks(self.location, part, _BLOCK_BYTES_PER_CELL * len(self.rows)))) as blocks:
            for batch, met in filter(None, in_threads(self._place, blocks)):
                census.add(met)
                yield batch

    def _place(self, block: bytes) -> tuple[FragmentBatch, _Census] | None:
        if (lines := self.layout.parse(block)) is None:
            return None
        match = pc.index_in(lines.barcode, value_set=self.barcodes)
        cell = match.fill_null(-1).to_numpy()
        kept = np.flatnonzero(cell >= 0) if match.null_count else slice(None)
        codes = self.chromosomes.codes(names := lines.chrom.dictionary.to_pylist())
        origins = np.where(codes < 0, len(self.chromosomes.names), codes) * STRIDE
        origin, cell = origins.take(lines.chrom.indices.to_numpy()[kept]), cell[kept]
        batch = FragmentBatch(self.rows.take(cell), Intervals(origin + lines.start[kept], origin + lines.end[kept]))
        found, some = np.bincount(cell, minlength=len(self.rows)), lines.barcode[:100].unique().to_pylist()
        return batch, _Census(found, len(match), some, dict(zip(names, codes, strict=True)))


def _spelling_in_file(layout: Layout, spellings: list[pa.Array]) -> pa.Array:
    """The spelling that fits best where any first fits. Two spellings in one file would be two cells."""
    if len(spellings) > 1:
        with closing(line_blocks(layout.path)) as blocks:
            for lines in filter(None, map(layout.parse, blocks)):
                n_matched = [pc.is_in(lines.barcode, value_set=spelling).true_count for spelling in spellings]
                if max(n_matched):
                    return spellings[np.argmax(n_matched)]
    return spellings[0]


def _work_on_part(
    work: Callable[[Iterator[FragmentBatch]], Result], readers: list[_Reader], item: tuple[int, range | None]
) -> tuple[Result, _Census]:
    reader = readers[item[0]]
    if not reader.location.is_file():
        raise ValueError(
            f"A Dask worker cannot see {reader.location}. Put the file where all workers can, or close the client."
        )
    census = reader.empty_census()
    return work(reader.batches(item[1], census)), census


def _check_census(sample: Sample, census: _Census, chromosomes: Chromosomes) -> None:
    if not census.n_lines:
        raise no_fragments(sample.path)
    _check_cells(sample, census.found, census.n_lines, census.barcodes)
    if max(census.contigs.values()) < 0:
        raise nothing_in_common(str(sample.path), census.contigs, chromosomes.names)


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
