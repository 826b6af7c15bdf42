"""The checks that every metric makes of its arrays."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


class UndefinedMetricError(ValueError):
    """The input is valid, but the score has no value for it. The message is the reason."""


def as_points(x: ArrayLike, name: str = "x") -> np.ndarray:
    """Finite cells x dimensions coordinates; a vector is one dimension."""
    points = np.asarray(x)
    points = points[:, None] if points.ndim == 1 else points
    if points.ndim != 2 or 0 in points.shape or points.dtype.kind not in "biuf":
        raise ValueError(f"`{name}` must be a cells x dimensions array of numbers, not {points.dtype} {points.shape}.")
    if not np.isfinite(points).all():
        raise ValueError(f"`{name}` holds NaN or infinity. Remove those cells.")
    return points if points.dtype.kind == "f" else points.astype(np.float64)


def as_sides(x: ArrayLike, y: ArrayLike, *, paired: bool) -> tuple[np.ndarray, np.ndarray]:
    """Two modalities' coordinates in one space; if `paired`, equal rows are the same cell."""
    first, second = as_points(x), as_points(y, "y")
    if first.shape[1] != second.shape[1] or (paired and len(first) != len(second)):
        rule = "the same shape, with partners in equal rows" if paired else "the same number of columns"
        raise ValueError(f"`x` and `y` need {rule}; their shapes are {first.shape} and {second.shape}.")
    return first, second


def as_codes(labels: ArrayLike, n_cells: int | None = None, name: str = "labels") -> np.ndarray:
    """Labels of any kind, numbered from 0 without gaps; -1 where one is None or NaN."""
    values = labels if isinstance(labels, np.ndarray) else np.asarray(labels, dtype=object)
    if values.ndim != 1 or n_cells not in (None, len(values)):
        raise ValueError(f"`{name}` must hold one value for each of the {n_cells} cells; its shape is {values.shape}.")
    return pd.factorize(values)[0]


def some_labels(labels: ArrayLike, n_cells: int) -> np.ndarray:
    """`as_codes`, for a score that needs some cell with a label."""
    codes = as_codes(labels, n_cells)
    if (codes < 0).all():
        raise UndefinedMetricError("No cell has a label.")
    return codes


def labelled_points(x: ArrayLike, labels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The cells that have a label, and their codes."""
    points = as_points(x)
    codes = some_labels(labels, len(points))
    return points[codes >= 0], codes[codes >= 0]


def share_of(n_cells: int, share: float) -> int:
    """A neighbourhood that is a share of the cells: rounded half to even, and at least 1."""
    return max(round(share * n_cells), 1)
