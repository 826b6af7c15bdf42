"""Seurat's anchors."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from mubench._log import logger
from mubench._math.blocks import map_blocks, row_blocks
from mubench._math.dense import vote
from mubench._math.graph import neighbor_matrix
from mubench._math.neighbors import nearest
from mubench._math.normalise import standardise
from mubench._math.sparse import reciprocal
from mubench._math.svd import as_operator
from mubench.methods._registry import register
from mubench.methods._settings import check_whole
from mubench.methods._transferring import Transfer, TransferData
from mubench.methods.unpaired._reductions import atac_lsi

_VARIABLE_GENES, _FILTER_GENES = 2000, 200


@register(
    "transfer",
    "anchors",
    needs=["assays"],
    use_when="With `cca`, or any embedding that is noisy cell by cell: labels spread through the ATAC cells' LSI.",
    departs="Neighbours are exact up to 20,000 cells. As in Seurat 5, anchors are filtered only on request. Without a "
    "peak matrix the embedding stands in for LSI.",
    citation="Stuart et al. 2019, doi:10.1016/j.cell.2019.05.031",
)
@dataclass(frozen=True, kw_only=True)
class Anchors:
    """Scored mutual neighbours, whose labels spread through the ATAC cells' own geometry.

    Attributes
    ----------
    k_anchor
        An anchor's two cells are among each other's this many nearest.
    k_filter
        Its ATAC cell must also be among this many nearest by the stored gene activity. The publication takes 200; 0
        keeps all anchors, which is better on shallow data.
    k_score
        The neighbours in each modality whose overlap is an anchor's score.
    k_weight
        The anchors that vote for each cell.
    n_comps
        The LSI components, after the first, in which those are found.
    """

    k_anchor: int = 5
    k_filter: int = 0
    k_score: int = 30
    k_weight: int = 50
    n_comps: int = 29

    def __post_init__(self) -> None:
        check_whole(self, k_anchor=1, k_filter=0, k_score=1, k_weight=1, n_comps=1)

    def __call__(self, data: TransferData, rng: np.random.Generator) -> Transfer:
        k = max(self.k_anchor, self.k_score)
        to_query = nearest(data.reference, data.query, k=k, metric="cosine").indices
        to_reference = nearest(data.query, data.reference, k=k, metric="cosine").indices
        forward = _members(to_query[:, : self.k_anchor], len(data.query))
        backward = _members(to_reference[:, : self.k_anchor], len(data.reference))
        cells, partners = (backward * forward.T).sorted_indices().nonzero()
        kept = self._filter(data, partners, cells)
        cells, partners = cells[kept], partners[kept]
        logger.info("%d anchors join the modalities", len(cells))

        overlap = np.zeros(len(cells))
        for side, ends, across, other_ends in (
            (data.reference, partners, to_reference, cells),
            (data.query, cells, to_query, partners),
        ):
            within = nearest(side[ends], side, k=self.k_score, metric="cosine").indices
            overlap += (_members(within, len(side)) * _members(across[other_ends, : self.k_score], len(side))).sum(1)
        low, high = np.quantile(overlap, [0.01, 0.9])
        scores = np.clip((overlap - low) / (high - low), 0, 1) if high > low else np.ones(len(cells))
        return Transfer(self._spread(self._own_space(data, rng), cells, data.labels[partners], scores, data.n_classes))

    def _filter(self, data: TransferData, partners: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Which anchors also hold in the space of the genes that the embedding rests on."""
        everyone = np.ones(len(cells), bool)
        if not 0 < self.k_filter <= min(len(data.reference), len(data.query)):
            return everyone
        if data.assays is None or data.assays.activity is None or data.assays.rna.scale == "signed":
            logger.info("Without a stored gene activity and unscaled expression, the anchors are not filtered")
            return everyone
        expression, activity = data.assays.shared_genes()
        variable = expression.variable_features(_VARIABLE_GENES)
        profiles = [assay.take_features(variable).log_normalised() for assay in (expression, activity)]
        signs, sides = (1, data.assays.sign), (data.reference, data.query)
        loadings = sum(
            sign * (as_operator(*standardise(values)).T @ side)
            for sign, values, side in zip(signs, profiles, sides, strict=True)
        )
        genes = _extreme_genes(np.asarray(loadings))
        if not len(genes):
            return everyone
        asking, slots = np.unique(partners, return_inverse=True)
        left, right = profiles[0][asking][:, genes].toarray(), signs[1] * profiles[1][:, genes].toarray()
        kept = (nearest(left, right, k=self.k_filter, metric="cosine").indices[slots] == cells[:, None]).any(axis=1)
        if len(np.unique(cells[kept])) < self.k_weight:
            logger.info("Gene activity supports only %d anchors, so they are not filtered", kept.sum())
            return everyone
        return kept

    def _own_space(self, data: TransferData, rng: np.random.Generator) -> np.ndarray:
        """The query cells in coordinates that owe nothing to the reference, if there are any."""
        atac = None if data.assays is None else data.assays.atac
        if atac is None or min(atac.values.shape) <= self.n_comps or not np.diff(atac.values.indptr).all():
            logger.info("There is no matrix for an LSI of every query cell, so anchors are weighted in the embedding")
            return data.query
        return atac_lsi(atac, self.n_comps, rng)

    def _spread(
        self, space: np.ndarray, cells: np.ndarray, labels: np.ndarray, scores: np.ndarray, n_classes: int
    ) -> np.ndarray:
        """Each cell's vote of its nearest anchors. These are sorted by their query cell, which may have several."""
        anchored, first, counts = np.unique(cells, return_index=True, return_counts=True)
        found, distances = nearest(space, space[anchored], k=self.k_weight)
        closeness, slots = 1 - distances * reciprocal(distances[:, -1:]), np.arange(counts.max())

        def block(rows: slice) -> np.ndarray:
            held = counts[found[rows]][:, :, None]
            used = (slots < held) & (held.cumsum(axis=1) - held + slots < self.k_weight)
            anchors = np.where(used, first[found[rows]][:, :, None] + slots, 0)
            # The trace decides only where every weight is zero.
            weights = used * (1e-12 - np.expm1(-closeness[rows, :, None] * scores[anchors] / 4))
            return vote(labels[anchors].reshape(len(used), -1), n_classes, weights)

        return np.vstack(map_blocks(block, row_blocks(len(space), found.shape[1] * len(slots), 2**18)))


def _members(indices: np.ndarray, n_columns: int) -> csr_array:
    return neighbor_matrix(indices, np.ones(indices.shape), n_columns)


def _extreme_genes(loadings: np.ndarray) -> np.ndarray:
    """Fewer than `_FILTER_GENES` genes, equally many from both ends of each component; or one from each end."""
    ranks = loadings.argsort(axis=0).argsort(axis=0)
    depth = np.minimum(ranks, len(ranks) - 1 - ranks).min(axis=1)
    limit = np.sort(depth)[_FILTER_GENES - 1] if len(depth) >= _FILTER_GENES else len(depth)
    return np.flatnonzero(depth < max(limit, 1))
