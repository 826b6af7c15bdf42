"""Simulate a tissue section and a single-cell reference for it."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from mubench._access.store import Seed
from mubench.datasets._simulate import simulate_multiome

_WIDTH, _HEIGHT = 1200, 800
_LAYER_SPREAD = 0.35  # of a layer's thickness
_PANEL_DEPTH = 3  # counts per gene and cell


def simulate_spatial(
    n_cells: int = 2000, *, n_genes: int = 600, n_panel: int = 60, n_types: int = 6, rng: Seed = 0
) -> tuple[AnnData, AnnData]:
    """Simulate a section that was imaged for a small panel of genes, and a reference with all genes.

    Expression is that of :func:`simulate_multiome`. The types lie in curved layers, as in a cortex, except for the
    last, which is scattered. The two sides differ in their shares of the types, and each probe has its own efficiency.

    Parameters
    ----------
    n_cells
        The cells of each side.
    n_genes, n_panel
        The reference's genes, and how many of them the panel has. These are drawn from the better expressed half.
    n_types
        The number of types.
    rng
        A seed or generator.

    Returns
    -------
    The section and the reference, with sparse integer counts and `obs["cell_type"]`. The section also has:

    `obsm["spatial"]`
        The cells' coordinates.
    `obsm["true_counts"]`
        A table of the counts that sequencing would have given its cells, for all genes.

    Examples
    --------
    >>> import mubench as mb
    >>> spatial, reference = mb.datasets.simulate_spatial(200, n_genes=100, n_panel=20)
    >>> spatial.shape, reference.shape
    ((200, 20), (200, 100))
    """
    for name, size in {"n_cells": n_cells, "n_genes": n_genes, "n_panel": n_panel, "n_types": n_types}.items():
        if not isinstance(size, int | np.integer) or size < 2:
            raise ValueError(f"`{name}` must be a whole number of 2 or more, not {size!r}.")
    if n_panel > n_genes:
        raise ValueError(f"The panel's {n_panel} genes cannot come from {n_genes}. Lower `n_panel=`.")
    generator = np.random.default_rng(rng)
    shares = [np.linspace(1, 1.5, n_types), np.linspace(3, 1, n_types)]
    cells = simulate_multiome(
        2 * n_cells,
        n_genes=n_genes,
        n_peaks=10,
        n_types=n_types,
        rna_depth=3 * n_genes,
        proportions=shares,
        rng=generator,
    )["rna"]
    section, reference = (
        AnnData(cells.X[rows], cells.obs.loc[rows, ["cell_type"]], cells.var[[]])
        for rows in (cells.obs["batch"].cat.codes.to_numpy() == batch for batch in range(2))
    )

    counts = section.X.toarray()
    candidates = np.argsort(-counts.sum(axis=0), kind="stable")[: max(n_genes // 2, n_panel)]
    panel = np.sort(generator.choice(candidates, n_panel, replace=False))
    efficiency = generator.uniform(0.2, 1, n_panel)
    efficiency *= min(_PANEL_DEPTH / (counts[:, panel] * efficiency).mean(), 1)
    measured = csr_matrix(generator.binomial(counts[:, panel], efficiency).astype(np.int32))
    obsm = {
        "spatial": _places(section.obs["cell_type"].cat.codes.to_numpy(), n_types, generator),
        "true_counts": pd.DataFrame(counts, section.obs_names, section.var_names),
    }
    return AnnData(measured, section.obs, section.var.iloc[panel], obsm=obsm), reference


def _places(types: np.ndarray, n_types: int, rng: np.random.Generator) -> np.ndarray:
    across, n_layers = rng.random(len(types)), n_types - 1
    in_layer = types + 0.5 + _LAYER_SPREAD * rng.standard_normal(len(types))
    depth = np.where(types < n_layers, in_layer / n_layers, rng.random(len(types)))
    return np.column_stack([_WIDTH * across, _HEIGHT * (depth + (across - 0.5) ** 2)])
