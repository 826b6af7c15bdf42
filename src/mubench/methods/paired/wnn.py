"""Weighted nearest neighbours, through muon."""

from dataclasses import dataclass

import numpy as np
from anndata import AnnData
from mudata import MuData
from scipy.sparse import csr_array, csr_matrix

from mubench._math.dense import unit_rows
from mubench._math.graph import neighbor_matrix
from mubench._math.harmony import harmonise
from mubench._math.neighbors import Neighbors, nearest
from mubench._math.sparse import reciprocal, row_sums
from mubench._math.spectral import graph_eigenvectors
from mubench.methods._cell_embedding import CellData, CellEmbedding, WeightedGraph
from mubench.methods._registry import register
from mubench.methods._settings import check_whole


@register(
    "paired",
    "wnn",
    use_when="The modalities are informative for different cell types, as RNA and protein often are, and you want "
    "a graph for clustering or UMAP.",
    departs="The graph and the weights are muon's. WNN has no embedding, so the one stored is a diffusion map of the "
    "graph. Batches are merged by Harmony within each modality first.",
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
        The neighbours, counting the cell itself.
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
        graph = self._graph([unit_rows(space) for space in spaces], int(rng.integers(2**31)))
        vectors, lasting = graph_eigenvectors(graph.connectivities, self.n_comps, rng)
        return CellEmbedding(
            vectors * lasting * reciprocal(np.sqrt(row_sums(graph.connectivities)))[:, None], {}, graph
        )

    def _graph(self, spaces: list[np.ndarray], seed: int) -> WeightedGraph:
        import muon

        n_cells = len(spaces[0])
        k = min(self.k, n_cells // 3)
        mdata = MuData({f"m{number}": _with_neighbors(space, k) for number, space in enumerate(spaces)})
        n_candidates = min(self.n_candidates, n_cells - 2)
        muon.pp.neighbors(mdata, k, n_bandwidth_neighbors=k, n_multineighbors=n_candidates, random_state=seed)
        weights = mdata.obs[[f"{name}:mod_weight" for name in mdata.mod]].to_numpy()
        if not np.isfinite(weights).all():
            raise ValueError(
                f"WNN is undefined for {np.isnan(weights).any(axis=1).sum()} cells, which have so many identical "
                "copies in a modality that their neighbourhood has no width. Remove cells with very few counts, or "
                "use 'multi_spectral'."
            )
        found = mdata.obsp["distances"]
        neighbors = Neighbors(found.indices.reshape(n_cells, -1), found.data.reshape(n_cells, -1))
        return WeightedGraph(neighbors, csr_array(mdata.obsp["connectivities"], dtype=np.float32), weights)


def _with_neighbors(space: np.ndarray, k: int) -> AnnData:
    """A modality as scanpy's `pp.neighbors` would leave it."""
    found = nearest(space, k=k - 1)
    # muon takes a stored zero for no neighbour.
    distances = csr_matrix(neighbor_matrix(found.indices, np.maximum(found.distances, 1e-12), len(space)))
    record = {"distances_key": "distances", "params": {"n_neighbors": k, "use_rep": "space"}}
    return AnnData(obsm={"space": space}, obsp={"distances": distances}, uns={"neighbors": record})
