"""Test an alignment on links that it has not seen."""

import numpy as np

from mubench._math.dense import inverse_root, unit_rows
from mubench._math.sparse import rmatmul
from mubench.methods._novelty import loneliness
from mubench.methods.unpaired._linked.align import Alignment
from mubench.methods.unpaired._linked.problem import Problem, Weights

_SCORED_AXES = 6
_MOST_CELLS = 1000


def held_out_evidence(problem: Problem, start: Alignment, weights: Weights) -> dict[str, float]:
    """Place the ATAC cells by each half of the linked features, and test them on the other.

    `score` is the correlation over cells between the halves' raw readings, which share no count, averaged over the
    leading axes. `link_z` says by how many standard errors the held-out genes follow their peaks, where unrelated
    genes would not. Neither sees the links' sign, so `direction` says how much farther from the RNA cells the ATAC
    cells would lie if it were the opposite.
    """
    scores = []
    for placed, held_out in zip(start.denoised, problem.halves()[::-1], strict=True):
        # Half whitened: with only the largest axis in play, a few marker genes would decide the test.
        covariance = placed.T * weights.atac @ placed
        flattened = placed @ inverse_root(covariance @ inverse_root(covariance))
        feature_loadings = rmatmul(problem.signal, flattened * weights.atac[:, None]) * held_out[:, None]
        by_gene = np.einsum("gk,gk->g", problem.links.T @ feature_loadings, start.gene_loadings)
        scores.append(by_gene.sum() / (np.linalg.norm(by_gene) + 1e-30))
    # The axes come from the genes alone; chosen on the readings, they would flatter them.
    axes = np.linalg.eigh(start.gene_loadings.T @ start.gene_loadings)[1][:, -_SCORED_AXES:]
    first, second = (unit_rows((reading @ axes).T) for reading in start.readings)
    rna, atac = (side[:: -(-len(side) // _MOST_CELLS)] for side in (start.rna, start.atac))
    return {
        "score": float((first * second).sum(axis=1).mean()),
        "link_z": float(np.mean(scores)),
        "direction": float(np.exp(loneliness(rna, -atac) - loneliness(rna, atac))),
    }
