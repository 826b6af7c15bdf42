"""Bring assays to one size and depth."""

from copy import deepcopy

import numpy as np
from mudata import MuData
from scipy.sparse import csr_matrix, vstack

from mubench._access.activity import ACTIVITY
from mubench._access.atlas import Cells, LabelKey, read_atlas
from mubench._access.cells import single_modality
from mubench._access.columns import obs_columns
from mubench._access.modality import PerModality
from mubench._access.store import Seed, record
from mubench.methods._labelled import downsampled


def downsample(
    data: Cells,
    label_key: LabelKey,
    assay_key: str | None = None,
    *,
    n_cells: int = 7500,
    max_counts: int | None = 10_000,
    layer: PerModality = None,
    rng: Seed = 0,
) -> Cells:
    """Draw the same number of cells from each assay, in proportion to its types, and thin the deepest.

    Types expected to give fewer than 50 cells are drawn as one. A draw is repeated, up to 10 times, until the
    quintiles of counts and of detected features lie within 5% of the assay's; else the closest is kept, with a warning.

    Parameters
    ----------
    data, label_key, assay_key
        The atlas, as in :func:`mubench.tl.find_markers`. Modalities are drawn apart, so pairs are not kept.
    n_cells
        The cells of each assay. A smaller assay is kept whole.
    max_counts
        Deeper cells are thinned to this many counts, without replacement.
    layer
        The layer with raw counts.
    rng
        A seed or generator.

    Returns
    -------
    A new object of the labelled cells drawn, with the counts in `X` and the parameters in `uns["downsample"]`. Layers,
    `raw` and a gene activity are left out, as they would still hold the counts before thinning.

    Examples
    --------
    >>> import mubench as mb
    >>> rna = mb.datasets.simulate_multiome(400)["rna"]
    >>> int(mb.pp.downsample(rna, "cell_type", "batch", n_cells=150, max_counts=500).X.sum(axis=1).max())
    500
    """
    generator = np.random.default_rng(rng)
    drawn = [
        downsampled(each, n_cells, max_counts, generator)
        for each in read_atlas(data, label_key, assay_key, layer=layer).assays
    ]
    smaller = {}
    for modality in dict.fromkeys(cells.modality for cells in drawn):
        own = [cells for cells in drawn if cells.modality == modality]
        order = np.argsort(rows := np.concatenate([cells.rows for cells in own]))
        adata = single_modality(data, modality)[0][rows[order]].to_memory(copy=True)
        for name in [name for name in adata.layers if name is not None]:  # from anndata 0.13, None is `X`
            del adata.layers[name]
        adata.raw = None
        if max_counts is not None:
            adata.obsm.pop(ACTIVITY, None)
        adata.X = csr_matrix(vstack([cells.assay.values for cells in own], format="csr")[order])
        if modality is not None:
            adata.obs = adata.obs.assign(
                **{key: column.array[rows[order]] for key, column in obs_columns(data, modality).items()}
            )
        smaller[modality] = adata
    result = MuData(smaller) if isinstance(data, MuData) else smaller[None]
    params = {"label_key": label_key, "assay_key": assay_key, "n_cells": n_cells, "max_counts": max_counts, "rng": rng}
    result.uns = deepcopy(dict(data.uns)) | {"downsample": record(params)}
    return result
