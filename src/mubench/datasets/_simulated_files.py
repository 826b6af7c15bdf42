"""Write the files that go with a simulated multiome."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from mudata import MuData
from scipy.sparse import csc_array
from xopen import xopen

from mubench._access.genes import GENES
from mubench._access.modality import get_modality, read_assay
from mubench._access.store import Seed, read_record
from mubench._files import FilePath, atomic_path
from mubench._genome.peaks import peak_table
from mubench._log import progress

_SHORTEST, _LONGEST = 40, 290  # fragment lengths


def write_gtf(mdata: MuData, path: FilePath) -> None:
    """Write the genes of an annotated MuData as a GTF file, with one transcript each and no exons.

    Parameters
    ----------
    mdata
        From :func:`simulate_multiome`.
    path
        The file, which is compressed if it ends in `.gz`.

    Examples
    --------
    >>> import tempfile
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(50)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mb.datasets.write_gtf(mdata, f"{folder}/genes.gtf.gz")
    ...     mb.pp.annotate_genes(mdata, f"{folder}/genes.gtf.gz")
    """
    genes = read_record(mdata.uns, GENES, "mb.pp.annotate_genes")["table"]
    with atomic_path(path) as temporary, xopen(temporary, "w") as file:
        for gene in genes.itertuples():
            place = f"{gene.start + 1}\t{gene.end}\t.\t{gene.strand}\t."
            names = f'gene_id "{gene.gene_id}"; gene_type "{gene.biotype}"; gene_name "{gene.Index}";'
            file.write(f"{gene.chrom}\tmubench\tgene\t{place}\t{names}\n")
            file.write(f'{gene.chrom}\tmubench\ttranscript\t{place}\t{names} transcript_id "{gene.gene_id}.T";\n')


def write_fragments(
    mdata: MuData, path: FilePath, *, background: float = 0.3, atac: str = "atac", rng: Seed = 0
) -> None:
    """Make up a fragment file that agrees with a peak matrix.

    Each count becomes one fragment that lies wholly inside its peak, and background fragments lie wholly between
    peaks, so counting the fragments that overlap each peak gives the matrix back.

    Parameters
    ----------
    mdata
        From :func:`simulate_multiome`, paired or not. The cells' present names become the barcodes.
    path
        The file: Cell Ranger's five columns, sorted by position, and compressed if it ends in `.gz` (plain gzip,
        which tabix cannot index).
    background
        The share of all fragments that lie outside peaks.
    atac
        The modality's name.
    rng
        A seed or generator.

    Examples
    --------
    >>> import tempfile
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(50)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mb.datasets.write_fragments(mdata, f"{folder}/fragments.tsv.gz")
    ...     mb.tl.gene_activity(mdata, fragments=f"{folder}/fragments.tsv.gz")
    """
    if not 0 <= background < 1:
        raise ValueError(f"`background=` is a share, from 0 to below 1, not {background!r}.")
    adata = get_modality(mdata, atac)
    peaks = peak_table(adata.var).assign(column=np.arange(adata.n_vars)).sort_values("start")
    counts, barcodes = read_assay(mdata, atac).counts().tocsc(), pa.array(list(adata.obs_names))
    _write_tables(_chromosomes(peaks, counts, barcodes, background, np.random.default_rng(rng)), path)


def _chromosomes(
    peaks: pd.DataFrame, counts: csc_array, barcodes: pa.Array, background: float, rng: np.random.Generator
) -> Iterator[pa.Table]:
    for chrom, own in progress(peaks.groupby("chrom", observed=True), "Writing fragments"):
        starts, ends = own["start"].to_numpy(), own["end"].to_numpy()
        gap_starts = np.append(0, ends[:-1])
        if (gap_starts > starts).any():
            raise ValueError(f"Peaks overlap on {chrom}, so no fragments could give their counts. Merge them first.")
        entries = counts[:, own["column"].to_numpy()].tocoo()
        cells, within = (np.repeat(index, entries.data.astype(np.int64)) for index in (entries.row, entries.col))
        n_outside = round(len(cells) * background / (1 - background)) if (starts > gap_starts).any() else 0
        gaps = np.repeat(np.arange(len(own)), rng.multinomial(n_outside, _shares(starts - gap_starts)))
        low, high = np.append(starts[within], gap_starts[gaps]), np.append(ends[within], starts[gaps])
        cells = np.append(cells, rng.choice(cells, n_outside))
        length = np.minimum(rng.integers(_SHORTEST, _LONGEST, len(cells)), high - low)
        start = low + (rng.random(len(cells)) * (high - low - length + 1)).astype(np.int64)
        order = np.argsort(start)
        yield pa.table(
            {
                "chrom": pa.repeat(chrom, len(cells)),
                "start": start[order],
                "end": (start + length)[order],
                "barcode": barcodes.take(cells[order]),
                "reads": rng.integers(1, 5, len(cells), dtype=np.int8),
            }
        )


def _shares(widths: np.ndarray) -> np.ndarray:
    return widths / max(widths.sum(), 1)


def _write_tables(tables: Iterable[pa.Table], path: FilePath) -> None:
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none", batch_size=2**16)
    with atomic_path(path) as temporary, xopen(temporary, "wb", threads=0) as file:
        for table in tables:
            pyarrow.csv.write_csv(table, file, options)
