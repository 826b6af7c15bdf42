"""Step 6: join the aligned and the refined places into the embedding, for the fitted cells and for any others."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mubench._math.blocks import in_blocks
from mubench._math.dense import unit_rows
from mubench._math.graph import neighbor_matrix
from mubench._math.neighbors import nearest
from mubench._math.sparse import matmul
from mubench.methods._assay import Assay
from mubench.methods._embedding import Embedding
from mubench.methods._placing import Placement
from mubench.methods.unpaired._linked.align import Alignment
from mubench.methods.unpaired._linked.problem import Problem
from mubench.methods.unpaired._linked.refine import Refinement, others_say

_SMOOTHING_NEIGHBORS = 10


@dataclass(frozen=True)
class Fit:
    """What was fitted. `trust` is the weight of the aligned part beside the refined part's 1."""

    rna: Assay
    problem: Problem
    start: Alignment
    refined: Refinement | None
    trust: float = 1

    def embedding(self, details: Mapping[str, Any]) -> Embedding:
        """The fitted cells."""
        if self.refined is not None:
            width = self.refined.rna.shape[1]
            details = {**details, "unrefined_columns": np.array([width, width + self.start.rna.shape[1]])}
        atac = self._finish_atac(self._positions("atac"), None if self.refined is None else self.refined.plan)
        return Embedding(self._finish_rna(self._positions("rna")), atac, details, (self._place_rna, self._place_atac))

    def _place_rna(self) -> Placement:
        genes = self.problem.readouts[0]
        return Placement(
            [genes], matmul(genes.weigh(self.rna), genes.loadings), self._positions("rna"), self._finish_rna
        )

    def _place_atac(self) -> Placement:
        problem, (_, peaks, signal) = self.problem, self.problem.readouts
        signal = signal._replace(loadings=problem.links @ self.start.gene_loadings)
        features = [matmul(problem.peaks, peaks.loadings)]
        if self.refined is not None:
            by_peak, said = others_say(problem, self.refined.votes)
            peaks, features = peaks._replace(loadings=np.hstack([peaks.loadings, by_peak])), [*features, said]
        features.append(matmul(problem.signal, signal.loadings))
        readouts = [peaks, signal]
        if signal.source == peaks.source:
            readouts = [peaks._replace(loadings=np.hstack([peaks.loadings, signal.loadings]))]
        return Placement(
            readouts, np.hstack(features), self._positions("atac"), lambda x: in_blocks(self._finish_atac, x)
        )

    def _positions(self, side: str) -> np.ndarray:
        """The refined places, if any, and then the aligned ones."""
        return np.hstack([getattr(part, side) for part in (self.refined, self.start) if part is not None])

    def _joined(self, positions: np.ndarray) -> np.ndarray:
        if self.refined is None:
            return unit_rows(positions)
        refined, aligned = np.hsplit(positions, [self.refined.rna.shape[1]])
        return np.hstack([unit_rows(refined), self.trust * unit_rows(aligned)])

    def _finish_atac(self, positions: np.ndarray, plan: np.ndarray | None = None) -> np.ndarray:
        if self.refined is not None:
            refined, aligned = np.hsplit(positions, [self.refined.rna.shape[1]])
            positions = np.hstack([self.refined.pulled(refined, plan), aligned])
        return unit_rows(self._joined(positions))

    def _finish_rna(self, positions: np.ndarray) -> np.ndarray:
        """Move each RNA cell halfway to its neighbours, as the ATAC cells' places are denoised already."""
        rna = in_blocks(self._joined, positions)
        neighbors = nearest(rna, k=_SMOOTHING_NEIGHBORS, metric="cosine").indices
        shares = np.broadcast_to(1 / neighbors.shape[1], neighbors.shape)
        return unit_rows(rna + matmul(neighbor_matrix(neighbors, shares, len(rna)), rna))
