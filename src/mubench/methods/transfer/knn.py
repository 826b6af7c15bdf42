"""A vote of the nearest reference cells."""

from dataclasses import dataclass

import numpy as np

from mubench._math.dense import vote
from mubench._math.neighbors import Metric, nearest
from mubench.methods._registry import register
from mubench.methods._settings import check_whole
from mubench.methods._transferring import Transfer, TransferData


@register(
    "transfer",
    "knn",
    use_when="The plainest baseline. It assumes nothing about proportions.",
    citation="Naqing, Yuan and Duren 2026, doi:10.1186/s13059-026-04071-5",
)
@dataclass(frozen=True, kw_only=True)
class KNN:
    """An unweighted vote of the nearest reference cells; a tie goes to the first label in sort order.

    Attributes
    ----------
    k
        The number of voters.
    metric
        `"euclidean"` or `"cosine"`.
    """

    k: int = 5
    metric: Metric = "euclidean"

    def __post_init__(self) -> None:
        check_whole(self, k=1)
        if self.metric not in ("euclidean", "cosine"):
            raise ValueError(f"`metric` must be 'euclidean' or 'cosine', not {self.metric!r}.")

    def __call__(self, data: TransferData, rng: np.random.Generator) -> Transfer:
        voters = nearest(data.query, data.reference, k=self.k, metric=self.metric).indices
        return Transfer(vote(data.labels[voters], data.n_classes))
