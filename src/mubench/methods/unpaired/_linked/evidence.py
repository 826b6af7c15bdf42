"""Test an alignment on links that it has not seen."""

from typing import NamedTuple

import numpy as np

from mubench._math.dense import inverse_root
from mubench._math.sparse import rmatmul
from mubench.methods.unpaired._linked.align import Alignment
from mubench.methods.unpaired._linked.problem import Problem, Weights


class Evidence(NamedTuple):
    """What one half of the genome says of cells that were placed by the other half.

    Attributes
    ----------
    reliability
        The correlation, over cells, between those places and the held-out half's own reading of them.
    z
        By how many standard errors the held-out genes agree with their peaks more than unrelated genes would.
    """

    reliability: float
    z: float


def held_out_evidence(problem: Problem, start: Alignment, weights: Weights) -> Evidence:
    """Place the ATAC cells by each half of the linked features, and test them on the other."""
    scores = []
    for placed, held_out in zip(start.denoised, problem.halves()[::-1], strict=True):
        # Half whitened: with only the largest axis in play, a few marker genes would decide the test.
        covariance = placed.T * weights.atac @ placed
        flattened = placed @ inverse_root(covariance @ inverse_root(covariance))
        feature_loadings = rmatmul(problem.signal, flattened * weights.atac[:, None]) * held_out[:, None]
        by_gene = np.einsum("gk,gk->g", problem.links.T @ feature_loadings, start.gene_loadings)
        scores.append(by_gene.sum() / (np.linalg.norm(by_gene) + 1e-30))
    return Evidence(start.reliability, float(np.mean(scores)))
