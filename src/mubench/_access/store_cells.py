"""Write results that have one row for each cell."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy.sparse import csr_array, csr_matrix

from mubench._access.cells import single_modality
from mubench._access.modality import EMPTY_FLAG
from mubench._access.store import store_obs
from mubench._log import logger, quiet_mudata
from mubench._math.graph import neighbor_matrix
from mubench.methods._cell_embedding import WeightedGraph

WEIGHT_KEY = "mod_weight"


def store_single(
    data: AnnData | MuData, modality: str | None, key: str, cells: np.ndarray, placed: np.ndarray, entry: Any
) -> None:
    """Write an embedding and its record into an AnnData, or into one modality."""
    flag_unplaced(data, modality, placed)
    adata = single_modality(data, modality)[0]
    adata.obsm[key], adata.uns[key] = cells, entry


def flag_unplaced(data: AnnData | MuData, modality: str | None, placed: np.ndarray) -> None:
    """Mark the cells that an embedding left out. Earlier marks stay, as other embeddings may have left out more."""
    if placed.all():
        return
    adata, name = single_modality(data, modality)
    logger.warning("%d cells of %r have no counts; obs[%r] marks them", (~placed).sum(), name, EMPTY_FLAG)
    earlier = adata.obs[EMPTY_FLAG].isin([True]).to_numpy(bool) if EMPTY_FLAG in adata.obs else False
    store_columns(data, {name: {EMPTY_FLAG: ~placed | earlier}})


def store_by_name(mdata: MuData, key: str, names: pd.Index, cells: np.ndarray) -> None:
    """Write the named cells' coordinates into the MuData. Cells that only other modalities have lie at the origin."""
    if set(mdata.obs_names) != {name for adata in mdata.mod.values() for name in adata.obs_names}:
        with quiet_mudata():
            mdata.update()  # a modality was filtered or renamed in place
    mdata.obsm[key] = np.vstack([cells, np.zeros_like(cells[:1])])[names.get_indexer(mdata.obs_names)]


def store_graph(
    mdata: MuData, modalities: Sequence[str], names: pd.Index, graph: WeightedGraph, key: str, prefix: str
) -> None:
    """Write a weighted graph as `muon.pp.neighbors` does, after `store_by_name` has stored its embedding as `key`."""
    rows = mdata.obs_names.get_indexer(names).astype(np.int32)
    distances = neighbor_matrix(*graph.neighbors, len(names))
    for kind, matrix in (("distances", distances), ("connectivities", graph.connectivities)):
        edges = csr_array(matrix).tocoo()
        kept = edges.row != edges.col
        ends = rows[edges.row[kept]], rows[edges.col[kept]]
        mdata.obsp[prefix + kind] = csr_matrix((edges.data[kept], ends), shape=(mdata.n_obs, mdata.n_obs))
    weights = {}
    for name, column in zip(modalities, graph.weights.T, strict=True):
        adata = mdata.mod[name]
        weights[name] = {prefix + WEIGHT_KEY: column[names.get_indexer(adata.obs_names)]}
        adata.obsm[key] = mdata.obsm[key][mdata.obs_names.get_indexer(adata.obs_names)]  # `muon.tl.umap` reads these
    store_obs(mdata, weights)
    params = {"n_neighbors": graph.neighbors.indices.shape[1] - 1, "metric": "euclidean", "method": "umap"}
    mdata.uns[f"{prefix}neighbors"] = {
        "connectivities_key": f"{prefix}connectivities",
        "distances_key": f"{prefix}distances",
        "params": params | {"use_rep": dict.fromkeys(modalities, key), "n_pcs": dict.fromkeys(modalities, -1)},
    }


def store_columns(data: AnnData | MuData, columns: Mapping[Any, Mapping[str, Any]]) -> None:
    """Write `obs` columns, given by modality and then by name, into a MuData or an AnnData."""
    if isinstance(data, MuData):
        store_obs(data, columns)
    else:
        (table,) = columns.values()
        data.obs = data.obs.assign(**table)
