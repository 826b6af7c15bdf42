"""What a stored linking was made from, so that it is not used once that has changed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from mubench._access.genes import GENES
from mubench._access.modality import feature_names, get_modality
from mubench._access.store import read_record
from mubench._access.stream import AssayStream
from mubench._math.blocks import row_blocks
from mubench.methods._assay import Assay

_CHECKED_CELLS = 200
_LEAST_KNOWN_GENES = 0.25  # an activity covers all coding genes, so it outlasts added genes but not renamed ones


def basis_of(mdata: MuData, rna: str, atac: Assay | None = None) -> dict[str, Any]:
    """The RNA's genes and digests of the annotation and, for a result that adds up its counts, of `atac`."""
    basis = {"genes": feature_names(get_modality(mdata, rna)), "annotation": _annotation_digest(mdata)}
    if atac is not None:
        hashes = _hashes(atac.features)
        basis |= {"peaks": str(hashes.sum()), "cells": np.unique(_cell_digests(atac, hashes))}
    return basis


def streamed_basis(mdata: MuData, rna: str, atac: AssayStream) -> dict[str, Any]:
    """`basis_of` for a stream."""
    basis = basis_of(mdata, rna, atac.glimpse)
    if atac.glimpse.n_cells < atac.n_cells:
        hashes = _hashes(atac.features)
        basis["cells"] = np.unique(np.concatenate(list(atac.map(lambda block, _: _cell_digests(block, hashes)))))
    return basis


def change_since(basis: Mapping[str, Any], mdata: MuData, rna: str, atac: Assay, covered: pd.Index | None) -> str:
    """What has changed, if anything. Filtering, reordering, normalising and renaming cells are no change.

    `covered` are an activity's genes; a graph, which has None, covers only those that the RNA had.
    """
    then, now = basis.get("annotation"), _annotation_digest(mdata)
    if then and now and then != now:
        return "the annotation has changed"
    names = feature_names(get_modality(mdata, rna))
    known = names.isin(basis["genes"])
    if not known.all() and (covered is None or (known | names.isin(covered)).mean() < _LEAST_KNOWN_GENES):
        return f"{rna!r} has other genes"
    if "cells" in basis and atac.scale == "counts" and basis["peaks"] == str((hashes := _hashes(atac.features)).sum()):
        filled = np.flatnonzero(np.diff(atac.values.indptr))
        some = atac.take_cells(filled[:: len(filled) // _CHECKED_CELLS + 1])
        if 2 * np.isin(_cell_digests(some, hashes), basis["cells"]).sum() < some.n_cells:
            return f"the counts of {atac.name!r} have changed"
    return ""


def _annotation_digest(mdata: MuData) -> str | None:
    if GENES not in mdata.uns:
        return None
    table = read_record(mdata.uns, GENES, "mb.pp.annotate_genes")["table"]
    minus = table["strand"].isin(["-"]).to_numpy()
    places = (table["start"].to_numpy(np.int64) << 32) ^ (2 * table["end"].to_numpy(np.int64) + minus)
    return str(pd.util.hash_array(pd.unique(places)).sum())


def _hashes(names: pd.Index) -> np.ndarray:
    return pd.util.hash_array(names.to_numpy(object), categorize=False)


def _cell_digests(atac: Assay, hashes: np.ndarray) -> np.ndarray:
    """For each cell, the sum of the hashes of its open peaks, which wraps around and so is exact in any order."""
    indptr, indices = atac.values.indptr, atac.values.indices
    digests = np.zeros(atac.n_cells, np.uint64)
    for rows in row_blocks(atac.n_cells, atac.values.nnz // max(atac.n_cells, 1)):
        edges = indptr[rows.start : rows.stop + 1]
        running = np.zeros(edges[-1] - edges[0] + 1, np.uint64)
        np.cumsum(hashes[indices[edges[0] : edges[-1]]], out=running[1:])
        digests[rows] = np.diff(running[edges - edges[0]])
    return digests
