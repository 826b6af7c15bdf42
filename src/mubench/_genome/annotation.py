"""Read genes from any kind of annotation."""

import re
from contextlib import closing
from itertools import chain
from os import PathLike

import pandas as pd

from mubench._genome.genes import Annotation
from mubench._genome.gtf import read_gtf
from mubench._genome.tables import find_header, genes_of_table, read_bed, read_table
from mubench._genome.text import ahead, existing_file, line_blocks
from mubench._log import examples

_GTF_RECORD = re.compile(r"[^#\t][^\t]*\t[^\t]*\t[^\t]+\t\d+\t\d+\t[^\t]*\t[^\t]\t[^\t]\t")
_BED_RECORD = re.compile(r"[^#\s]\S*\s+\d+\s+\d+(\s|$)")
_LINES_BEFORE_HEADER = 100


def read_annotation(source: str | PathLike[str] | pd.DataFrame, *, zero_based: bool | None = None) -> Annotation:
    """Genes from a GTF, GFF3, BED or table file, told apart by content, or from a DataFrame."""
    if isinstance(source, pd.DataFrame):
        return genes_of_table(source, "the gene table", zero_based)
    path = existing_file(source, "annotation")
    with closing(ahead(line_blocks(path))) as rest:
        first = next(rest, b"")
        blocks = chain([first], rest)
        lines = first[:2_000_000].decode(errors="replace").split("\n")
        opening = next((line for line in lines if line.strip() and not line.startswith(("#", "track", "browser"))), "")
        if _GTF_RECORD.match(opening):
            return read_gtf(blocks, opening, str(path))
        if "\0" not in opening and (header := find_header(lines[:_LINES_BEFORE_HEADER])):
            is_bed = ".bed" in map(str.lower, path.suffixes)
            zero_based = True if is_bed and zero_based is None else zero_based
            return read_table(b"".join(blocks).decode(errors="replace"), header, str(path), zero_based)
        if _BED_RECORD.match(opening):
            return read_bed(b"".join(blocks).decode(errors="replace"), str(path), zero_based)
    raise ValueError(
        f"{path} is no GTF, GFF3 or BED file, nor a table in UTF-8 with the columns chrom, start, end, strand and "
        f"symbol or gene_id. Its first record is {examples([opening])}."
    )
