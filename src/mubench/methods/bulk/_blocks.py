"""Forms of one omic's matrix that several factor methods start from."""

from typing import NamedTuple

import numpy as np


class RowSpace(NamedTuple):
    """A matrix as `scores`, which have the same products between samples and no more columns than rows."""

    scores: np.ndarray
    original: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> "RowSpace":
        """Reduce a matrix, without loss, if it is wide."""
        if x.shape[1] <= len(x):
            return cls(x.astype(np.float64), x)
        values, vectors = np.linalg.eigh((x @ x.T).astype(np.float64))
        kept = values > 1e-7 * values[-1]
        return cls(vectors[:, kept] * np.sqrt(values[kept]), x)

    def to_features(self, directions: np.ndarray) -> np.ndarray:
        """Directions among the scores' columns, as directions among the features."""
        if self.original.shape[1] <= len(self.original):
            return directions
        weights = (self.scores / np.sum(self.scores**2, axis=0)) @ directions
        return self.original.T @ weights.astype(np.float32)


def non_negative(x: np.ndarray) -> np.ndarray:
    """Shift a matrix until nothing is negative, and scale its largest value to 1."""
    shifted = x - min(x.min(), 0)
    return shifted / shifted.max()


def unit(x: np.ndarray) -> np.ndarray:
    """Scale a vector or a matrix to a sum of squares of 1; zeros stay."""
    return x / (float(np.sqrt(np.sum(x * x, dtype=np.float64))) or 1)
