"""Find the RNA modality's genes in an annotation."""

import re

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique

from mubench._genome.chromosomes import plain_name
from mubench._genome.columns import as_text, bare_heading
from mubench._genome.genes import Annotation, protein_coding

_ID_HEADING = re.compile(r"(gene|feature|ensembl|ensemblgene|genestable)?ids?|ensembl|ensgene|accession")
_SYMBOL_HEADING = re.compile(r"(gene|feature)?(symbol|name)s?|gene")
_VERSION = re.compile(r"(?<=\d)\.\d+(_\d+)?$")  # GENCODE's lifted ids end as in `.5_2`
_MADE_UNIQUE = re.compile(r"(.+)[-.](\d{1,3})")


def match_genes(genes: pd.DataFrame, var: pd.DataFrame) -> np.ndarray:
    """For each row of `var`, its row of `genes`, or -1.

    Ids come first, then exact symbols, and only then symbols without the suffix that made a name unique.
    """
    names = np.asarray(var.index, dtype=object)
    preferred = _by_preference(genes)
    ids, symbols = (genes[column].to_numpy(object)[preferred] for column in ("gene_id", "symbol"))
    own_ids = [*_columns(var, _ID_HEADING), names]
    rows = np.full(len(names), -1)
    _look_up(rows, own_ids, ids)
    if any(_VERSION.search(name) for column in (ids, *own_ids) for name in column[:: len(column) // 200 + 1]):
        bare = [_without_version(column) for column in own_ids]
        _look_up(rows, bare, _without_version(ids))
        _look_up(rows, [np.where(pd.Index(bare[-1]).str.startswith("ENS"), bare[-1], "")], _without_version(symbols))
    _look_up(rows, [names, *_columns(var, _SYMBOL_HEADING)], symbols)
    _match_made_unique(rows, names, symbols)
    return np.where(rows >= 0, preferred[rows], -1)


def name_genes(annotation: Annotation, names: pd.Index, rows: np.ndarray) -> Annotation:
    """Index the genes by unique names: the RNA's for those that it has, and never one of the RNA's for the others.

    A gene that several of the RNA's names mean is repeated at the end of the table.
    """
    genes, exons = annotation
    own, rows = np.asarray(names, dtype=object)[rows >= 0], rows[rows >= 0]
    repeats = pd.Index(rows).duplicated()
    originals = rows[repeats]
    rows[repeats] = len(genes) + np.arange(len(originals))
    if exons is not None and len(originals):
        copies = exons.merge(pd.DataFrame({"gene": originals, "copy": rows[repeats]}), on="gene")
        copies = copies.assign(gene=copies["copy"].astype(np.int32)).drop(columns="copy")
        exons = pd.concat([exons, copies], ignore_index=True)
    genes = genes.iloc[np.r_[np.arange(len(genes)), originals]]

    others = _by_preference(genes)
    others = others[~np.isin(others, rows)]
    symbols, ids = (genes[column].to_numpy(object)[others] for column in ("symbol", "gene_id"))
    taken = pd.Index(np.r_[np.asarray(names, dtype=object), symbols], dtype=object).duplicated()[len(names) :]
    wanted = np.where((taken | (symbols == "")) & (ids != ""), ids, symbols)
    labels = np.empty(len(genes), dtype=object)
    labels[rows] = own
    labels[others] = make_index_unique(pd.Index(np.r_[np.asarray(names, dtype=object), wanted]))[len(names) :]
    return Annotation(genes.set_axis(pd.Index(labels, dtype=object)), exons)


def _by_preference(genes: pd.DataFrame) -> np.ndarray:
    """The rows, with the likeliest meaning of a shared name first: not on a patch or on Y, and coding."""
    names = [plain_name(name) for name in genes["chrom"].cat.categories]
    rank = np.array([2 * (len(name) > 5) + (name == "Y") for name in names])[genes["chrom"].cat.codes]
    return np.argsort(2 * rank + ~protein_coding(genes), kind="stable")


def _columns(var: pd.DataFrame, heading: re.Pattern[str]) -> list[np.ndarray]:
    return [as_text(column) for name, column in var.items() if heading.fullmatch(bare_heading(name))]


def _without_version(ids: np.ndarray) -> np.ndarray:
    return np.array([_VERSION.sub("", name) for name in ids], dtype=object)


def _look_up(rows: np.ndarray, columns: list[np.ndarray], known: np.ndarray) -> None:
    """Fill in the rows that are still missing, from each column in turn."""
    first = np.flatnonzero(~pd.Index(known, dtype=object).duplicated() & (known != ""))
    index = pd.Index(known[first], dtype=object)
    for column in columns:
        missing = np.flatnonzero(rows < 0)
        rows[missing] = np.append(first, -1)[index.get_indexer(pd.Index(column[missing], dtype=object))]


def _match_made_unique(rows: np.ndarray, names: np.ndarray, symbols: np.ndarray) -> None:
    """Take `TBCE-1` or `TBCE.1` as the second gene called TBCE, or as the last if there are too few."""
    cut = {row: parts for row in np.flatnonzero(rows < 0) if (parts := _MADE_UNIQUE.fullmatch(names[row]))}
    copies: dict[str, list[int]] = {}
    for position in np.flatnonzero(pd.Index(symbols, dtype=object).isin([parts[1] for parts in cut.values()])):
        copies.setdefault(symbols[position], []).append(int(position))
    for row, parts in cut.items():
        if candidates := copies.get(parts[1]):
            rows[row] = candidates[min(int(parts[2]), len(candidates) - 1)]
