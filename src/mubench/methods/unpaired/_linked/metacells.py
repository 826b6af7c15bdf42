"""Summarise the RNA cells by small clusters."""

from typing import NamedTuple

import numpy as np

from mubench._math.cluster import kmeans
from mubench._math.dense import group_sums, unit_rows

_FEWEST_MEMBERS = 4
_MOST_DIMENSIONS = 20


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

    @property
    def shares(self) -> np.ndarray:
        """Each metacell's total weight."""
        return np.bincount(self.members, self.weights)

    def means(self, values: np.ndarray) -> np.ndarray:
        """Each metacell's weighted mean of the cells' values."""
        shares = self.shares
        return group_sums(values * self.weights[:, None], self.members, len(shares)) / shares[:, None]
