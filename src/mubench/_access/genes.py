"""Read the stored annotation and a modality's peaks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from mubench._access.modality import feature_names, get_modality
from mubench._access.store import read_record
from mubench._genome.gene_names import match_genes, name_genes
from mubench._genome.genes import Annotation
from mubench._genome.peaks import peak_table
from mubench._genome.tables import genes_of_table
from mubench._log import examples, logger

GENES = "genes"
ANNOTATED = "annotate_genes"
PLACE = ["chrom", "start", "end", "strand"]


def read_genes(mdata: MuData, rna: str) -> tuple[Annotation, dict[str, str], bool]:
    """The annotation, named for the RNA as it is now and with `in_rna`; the chromosome aliases; whether to check it."""
    adata = get_modality(mdata, rna)
    names = feature_names(adata)
    entry = _entry(mdata, adata, rna)
    annotation = Annotation(entry["table"], entry.get("exons"))
    positions = names.get_indexer(annotation.genes.index)
    if (positions >= 0).sum() + names.isin(entry["unmatched"]).sum() < len(names):  # renamed or added since
        annotation = name_genes(annotation, names, match_genes(annotation.genes, adata.var.set_axis(names)))
        positions = names.get_indexer(annotation.genes.index)
    aliases = dict(zip(entry.get("aliases", ()), entry.get("aliased", ()), strict=True))
    named = annotation._replace(genes=annotation.genes.assign(in_rna=positions >= 0))
    return named, aliases, bool(entry["params"]["check_build"])


def read_peaks(adata: AnnData, features: pd.Index) -> pd.DataFrame:
    """The coordinates of these features of a modality."""
    if ANNOTATED in adata.uns:  # its genes have coordinates too, and would pass for peaks
        raise ValueError(f"The ATAC modality holds genes ({examples(features)}), not peaks. Are RNA and ATAC swapped?")
    return peak_table(adata.var.iloc[feature_names(adata).get_indexer(features)]).set_axis(features)


def _entry(mdata: MuData, adata: AnnData, rna: str) -> Mapping[str, Any]:
    if GENES in mdata.uns:
        return read_record(mdata.uns, GENES, "mb.pp.annotate_genes")
    if not set(PLACE) <= set(adata.var) or not (placed := adata.var[PLACE].notna().all(axis=1).to_numpy()).any():
        raise ValueError(
            f"The genes of {rna!r} have no coordinates, which are needed to link them to peaks. "
            "Run `mb.pp.annotate_genes(mdata, 'genes.gtf.gz')` first."
        )
    # The MuData was made anew from annotated modalities, which leaves its `uns` behind.
    logger.warning("There is no uns[%r], so only the genes in `var` of %r are known, without biotypes", GENES, rna)
    names = feature_names(adata)
    table = adata.var.loc[placed, PLACE].assign(gene_id=np.asarray(names[placed]), symbol="")
    genes = genes_of_table(table, f"`var` of {rna!r}", zero_based=True).genes.set_axis(names[placed])
    params = adata.uns[ANNOTATED]["params"] if ANNOTATED in adata.uns else {"check_build": True}
    return {"table": genes, "unmatched": names[~placed], "params": params}
