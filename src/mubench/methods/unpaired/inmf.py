"""LIGER's integrative non-negative matrix factorisation."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from mubench._math.dense import vote
from mubench._math.neighbors import nearest
from mubench._math.nmf import integrative_nmf
from mubench._math.sparse import column_moments, reciprocal, scale, with_data
from mubench.methods._assay import Assay
from mubench.methods._embedding import Embedding, UnpairedData
from mubench.methods._registry import register
from mubench.methods._settings import check_between, check_whole
from mubench.methods.unpaired._batches import in_typical_batches, shifted
from mubench.methods.unpaired._reductions import stacked_pca, variable_shared_genes

_VOTERS = 20
_JUDGING_COMPS = 30
_FEWEST_IN_CLUSTER = 20
_QUANTILES = np.linspace(0, 1, 51)


@register(
    "unpaired",
    "inmf",
    needs=["activity", "activating"],
    use_when="You want factors that read as gene programmes. Each batch gets loadings of its own.",
    departs=(
        "Coordinate descent lowers the same objective in place of exact least squares. Genes are the RNA's variable "
        "ones by Seurat's rule. All RNA is the reference, and votes and quantiles use all cells at once. A batch "
        "with an unusual mixture of types gets no loadings of its own, and is only shifted."
    ),
    citation="Welch et al. 2019, doi:10.1016/j.cell.2019.05.006",
)
@dataclass(frozen=True, kw_only=True)
class INMF:
    """Factorise expression and activity with shared and private loadings, then match quantiles within clusters.

    Attributes
    ----------
    n_comps
        The number of factors.
    n_genes
        The number of variable genes.
    penalty
        The weight against private loadings (the paper's lambda). More of it aligns more strongly.
    n_iter
        The sweeps over all factors.
    """

    n_comps: int = 20
    n_genes: int = 2000
    penalty: float = 5
    n_iter: int = 30

    def __post_init__(self) -> None:
        check_whole(self, n_comps=1, n_genes=1, n_iter=1)
        check_between(self, penalty=(0, np.inf))

    def __call__(self, data: UnpairedData, rng: np.random.Generator) -> Embedding:
        assays = variable_shared_genes(data, self.n_genes)
        rna_rows, atac_rows = _data_sets(data, assays, rng)
        matrices = [
            _scaled(assay.take_cells(rows))
            for assay, batches in zip(assays, (rna_rows, atac_rows), strict=True)
            for rows in batches
        ]
        k = min(self.n_comps, len(assays[0].features), data.rna.n_cells, data.atac.n_cells)
        fit = integrative_nmf(matrices, k, rng, penalty=self.penalty, sweeps=self.n_iter)
        # Any one batch may lack types, so all of them together are the reference.
        batches = fit.cells[: len(rna_rows)]
        pooled = [np.vstack(batches)] if len(batches) > 1 else []
        matched = match_quantiles([*pooled, *fit.cells], reference=0)[len(pooled) :]
        order = np.concatenate([*rna_rows, *(data.rna.n_cells + rows for rows in atac_rows)])
        cells = np.vstack(matched)[np.argsort(order)]
        details = {"genes": assays[0].features, "loadings": fit.shared, "objective": fit.objective}
        return Embedding(*shifted(data, (cells[: data.rna.n_cells], cells[data.rna.n_cells :]), rng), details)


def match_quantiles(factors: list[np.ndarray], reference: int) -> list[np.ndarray]:
    """Within each cluster that a data set shares with the reference, give every factor the reference's quantiles."""
    clusters = [_clusters(cells) for cells in factors]
    matched = [cells.copy() for cells in factors]
    for cluster in np.flatnonzero(np.bincount(clusters[reference]) >= _FEWEST_IN_CLUSTER):
        wanted = np.quantile(factors[reference][clusters[reference] == cluster], _QUANTILES, axis=0)
        for number, cells in enumerate(matched):
            members = np.flatnonzero(clusters[number] == cluster)
            if number != reference and len(members) >= _FEWEST_IN_CLUSTER:
                values = cells[members]
                columns = zip(values.T, np.quantile(values, _QUANTILES, axis=0).T, wanted.T, strict=True)
                cells[members] = np.column_stack([_warp(*column) for column in columns])
    return matched


def _warp(values: np.ndarray, quantiles: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    knots, knot = np.unique(quantiles, return_inverse=True)
    if len(knots) == 1 or np.ptp(wanted) == 0:
        return np.zeros(len(values))
    return np.interp(values, knots, np.bincount(knot, wanted) / np.bincount(knot))  # equal quantiles share their mean


def _clusters(cells: np.ndarray) -> np.ndarray:
    """Each cell's largest factor, smoothed by a vote of its neighbours."""
    largest = (cells * reciprocal(np.linalg.norm(cells, axis=0))).argmax(axis=1)
    return vote(largest[nearest(cells, cells, k=_VOTERS).indices], cells.shape[1]).argmax(axis=1)


def _data_sets(data: UnpairedData, assays: tuple[Assay, Assay], rng: np.random.Generator) -> list[list[np.ndarray]]:
    """Each modality's rows by batch. One of unusual mixture joins the largest: scaled apart, its types would move."""
    if data.rna.batches is None and data.atac.batches is None:
        return [[np.arange(assay.n_cells)] for assay in assays]
    joint, n_rna, sets = stacked_pca(*assays, data.sign, _JUDGING_COMPS, rng), data.rna.n_cells, []
    for assay, typical in zip(assays, in_typical_batches(data, (joint[:n_rna], joint[n_rna:]), rng), strict=True):
        batches = np.zeros(assay.n_cells, int) if assay.batches is None else assay.batches
        codes = np.where(typical, batches, np.bincount(batches).argmax())
        sets.append([np.flatnonzero(codes == code) for code in np.unique(codes)])
    return sets


def _scaled(assay: Assay) -> csr_array:
    """Each cell's shares, with genes divided by their root mean square and not centred."""
    if assay.scale == "log":
        shares = with_data(assay.values, np.expm1(assay.values.data))
    else:
        shares = scale(assay.values, rows=reciprocal(assay.depth))
    return scale(shares, columns=reciprocal(np.hypot(*column_moments(shares))))
