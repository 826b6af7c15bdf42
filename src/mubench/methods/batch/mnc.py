"""Mutual nearest centroids."""

from dataclasses import dataclass

import numpy as np

from mubench._math.cluster import kmeans
from mubench._math.dense import group_sums
from mubench._math.merging import mutual, smooth_shifts
from mubench._math.neighbors import nearest
from mubench.methods._cell_embedding import CellData, CellEmbedding
from mubench.methods._registry import register
from mubench.methods._settings import check_between, check_whole


@register(
    "batch",
    "mnc",
    use_when="ATAC, and very many cells: the quickest.",
    departs="Centres match among their 3 nearest, not 5, which pulled in cells of types that a batch lacks. "
    "One k-means start in place of ten. Batches join from the largest to the smallest. RNA and protein start "
    "from PCA, on whose scale a cell follows its nearest matched centre.",
    citation="Zhang et al. 2024, doi:10.1038/s41592-023-02139-9",
)
@dataclass(frozen=True, kw_only=True)
class MNC:
    """A spectral embedding of peaks, or PCA, in which batches move together along matched k-means centres.

    Attributes
    ----------
    n_comps
        The number of dimensions.
    n_clusters
        The centres on each side.
    k
        Two centres match if each is among the other's this many nearest.
    bandwidth
        The distance over which a matched centre's pull falls by a factor e.
    n_iter
        Passes over the batches.
    """

    n_comps: int = 30
    n_clusters: int = 40
    k: int = 3
    bandwidth: float = 0.005
    n_iter: int = 1

    def __post_init__(self) -> None:
        check_whole(self, n_comps=2, n_clusters=1, k=1, n_iter=1)
        check_between(self, bandwidth=(1e-12, np.inf))

    def __call__(self, data: CellData, rng: np.random.Generator) -> CellEmbedding:
        assay = data.only.assay
        if data.only.kind == "atac" and assay.reduced is None and assay.scale != "signed":
            start = data.only.spectral(self.n_comps, rng)[0]
        else:
            start = data.only.reduced(self.n_comps, rng)
        return CellEmbedding(self.correct(start, data.members(), rng))

    def correct(self, x: np.ndarray, members: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """Merge the batches, given as lists of rows, one at a time into a growing pool."""
        x = x.astype(np.float32)
        for _ in range(self.n_iter):
            pool = members[0]
            for batch in members[1:]:
                ours, theirs = self._centres(x[pool], rng), self._centres(x[batch], rng)
                a, b = mutual(nearest(ours, theirs, k=self.k).indices, nearest(theirs, ours, k=self.k).indices)
                gaps, share = theirs[b] - ours[a], len(batch) / (len(pool) + len(batch))
                x[pool] += share * smooth_shifts(x[pool], ours, a, gaps, self.bandwidth, squared=False)
                x[batch] -= (1 - share) * smooth_shifts(x[batch], theirs, b, gaps, self.bandwidth, squared=False)
                pool = np.concatenate([pool, batch])
        return x

    def _centres(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        clusters = kmeans(x, self.n_clusters, rng)
        return group_sums(x, clusters, clusters.max() + 1) / np.bincount(clusters)[:, None]
