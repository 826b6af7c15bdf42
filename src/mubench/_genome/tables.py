"""Read genes from tables: CSV and TSV files, DataFrames, UCSC's transcript tables and BED."""

import csv
import io
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from mubench._genome.columns import as_text, bare_heading, coordinates, find_columns
from mubench._genome.genes import Annotation, collect_genes, no_strand
from mubench._log import examples

_PLACE = {"chrom", "start", "end"}
_ZERO_BASED_HEADINGS = {"chromstart", "txstart"}  # UCSC's
_SEPARATORS = "\t,;| "
_BED_HEADINGS = ["chrom", "chromStart", "chromEnd", "name", "score", "strand"]
_NOT_A_BED_RECORD = re.compile(r"#|(track|browser)\b|\s*$")


class Header(NamedTuple):
    """Where a table's headings are, and what separates them."""

    line: int
    separator: str


def find_header(lines: list[str]) -> Header | None:
    """The first line that names a chromosome, a start and an end column; a title may stand above it."""
    for number, line in enumerate(lines):
        for separator in _SEPARATORS:
            if set(find_columns(line.split(separator))) >= _PLACE:
                return Header(number, separator)
    return None


def read_table(text: str, header: Header, source: str, zero_based: bool | None) -> Annotation:
    """Genes from the text of a table with headings."""
    table = _parse(text.split("\n", header.line)[-1], source, sep=header.separator, skipinitialspace=True)
    return genes_of_table(table, source, zero_based)


def read_bed(text: str, source: str, zero_based: bool | None) -> Annotation:
    """Genes from the text of a BED file; with 12 columns, its blocks are exons."""
    lines = [line for line in text.splitlines() if not _NOT_A_BED_RECORD.match(line)]
    separator = "\t" if "\t" in lines[0] else r"\s+"
    table = _parse("\n".join(lines), source, sep=separator, header=None, quoting=csv.QUOTE_NONE)
    table = table.rename(columns=dict(enumerate(_BED_HEADINGS)))
    exons = None
    if 11 in table and all(table[column].str.fullmatch(r"[\d,]+", na=False).all() for column in (10, 11)):
        record, offsets, sizes = _paired_lists(table[11], table[10], source)
        start = coordinates(table["chromStart"], source)[record] + offsets
        exons = pd.DataFrame({"record": record, "transcript": record, "start": start, "end": start + sizes})
    return collect_genes(_records(table, source, zero_based), exons, source)


def genes_of_table(table: pd.DataFrame, source: str, zero_based: bool | None) -> Annotation:
    """Genes from a table whose rows are genes, transcripts or exons."""
    table = table.loc[:, ~table.columns.duplicated()].dropna(how="all")
    columns = find_columns(table.columns)
    if "symbol" not in columns and not pd.api.types.is_numeric_dtype(table.index):
        table = table.assign(symbol=table.index.to_numpy(object))
    records, exons = _records(table, source, zero_based), None
    if {"exon_starts", "exon_ends"} <= set(columns):
        record, start, end = _paired_lists(table[columns["exon_starts"]], table[columns["exon_ends"]], source)
        exons = pd.DataFrame({"record": record, "transcript": record, "start": start, "end": end})
    return collect_genes(records, exons, source)


def _records(table: pd.DataFrame, source: str, zero_based: bool | None) -> pd.DataFrame:
    columns = find_columns(table.columns)
    if missing := sorted(_PLACE - set(columns)):
        raise ValueError(
            f"{source} has no column {missing[0]!r}; it has {examples(table.columns, 12)}. "
            "It needs chrom, start, end, strand, and symbol or gene_id."
        )
    if "strand" not in columns:
        raise no_strand(source)
    if zero_based is None:
        zero_based = bare_heading(columns["start"]) in _ZERO_BASED_HEADINGS
    records = pd.DataFrame({name: coordinates(table[columns[name]], source) for name in ("start", "end")})
    records["start"] -= not zero_based
    for name in ("symbol", "gene_id", "chrom", "strand", "biotype"):
        records[name] = pd.Series(as_text(table[columns[name]]) if name in columns else "", records.index, object)
    if "biotype" not in columns and {"coding_start", "coding_end"} <= set(columns):
        start, end = (coordinates(table[columns[name]], source) for name in ("coding_start", "coding_end"))
        coding = records["symbol"].isin(records["symbol"][end > start])
        records["biotype"] = np.where(coding, "protein_coding", "non_coding")
    return records


def _paired_lists(first: pd.Series, second: pd.Series, source: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Two columns of comma-separated numbers, unrolled: each pair's row, and its two numbers."""
    left, right = (
        pd.Series(as_text(column), name=column.name, dtype=object).str.rstrip(",").str.split(",").explode()
        for column in (first, second)
    )
    if not left.index.equals(right.index):
        raise ValueError(
            f"The exon lists {first.name!r} and {second.name!r} of {source} differ in length. Correct them."
        )
    return left.index.to_numpy(np.int32), coordinates(left, source), coordinates(right, source)


def _parse(text: str, source: str, **options: object) -> pd.DataFrame:
    try:
        return pd.read_csv(io.StringIO(text), dtype=object, keep_default_na=False, na_values=["", "NA"], **options)
    except ValueError as error:
        raise ValueError(f"{source} is no regular table ({str(error).strip()}). Correct that line.") from error
