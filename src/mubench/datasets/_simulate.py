"""Simulate a multiome whose truth is known."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import sparse_dataset, write_elem
from mudata import MuData, read_h5mu, write_h5mu
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix, vstack

from mubench._access.store import Seed, record
from mubench._files import FilePath, atomic_path
from mubench._log import quiet_mudata
from mubench.datasets._cells import N_STATES, make_cells
from mubench.datasets._counts import CountModel
from mubench.datasets._landscape import make_landscape
from mubench.pp._annotate_genes import annotate_genes

_MOST_MODULES = 600
_LINKED_SHARE = 0.7  # of the peaks placed at, in or upstream of a gene


@quiet_mudata()
def simulate_multiome(
    n_cells: int = 1000,
    *,
    n_genes: int = 600,
    n_peaks: int = 3000,
    n_types: int = 6,
    n_batches: int = 2,
    batch_effect: float = 0.15,
    rna_depth: float | None = None,
    atac_depth: float | None = None,
    proportions: ArrayLike | None = None,
    trajectory: bool = False,
    path: FilePath | None = None,
    rng: Seed = 0,
) -> MuData:
    """Simulate RNA and ATAC counts of the same cells, with known types, batches and peak-gene links.

    A cell's hidden state is its type's, plus continuous variation within the type, and both modalities follow it.
    A linked peak follows the state as its gene does; any other peak follows it in a way drawn independently of
    every gene. Names and coordinates depend only on `n_genes` and `n_peaks`, so two seeds give unrelated biology
    on the same features.

    Parameters
    ----------
    n_cells, n_genes, n_peaks, n_batches
        The sizes.
    n_types
        The number of types. They are related in pairs: `type_1` and `type_2`, `type_3` and `type_4`, and so on.
    batch_effect
        The standard deviation of a batch's log fold changes, drawn apart for each modality. At 1, batches differ as
        much as types do.
    rna_depth, atac_depth
        The median counts of a cell. By default `n_genes`, up to 1,600, and `n_peaks / 5`, up to 2,800: at full width
        that is about 1,000 genes and 2,000 peaks a cell.
    proportions
        The types' relative shares, or a row of them for each batch. By default they fall evenly from 3 to 1.
    trajectory
        Place the cells along a trunk that forks into two branches. The types are then successive stretches of it.
    path
        An `.h5mu` file to write block by block, for data larger than memory. The result is then backed by it.
    rng
        A seed or generator.

    Returns
    -------
    Modalities `"rna"` and `"atac"` with sparse integer counts, annotated as by :func:`mubench.pp.annotate_genes`, and:

    `obs["cell_type"]`, `obs["batch"]`
        In each modality and in the MuData.
    `obs["pseudotime"]`, `obs["branch"]`
        Likewise, for a trajectory: from 0 to 1 with the fork at 0.5, and `"trunk"`, `"A"` or `"B"`.
    `uns["true_links"]`
        A table with the columns `peak` and `gene`.
    `uns["simulation"]`
        The parameters.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(200, n_genes=100, n_peaks=400)
    >>> mdata["rna"].shape, mdata["atac"].shape
    ((200, 100), (200, 400))
    """
    sizes = {"n_cells": n_cells, "n_genes": n_genes, "n_peaks": n_peaks, "n_types": n_types, "n_batches": n_batches}
    for name, size in sizes.items():
        if not isinstance(size, int | np.integer) or size < 1:
            raise ValueError(f"`{name}` must be a whole number of 1 or more, not {size!r}.")
    rna_depth = min(n_genes, 1600) if rna_depth is None else rna_depth
    atac_depth = min(n_peaks / 5, 2800) if atac_depth is None else atac_depth
    amounts = {"batch_effect": batch_effect, "rna_depth": rna_depth, "atac_depth": atac_depth}
    for name, amount in amounts.items():
        if not 0 <= amount < np.inf:
            raise ValueError(f"`{name}` must be finite and not negative, not {amount!r}.")

    cell_rng, feature_rng, batch_rng = np.random.default_rng(rng).spawn(3)
    obs, states = make_cells(n_cells, n_types, n_batches, proportions, trajectory, cell_rng)
    genes, peaks = make_landscape(n_genes, n_peaks)
    linked = (peaks["owner"].to_numpy() >= 0) & (feature_rng.random(n_peaks) < _LINKED_SHARE)
    shifts = batch_effect * batch_rng.standard_normal((n_batches, 3 * min(n_genes, _MOST_MODULES)), np.float32)
    models = _count_models(n_genes, peaks, linked, shifts, rna_depth, atac_depth, feature_rng)

    features = {"rna": genes[[]], "atac": peaks[[]]}
    mdata = MuData(
        {
            name: AnnData(csr_matrix((n_cells, len(var)), dtype=np.int32), obs=obs.copy(), var=var)
            for name, var in features.items()
        }
    )
    mdata.obs = obs
    table = genes.assign(start=genes["start"] + 1, biotype="protein_coding").rename_axis("symbol").reset_index()
    annotate_genes(mdata, table, check_build=False)
    links = peaks[linked]
    mdata.uns["true_links"] = pd.DataFrame({"peak": links.index, "gene": genes.index[links["owner"]]})
    mdata.uns["simulation"] = record(sizes | amounts | {"trajectory": trajectory, "rng": rng})

    batches = obs["batch"].cat.codes.to_numpy()
    counts = {name: model.blocks(states, batches) for name, model in zip(features, models, strict=True)}
    if path is not None:
        return _write_in_blocks(mdata, counts, path)
    for name, blocks in counts.items():
        mdata.mod[name].X = vstack(list(blocks), format="csr")
    return mdata


def _write_in_blocks(mdata: MuData, counts: Mapping[str, Iterator[csr_matrix]], path: FilePath) -> MuData:
    """Write everything but the counts, then append those."""
    with atomic_path(path) as temporary:
        write_h5mu(temporary, mdata)
        with h5py.File(temporary, "r+") as file:
            for name, blocks in counts.items():
                group = file["mod"][name]
                write_elem(group, "X", next(blocks), dataset_kwargs={"indptr_dtype": np.int64, "chunks": (2**16,)})
                matrix = sparse_dataset(group["X"])
                for block in blocks:
                    matrix.append(block)
    return read_h5mu(Path(path).expanduser(), backed="r")


def _count_models(
    n_genes: int,
    peaks: pd.DataFrame,
    linked: np.ndarray,
    batch_shifts: np.ndarray,
    rna_depth: float,
    atac_depth: float,
    rng: np.random.Generator,
) -> tuple[CountModel, CountModel]:
    """RNA's model and ATAC's. Linked peaks join their gene's module; as many modules again hold the other peaks."""
    n_modules = batch_shifts.shape[1] // 3
    strengths = rng.uniform(0.3, 1.2, 2 * n_modules).astype(np.float32)
    loadings = rng.standard_normal((N_STATES, 2 * n_modules), np.float32) * strengths
    gene_modules = rng.permutation(n_genes) % n_modules
    peak_modules = np.where(linked, gene_modules[peaks["owner"]], n_modules + rng.integers(n_modules, size=len(peaks)))
    rna = CountModel(
        modules=gene_modules,
        abundance=rng.lognormal(0, 1.3, n_genes),
        loadings=loadings[:, :n_modules],
        batch_shifts=batch_shifts[:, :n_modules],
        depth=rna_depth,
        dispersion=0.2,
        doubled=0.15,
        seed=int(rng.integers(2**63)),
    )
    atac = CountModel(
        modules=peak_modules,
        abundance=rng.lognormal(0, 0.8, len(peaks)) * np.where(peaks["promoter"], 2.5, 1),
        loadings=loadings,
        batch_shifts=batch_shifts[:, n_modules:],
        depth=atac_depth,
        dispersion=0.05,
        doubled=0.25,
        seed=int(rng.integers(2**63)),
    )
    return rna, atac
