"""A second modality whose features are genes, as in spatial data. Each is linked to the same gene of the RNA."""

from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy.sparse import csr_array, eye_array

from mubench._access.activity import ACTIVITY
from mubench._access.modality import feature_names, get_modalities
from mubench._access.names import features_as_in
from mubench._log import examples
from mubench.methods._assay import Assay
from mubench.methods._embedding import FEWEST_LINKED_GENES, UnpairedData
from mubench.methods._linking import Graph

_PROBED_NAMES = 200
_NO_GENE = r".*\d[-:_.]\d+\s*|\d+"  # a peak's coordinates, or the numbers that stand in for missing names


def panel_genes(reference: AnnData, panel: AnnData) -> pd.Index | None:
    """The features of `panel` as the reference spells them, or None if they are not genes that it has."""
    names, own = feature_names(panel), feature_names(reference)
    probed = names[:: len(names) // _PROBED_NAMES + 1].astype(str)
    if 2 * probed.str.fullmatch(_NO_GENE).sum() >= len(probed):
        return None
    names = features_as_in(panel, reference, are_peaks=False)
    free = own[~own.isin(names)]
    free = free[~free.str.upper().duplicated(keep=False)]
    found = free.str.upper().get_indexer(names.str.upper())
    respelt = (found >= 0) & ~names.isin(own) & ~pd.Index(found).duplicated()
    genes = names.to_numpy(object, copy=True)
    genes[respelt] = free[found[respelt]]
    return pd.Index(genes, dtype=object) if own.isin(genes).any() else None


def check_shared(reference: AnnData, panel: AnnData, genes: pd.Index | None) -> None:
    """Refuse a panel, whose `genes` are from :func:`panel_genes`, that has too few of the reference's."""
    n_shared = 0 if genes is None else int(feature_names(reference).isin(genes).sum())
    if n_shared < FEWEST_LINKED_GENES:
        raise ValueError(
            f"The reference's genes ({examples(reference.var_names)}) and the other cells' "
            f"({examples(panel.var_names)}) have {n_shared} in common, and at least {FEWEST_LINKED_GENES} are needed. "
            "Give both the same kind of name, and keep all genes of the reference, not only the variable ones."
        )


def is_panel(mdata: MuData, rna: str, name: str) -> bool:
    """Whether a modality measures the RNA's own genes."""
    return _genes(mdata, rna, name) is not None


def as_panel(mdata: MuData, data: UnpairedData) -> UnpairedData:
    """The data as it is or, if the second modality measures genes, marked as such and without negative values."""
    if not is_panel(mdata, data.rna.name, data.atac.name):
        return data
    return replace(data, rna=_unsigned(data.rna), atac=_unsigned(data.atac), same_genes=True)


def panel_linking(mdata: MuData, step: str, rna: str, panel: Assay) -> Assay | Graph | None:
    """A panel as its own `"activity"`, or the `"graph"` that links each gene to itself. None for peaks."""
    if (genes := _genes(mdata, rna, panel.name)) is None:
        return None
    reference, adata = get_modalities(mdata, rna, panel.name)
    check_shared(reference, adata, genes)
    genes = genes[feature_names(adata).get_indexer(panel.features)]
    if step == "graph":
        return Graph(eye_array(len(genes), dtype=np.float32, format="csr"), genes)
    return replace(_unsigned(panel), features=genes, reduced=None)


def _genes(mdata: MuData, rna: str, name: str) -> pd.Index | None:
    reference, panel = get_modalities(mdata, rna, name)
    return None if ACTIVITY in panel.obsm else panel_genes(reference, panel)


def _unsigned(assay: Assay) -> Assay:
    """Scaled values, moved so that each gene's lowest is 0. They are then log values in other units."""
    if assay.scale != "signed":
        return assay
    values = assay.values.toarray()
    values -= values.min(axis=0)
    moved = Assay.of(assay.name, csr_array(values), assay.features, "log")
    return replace(moved, batches=assay.batches, reduced=assay.reduced)
