"""Labels by joint clustering."""

from dataclasses import dataclass

import numpy as np

from mubench._log import logger
from mubench._math.cluster import leiden_of_cells
from mubench._math.dense import group_sums, vote
from mubench._math.neighbors import Metric, check_metric, nearest
from mubench.methods._registry import register
from mubench.methods._settings import check_between, check_whole
from mubench.methods._transferring import Transfer, TransferData


@register(
    "transfer",
    "leiden",
    use_when="To label whole clusters. It needs well-mixed modalities, and merges types that share a cluster.",
    departs="Clusters are named by their reference cells. A wide embedding is not reduced to 50 components first. Of "
    "more than 100,000 cells that many are clustered, and the others join their neighbours.",
    citation="Traag et al. 2019, doi:10.1038/s41598-019-41695-z",
)
@dataclass(frozen=True, kw_only=True)
class Leiden:
    """Cluster both modalities together; a query cell gets the shares of the labels in its cluster.

    Attributes
    ----------
    resolution
        A higher one gives more clusters.
    n_neighbors
        The size of a cell's neighbourhood, itself included.
    metric
        `"cosine"` or `"euclidean"`.
    """

    resolution: float = 1
    n_neighbors: int = 20
    metric: Metric = "cosine"

    def __post_init__(self) -> None:
        check_whole(self, n_neighbors=2)
        check_between(self, resolution=(0, 1e6))
        check_metric(self.metric)

    def clusters(self, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Each cell's cluster, numbered from the largest."""
        return leiden_of_cells(cells, self.n_neighbors - 1, self.resolution, rng, self.metric)

    def __call__(self, data: TransferData, rng: np.random.Generator) -> Transfer:
        clusters = self.clusters(np.vstack([data.reference, data.query]), rng)
        of_reference, of_query = np.split(clusters, [len(data.reference)])
        votes = np.zeros((clusters.max() + 1, data.n_classes))
        np.add.at(votes, (of_reference, data.labels), 1)
        if (alone := ~np.isin(of_query, of_reference)).any():
            logger.info("%d cells are in clusters without reference cells; the nearest ones name those", alone.sum())
            voters = nearest(data.query[alone], data.reference, k=5, metric=self.metric).indices
            votes += group_sums(vote(data.labels[voters], data.n_classes), of_query[alone], len(votes))
        return Transfer((votes / votes.sum(axis=1, keepdims=True))[of_query])
