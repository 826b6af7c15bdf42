"""Weighted nearest neighbours."""

from dataclasses import dataclass

import numpy as np

from mubench._math.dense import unit_rows
from mubench._math.graph import fuzzy_union, memberships, neighbor_matrix
from mubench._math.harmony import harmonise
from mubench._math.sparse import reciprocal, row_sums
from mubench._math.spectral import graph_eigenvectors
from mubench._math.wnn import weighted_neighbors
from mubench.methods._cell_embedding import CellData, CellEmbedding, WeightedGraph
from mubench.methods._registry import register
from mubench.methods._settings import check_whole


@register(
    "paired",
    "wnn",
    use_when="The modalities are informative for different cell types, as RNA and protein often are, and you want "
    "a graph for clustering or UMAP.",
    departs="The graph follows muon: its kernel is not offset by the nearest neighbour's distance, it has `k + 1` "
    "neighbours and UMAP's weights, and of three modalities each is held against its best rival. WNN has no embedding, "
    "so the one stored is a diffusion map of the graph. Batches are merged by Harmony within each modality first.",
    citation="Hao et al. 2021, doi:10.1016/j.cell.2021.04.048",
)
@dataclass(frozen=True, kw_only=True)
class WNN:
    """A neighbour graph in which each cell weighs a modality by how much better it predicts the cell than the others.

    Attributes
    ----------
    n_comps
        The dimensions of each modality's PCA or LSI, and of the embedding.
    k
        The neighbours within a modality, counting the cell itself.
    n_candidates
        The nearest cells in each modality from which they are chosen.
    """

    n_comps: int = 30
    k: int = 20
    n_candidates: int = 200

    def __post_init__(self) -> None:
        check_whole(self, n_comps=2, k=3, n_candidates=self.k + 1)

    def __call__(self, data: CellData, rng: np.random.Generator) -> CellEmbedding:
        spaces = [harmonise(modality.reduced(self.n_comps, rng), [data.batches], rng) for modality in data.modalities]
        n_cells = len(spaces[0])
        k, n_candidates = min(self.k, n_cells // 3), min(self.n_candidates, n_cells - 2)
        found, weights = weighted_neighbors([unit_rows(space) for space in spaces], k, n_candidates)
        # As in muon, the nearest neighbour takes the place that UMAP keeps for the cell itself.
        strengths = memberships(found.distances, np.log2(k + 1) + 1)
        connectivities = fuzzy_union(neighbor_matrix(found.indices, strengths, n_cells))
        vectors, lasting = graph_eigenvectors(connectivities, self.n_comps, rng)
        cells = vectors * lasting * reciprocal(np.sqrt(row_sums(connectivities)))[:, None]
        return CellEmbedding(cells, {}, WeightedGraph(found, connectivities, weights))
