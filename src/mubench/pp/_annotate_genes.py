"""Give the RNA modality's genes their place in the genome."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData
from mudata import MuData

import mubench
from mubench._access.genes import ANNOTATED, GENES, PLACE
from mubench._access.modality import feature_names, get_modality
from mubench._access.rollback import all_or_nothing
from mubench._access.rows import in_memory, is_dask
from mubench._access.store import record, writable
from mubench._access.stream import PROBED_ABOVE, probe
from mubench._genome.annotation import read_annotation
from mubench._genome.build import check_matched, check_start_sites
from mubench._genome.chromosomes import reconcile
from mubench._genome.gene_names import match_genes, name_genes
from mubench._genome.peaks import peak_table
from mubench._genome.text import MissingFileError
from mubench._log import examples, logger

_BUILDS = ("hg38", "hg19", "mm10", "mm39")


@all_or_nothing
def annotate_genes(
    mdata: MuData,
    source: str | PathLike[str] | pd.DataFrame,
    check_build: bool = True,
    *,
    chromosomes: Mapping[str, str] | None = None,
    zero_based: bool | None = None,
    rna: str = "rna",
    atac: str = "atac",
    copy: bool = False,
) -> MuData | None:
    """Find the RNA modality's genes in an annotation, so that they can be linked to peaks.

    Genes are matched by id (in `var_names` or a `var` column, with or without versions), then by symbol. Those that
    the annotation lacks stay in the modality, without coordinates.

    Parameters
    ----------
    mdata
        Holds the RNA modality and, for the check, the peaks.
    source
        A GTF, GFF3, BED, CSV or TSV file, compressed or not; a DataFrame; or `"hg38"`, `"hg19"`, `"mm10"` or
        `"mm39"`, which are downloaded once. A table needs `chrom`, `start`, `end`, `strand`, and `symbol` or
        `gene_id`; `biotype` is optional.
    check_build
        Refuse an annotation that has few of the genes, or at whose start sites the peaks do not pile up. Turn it off
        for distal peaks and broad marks.
    chromosomes
        Other names for chromosomes, as in `{"GRCh38_chr1": "chr1"}`, whether in the peaks, the fragments or the
        annotation. `chr1` and `1`, and `chrM` and `MT`, are matched without it.
    zero_based
        Whether a table's starts count from 0. By default they count from 1 as in a GTF, except in BED files and
        under UCSC's headings `chromStart` and `txStart`.
    rna, atac
        The modalities' names.
    copy
        Return a changed copy, and leave `mdata` alone.

    Returns
    -------
    None, or the copy. Writes:

    `mdata[rna].var[["chrom", "start", "end", "strand"]]`
        0-based and half-open; missing for genes that were not found.
    `mdata.uns["genes"]`
        The whole annotation as `table`, its `exons` if it has any, and the RNA's `unmatched` genes.
    `mdata[rna].uns["annotate_genes"]`
        The parameters, so that `check_build` holds in a new MuData too.

    Examples
    --------
    >>> import mubench as mb, pandas as pd
    >>> mdata = mb.datasets.simulate_multiome(100)
    >>> gene = mdata["rna"].var_names[0]
    >>> table = pd.DataFrame({"symbol": [gene], "chrom": "chr1", "start": 1001, "end": 5000, "strand": "-"})
    >>> mb.pp.annotate_genes(mdata, table)
    >>> int(mdata["rna"].var.loc[gene, "start"])
    1000
    """
    adata = get_modality(mdata, rna)
    names = feature_names(adata)
    label = "DataFrame" if isinstance(source, pd.DataFrame) else Path(source).name
    if isinstance(source, str) and source in _BUILDS:
        source = mubench.datasets.genes(source)
    elif isinstance(source, str) and source.isalnum() and not Path(source).is_file():
        raise MissingFileError(f"{source!r} is neither an annotation file nor one of the builds {list(_BUILDS)}.")
    annotation = read_annotation(source, zero_based=zero_based)
    rows = match_genes(annotation.genes, adata.var.set_axis(names))
    check_matched(rows, names, annotation.genes, strict=check_build)
    if check_build and (peaks := _readable_peaks(mdata, atac)) is not None:
        check_start_sites(*reconcile(annotation.genes, peaks, chromosomes)[:2], _some_cells(mdata.mod[atac]))
    genes, exons = name_genes(annotation, names, rows)
    unmatched = names[rows < 0]
    logger.info(
        "%d of %d genes matched the annotation; not found: %s", (rows >= 0).sum(), len(rows), examples(unmatched)
    )

    entry = record({"source": label, "check_build": check_build, "rna": rna}, table=genes, exons=exons)
    entry["unmatched"] = unmatched.to_numpy(object)
    if chromosomes:  # as two arrays, since a name may not be a valid key in a file
        entry["aliases"], entry["aliased"] = pd.DataFrame(list(chromosomes.items())).astype(str).to_numpy(object).T
    placed = genes[PLACE].astype({"start": "Int64", "end": "Int64"}).reindex(names)
    mdata = writable(mdata, copy)
    mdata.mod[rna].var = mdata.mod[rna].var.assign(**{column: placed[column].array for column in PLACE})
    mdata.uns[GENES], mdata.mod[rna].uns[ANNOTATED] = entry, record(entry["params"])
    return mdata if copy else None


def _some_cells(adata: AnnData) -> Any:
    """A matrix of which rows are cheap to pick, without loading a large one."""
    values = adata.X
    if not is_dask(values):
        return values
    return probe(values, "X", adata.obs_names) if adata.n_obs > PROBED_ABOVE else in_memory(values)


def _readable_peaks(mdata: MuData, atac: str) -> pd.DataFrame | None:
    """The peaks, if there are any to check yet. What needs them later reports their faults and repeats the check."""
    try:
        return peak_table(mdata.mod[atac].var) if atac in mdata.mod and mdata.mod[atac].n_vars else None
    except ValueError:
        return None
