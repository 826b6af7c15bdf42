"""Read genes and exons from GTF and GFF3.

Neighbouring lines mostly belong to one transcript. Each such run becomes one record, so that names are looked up and
kept for a tenth of the lines.
"""

import re
from collections.abc import Iterable
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mubench._genome.attributes import attributes
from mubench._genome.genes import Annotation, collect_genes, first_given
from mubench._genome.text import parse_tabbed, without_comments

_CODED = pa.dictionary(pa.int32(), pa.string())
_COLUMNS = {0: _CODED, 2: _CODED, 3: pa.int64(), 4: pa.int64(), 6: _CODED, 8: pa.string()}
_GFF3_ATTRIBUTES = re.compile(r'[\s"]*[\w.-]+=')
_PART_OF_A_TRANSCRIPT = "^(exon|CDS|intron|Selenocysteine)$|UTR|codon"
_NAMES = {"symbol": "gene_name gene_symbol gene", "biotype": "gene_type gene_biotype"}
_GFF3_NAMES = {**_NAMES, "gene_id": "gene_id", "own_symbol": "Name", "own_biotype": "biotype"}


def read_gtf(blocks: Iterable[bytes], first_record: str, source: str) -> Annotation:
    """Genes from the lines of a GTF or GFF3 file, with or without rows for the genes themselves."""
    fields = first_record.split("\t")
    is_gff3 = bool(_GFF3_ATTRIBUTES.match(fields[8]))
    runs, exons, n_runs = [], [], 0
    for block in blocks:
        if block[block.rfind(b"\n") + 1 :].count(b'"') % 2:
            raise ValueError(f"{source} is truncated: it ends inside a value. Download or copy it again.")
        sequences = block.find(b"##FASTA") if b"#" in block else -1
        lines = without_comments(block if sequences < 0 else block[:sequences])
        if lines and not lines.isspace():
            try:
                columns = parse_tabbed(lines, len(fields), _COLUMNS)
            except pa.ArrowInvalid as error:
                raise ValueError(
                    f"{source} is truncated or has a faulty line ({str(error)[:300]}). "
                    "Each line of a GTF or GFF3 file needs nine fields, separated by tabs."
                ) from error
            block_runs, block_exons = _summarise(columns, is_gff3)
            runs.append(block_runs)
            exons.append(block_exons.assign(record=block_exons["record"] + n_runs))
            n_runs += len(block_runs)
        if sequences >= 0:
            break
    if not n_runs:
        raise ValueError(f"{source} holds no records.")
    table = pa.concat_tables(runs)
    records = pd.DataFrame({name: _as_series(table[name]) for name in table.column_names})
    if is_gff3:
        records = _follow_parents(records)
    return collect_genes(records, _with_transcripts(pd.concat(exons, ignore_index=True), records), source)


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


def _follow_parents(records: pd.DataFrame) -> pd.DataFrame:
    """Give each GFF3 record the id of the gene at the top of its tree; those of other trees get none."""
    node, parent = (records[name].to_numpy(object) for name in ("node", "parent"))
    codes, names = pd.factorize(np.concatenate([node, parent]))
    if several := [code for code, name in enumerate(names) if "," in name]:  # the parents share their gene
        names[several] = [name.partition(",")[0] for name in names[several]]
        recoded, names = pd.factorize(names)
        codes = recoded[codes]
    own, above = np.split(codes, 2)
    root, linked = np.arange(len(names)), (node != "") & (parent != "")
    root[own[linked]] = above[linked]
    for _ in range(3):  # eight levels, and a cycle ends too
        root = root[root]
    tree = root[np.where(node != "", own, above)]
    is_top = (tree == own) & ~linked
    in_gene = np.isin(tree, tree[records["genic"]]) & (names[tree] != "")
    stated = first_given(records["gene_id"], tree)
    unstated = np.flatnonzero((stated == "") & (root == np.arange(len(root)))[: len(stated)])
    stated[unstated] = [re.sub("^gene[:-]", "", name) for name in names[unstated]]
    symbol, biotype = (
        np.where(is_top & (records[name] == ""), records[f"own_{name}"], records[name]) for name in _NAMES
    )
    escaped = np.flatnonzero(["%" in name for name in symbol])
    symbol[escaped] = [unquote(name) for name in symbol[escaped]]
    return records.assign(
        gene_id=np.where(in_gene, stated[tree], ""), symbol=np.where(in_gene, symbol, ""), biotype=biotype
    )


def _with_transcripts(exons: pd.DataFrame, records: pd.DataFrame) -> pd.DataFrame:
    """Number the exons' transcripts. An exon of several transcripts is repeated for each."""
    node, names = pd.factorize(records["node"].to_numpy(object))
    exons["transcript"] = node[exons["record"]].astype(np.int32)
    if not any("," in name for name in names):
        return exons
    parents = pd.Series(names, dtype=object).str.split(",").explode()
    numbers = pd.Series(pd.factorize(parents)[0].astype(np.int32), parents.index, name="parent")
    return exons.join(numbers, on="transcript").drop(columns="transcript").rename(columns={"parent": "transcript"})
