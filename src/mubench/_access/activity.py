"""Store and read gene activity. The gene names stay beside the matrix, in the modality's own `uns`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique
from mudata import MuData
from scipy.sparse import csr_array, csr_matrix

from mubench._access.modality import get_modality, read_matrix
from mubench._access.store import read_record, record
from mubench._access.values import as_csr, classify
from mubench.methods._assay import Assay

ACTIVITY = "gene_activity"


def store_activity(
    mdata: MuData,
    atac: str,
    key: str,
    activity: Assay,
    params: Mapping[str, Any],
    basis: Mapping[str, Any] | None = None,
) -> None:
    """Write an activity matrix with its gene names, its scale and, if we computed it, what from."""
    adata = mdata.mod[atac]
    adata.obsm[key] = csr_matrix(activity.values)
    adata.uns[key] = record(params, genes=activity.features, scale=activity.scale, basis=basis)
    mdata.uns[key] = record(params)


def read_activity(mdata: MuData, atac: str, key: str = ACTIVITY) -> Assay:
    """A stored activity, or one that the user put into `obsm` as a DataFrame."""
    return activity_in(get_modality(mdata, atac), atac, key)


def activity_in(adata: AnnData, atac: str, key: str) -> Assay:
    """The same of an AnnData, which messages call `atac`."""
    if key not in adata.obsm:
        raise ValueError(
            f"{atac!r} has no `obsm[{key!r}]`. Run `mb.tl.gene_activity`, or `mb.pp.add_activity` for a ready matrix."
        )
    stored = adata.obsm[key]
    if isinstance(stored, pd.DataFrame):
        return read_matrix(frame_as_adata(stored, f"obsm[{key!r}]"), "gene activity")
    if key not in adata.uns:
        raise ValueError(
            f"`obsm[{key!r}]` of {atac!r} has no gene names, which belong in its `uns` and are lost by concatenation. "
            "Run `mb.tl.gene_activity` again, or `mb.pp.add_activity` for a ready matrix."
        )
    entry = read_record(adata.uns, key, "mb.tl.gene_activity")
    genes = pd.Index(entry["genes"], dtype=object)
    if stored.shape[1] != len(genes):
        raise ValueError(
            f"`obsm[{key!r}]` of {atac!r} has {stored.shape[1]} columns, but {len(genes)} genes were stored with it. "
            "Store a changed matrix with `mb.pp.add_activity`."
        )
    values = as_csr(stored, f"obsm[{key!r}] of {atac!r}", adata.obs_names)
    if entry["scale"] == "counts" and classify(values) != "counts":  # the user has normalised it since
        return read_matrix(AnnData(values, var=pd.DataFrame(index=genes)), "gene activity")
    return Assay.of("gene activity", values, genes, entry["scale"])


def frame_as_adata(frame: pd.DataFrame, place: str) -> AnnData:
    """A table of cells x genes, dense or sparse, as an AnnData."""
    is_sparse = all(isinstance(dtype, pd.SparseDtype) for dtype in frame.dtypes)
    cells, genes = (pd.Index(names.astype(str), dtype=object) for names in frame.axes)
    values = as_csr(csr_array(frame.sparse.to_coo()) if is_sparse else frame.to_numpy(), place, cells)
    return AnnData(values, var=pd.DataFrame(index=make_index_unique(genes)))
