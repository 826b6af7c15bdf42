"""Summarise the RNA cells by small clusters."""

from typing import NamedTuple

import numpy as np

from mubench._math.cluster import kmeans
from mubench._math.dense import group_sums, unit_rows

_FEWEST_MEMBERS = 4
_MOST_DIMENSIONS = 20
_LARGE = 50  # cells a metacell
_OUTLYING_SHARE = 0.03


class Metacells(NamedTuple):
    """Each cell's metacell, and the cells' weights."""

    members: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, coordinates: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator) -> "Metacells":
        """About `count` clusters by direction; fewer if there are few cells."""
        directions = unit_rows(coordinates[:, :_MOST_DIMENSIONS]).astype(np.float32)
        count = max(min(count, len(directions) // _FEWEST_MEMBERS), 2)
        return cls(kmeans(directions, count, rng, max_iter=10, spread=count < 100), weights)

    def with_outliers_apart(self, coordinates: np.ndarray, rng: np.random.Generator) -> "Metacells":
        """More metacells, of the cells that these fit worst: large ones swallow a rare type."""
        n_metacells = self.members.max() + 1
        if len(self.members) < _LARGE * n_metacells:
            return self
        directions = unit_rows(coordinates).astype(np.float32)
        fit = np.einsum("ij,ij->i", directions, unit_rows(self.means(directions))[self.members])
        worst = np.argsort(fit)[: int(_OUTLYING_SHARE * len(fit))]
        members = self.members.copy()
        members[worst] = n_metacells + kmeans(directions[worst], max(n_metacells // 4, 1), rng)
        return self._replace(members=np.unique(members, return_inverse=True)[1])

    @property
    def shares(self) -> np.ndarray:
        """Each metacell's total weight."""
        return np.bincount(self.members, self.weights)

    def means(self, values: np.ndarray) -> np.ndarray:
        """Each metacell's weighted mean of the cells' values."""
        shares = self.shares
        return group_sums(values * self.weights[:, None], self.members, len(shares)) / shares[:, None]
