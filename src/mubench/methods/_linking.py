"""What the linking step takes and gives, and how any of its methods is run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

from mubench._genome.counting import OverlapCounter, add_up
from mubench._genome.fragments import Fragments
from mubench._genome.intervals import Intervals, overlaps
from mubench._log import examples
from mubench._math.blocks import row_blocks
from mubench._math.stacking import sorted_product, stack_rows
from mubench.methods._assay import Assay
from mubench.methods._registry import Method

Result = TypeVar("Result")


@dataclass(frozen=True)
class LinkingData:
    """What an activity or graph method is handed. Coordinates are 0-based and half-open, on reconciled chromosomes.

    Attributes
    ----------
    atac
        Cells x peaks. Asking for it loads a matrix that is on disk; `n_cells`, `map_signal` and `count_in` do not.
    peaks
        `chrom`, `start` and `end` of each column of `atac`.
    genes
        The whole annotation: `symbol`, `gene_id`, `chrom`, `start`, `end`, `strand`, `biotype` and `in_rna`. Its
        index holds unique names, which are the RNA modality's own for the genes that it has.
    exons
        If the annotation has them: `gene` (a position in `genes`), `transcript` (a number), `start` and `end`.
    fragments
        The cells' fragments, if there are files. `fragments.batches()` streams them as `(cell, (start, end))` arrays,
        where a position is `2**40` times its chromosome's code in `chrom` plus its coordinate.
    """

    atac: Assay
    peaks: pd.DataFrame
    genes: pd.DataFrame
    exons: pd.DataFrame | None = None
    fragments: Fragments | None = None

    @property
    def n_cells(self) -> int:
        """The number of ATAC cells."""
        return self.atac.n_cells

    def take_cells(self, positions: np.ndarray) -> "LinkingData":
        """Keep these cells, in this order."""
        fragments = None if self.fragments is None else self.fragments.take_cells(positions)
        return LinkingData(self.atac.take_cells(positions), self.peaks, self.genes, self.exons, fragments)

    def rna_genes(self) -> pd.DataFrame:
        """The genes that the RNA modality has."""
        return self.genes[self.genes["in_rna"].to_numpy()]

    def peak_signal(self) -> csr_array:
        """The peak matrix, on a scale on which values can be added."""
        self.atac.require("counts", "linear")
        return self.atac.values

    def map_signal(self, work: Callable[[csr_array], Result]) -> Iterator[Result]:
        """`work` on the `peak_signal` of each block of cells, in order. It may run on a Dask client's workers."""
        yield work(self.peak_signal())

    def signal_times(self, weights: csr_array) -> csr_array:
        """`peak_signal() @ weights`, in blocks."""
        return stack_rows(self.map_signal(partial(sorted_product, right=weights)))

    def count_in(self, regions: Intervals, columns: np.ndarray, n_columns: int) -> csr_array:
        """Each cell's fragments in each region, or else its counts in overlapping peaks, summed by `columns`."""
        if self.fragments is not None:
            return add_up(self.fragments.map(OverlapCounter(regions, columns, (self.n_cells, n_columns))))
        peak, region = overlaps(Intervals.of(self.peaks), regions)
        return self.signal_times(weight_matrix(1, peak, columns[region], (len(self.peaks), n_columns)))


@dataclass(frozen=True)
class Activity:
    """Gene activity: ATAC cells x `genes`, sparse, non-negative and not log-transformed."""

    values: csr_array
    genes: pd.Index

    def as_assay(self) -> Assay:
        """The activity as embeddings take it."""
        parts = (self.values.data[part] for part in row_blocks(self.values.nnz, 1))
        whole = all(np.array_equal(part, np.rint(part)) for part in parts)
        return Assay.of("gene activity", self.values, self.genes, "counts" if whole else "linear")


@dataclass(frozen=True)
class Graph:
    """Peak-gene links: all peaks x `genes`, sparse positive weights."""

    weights: csr_array
    genes: pd.Index

    @classmethod
    def of(cls, weights: Any, peak: np.ndarray, gene: np.ndarray, data: LinkingData, genes: pd.DataFrame) -> "Graph":
        """A graph from edges between positions in `data.peaks` and in `genes`."""
        return cls(weight_matrix(weights, peak, gene, (len(data.peaks), len(genes))), genes.index)


def weight_matrix(weights: Any, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """A float32 matrix from its entries; those in one place are added."""
    values = np.broadcast_to(np.asarray(weights, np.float32), rows.shape).copy()
    matrix = csr_array((values, (rows.astype(np.int32), columns.astype(np.int32))), shape=shape)
    matrix.eliminate_zeros()
    return matrix


def check_distances(settings: Any, *, positive: tuple[str, ...] = (), non_negative: tuple[str, ...] = ()) -> None:
    """Refuse settings that are no distances along a chromosome."""
    for name in (*positive, *non_negative):
        value = getattr(settings, name)
        if not (name in positive) <= value <= 1e9:
            raise ValueError(f"`{name}` is a number of bases from {int(name in positive)} to 10^9, not {value!r}.")


def run_linking(method: Method, data: LinkingData, rng: np.random.Generator) -> Activity | Graph:
    """Run an activity or graph method, and check what it gives."""
    name, is_activity = method.info.name, method.info.step == "activity"
    kind, n_rows = (Activity, data.n_cells) if is_activity else (Graph, len(data.peaks))
    method.check_size(data.n_cells)
    result: Any = method(data, rng)
    if not isinstance(result, kind):
        raise TypeError(f"{name!r} returned {type(result).__name__}, not a `mb.methods.{kind.__name__}`.")
    matrix, genes = vars(result).values()
    matrix = csr_array(matrix if issparse(matrix) else np.asarray(matrix)).astype(np.float32, copy=False)
    genes = pd.Index(genes, dtype=object)
    if matrix.shape != (n_rows, len(genes)) or not genes.is_unique:
        raise ValueError(f"{name!r} returned shape {matrix.shape}, not {n_rows} rows by its {len(genes)} unique genes.")
    if not (matrix.data.min(initial=0) >= 0 and np.isfinite(matrix.data.max(initial=0))):
        raise ValueError(f"{name!r} returned negative, NaN or infinite values.")
    if not matrix.data.any():
        raise ValueError(
            f"{name!r} links no gene to any ATAC signal (peaks: {examples(data.peaks.index)}; genes: "
            f"{examples(genes)}). Check that the annotation and the peaks belong to one genome."
        )
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return kind(matrix, genes)
