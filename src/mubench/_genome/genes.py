"""The gene table that every kind of annotation is brought to."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mubench._genome.intervals import LARGEST_COORDINATE, Intervals, merged
from mubench._log import examples, logger

_STRANDS = {"+": "+", "1": "+", "+1": "+", "1.0": "+", "-": "-", "-1": "-", "-1.0": "-", "\u2212": "-"}
_NO_STRAND = {"", ".", "*", "?", "0", "NA"}
_CODING = {"protein_coding", "protein-coding", "protein coding", ""}
_OTHER_LOCUS = 500_000  # records of one name that lie further apart are different genes


class Annotation(NamedTuple):
    """Genes, and their exons if known.

    `genes` has `symbol`, `gene_id`, `chrom`, `start`, `end`, `strand` and `biotype`; text that is unknown is empty.
    `exons` has `gene` (a row of `genes`), `transcript` (a number), `start` and `end`.
    """

    genes: pd.DataFrame
    exons: pd.DataFrame | None


def protein_coding(genes: pd.DataFrame) -> np.ndarray:
    """Which genes code for a protein. Those of unknown biotype count, so that an annotation may go without."""
    biotype = genes["biotype"].astype("category")
    return biotype.isin([name for name in biotype.cat.categories if name.lower() in _CODING]).to_numpy()


def collect_genes(records: pd.DataFrame, exons: pd.DataFrame | None, source: str) -> Annotation:
    """Join the records of each gene, from its smallest start to its largest end.

    `records` has the columns of a gene table, and `exons` refers to its rows in the column `record`.
    """
    named = ((records["gene_id"] != "") | (records["symbol"] != "")).to_numpy()
    if not named.any():
        raise ValueError(f"{source} names no gene. It needs gene symbols or gene ids.")
    _check_places(records[named], source)
    records = records[named].assign(
        chrom=lambda table: _categorical(table["chrom"]), strand=lambda table: _strands(table["strand"], source)
    )
    gene = _number_genes(records)
    first = np.unique(gene, return_index=True)[1]
    spans = records.groupby(gene).agg(start=("start", "min"), end=("end", "max"))
    genes = pd.DataFrame(
        {
            "symbol": pd.Series(_first_given(records["symbol"], gene), dtype=object),
            "gene_id": pd.Series(records["gene_id"].to_numpy(object)[first], dtype=object),
            "chrom": records["chrom"].array[first],
            "start": spans["start"].to_numpy(),
            "end": spans["end"].to_numpy(),
            "strand": records["strand"].array[first],
            "biotype": _categorical(_first_given(records["biotype"], gene)),
        }
    )
    if exons is None or not len(exons := exons[named[exons["record"]]]):
        return Annotation(genes, None)
    rows = gene[np.cumsum(named)[exons["record"]] - 1].astype(np.int32)
    return Annotation(genes, exons.assign(gene=rows)[["gene", "transcript", "start", "end"]].reset_index(drop=True))


def _number_genes(records: pd.DataFrame) -> np.ndarray:
    """Number the genes in the order of the file. Copies on X and Y may share an id, and are two genes."""
    has_id = (records["gene_id"] != "").to_numpy()
    name = pd.factorize(np.where(has_id, records["gene_id"], records["symbol"]))[0]
    place = records["chrom"].cat.codes.to_numpy(np.int64) * 2 + records["strand"].cat.codes.to_numpy()
    group = pd.factorize(name * (place.max() + 1) + place)[0]
    if has_id.all():
        return group
    spans = records[["start", "end"]].mul(~has_id, axis=0).assign(chrom=pd.Categorical(group))
    return pd.factorize(merged(Intervals.of(spans).widened(_OTHER_LOCUS // 2))[1])[0]


def _first_given(column: pd.Series, gene: np.ndarray) -> np.ndarray:
    """For each number in `gene`, the first text of its rows that is not empty."""
    text = column.to_numpy(object)
    given = np.flatnonzero(text != "")
    genes, first = np.unique(gene[given], return_index=True)
    values = np.full(gene.max() + 1, "", dtype=object)
    values[genes] = text[given[first]]
    return values


def _categorical(text: pd.Series | np.ndarray) -> pd.Categorical:
    codes, names = pd.factorize(np.asarray(text, dtype=object))
    return pd.Categorical.from_codes(codes, pd.Index(names, dtype=object))


def _strands(column: pd.Series, source: str) -> pd.Categorical:
    codes, spellings = pd.factorize(column.to_numpy(object))
    if strange := [spelling for spelling in spellings if spelling not in _STRANDS and spelling not in _NO_STRAND]:
        raise ValueError(f"{source} has strands that cannot be read ({examples(strange)}). Write + and -, or 1 and -1.")
    unknown = np.array([spelling in _NO_STRAND for spelling in spellings])[codes]
    if unknown.all():
        raise no_strand(source)
    if unknown.any():
        logger.warning("%d records of %s have no strand and are taken as +", unknown.sum(), source)
    minus = np.array([_STRANDS.get(spelling) == "-" for spelling in spellings], np.int8)
    return pd.Categorical.from_codes(minus[codes], pd.Index(["+", "-"], dtype=object))


def no_strand(source: str) -> ValueError:
    """The error for an annotation without strands."""
    return ValueError(
        f"{source} gives no strand, without which a gene's promoter cannot be told from its end. "
        "Add a column `strand` (+ and -, or 1 and -1), or use a GTF."
    )


def _check_places(records: pd.DataFrame, source: str) -> None:
    faults = {
        "have no chromosome. Remove them": records["chrom"] == "",
        "start before base 1. If the starts count from 0, pass `zero_based=True`": records["start"] < 0,
        "end before they start. The start must be the smaller position on both strands": (
            records["end"] <= records["start"]
        ),
        "lie beyond any chromosome's end. Correct them": records["end"] >= LARGEST_COORDINATE,
    }
    for fault, bad in faults.items():
        if bad.any():
            names = records["symbol"].where(records["symbol"] != "", records["gene_id"])[bad]
            raise ValueError(f"{bad.sum()} records of {source} ({examples(names)}) {fault}.")
