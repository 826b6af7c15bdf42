"""Expression for ATAC cells."""

from collections.abc import Sequence
from typing import get_args

import numpy as np
from mudata import MuData
from scipy.sparse import eye_array

from mubench._access.activity import store_activity
from mubench._access.gene_choice import choose_genes
from mubench._access.modality import PerModality, placed_cells, read_assay, read_joint
from mubench._access.store import writable
from mubench._log import logger
from mubench._math.neighbors import Metric
from mubench.methods._assay import Assay
from mubench.methods._imputation import donor_weights, weighted_means

_DEFAULT_GENES = 2000


def impute(
    mdata: MuData,
    genes: str | Sequence[str] | None = None,
    *,
    k: int = 50,
    metric: Metric = "cosine",
    use_rep: str = "X_joint",
    layer: PerModality = None,
    rna: str = "rna",
    atac: str = "atac",
    key_added: str = "imputed",
    copy: bool = False,
) -> MuData | None:
    """Give each ATAC cell the mean expression of the RNA cells nearest to it in a joint embedding.

    Parameters
    ----------
    mdata
        Both modalities, with an embedding.
    genes
        Names of RNA genes. By default the 2,000 most variable; most entries are filled, and take 8 bytes each.
    k
        The RNA cells to average over. Nearer ones weigh more.
    metric
        `"cosine"` or `"euclidean"`. Choose the latter for an embedding that is a layout, such as `multimap`.
    use_rep
        The embedding's key in `obsm`. It may be your own.
    layer
        The layer with the RNA counts.
    rna, atac
        The modalities' names.
    key_added
        The result's key in `obsm` and `uns`.
    copy
        Return a changed copy, and leave `mdata` alone.

    Returns
    -------
    None, or the copy. Read the result with :func:`mubench.get.imputed`. Writes:

    `mdata[atac].obsm[key_added]`
        Cells x genes, sparse: means of `log1p` counts per 10,000, or of the RNA's own values if those are
        log-normalised or scaled already. A cell without counts gets zeros.
    `mdata[atac].uns[key_added]`, `mdata.uns[key_added]`
        The parameters, and in the former the `genes`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.unpair(mb.datasets.simulate_multiome(500))
    >>> mb.tl.unpaired_embed(mdata)
    >>> mb.tl.impute(mdata, ["GENE1", "GENE2"])
    >>> mb.get.imputed(mdata).shape
    (500, 2)
    """
    if not isinstance(k, int | np.integer) or k < 1:
        raise ValueError(f"`k=` must be a whole number of at least 1, not {k!r}.")
    if metric not in get_args(Metric):
        raise ValueError(f"`metric=` must be one of {get_args(Metric)}, not {metric!r}.")
    reference, query = read_joint(mdata, (rna, atac), use_rep)
    assay = read_assay(mdata, rna, layer=layer)
    assay = assay.take_features(_default_genes(assay) if genes is None else choose_genes(assay.features, genes, rna))
    mdata = writable(mdata, copy, key_added)

    donors, asked = placed_cells(mdata[rna], reference), placed_cells(mdata[atac], query)
    signed = assay.scale == "signed"
    weights = donor_weights(reference[donors], query[asked], k=k, metric=metric)
    weights = eye_array(len(query), dtype=np.float32, format="csr")[:, asked] @ weights
    values = weighted_means(weights, (assay.values if signed else assay.log_normalised())[donors])

    params = {"k": k, "metric": metric, "use_rep": use_rep, "layer": layer, "rna": rna, "atac": atac}
    store_activity(
        mdata, atac, key_added, Assay.of(atac, values, assay.features, "signed" if signed else "log"), params
    )
    return mdata if copy else None


def _default_genes(assay: Assay) -> np.ndarray:
    if len(assay.features) <= _DEFAULT_GENES or assay.scale == "signed":
        return np.arange(len(assay.features))
    logger.info("Imputing the %d most variable of %d genes; `genes=` names others", _DEFAULT_GENES, len(assay.features))
    return assay.variable_features(_DEFAULT_GENES)
