"""GLUE's label-free check of an integration."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from mudata import MuData
from scipy.sparse import coo_array

from mubench._access.modality import PerModality, placed_cells, read_joint
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, record, writable
from mubench._access.transfer_assays import is_repressive
from mubench._access.unpaired import add_linking, read_unpaired
from mubench._log import warn
from mubench._math.blocks import row_blocks
from mubench._math.cluster import kmeans
from mubench._math.dense import unit_rows
from mubench.methods._assay import Assay
from mubench.methods._peak_links import members, pseudobulk
from mubench.methods._registry import MethodLike, resolve
from mubench.methods.unpaired._neural import linked_features

_RELIABLE = 0.05
_FEWEST_METACELLS = 3


@all_or_nothing
def integration_consistency(
    mdata: MuData,
    use_rep: str = "X_joint",
    *,
    n_metacells: Sequence[int] = (10, 20, 50, 100, 200),
    n_genes: int = 2000,
    linking: MethodLike | None = None,
    repressive: bool | None = None,
    layer: PerModality = None,
    rna: str = "rna",
    atac: str = "atac",
    key_added: str = "integration_consistency",
    rng: Seed = 0,
    copy: bool = False,
) -> MuData | None:
    """Measure how well linked peaks and genes correlate across clusters of a joint embedding, whoever made it.

    The score is the mean of the edges' Spearman correlations, weighted by the edges. Cao and Gao take an integration
    as reliable if it stays above 0.05; otherwise this warns.

    Parameters
    ----------
    mdata
        Counts of both modalities, with annotated genes or a stored graph.
    use_rep
        The joint embedding's key in `obsm`.
    n_metacells
        The numbers of k-means clusters to try. Those above the smaller modality's cells are skipped.
    n_genes
        The variable genes whose edges count.
    linking
        The graph method. By default a stored graph is used, and otherwise GLUE's is computed.
    repressive
        Whether peaks should go against their genes. By default as in the call that made `use_rep`.
    layer
        The layer with counts: one name, or a dict by modality.
    rna, atac
        The modalities' names.
    key_added
        The result's key in `uns`.
    rng
        A seed or generator.
    copy
        Return a changed copy, and leave `mdata` alone.

    Returns
    -------
    None, or the copy. Writes `mdata.uns[key_added]`: the parameters, `reliable`, and the table `scores` with
    `n_metacells`, `n_mixed` (the clusters that hold both modalities) and `consistency` (missing if fewer than 3 do).

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.unpair(mb.datasets.simulate_multiome(500))
    >>> mb.tl.unpaired_embed(mdata)
    >>> mb.tl.integration_consistency(mdata, n_metacells=[10, 20])
    >>> mdata.uns["integration_consistency"]["reliable"]
    True
    """
    data, generator = read_unpaired(mdata, rna, atac, layer=layer), np.random.default_rng(rng)
    joint = read_joint(mdata, (rna, atac), use_rep)
    placed = [placed_cells(mdata[name], points) for name, points in zip((rna, atac), joint, strict=True)]
    fewest_cells = min(map(len, placed))
    counts = [int(count) for count in np.ravel(n_metacells) if count <= fewest_cells]
    if not counts or min(counts) < _FEWEST_METACELLS:
        raise ValueError(
            f"`n_metacells=` needs numbers from {_FEWEST_METACELLS} to the smaller modality's {fewest_cells} cells, "
            f"not {n_metacells!r}."
        )
    repressive = is_repressive(mdata, use_rep) if repressive is None else repressive
    mdata = writable(mdata, copy, key_added)
    data, linking_name = add_linking(mdata, data, resolve("glue", "unpaired").info, linking, generator)
    data = data.take_cells(*placed)
    gene_columns, peak_columns, links = linked_features(data, n_genes)
    edges = links.tocoo()
    shape = len(data.atac.features), len(data.rna.features)
    graph = coo_array((edges.data, (peak_columns[edges.row], gene_columns[edges.col])), shape=shape)

    pooled = np.vstack([points[cells] for points, cells in zip(joint, placed, strict=True)])
    found = [_consistency(data.rna, data.atac, graph, kmeans(pooled, count, generator)) for count in counts]
    scores = pd.DataFrame(found, columns=["n_mixed", "consistency"])
    scores.insert(0, "n_metacells", counts)
    scores["consistency"] *= -1 if repressive else 1
    reliable = bool((scores["consistency"] > _RELIABLE).all())
    if not reliable:
        warn(
            f"The consistency of {use_rep!r} is {scores['consistency'].round(3).tolist()} at {counts} metacells; "
            f"a reliable integration stays above {_RELIABLE}. Very sparse data scores low at many metacells."
        )
    params = {"use_rep": use_rep, "n_genes": n_genes, "linking": linking_name, "repressive": repressive}
    params |= {"layer": layer, "rna": rna, "atac": atac, "rng": rng}
    mdata.uns[key_added] = record(params, scores=scores, reliable=reliable)
    return mdata if copy else None


def _consistency(genes: Assay, peaks: Assay, links: coo_array, clusters: np.ndarray) -> tuple[int, float]:
    """The number of clusters with cells of both modalities, and the edges' mean correlation across those."""
    from scipy.stats import rankdata

    sides = np.split(clusters, [genes.n_cells])
    mixed = np.intersect1d(sides[0], sides[1])
    if len(mixed) < _FEWEST_METACELLS:
        return len(mixed), np.nan
    # Ranks are the same before and after log1p; a constant feature gets a correlation of 0.
    expression, access = (
        unit_rows(rankdata(pseudobulk(assay, members(own, clusters.max() + 1)[mixed]).T, axis=1) - (len(mixed) + 1) / 2)
        for assay, own in zip((genes, peaks), sides, strict=True)
    )
    total = sum(
        np.einsum("e,em,em->", links.data[edges], access[links.row[edges]], expression[links.col[edges]])
        for edges in row_blocks(links.nnz, len(mixed))
    )
    return len(mixed), float(total / links.data.sum())
