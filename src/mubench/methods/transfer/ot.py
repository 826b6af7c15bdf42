"""The default transfer: transport that is free between cell types and even within them."""

from dataclasses import dataclass

import numpy as np

from mubench._math.dense import softmax_rows, vote
from mubench._math.graph import neighbor_matrix
from mubench._math.neighbors import nearest
from mubench._math.transport import sinkhorn
from mubench.methods._registry import register
from mubench.methods._transferring import Transfer, TransferData


@register(
    "transfer",
    "ot",
    use_when="The default. It evens out hub cells, and leaves the proportions of types free.",
    citation="mubench",
)
@dataclass(frozen=True, kw_only=True)
class OT:
    """Entropic transport on cosine cost, from each query cell to its nearest reference cells.

    Attributes
    ----------
    k
        The reference cells that each query cell may send mass to.
    blur
        The kernel's width, as a share of the median gap between a query cell's nearest and 30th reference cell.
    evenness
        How strongly mass is evened out within a type, from 0 (not at all) to 1 (fully).
    steps
        Sinkhorn steps.
    """

    k: int = 100
    blur: float = 0.5
    evenness: float = 0.5
    steps: int = 40

    def __call__(self, data: TransferData, rng: np.random.Generator) -> Transfer:
        indices, costs = nearest(data.query, data.reference, k=self.k, metric="cosine")
        epsilon = max(self.blur * float(np.median(costs[:, :30][:, -1] - costs[:, 0])), 1e-6)
        affinity = softmax_rows(-costs / epsilon)
        scaling = sinkhorn(
            neighbor_matrix(indices, affinity, len(data.reference)),
            np.ones(len(data.query), np.float32),
            np.ones(len(data.reference), np.float32),
            steps=self.steps,
            column_exponent=self.evenness,
            column_groups=data.labels,
        )
        return Transfer(vote(data.labels[indices], data.n_classes, affinity * scaling.columns[indices]))
