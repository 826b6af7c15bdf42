"""TF-IDF and latent semantic indexing of one peak or bin matrix."""

import numpy as np
from anndata import AnnData
from mudata import MuData
from scipy.sparse import csr_matrix

from mubench._access.modality import get_modality, read_matrix
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, record, writable
from mubench._math import lsi as _lsi
from mubench._math.dense import unit_rows
from mubench._math.lsi import Variant
from mubench.methods.unpaired._reductions import weighted_once


@all_or_nothing
def tfidf(
    data: AnnData | MuData,
    variant: Variant = "signac",
    *,
    layer: str | None = None,
    atac: str = "atac",
    key_added: str = "tfidf",
    copy: bool = False,
) -> AnnData | MuData | None:
    """Weight peak counts by TF-IDF, into a layer. The counts stay as they are.

    Parameters
    ----------
    data
        Cells x peaks, or a MuData with such a modality.
    variant
        `"signac"`, `"signac_log_idf"`, `"muon"`, `"scglue"`, `"binary"` (scDART and MultiMAP) or `"coupled_nmf"`.
        :doc:`/embeddings` has the formulas.
    layer
        The layer with counts. By default `X`, or `layers["counts"]` if `X` is normalised.
    atac
        The modality's name, in a MuData.
    key_added
        The result's key in `layers` and `uns`.
    copy
        Return a changed copy, and leave `data` alone.

    Returns
    -------
    None, or the copy. Writes, in the modality:

    `layers["tfidf"]`
        The sparse weighted matrix. Empty cells and peaks hold zeros.
    `uns["tfidf"]`
        The parameters.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.pp.tfidf(mdata, "muon")
    >>> mdata["atac"].layers["tfidf"].shape == mdata["atac"].shape
    True
    """
    _lsi.check_variant(variant)
    adata = _peaks(data, atac)
    if key_added == layer or (key_added in adata.layers and key_added not in adata.uns):
        raise ValueError(f"`layers[{key_added!r}]` holds data that `tfidf` did not write. Pass another `key_added=`.")
    weighted = _lsi.tfidf(read_matrix(adata, atac, layer=layer).counts(), variant)
    data = writable(data, copy, key_added)
    adata = _peaks(data, atac)
    adata.layers[key_added] = csr_matrix(weighted, copy=True)  # its index arrays were those of the counts
    adata.uns[key_added] = record({"variant": variant, "layer": layer})
    return data if copy else None


@all_or_nothing
def lsi(
    data: AnnData | MuData,
    variant: Variant = "signac",
    *,
    n_comps: int = 50,
    drop_first: bool | None = None,
    layer: str | None = None,
    atac: str = "atac",
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> AnnData | MuData | None:
    """Reduce peak counts by latent semantic indexing: TF-IDF, then a truncated SVD.

    There is no need to call :func:`tfidf` first. Values that are normalised already are not weighted again.

    Parameters
    ----------
    data
        Cells x peaks, or a MuData with such a modality.
    variant
        Whose weighting and scaling of components to use, as in :func:`tfidf`.
    n_comps
        The number of components stored; fewer if the matrix is smaller.
    drop_first
        Skip the first component, which mostly measures depth. By default only `"binary"` does, as published.
    layer
        The layer to read. By default `X`, or `layers["counts"]` if `X` is normalised.
    atac
        The modality's name, in a MuData.
    key_added
        One key for `obsm`, `varm` and `uns`, in place of the three that muon uses.
    rng
        A seed or generator.
    copy
        Return a changed copy, and leave `data` alone.

    Returns
    -------
    None, or the copy. Writes, in the modality:

    `obsm["X_lsi"]`
        The cells' coordinates. A cell without counts lies at the origin.
    `varm["LSI"]`
        The peaks' loadings.
    `uns["lsi"]`
        The parameters, and each component's `stdev` and `depth_correlation` (with the log of the cell's total).

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.pp.lsi(mdata, n_comps=20, drop_first=True)
    >>> mdata["atac"].obsm["X_lsi"].shape
    (300, 20)
    """
    _lsi.check_variant(variant)
    if n_comps < 2:
        raise ValueError(f"`n_comps=` must be at least 2, not {n_comps}.")
    assay = read_matrix(_peaks(data, atac), atac, layer=layer)
    assay.require("counts", "linear", "log")
    filled = assay.depth > 0
    if filled.sum() < 3 or len(assay.features) < 3:
        raise ValueError(
            f"LSI needs at least 3 cells with counts and 3 peaks; {atac!r} has {filled.sum()} and "
            f"{len(assay.features)}."
        )
    data = writable(data, copy, key_added)
    drop_first = variant == "binary" if drop_first is None else drop_first
    result = _lsi.lsi(
        weighted_once(assay, variant), n_comps, np.random.default_rng(rng), variant, drop_first=drop_first
    )

    series = np.vstack([np.log(assay.depth[filled]), result.cells[filled].T])
    series = unit_rows(series - series.mean(axis=1, keepdims=True))
    entry = record(
        {"variant": variant, "n_comps": n_comps, "drop_first": drop_first, "layer": layer, "rng": rng},
        stdev=result.singular_values / np.sqrt(assay.n_cells - 1),
        depth_correlation=series[1:] @ series[0],
    )
    adata = _peaks(data, atac)
    adata.obsm[key_added or "X_lsi"], adata.varm[key_added or "LSI"] = result.cells, result.loadings
    adata.uns[key_added or "lsi"] = entry
    return data if copy else None


def _peaks(data: AnnData | MuData, name: str) -> AnnData:
    return data if isinstance(data, AnnData) else get_modality(data, name)
