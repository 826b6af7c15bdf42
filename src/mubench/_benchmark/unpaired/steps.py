"""The jobs that run methods. None of them is handed the truth, and each starts from the seed as a `tl` call does."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from mubench._benchmark.jobs import Arrays
from mubench.methods._assay import Assay
from mubench.methods._embedding import Embedding, UnpairedData, run_embedding
from mubench.methods._linking import Activity, Graph, LinkingData, run_linking
from mubench.methods._registry import Method
from mubench.methods._transferring import TransferData, run_transfer, unrefined_columns
from mubench.methods.unpaired._reductions import atac_lsi, rna_pca

Linking = Arrays | Assay | Graph | None
"""A result of `link`, or the user's stored one."""

N_DIMS = 30


def link(method: Method, features: LinkingData, seed: int) -> Arrays:
    """An activity or a graph."""
    result = run_linking(method, features, np.random.default_rng(seed))
    matrix = (
        {"weights": csr_array(result.weights)} if isinstance(result, Graph) else {"values": csr_array(result.values)}
    )
    return matrix | {"genes": np.array(result.genes, dtype=str)}


def linked(data: UnpairedData, linking: Linking) -> UnpairedData:
    """The data with a linking, if there is one."""
    if not isinstance(linking, dict):
        return data if linking is None else data.linked(linking)
    genes = pd.Index(linking["genes"].tolist(), dtype=object)
    return data.linked(Graph(linking["weights"], genes) if "weights" in linking else Activity(linking["values"], genes))


def embed(method: Method, data: UnpairedData, linking: Linking, labels: np.ndarray | None, seed: int) -> Arrays:
    """Both modalities' coordinates."""
    return as_arrays(run_embedding(method, replace(linked(data, linking), labels=labels), np.random.default_rng(seed)))


def as_arrays(result: Embedding) -> Arrays:
    """An embedding as a job's result, with the one detail that transfers read."""
    for_transfers = {name: np.asarray(value) for name, value in result.details.items() if name == "unrefined_columns"}
    return {"rna": result.rna, "atac": result.atac} | for_transfers


def transfer(
    method: Method, embedding: Arrays, labels: np.ndarray, data: UnpairedData | None, linking: Linking, seed: int
) -> Arrays:
    """Each ATAC cell's best label, and whether it is taken for an unknown type."""
    assays = None if data is None else linked(data, linking)
    unrefined = unrefined_columns(embedding, embedding["rna"].shape[1])
    handed = TransferData(embedding["rna"], embedding["atac"].copy(), labels, int(labels.max()) + 1, assays, unrefined)
    result = run_transfer(method, handed, np.random.default_rng(seed))
    return {"best": result.proba.argmax(axis=1), "unknown": result.unknown}


def random_embedding(n_rna: int, n_atac: int, seed: int) -> Arrays:
    """The control that mixes perfectly and knows nothing."""
    points = np.random.default_rng(seed).standard_normal((n_rna + n_atac, N_DIMS), np.float32)
    return {"rna": points[:n_rna], "atac": points[n_rna:]}


def unintegrated_embedding(data: UnpairedData, seed: int) -> Arrays:
    """The control that keeps each modality's structure and aligns nothing: PCA and LSI, on axes of their own."""
    rng = np.random.default_rng(seed)
    return on_own_axes(rna_pca(data.rna, N_DIMS, rng), atac_lsi(data.atac, N_DIMS, rng))


def on_own_axes(rna: np.ndarray, atac: np.ndarray) -> Arrays:
    """Two reductions in one space, in which they have no column in common."""
    # Around the origin, the cells of one modality would be nearer to the other's than to each other.
    apart = [
        np.column_stack([side / (side.std() * side.shape[1] ** 0.5 or 1), np.ones(len(side))]).astype(np.float32)
        for side in (rna, atac)
    ]
    points = block_diag(*apart)
    return {"rna": points[: len(rna)], "atac": points[len(rna) :]}
