"""Find and read the columns of tables of intervals, under the headings that common tools give them."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mubench._genome.intervals import LARGEST_COORDINATE
from mubench._log import examples

# In order of preference, in lower case and without punctuation.
_HEADINGS = {
    "chrom": "chrom chr chromosome chromosomename chromosomescaffoldname seqnames seqname seqid contig",
    "start": "start genestart genestartbp startposition chromstart txstart",
    "end": "end geneend geneendbp endposition chromend txend stop",
    "strand": "strand",
    "symbol": "symbol genesymbol genename externalgenename hgncsymbol mgisymbol name2 gene name",
    "gene_id": "geneid geneids genestableid ensemblgeneid ensemblid ensgene id",
    "biotype": "biotype genebiotype genetype",
    "exon_starts": "exonstarts",
    "exon_ends": "exonends",
    "coding_start": "cdsstart",
    "coding_end": "cdsend",
}


def bare_heading(heading: Any) -> str:
    """A heading without case, spaces or punctuation."""
    return re.sub(r"[^a-z0-9]", "", str(heading).lower())


def find_columns(headings: Iterable[Any]) -> dict[str, Any]:
    """For each kind of column that is present, its heading."""
    present = {bare_heading(heading): heading for heading in reversed(list(headings))}
    found = {kind: [name for name in names.split() if name in present] for kind, names in _HEADINGS.items()}
    return {kind: present[names[0]] for kind, names in found.items() if names}


def as_text(column: pd.Series) -> np.ndarray:
    """A column as trimmed strings, empty where a value is missing."""
    if pd.api.types.is_float_dtype(column) and (column.dropna() % 1 == 0).all():  # integers, with some missing
        column = column.astype("Int64")
    return pc.utf8_trim_whitespace(pa.array(column.astype("string").fillna(""))).to_numpy(zero_copy_only=False)


def coordinates(column: pd.Series, source: str) -> np.ndarray:
    """A column of positions as integers. Exponents are refused, as spreadsheets round what they write so."""
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(np.float64, na_value=np.nan)
    else:
        digits = pc.extract_regex(pa.array(column.astype("string")), r"^\s*(?P<digits>\d{1,12})(?:[.,]0{1,2})?\s*$")
        values = pc.struct_field(digits, "digits").cast(pa.float64()).to_numpy(zero_copy_only=False)
    if (bad := ~((values >= 0) & (values < LARGEST_COORDINATE) & (values == np.floor(values)))).any():
        raise ValueError(
            f"The column {column.name!r} of {source} has {bad.sum()} values that are no positions "
            f"({examples(column[bad])}). Write whole numbers, without exponents or thousands separators."
        )
    return values.astype(np.int64)
