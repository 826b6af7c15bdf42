"""Give features from elsewhere the names that a modality has for them."""

import numpy as np
import pandas as pd
from anndata import AnnData

from mubench._access.modality import feature_names
from mubench._genome.chromosomes import plain_name
from mubench._genome.gene_names import match_genes
from mubench._genome.peaks import peak_table


def genes_as_in(genes: pd.Index, adata: AnnData) -> pd.Index:
    """Gene names, replaced by the modality's where that has ids for symbols or the reverse."""
    own = feature_names(adata)
    table = pd.DataFrame({"symbol": genes, "gene_id": genes, "chrom": pd.Categorical([""] * len(genes)), "biotype": ""})
    return _renamed(genes, own, match_genes(table, adata.var.set_axis(own)))


def features_as_in(other: AnnData, adata: AnnData, *, are_peaks: bool) -> pd.Index:
    """Another object's features under the modality's names: peaks by their coordinates, genes by ids and symbols."""
    names, own = feature_names(other), feature_names(adata)
    if own.isin(names).all() or names.isin(own).all():
        return names
    if not are_peaks:  # either side may be the one that has both ids and symbols
        return _renamed(genes_as_in(names, adata), own, names.get_indexer(genes_as_in(own, other)))
    try:
        theirs, ours = _places(other), _places(adata)
    except ValueError:  # without coordinates, there are only the names to go by
        return names
    first = np.flatnonzero(~theirs.duplicated())
    return _renamed(names, own, np.append(first, -1)[theirs[first].get_indexer(ours)])


def _places(adata: AnnData) -> pd.Index:
    peaks = peak_table(adata.var)
    return pd.MultiIndex.from_arrays([peaks["chrom"].map(plain_name, na_action=None), peaks["start"], peaks["end"]])


def _renamed(names: pd.Index, own: pd.Index, rows: np.ndarray) -> pd.Index:
    """`names`, with each of `own` put at its position in `rows`, or nowhere for -1. Equal names stay as they are."""
    rows = np.where(own.isin(names), -1, rows)
    renamed = (rows >= 0) & ~names.isin(own)[rows] & ~pd.Index(rows).duplicated()
    result = names.to_numpy(object, copy=True)
    result[rows[renamed]] = own[renamed]
    return pd.Index(result, dtype=object)
