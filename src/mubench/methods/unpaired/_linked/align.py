"""Step 2: align the two sets of components in closed form, through the links."""

from dataclasses import dataclass

import numpy as np

from mubench._math.dense import inverse_root, residuals
from mubench._math.sparse import matmul
from mubench.methods.unpaired._linked.problem import Problem, Weights

_FLATTENING = 0.1  # axes are weighed by this power of their linked variance
_PAIRS_WORTH_THE_LINKS = 300


@dataclass(frozen=True)
class Alignment:
    """The start of the embedding, and what went into it.

    Attributes
    ----------
    rna, atac
        Both modalities in the joint space.
    rna_components
        The RNA's components, centred and whitened under the weights.
    gene_loadings
        Linked genes x RNA components.
    readings
        2 x ATAC cells x RNA components: each cell's RNA position as read off each half of its linked features.
    denoised
        The same, with the noise of single cells taken out.
    reliability
        The correlation of one half's denoised reading with the other half's raw one.
    """

    rna: np.ndarray
    atac: np.ndarray
    rna_components: np.ndarray
    gene_loadings: np.ndarray
    readings: np.ndarray
    denoised: np.ndarray
    reliability: float


def align(problem: Problem, weights: Weights) -> Alignment:
    """Read each ATAC cell's RNA position off its linked features, denoise it, and give it the RNA's spread."""
    rna, atac = _rewhiten(problem.rna, weights.rna), _rewhiten(problem.atac, weights.atac)
    gene_loadings = problem.gene_loadings(rna, weights.rna)
    feature_loadings = problem.links @ gene_loadings
    both = matmul(problem.signal, np.hstack([feature_loadings * half[:, None] for half in problem.halves()]))
    readings = np.stack(np.hsplit(problem.clean(both, weights.atac), 2))
    denoised, reliability = _denoise(readings, atac, weights.atac)
    position = denoised.sum(axis=0)
    if problem.anchors is not None:
        position = _with_pairs(position, rna, atac, problem, weights)
    variances, axes = np.linalg.eigh(position.T * weights.atac @ position)
    variances, axes = np.maximum(variances[::-1], 1e-10 * variances[-1] + 1e-30), axes[:, ::-1]
    emphasis = (variances / variances[0]) ** _FLATTENING
    joint = rna @ axes * emphasis, position @ axes * (emphasis / np.sqrt(variances))
    return Alignment(*joint, rna, gene_loadings, readings, denoised, reliability)


def _rewhiten(components: np.ndarray, weights: np.ndarray) -> np.ndarray:
    centred = components - weights @ components
    return centred @ (inverse_root(centred.T * weights @ centred) * components.std(axis=0))


def _denoise(readings: np.ndarray, atac: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Blend what the ATAC components explain of a reading with what they do not, as best predicts the other half.

    In deep data the components hold all the signal. In very sparse data they hold none, and the raw reading wins.
    """
    explained = atac @ (atac.T * weights @ readings)
    unexplained = np.stack(np.hsplit(residuals(np.hstack(list(readings)), atac, weights), 2))
    root = np.sqrt(weights)[:, None]
    parts = np.stack([(explained * root).ravel(), (unexplained * root).ravel()])
    other_half = (readings[::-1] * root).ravel()
    shares = np.maximum(np.linalg.lstsq(parts @ parts.T, parts @ other_half)[0], [1e-3, 0])
    blend = shares @ parts
    reliability = blend @ other_half / max(float(np.linalg.norm(blend) * np.linalg.norm(other_half)), 1e-30)
    return shares[0] * explained + shares[1] * unexplained, float(reliability)


def _with_pairs(
    position: np.ndarray, rna: np.ndarray, atac: np.ndarray, problem: Problem, weights: Weights
) -> np.ndarray:
    """Average the links' answer with a regression on the known pairs, which counts for more the more there are."""
    assert problem.anchors is not None
    rna_rows, atac_rows = problem.anchors
    covariance = position.T * weights.atac @ position
    spread = covariance @ inverse_root(covariance)
    # Only what the links get wrong is regressed, so that the noise of few pairs does not touch what they get right.
    known = atac[atac_rows]
    error = rna[rna_rows] @ spread - position[atac_rows]
    penalty = _PAIRS_WORTH_THE_LINKS * np.eye(known.shape[1])
    return position + atac @ np.linalg.solve(known.T @ known + penalty, known.T @ error)
