"""Model one cloud of points as a noisy, distorted copy of another, in unknown proportions."""

from typing import NamedTuple

import numpy as np

from mubench._math.dense import softmax_rows

_MOST_POINTS = 3000
_PULL_TO_DIAGONAL = 0.3
_PRIOR_SHARE = 0.1


class Mixture(NamedTuple):
    """Gaussians with one covariance."""

    means: np.ndarray
    covariance: np.ndarray
    shares: np.ndarray

    def assign(self, points: np.ndarray) -> np.ndarray:
        """Points x components: the chance that each point comes from each."""
        ridge = 1e-6 * np.trace(self.covariance) + 1e-12
        slopes = np.linalg.solve(self.covariance + ridge * np.eye(len(self.covariance)), self.means.T)
        offsets = np.log(self.shares) - (self.means.T * slopes).sum(axis=0) / 2
        logits = points.astype(np.float32, copy=False) @ slopes.astype(np.float32)
        logits += offsets.astype(np.float32)
        return softmax_rows(logits)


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
