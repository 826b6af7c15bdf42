"""Read genes and exons from GTF and GFF3.

Neighbouring lines mostly belong to one transcript. Each such run becomes one record, so that names are looked up and
kept for a tenth of the lines.
"""

import re
from collections.abc import Generator, Iterable
from contextlib import closing
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mubench._genome.attributes import attributes
from mubench._genome.genes import Annotation, collect_genes
from mubench._genome.intervals import expand_ranges
from mubench._genome.text import ahead, parse_lines, without_comments

_CODED = pa.dictionary(pa.int32(), pa.string())
_COLUMNS = {0: _CODED, 2: _CODED, 3: pa.int64(), 4: pa.int64(), 6: _CODED, 8: pa.string()}
_GFF3_ATTRIBUTES = re.compile(r'[\s"]*[\w.-]+=')
_PART_OF_A_TRANSCRIPT = "^(exon|CDS|intron|Selenocysteine)$|UTR|codon"
_NAMES = {"symbol": "gene_name gene_symbol gene", "biotype": "gene_type gene_biotype"}
_RECORD = ("symbol", "gene_id", "chrom", "start", "end", "strand", "biotype")
_GFF3_NAMES = {**_NAMES, "gene_id": "gene_id", "own_symbol": "Name", "own_biotype": "biotype"}


def read_gtf(blocks: Iterable[bytes], first_record: str, source: str) -> Annotation:
    """Genes from the lines of a GTF or GFF3 file, with or without rows for the genes themselves."""
    fields = first_record.split("\t")
    is_gff3 = bool(_GFF3_ATTRIBUTES.match(fields[8]))
    runs, exons, n_runs = [], [], 0
    with closing(ahead(_parse(blocks, len(fields), source))) as parsed:
        for columns in parsed:
            block_runs, block_exons = _summarise(columns, is_gff3)
            runs.append(block_runs)
            exons.append(block_exons.assign(record=block_exons["record"] + n_runs))
            n_runs += len(block_runs)
    if not n_runs:
        raise ValueError(f"{source} holds no records.")
    table = pa.concat_tables(runs)
    nodes = table["node"].combine_chunks()
    if is_gff3:
        table = _follow_parents(table)
    records = pd.DataFrame({name: _as_series(table[name]) for name in _RECORD})
    return collect_genes(records, _with_transcripts(pd.concat(exons, ignore_index=True), nodes), source)


def _parse(blocks: Iterable[bytes], n_columns: int, source: str) -> Generator[list[pa.Array]]:
    for block in blocks:
        if block[block.rfind(b"\n") + 1 :].count(b'"') % 2:
            raise ValueError(f"{source} is truncated: it ends inside a value. Download or copy it again.")
        sequences = block.find(b"##FASTA") if b"#" in block else -1
        lines = without_comments(block if sequences < 0 else block[:sequences])
        if lines and not lines.isspace():
            try:
                yield parse_lines(lines, n_columns, _COLUMNS)
            except pa.ArrowInvalid as error:
                raise ValueError(
                    f"{source} is truncated or has a faulty line ({str(error)[:300]}). "
                    "Each line of a GTF or GFF3 file needs nine fields, separated by tabs."
                ) from error
        if sequences >= 0:
            return


