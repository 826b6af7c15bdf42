"""The default transfer: transport that is free between cell types and even within them."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, vstack

from mubench._math.blocks import map_blocks, row_blocks, serial_blas
from mubench._math.dense import softmax_rows, vote
from mubench._math.graph import neighbor_matrix
from mubench._math.neighbors import nearest
from mubench._math.transport import sinkhorn
from mubench.methods._confidence import allow_for_noise
from mubench.methods._registry import register
from mubench.methods._settings import check_between, check_whole
from mubench.methods._transferring import Transfer, TransferData

_BACKGROUND = 0.1
_PSEUDO_CELLS = 5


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
    steps: int = 20

    def __post_init__(self) -> None:
        check_whole(self, k=1, steps=0)
        check_between(self, blur=(0, 100), evenness=(0, 1))

    @serial_blas()
    def __call__(self, data: TransferData, rng: np.random.Generator) -> Transfer:
        indices, costs = nearest(data.query, data.reference, k=self.k, metric="cosine")
        epsilon = max(self.blur * float(np.median(costs[:, :30][:, -1] - costs[:, 0])), 1e-6)
        affinity = softmax_rows(np.divide(costs, -epsilon, out=costs))
        scalings = self._column_scalings(indices, affinity, data.labels)

        def votes_of(rows: slice) -> np.ndarray:
            return vote(data.labels[indices[rows]], data.n_classes, affinity[rows] * scalings[indices[rows]])

        votes = _follow_query_shares(np.vstack(map_blocks(votes_of, row_blocks(*indices.shape))), data.labels)
        reference, query = data.reference[:, data.unrefined], data.query[:, data.unrefined]
        return Transfer(allow_for_noise(votes, reference, query, data.labels, rng))

    def _column_scalings(self, indices: np.ndarray, affinity: np.ndarray, labels: np.ndarray) -> np.ndarray:
        # A faint background reaches every reference cell. Without it, one that no query cell lists would take an
        # endless scaling, and leave nothing to the rest of its type.
        everyone = np.ones(len(labels), np.float32)
        kernel = vstack([neighbor_matrix(indices, affinity, len(labels)), csr_array(everyone[None])], format="csr")
        mass = np.append(np.ones(len(indices)), _BACKGROUND * len(indices)).astype(np.float32)
        return sinkhorn(
            kernel, mass, everyone, steps=self.steps, column_exponent=self.evenness, column_groups=labels
        ).columns


def _follow_query_shares(proba: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Votes favour the types that are common in the reference; move that prior halfway to the query's own shares."""
    in_reference = (np.bincount(labels, minlength=proba.shape[1]) + _PSEUDO_CELLS) / len(labels)
    adjusted = proba
    for _ in range(15):
        adjusted = proba * np.sqrt((adjusted.sum(axis=0) + _PSEUDO_CELLS) / len(proba) / in_reference)
        adjusted /= adjusted.sum(axis=1, keepdims=True)
    return adjusted
