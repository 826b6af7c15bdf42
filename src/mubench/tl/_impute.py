"""Expression for ATAC or spatial cells."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from mudata import MuData
from scipy.sparse import csr_array, vstack

from mubench._access.activity import store_activity
from mubench._access.gene_choice import choose_genes
from mubench._access.modality import PerModality, open_assay, placed_cells, read_joint
from mubench._access.rollback import all_or_nothing
from mubench._access.store import writable
from mubench._access.stream import AssayStream
from mubench._access.transferred import embedding_record
from mubench._log import logger
from mubench._math.neighbors import Metric, check_metric
from mubench.methods._assay import Assay
from mubench.methods._imputation import donor_means

_DEFAULT_GENES = 2000
_DEFAULT_DONORS = 50
_CELLS_FOR_VARIANCE = 50_000


@all_or_nothing
def impute(
    mdata: MuData,
    genes: str | Sequence[str] | None = None,
    *,
    k: int | None = None,
    metric: Metric = "cosine",
    use_rep: str = "X_joint",
    layer: PerModality = None,
    rna: str = "rna",
    atac: str = "atac",
    key_added: str = "imputed",
    copy: bool = False,
) -> MuData | None:
    """Give each ATAC or spatial cell the mean expression of the RNA cells nearest to it in a joint embedding.

    Parameters
    ----------
    mdata
        Both modalities, with an embedding.
    genes
        Names of RNA genes. By default the 2,000 most variable; most entries are filled, and take 8 bytes each.
    k
        The RNA cells to average over. Nearer ones weigh more. By default 50 or, for a panel of genes, the number that
        predicted its held-out genes best when `linked_ot` made the embedding.
    metric
        `"cosine"` or `"euclidean"`.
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
    reference, query = read_joint(mdata, (rna, atac), use_rep)
    k = int(embedding_record(mdata, use_rep, "details").get("donors", _DEFAULT_DONORS)) if k is None else k
    if not isinstance(k, int | np.integer) or k < 1:
        raise ValueError(f"`k=` must be a whole number of at least 1, not {k!r}.")
    check_metric(metric)
    stream = open_assay(mdata, rna, layer=layer)
    chosen = _default_genes(stream) if genes is None else choose_genes(stream.features, genes, rna)
    mdata = writable(mdata, copy, key_added)

    donors, asked = placed_cells(mdata[rna], reference), placed_cells(mdata[atac], query)
    values = csr_array(vstack(list(stream.map(partial(_expression, chosen))), format="csr"))
    if len(donors) < len(reference):
        reference, values = reference[donors], values[donors]
    means = donor_means(reference, query if len(asked) == len(query) else query[asked], values, k=k, metric=metric)
    ends = means.indptr[np.searchsorted(asked, np.arange(len(query) + 1))]  # the other cells get empty rows
    means = csr_array((means.data, means.indices, ends), (len(query), len(chosen)))

    params = {"k": k, "metric": metric, "use_rep": use_rep, "layer": layer, "rna": rna, "atac": atac}
    imputed = Assay.of(atac, means, stream.features[chosen], "signed" if stream.decoder.scale == "signed" else "log")
    store_activity(mdata, atac, key_added, imputed, params)
    return mdata if copy else None


def _expression(genes: np.ndarray, block: Assay, rows: slice) -> csr_array:
    block = block.take_features(genes)
    return block.values if block.scale == "signed" else block.log_normalised()


def _default_genes(stream: AssayStream) -> np.ndarray:
    n_genes = len(stream.features)
    if n_genes <= _DEFAULT_GENES or stream.decoder.scale == "signed":
        return np.arange(n_genes)
    logger.info("Imputing the %d most variable of %d genes; `genes=` names others", _DEFAULT_GENES, n_genes)
    evenly = np.arange(0, stream.n_cells, stream.n_cells // _CELLS_FOR_VARIANCE + 1)
    return stream.take_cells(evenly).variable_features(_DEFAULT_GENES)
