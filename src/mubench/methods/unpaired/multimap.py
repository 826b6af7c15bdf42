"""MultiMAP: one UMAP of neighbour graphs within and across modalities."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import block_array, csr_array

from mubench._math.graph import fuzzy_union, memberships, neighbor_matrix
from mubench._math.layout import layout, principal_start
from mubench._math.neighbors import nearest
from mubench.methods._embedding import Embedding, UnpairedData
from mubench.methods._registry import register
from mubench.methods._settings import check_between, check_whole
from mubench.methods.unpaired._batches import all_without_batches
from mubench.methods.unpaired._reductions import atac_lsi, rna_pca, stacked_pca, variable_shared_genes


@register(
    "unpaired",
    "multimap",
    needs=["activity"],
    use_when="You want a picture straight away. Its two dimensions keep neighbourhoods, not distances.",
    departs="It starts from the shared PCA, not from each modality's spectral layout. The result is centred, and gets "
    "a constant last column, so that cosine distances follow those within the layout.",
    citation="Jain et al. 2021, doi:10.1186/s13059-021-02565-y",
)
@dataclass(frozen=True, kw_only=True)
class MultiMAP:
    """Lay out a graph whose distances are calibrated apart for each pair of modalities.

    Neighbours within a modality come from its own PCA or LSI, and those across from a joint PCA of expression and
    activity.

    Attributes
    ----------
    n_comps
        The layout's dimensions. The embedding has a constant one after them.
    n_neighbors
        A cell's neighbours, shared out between the modalities by their sizes.
    n_genes, n_reduced
        The variable genes, and the dimensions of the spaces in which neighbours are found.
    rna_strength, atac_strength
        From 0 to 1: how much a modality follows its own neighbours rather than those in the other.
    n_epochs
        By default 500, or 200 above 10,000 cells.
    """

    n_comps: int = 2
    n_neighbors: int = 30
    n_genes: int = 2000
    n_reduced: int = 50
    rna_strength: float = 0.8
    atac_strength: float = 0.2
    n_epochs: int | None = None

    def __post_init__(self) -> None:
        check_whole(self, n_comps=1, n_neighbors=8, n_genes=1, n_reduced=2)
        check_between(self, rna_strength=(0, 1), atac_strength=(0, 1))
        if self.n_epochs is not None:
            check_whole(self, n_epochs=1)

    def __call__(self, data: UnpairedData, rng: np.random.Generator) -> Embedding:
        n_rna = data.rna.n_cells
        joint = stacked_pca(*variable_shared_genes(data, self.n_genes), data.sign, self.n_reduced, rng)
        own = (
            rna_pca(data.rna, self.n_reduced, rng, n_genes=self.n_genes),
            atac_lsi(data.atac, self.n_reduced - 1, rng, variant="binary"),
        )
        shared, own = all_without_batches(data, (joint[:n_rna], joint[n_rna:]), [own], rng)
        graph = self._graph(own, shared)
        positions = layout(
            graph,
            principal_start(np.vstack(shared), self.n_comps, rng),
            rng,
            min_dist=7.5 / self.n_neighbors,
            n_epochs=self.n_epochs,
            mobility=self._mobility(graph, n_rna),
        )
        positions = _lifted(positions)
        return Embedding(positions[:n_rna], positions[n_rna:])

    def _graph(self, own: tuple[np.ndarray, np.ndarray], shared: tuple[np.ndarray, np.ndarray]) -> csr_array:
        n_cells = len(own[0]) + len(own[1])

        def edges(source: int, target: int) -> csr_array:
            k = max(2, round(self.n_neighbors * len(own[target]) / n_cells))
            total = np.log2(self.n_neighbors) * k / self.n_neighbors
            # The total leaves out each list's first entry: the cell itself, or its nearest in the other modality.
            if source == target:
                found = nearest(own[source], k=k - 1)
            else:
                found, total = nearest(shared[source], shared[target], k=k), total + 1
            return neighbor_matrix(found.indices, memberships(found.distances, total), len(own[target]))

        return fuzzy_union(block_array([[edges(a, b) for b in (0, 1)] for a in (0, 1)], format="csr"))

    def _mobility(self, graph: csr_array, n_rna: int) -> np.ndarray:
        """How far each edge moves its cell, by the modalities at its ends."""
        n_cells = graph.shape[0]
        pulls = np.array([[self.rna_strength, 1 - self.rna_strength], [1 - self.atac_strength, self.atac_strength]])
        pulls = pulls * n_cells / (pulls @ [n_rna, n_cells - n_rna])[:, None]
        modality = (np.arange(n_cells) >= n_rna).astype(np.int8)
        return pulls[np.repeat(modality, np.diff(graph.indptr)), modality[graph.indices]]


def _lifted(positions: np.ndarray) -> np.ndarray:
    """The layout as seen from above its centre. Within its own plane, cosines confuse all cells along one ray."""
    centred = positions - positions.mean(axis=0)
    height = np.sqrt(np.square(centred).sum(axis=1).mean())
    return np.column_stack([centred, np.full(len(centred), height)])
