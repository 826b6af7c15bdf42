"""Small operations on dense cells x dimensions arrays."""

import numpy as np
from scipy.sparse import csr_array


def unit_rows(x: np.ndarray) -> np.ndarray:
    """Scale rows to length 1; a zero row stays zero."""
    length = np.sqrt(np.einsum("ij,ij->i", x, x))[:, None]
    return x / np.where(length > 0, length, 1)


def softmax_rows(logits: np.ndarray) -> np.ndarray:
    """Turn each row of logits into probabilities, in place."""
    logits -= logits.max(axis=1, keepdims=True)
    np.maximum(logits, -60, out=logits)  # subnormal floats would slow every later product
    np.exp(logits, out=logits)
    logits /= logits.sum(axis=1, keepdims=True)
    return logits


def inverse_root(covariance: np.ndarray) -> np.ndarray:
    """The symmetric matrix that whitens a covariance; directions without variance are dropped."""
    values, vectors = np.linalg.eigh(np.asarray(covariance, np.float64))
    kept = values > max(1e-7 * values[-1], 1e-30)
    return (vectors[:, kept] / np.sqrt(values[kept])) @ vectors[:, kept].T


def residuals(x: np.ndarray, design: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """What least squares on the columns of `design`, under optional row weights, leaves of `x`."""
    weighted = design.T if weights is None else design.T * weights
    return x - design @ np.linalg.lstsq(weighted @ design, weighted @ x, rcond=1e-10)[0]


def group_sums(x: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Sum the rows of `x`, dense or sparse, within each group."""
    members = csr_array((np.ones(len(groups), np.float32), (groups, np.arange(len(groups)))), (n_groups, len(groups)))
    return members @ x


def vote(classes: np.ndarray, n_classes: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Each row's shares of the classes that its voters hold, as a rows x classes array."""
    slots = classes + n_classes * np.arange(len(classes))[:, None]
    mass = np.bincount(slots.ravel(), None if weights is None else weights.ravel(), len(classes) * n_classes)
    mass = mass.reshape(len(classes), n_classes)
    return mass / np.maximum(mass.sum(axis=1, keepdims=True), 1e-300)
