"""Bridge integration."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from mubench._math.dense import unit_rows
from mubench._math.graph import neighbor_matrix
from mubench._math.harmony import harmonise
from mubench._math.neighbors import nearest
from mubench._math.sparse import with_data
from mubench._math.spectral import graph_eigenvectors
from mubench.methods._embedding import Embedding
from mubench.methods._mosaic import MosaicData
from mubench.methods._registry import register
from mubench.methods._settings import check_whole
from mubench.methods.unpaired._reductions import atac_lsi, rna_pca


@register(
    "mosaic",
    "bridge",
    needs=["pairs"],
    use_when="There are hundreds of paired cells that cover every type, and no gene annotation.",
    departs="Each modality is reduced whole, without supervision, and Harmony in place of anchors merges its paired "
    "and unpaired cells. Dimensions shrink with few pairs. The final anchors are left to the transfer `anchors`.",
    citation="Hao et al. 2024, doi:10.1038/s41587-023-01767-y",
)
@dataclass(frozen=True, kw_only=True)
class Bridge:
    """Write every profile as a combination of the paired cells, and map that onto the eigenvectors of their graph.

    Attributes
    ----------
    n_comps
        The eigenvectors.
    n_pcs, n_lsi
        The components of RNA and of ATAC.
    k
        The neighbours in the paired cells' graph, counting the cell itself.
    """

    n_comps: int = 50
    n_pcs: int = 50
    n_lsi: int = 30
    k: int = 20

    def __post_init__(self) -> None:
        check_whole(self, n_comps=2, n_pcs=2, n_lsi=2, k=2)

    def __call__(self, data: MosaicData, rng: np.random.Generator) -> Embedding:
        rna, atac = data.profiles.rna, data.profiles.atac
        most = max(len(data.pairs) // 4, 2)  # with as many dimensions as pairs, the combinations fit noise
        reduced = rna_pca(rna, min(self.n_pcs, most), rng), atac_lsi(atac, min(self.n_lsi, most), rng)
        spaces = [
            harmonise(x, [assay.batches, paired.astype(int)], rng)
            for x, assay, paired in zip(reduced, (rna, atac), data.is_paired(), strict=True)
        ]
        graph = _jaccard_graph(spaces[0][data.pairs[:, 0]], min(self.k, most))
        vectors = graph_eigenvectors(graph, min(self.n_comps, most), rng)[0]
        first, second = (
            unit_rows(x @ np.linalg.lstsq(x[bridge], vectors)[0])
            for x, bridge in zip(spaces, data.pairs.T, strict=True)
        )
        return Embedding(first, second)


def _jaccard_graph(x: np.ndarray, k: int) -> csr_array:
    """How much each two cells' neighbourhoods overlap."""
    neighborhoods = np.column_stack([np.arange(len(x), dtype=np.int32), nearest(x, k=k - 1).indices])
    members = neighbor_matrix(neighborhoods, np.ones(neighborhoods.shape), len(x))
    shared = csr_array(members @ members.T)
    return with_data(shared, shared.data / (2 * k - shared.data))
