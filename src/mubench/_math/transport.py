"""Entropic optimal transport by Sinkhorn's scaling."""

from typing import Any, NamedTuple

import numpy as np


class Scaling(NamedTuple):
    """The plan is `rows[:, None] * kernel * columns`."""

    rows: np.ndarray
    columns: np.ndarray
    error: float
    """The last step's change in the columns' mass, summed and relative to all of it."""


def sinkhorn(
    kernel: Any,
    row_mass: np.ndarray,
    column_mass: np.ndarray,
    *,
    steps: int,
    row_exponent: float = 1,
    column_exponent: float = 1,
    column_groups: np.ndarray | None = None,
    tolerance: float = 0,
    start: np.ndarray | None = None,
    bound: float | None = None,
    momentum: float = 0,
) -> Scaling:
    """Scale a kernel's rows and columns towards the given masses.

    Parameters
    ----------
    kernel
        Anything for which `kernel @ vector` and `kernel.T @ vector` work: dense, sparse or matrix-free.
    row_mass, column_mass
        The marginals. Their dtype is that of the products.
    steps
        The most steps to take.
    row_exponent, column_exponent
        1 enforces that marginal, 0 frees it, and values between give unbalanced transport.
    column_groups
        A group number per column. Mass then moves freely between groups, and is evened out only within them.
    tolerance
        Stop once the error is below it.
    start
        Column scalings to start from.
    bound
        Keep the column scalings between `1 / bound` and `bound`, for a kernel that is only accurate that far.
    momentum
        The share of each step's change that the next one repeats. About 0.8 speeds up a small epsilon severalfold.
    """
    tiny, transposed = np.finfo(column_mass.dtype).tiny ** 0.8, kernel.T
    columns = np.ones_like(column_mass) if start is None else start
    error, earlier = np.inf, columns
    for _ in range(steps):
        rows = (row_mass / np.maximum(kernel @ columns, tiny)) ** row_exponent
        offered = np.maximum(transposed @ rows, tiny)
        received = offered * columns
        wanted = column_mass if column_groups is None else _share_within(column_groups, received, column_mass)
        latest, columns = columns, (wanted / offered) ** column_exponent
        if column_groups is not None:
            columns = columns / np.maximum(_share_within(column_groups, columns, np.ones_like(columns)), tiny)
        if bound is not None:
            columns = columns.clip(1 / bound, bound)
        error = float(np.abs(offered * columns - received).sum() / received.sum())
        if error < tolerance:
            break
        if momentum:
            columns, earlier = columns * (latest / earlier) ** momentum, latest
            if bound is not None:
                columns = columns.clip(1 / bound, bound)
    return Scaling((row_mass / np.maximum(kernel @ columns, tiny)) ** row_exponent, columns, error)


def _share_within(groups: np.ndarray, values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Each group's total of `values`, dealt out to its members in proportion to `shares`."""
    return (shares * np.bincount(groups, values)[groups] / np.bincount(groups, shares)[groups]).astype(values.dtype)