def _summarise(columns: list[pa.Array], is_gff3: bool) -> tuple[pa.Table, pd.DataFrame]:
    """A block's runs, and its exons with their run as `record`."""
    chrom, kind, starts, ends, strand, text = columns
    start, end = starts.to_numpy() - 1, ends.to_numpy()
    is_part = _is_kind(kind, _PART_OF_A_TRANSCRIPT)
    if is_gff3:
        own, parent = attributes(text, {"own": "ID", "parent": "Parent"}).values()
        keys = {"node": pc.if_else(is_part, parent, own), "parent": pc.if_else(is_part, "", parent)}
    else:
        keys = attributes(text, {"node": "transcript_id", "gene_id": "gene_id"})
    opens = np.zeros(len(text), bool)
    opens[0] = True
    for column in (*keys.values(), chrom.indices, strand.indices):
        opens[1:] |= pc.not_equal(column[1:], column[:-1]).to_numpy(zero_copy_only=False)
    heads = np.flatnonzero(opens)
    runs = {name: column.take(heads) for name, column in {**keys, "chrom": chrom, "strand": strand}.items()}
    runs |= attributes(text.take(heads), _GFF3_NAMES if is_gff3 else _NAMES)
    runs |= {"start": np.minimum.reduceat(start, heads), "end": np.maximum.reduceat(end, heads)}
    if is_gff3:
        runs["genic"] = np.logical_or.reduceat(is_part | _is_kind(kind, "gene$|^mRNA$|^transcript$"), heads)
    exon = _is_kind(kind, "^exon$")
    return pa.table(runs), pd.DataFrame({"record": np.cumsum(opens)[exon] - 1, "start": start[exon], "end": end[exon]})


def _is_kind(kind: pa.Array, pattern: str) -> np.ndarray:
    matches = pc.match_substring_regex(kind.dictionary, pattern).to_numpy(zero_copy_only=False)
    return matches[kind.indices.to_numpy()]


def _as_series(column: pa.ChunkedArray) -> pd.Series:
    if column.type not in (pa.string(), _CODED):
        return pd.Series(column.to_numpy())
    coded = column.cast(pa.string()).combine_chunks().dictionary_encode()
    words = pc.utf8_trim_whitespace(coded.dictionary).to_numpy(zero_copy_only=False)
    return pd.Series(words[coded.indices.to_numpy()], dtype=object)


def _follow_parents(runs: pa.Table) -> pa.Table:
    """Give each GFF3 record the id of the gene at the top of its tree; those of other trees get none."""
    listed = pa.concat_arrays([*runs["node"].chunks, *runs["parent"].chunks])
    coded = pc.list_element(pc.split_pattern(listed, ","), 0).dictionary_encode()  # several parents share their gene
    names, (own, above) = coded.dictionary, np.split(coded.indices.to_numpy(), 2)
    is_named = _is_given(names)
    root, linked = np.arange(len(names)), is_named[own] & is_named[above]
    root[own[linked]] = above[linked]
    for _ in range(3):  # eight levels, and a cycle ends too
        root = root[root]
    tree = root[np.where(is_named[own], own, above)]
    in_gene = np.isin(tree, tree[runs["genic"].to_numpy()]) & is_named[tree]
    stating = np.full(len(names), -1)
    stated = np.flatnonzero(_is_given(runs["gene_id"]))[::-1]
    stating[tree[stated]] = stated
    gene_id = runs["gene_id"].take(pa.array(stating[tree], mask=stating[tree] < 0))
    if gene_id.null_count:
        gene_id = pc.coalesce(gene_id, pc.replace_substring_regex(names.take(tree), "^gene[:-]", ""))
    is_top = (tree == own) & ~linked
    symbol, biotype = (pc.if_else(is_top & ~_is_given(runs[name]), runs[f"own_{name}"], runs[name]) for name in _NAMES)
    if pc.any(pc.match_substring(symbol, "%")).as_py():
        symbol = pa.array(map(unquote, symbol.to_pylist()))
    found = {"gene_id": pc.if_else(in_gene, gene_id, ""), "symbol": pc.if_else(in_gene, symbol, ""), "biotype": biotype}
    return pa.table({name: found.get(name, runs[name]) for name in _RECORD})


def _is_given(text: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return pc.binary_length(text).to_numpy() > 0


def _with_transcripts(exons: pd.DataFrame, nodes: pa.Array) -> pd.DataFrame:
    """Number the exons' transcripts. An exon of several transcripts is repeated for each."""
    parents = pc.split_pattern(nodes, ",")
    bounds, record = parents.offsets.to_numpy(), exons["record"].to_numpy()
    exon, parent = expand_ranges(bounds[record], bounds[record + 1])
    return exons.iloc[exon].assign(transcript=parents.values.dictionary_encode().indices.to_numpy()[parent])
