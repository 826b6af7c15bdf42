"""Undo Harmony for batches with unusual mixtures of types, as it merges their types with others."""

from dataclasses import replace

import numpy as np

from mubench._math.dense import residuals
from mubench._math.graph import neighbor_matrix
from mubench._math.neighbors import nearest
from mubench._math.sparse import matmul
from mubench.methods._embedding import UnpairedData
from mubench.methods.unpaired._batches import in_typical_batches, shifted
from mubench.methods.unpaired._linked.align import Alignment, align
from mubench.methods.unpaired._linked.problem import Problem

_ROUNDS = 3
_NEIGHBORS = 15


def spare_unusual_batches(
    data: UnpairedData, problem: Problem, start: Alignment, rng: np.random.Generator
) -> tuple[Problem, Alignment]:
    """Shift such a batch as a whole instead, by as much as it differs from cells with the same partners."""
    if data.rna.batches is None and data.atac.batches is None:
        return problem, start
    typical = in_typical_batches(data, (start.rna, start.atac), rng)
    if all(cells.all() for cells in typical):
        return problem, start
    for _ in range(_ROUNDS):
        joint, components = shifted(data, (start.rna, start.atac), rng), []
        for side, (assay, reduction) in enumerate(zip((data.rna, data.atac), problem.reductions, strict=True)):
            if assay.batches is not None and not typical[side].all():
                partners = nearest(joint[side], joint[1 - side], k=_NEIGHBORS, metric="cosine").indices
                kinds = matmul(
                    neighbor_matrix(partners, np.ones(partners.shape), len(joint[1 - side])), joint[1 - side]
                )
                groups = np.where(typical[side], 0, assay.batches + 1)
                scores = np.where(typical[side][:, None], reduction.harmonised, reduction.scores)
                reduction = reduction._replace(harmonised=_levelled(scores, groups, kinds))
            components.append(reduction.components())
        problem = replace(problem, rna=components[0][:, : problem.rna.shape[1]], atac=components[1])
        start = align(problem, problem.even_weights())
    return problem, start


def _levelled(scores: np.ndarray, groups: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """The scores without each group's shift, given the cells' `kinds`."""
    members = np.eye(groups.max() + 1)[groups]
    apart = residuals(members, np.column_stack([np.ones(len(kinds)), kinds]))
    return scores - members @ np.linalg.lstsq(apart, scores, rcond=1e-6)[0]
