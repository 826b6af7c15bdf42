"""Step 5: let the RNA cells denoise the ATAC cells, which teaches the model what every peak means, linked or not."""

from typing import NamedTuple

import numpy as np

from mubench._log import progress
from mubench._math.dense import inverse_root, residuals, softmax_rows, unit_rows
from mubench._math.sparse import matmul, rmatmul, row_sums
from mubench.methods.unpaired._linked.align import Alignment
from mubench.methods.unpaired._linked.metacells import Metacells
from mubench.methods.unpaired._linked.problem import Problem, Weights

_FIRST_BLUR = 0.07  # in cosine distance
_SHARPENING = 1.2
_LARGEST_CORRELATION = 0.98
_CORRELATION_POWER = 0.75
_AGREEMENT_POWER = 0.3
_DEPTH_POWER = 0.4


class _Canonical(NamedTuple):
    """Canonical correlation between the RNA components and features of the ATAC cells."""

    origin: np.ndarray
    rna_axes: np.ndarray
    atac: np.ndarray
    correlations: np.ndarray

    def project(self, rna: np.ndarray) -> np.ndarray:
        return (rna - self.origin) @ self.rna_axes

    def log_likelihood(self, centres: np.ndarray) -> np.ndarray:
        expected, precision = self.project(centres) * self.correlations, _SHARPENING / (1 - self.correlations**2)
        logits = (self.atac * precision).astype(np.float32) @ expected.T.astype(np.float32)
        logits -= (expected**2 @ precision / 2).astype(np.float32)
        return logits


class Refinement(NamedTuple):
    """The model that the rounds end with.

    Attributes
    ----------
    rna, atac
        The cells' places. Those of ATAC cells are not yet pulled towards the metacells.
    plan
        ATAC cells x metacells: the last transport.
    votes
        What each ATAC cell told the others through its peaks.
    canonical, centres, log_shares, emphasis
        The last fit, the metacells' RNA components and sizes, and each axis's weight.
    """

    rna: np.ndarray
    atac: np.ndarray
    plan: np.ndarray
    votes: np.ndarray
    canonical: _Canonical
    centres: np.ndarray
    log_shares: np.ndarray
    emphasis: np.ndarray

    def pulled(self, atac: np.ndarray, plan: np.ndarray | None = None) -> np.ndarray:
        """ATAC cells moved a third of the way to where `plan`, or else the model, transports them."""
        if plan is None:
            plan = softmax_rows(self.canonical._replace(atac=atac).log_likelihood(self.centres) + self.log_shares)
        transported = plan @ self.canonical.project(self.centres).astype(np.float32)
        return (transported + 2 * atac * self.canonical.correlations) / 3 * self.emphasis


def refine(
    problem: Problem, start: Alignment, weights: Weights, rng: np.random.Generator, *, n_metacells: int, rounds: int
) -> Refinement:
    """Alternate between transporting ATAC cells to RNA metacells and learning to predict where they went."""
    rna, mass = start.rna_components, weights.atac
    metacells = Metacells.of(start.rna, weights.rna, n_metacells, rng).with_outliers_apart(start.rna, rng)
    centres, log_shares = metacells.means(rna), np.log(metacells.shares).astype(np.float32)
    scatter = rna - centres[metacells.members]
    within = scatter.T * weights.rna @ scatter
    reading = start.readings.sum(axis=0)
    fixed_features = np.column_stack([reading, problem.depth[:, 1] - mass @ problem.depth[:, 1]])

    def transport(logits: np.ndarray) -> np.ndarray:
        logits += log_shares
        plan = softmax_rows(logits)
        if problem.anchors is not None:
            plan[problem.anchors.atac] = 0
            plan[problem.anchors.atac, metacells.members[problem.anchors.rna]] = 1
        return plan

    directions = unit_rows(metacells.means(start.rna)) / _FIRST_BLUR
    plan = transport(unit_rows(start.atac).astype(np.float32) @ directions.T.astype(np.float32))
    for _ in progress(range(rounds), "refining"):
        expected = plan @ centres.astype(np.float32)
        expected = expected - mass @ expected
        votes = _votes(problem, expected, mass)
        features = np.hstack([fixed_features, problem.clean(others_say(problem, votes)[1], mass)])
        shares = mass.astype(np.float32) @ plan
        canonical = _correlate(expected, features, mass, centres, shares, within)
        plan = transport(canonical.log_likelihood(centres))

    # Transport alone cannot orient an axis that runs within a type; count an axis as far as the links bear it out.
    agreement = np.abs(mass @ (canonical.atac * (reading @ canonical.rna_axes)))
    emphasis = canonical.correlations**_CORRELATION_POWER * (agreement / (agreement.max() + 1e-30)) ** _AGREEMENT_POWER
    places = canonical.project(rna) * emphasis, canonical.atac
    return Refinement(*places, plan, votes, canonical, centres, log_shares, emphasis)


def others_say(problem: Problem, votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each peak's votes, and where the *other* cells that share a cell's peaks went.

    With its own vote left in, each cell would confirm itself.
    """
    by_peak = rmatmul(problem.peaks, votes)
    return by_peak, matmul(problem.peaks, by_peak) - row_sums(problem.peaks, 2)[:, None] * votes


def _votes(problem: Problem, expected: np.ndarray, mass: np.ndarray) -> np.ndarray:
    say = mass * np.exp(_DEPTH_POWER * problem.depth[:, 1])  # rows have length 1, but deep cells know more
    return residuals(expected, problem.depth, say) * (say / say.mean())[:, None]


def _correlate(
    expected: np.ndarray,
    features: np.ndarray,
    mass: np.ndarray,
    centres: np.ndarray,
    shares: np.ndarray,
    within: np.ndarray,
) -> _Canonical:
    covariance = features.T * mass @ features
    units = 1 / (np.sqrt(np.diag(covariance)) + 1e-12)
    atac_whitener = units[:, None] * inverse_root(covariance * np.outer(units, units))
    origin = shares @ centres
    rna_whitener = inverse_root((centres - origin).T * shares @ (centres - origin) + within / 2)
    u, correlations, vt = np.linalg.svd(rna_whitener @ (expected.T * mass @ features) @ atac_whitener, False)
    atac = features @ (atac_whitener @ vt.T)
    return _Canonical(origin, rna_whitener @ u, atac, np.minimum(correlations, _LARGEST_CORRELATION))
