"""The graphical lasso with a penalty per entry (Friedman, Hastie and Tibshirani 2008)."""

import numba
import numpy as np

_MOST_SWEEPS = 200
_MOST_PASSES = 200


def graphical_lasso(
    covariance: np.ndarray, penalty: np.ndarray, tolerance: float = 1e-4
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise `tr(covariance T) - logdet T + sum(penalty |T|)`, where the diagonal is not penalised.

    Returns the inverse of `T`, and which entries of `T` are not zero. `covariance` must be positive definite, and
    `tolerance` is on the scale of correlations.
    """
    deviation = np.sqrt(np.diag(covariance))
    unit = np.outer(deviation, deviation)
    estimate, coefficients = _descend(covariance / unit, penalty / unit, tolerance)
    linked = (coefficients != 0) | (coefficients.T != 0)
    np.fill_diagonal(linked, True)
    return estimate * unit, linked


@numba.njit(cache=True, nogil=True, fastmath=True)
def _descend(correlation: np.ndarray, penalty: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Regress each variable on the others by coordinate descent, starting from the last sweep's coefficients."""
    size = len(correlation)
    estimate, coefficients, fitted = correlation.copy(), np.zeros((size, size)), np.zeros(size)
    for _ in range(_MOST_SWEEPS):
        moved = 0.0
        for target in range(size):
            beta = coefficients[target]
            fitted[:] = 0
            for other in range(size):
                if beta[other] != 0:
                    for entry in range(size):
                        fitted[entry] += beta[other] * estimate[other, entry]
            for _ in range(_MOST_PASSES):
                largest = 0.0
                for other in range(size):
                    free = correlation[target, other] - fitted[other] + beta[other]
                    shrunk = max(abs(free) - penalty[target, other], 0.0)
                    step = (shrunk if free > 0 else -shrunk) - beta[other]
                    if other != target and step != 0:
                        beta[other] += step
                        largest = max(largest, abs(step))
                        for entry in range(size):
                            fitted[entry] += step * estimate[other, entry]
                if largest < tolerance / 10:
                    break
            for other in range(size):
                if other != target:
                    moved = max(moved, abs(estimate[target, other] - fitted[other]))
                    estimate[target, other] = estimate[other, target] = fitted[other]
        if moved < tolerance:
            break
    return estimate, coefficients
