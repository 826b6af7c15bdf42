"""Model one cloud of points as a noisy, distorted copy of another, in unknown proportions."""

from typing import NamedTuple

import numpy as np

from mubench._math.dense import inverse_root, softmax_rows

_MOST_POINTS = 3000
_PULL_TO_DIAGONAL = 0.3
_PRIOR_SHARE = 0.1
_DEGREES_OF_FREEDOM = 4


class Mixture(NamedTuple):
    """Gaussians with one covariance."""

    means: np.ndarray
    covariance: np.ndarray
    shares: np.ndarray

    def assign(self, points: np.ndarray) -> np.ndarray:
        """Points x components: the chance that each point comes from each."""
        return softmax_rows(np.log(self.shares).astype(np.float32) - self._distances(points) / 2)

    def assign_cautiously(self, points: np.ndarray, tempering: float) -> np.ndarray:
        """The same under Student's t, so that a point far from every component is sure of none, and tempered."""
        power = (_DEGREES_OF_FREEDOM + points.shape[1]) / 2 / tempering
        distances = np.log(_DEGREES_OF_FREEDOM + np.maximum(self._distances(points), 0))
        return softmax_rows(np.log(self.shares).astype(np.float32) - power * distances)

    def _distances(self, points: np.ndarray) -> np.ndarray:
        """Squared Mahalanobis distances."""
        ridge = 1e-4 * np.trace(self.covariance) / len(self.covariance) + 1e-12
        whitener = inverse_root(self.covariance + ridge * np.eye(len(self.covariance))).astype(np.float32)
        points, means = points.astype(np.float32, copy=False) @ whitener, self.means.astype(np.float32) @ whitener
        distances = points @ (-2 * means.T)
        distances += (means**2).sum(axis=1)
        distances += np.einsum("ij,ij->i", points, points)[:, None]
        return distances


def fit_noisy_copy(
    points: np.ndarray, centres: np.ndarray, prior_shares: np.ndarray, rng: np.random.Generator, *, steps: int = 30
) -> Mixture:
    """Fit, by EM, Gaussians around a linear image of `centres`, with free shares.

    The map has a free offset, and is held close to a gain per axis: with any more freedom, components swap places.
    """
    if len(points) > _MOST_POINTS:
        points = points[rng.choice(len(points), _MOST_POINTS, replace=False)]
    mean, second_moment = points.mean(axis=0), points.T @ points / len(points)
    covariance = (second_moment - np.outer(mean, mean)) / 2
    mixture = Mixture(0.8 * centres, covariance, np.full(len(centres), 1 / len(centres)))
    points = points.astype(np.float32)
    for _ in range(steps):
        assignment = mixture.assign(points)
        shares, sums = assignment.mean(axis=0, dtype=np.float64), assignment.T @ points / len(points)
        centred = centres - shares @ centres
        spread, cross = centred.T * shares @ centred, centred.T @ sums
        gains = np.diag(np.diag(cross) / (np.diag(spread) + 1e-12))
        pull = _PULL_TO_DIAGONAL * np.diag(spread).max() + 1e-12
        means = mean + centred @ np.linalg.solve(spread + pull * np.eye(len(spread)), cross + pull * gains)
        covariance = second_moment - means.T @ sums - sums.T @ means + means.T * shares @ means
        mixture = Mixture(means, covariance, (1 - _PRIOR_SHARE) * shares + _PRIOR_SHARE * prior_shares)
    return mixture
