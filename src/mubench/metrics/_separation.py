"""How well an embedding sets each type apart."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mubench._math.neighbors import Neighbors
from mubench.metrics._checks import UndefinedMetricError, as_points, labelled_points
from mubench.metrics._classifier import labelled_names
from mubench.metrics._distances import first_neighbors, neighbor_blocks
from mubench.metrics._sampling import Rng, Sample, mean_of
from mubench.metrics._silhouette import silhouette

_K = 50
_FEWEST_FOR_COVARIANCE = 5


class Separation(NamedTuple):
    """Types x types `distance` and `overlap`, and a row per type with its `separability`, `n_cells` and `reason`."""

    distance: pd.DataFrame
    overlap: pd.DataFrame
    types: pd.DataFrame


def bclisi(x: ArrayLike, labels: ArrayLike, *, k: int = _K, neighbors: Neighbors | None = None) -> np.ndarray:
    """Each cell's b-cLISI: the share of its `k` nearest cells, itself included, that have its label.

    Parameters
    ----------
    x
        Cells x dimensions.
    labels
        Each cell's type. Cells with None, NaN or `"unknown"` take no part, and get NaN.
    k
        The neighbourhood's size. A type of `n < k` cells cannot score above `n / k`.
    neighbors
        The result of :func:`neighbors` for `x`, to save the search.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.bclisi([0, 1, 3, 9], ["a", "a", "b", "b"], k=2).tolist()
    [1.0, 1.0, 0.5, 1.0]
    """
    points = as_points(x)
    names, labelled = labelled_names(labels, len(points))
    codes = pd.factorize(names)[0]
    others = first_neighbors(points[labelled], k - 1, neighbors if labelled.all() else None).indices
    shares = np.full(len(points), np.nan)
    shares[labelled] = _own_shares(codes, codes[others])
    return shares


def type_means(values: ArrayLike, labels: ArrayLike, *, min_cells: int = 1) -> pd.DataFrame:
    """Average a score per cell within each type.

    Parameters
    ----------
    values, labels
        Each cell's score and type. Cells that lack either take no part.
    min_cells
        A type with fewer cells gets no value.

    Returns
    -------
    A row per type: `n_cells`, `value`, and the `reason` where it is missing.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.type_means([1, 0, 1], ["a", "a", "b"], min_cells=2)["value"].tolist()
    [0.5, nan]
    """
    scores = np.asarray(values, np.float64)
    names, labelled = labelled_names(labels, len(scores))
    table = pd.Series(scores[labelled]).groupby(names).agg(n_cells="count", value="mean").rename_axis("cell_type")
    few = table["n_cells"] < max(min_cells, 1)
    return table.assign(value=table["value"].mask(few), reason=np.where(few, f"Fewer than {min_cells} cells.", ""))


def average_deviation(x: ArrayLike, y: ArrayLike, labels: ArrayLike, *, min_cells: int = 1) -> pd.DataFrame:
    """Each type's mean of `y - x`, for one score per cell under two embeddings. Positive favours `y`.

    Parameters
    ----------
    x, y
        The same cells' scores, such as :func:`bclisi` before and after integration.
    labels, min_cells
        As in :func:`type_means`, whose table this returns.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.average_deviation([0.5, 1, 1], [1, 1, 0.5], ["a", "a", "b"])["value"].tolist()
    [0.25, -0.5]
    """
    before, after = np.asarray(x, np.float64), np.asarray(y, np.float64)
    if before.ndim != 1 or before.shape != after.shape:
        raise ValueError(
            f"`x` and `y` need one score for each cell; their shapes are {before.shape} and {after.shape}."
        )
    return type_means(after - before, labels, min_cells=min_cells)


def type_bclisi(x: ArrayLike, labels: ArrayLike, *, k: int = _K, neighbors: Neighbors | None = None) -> pd.DataFrame:
    """Each type's mean :func:`bclisi`; missing for types of at most `0.8 k` cells, which cannot fill a neighbourhood.

    Parameters
    ----------
    x, labels, k, neighbors
        As in :func:`bclisi`. The table is that of :func:`type_means`.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.type_bclisi([0, 1, 3, 9], ["a", "a", "b", "b"], k=2)["value"].tolist()
    [1.0, 0.75]
    """
    return type_means(bclisi(x, labels, k=k, neighbors=neighbors), labels, min_cells=_fewest_cells(k))


def mahalanobis_separation(x: ArrayLike, labels: ArrayLike, *, offset: bool = False) -> Separation:
    """How far apart the types' centres lie, in units of each type's own spread (Ledoit and Wolf's covariance).

    Parameters
    ----------
    x, labels
        As in :func:`bclisi`. Types of fewer than 5 cells, or without spread, get no values.
    offset
        Add `p / 3 * (1 - exp(-distance²))` to the squared distance, as the code behind the published figures does.

    Returns
    -------
    `distance`, the harmonic mean of both directions; `overlap`, the chance that a chi-squared variable with as many
    degrees of freedom as `x` has dimensions exceeds its square; and `types`, in which `separability` is 1 less a
    type's mean overlap with the others. Compare overlaps only between embeddings of equal width.

    Examples
    --------
    >>> import mubench as mb
    >>> result = mb.metrics.mahalanobis_separation([-1, 1] * 3 + [3, 5] * 3, ["a"] * 6 + ["b"] * 6)
    >>> float(result.distance.loc["a", "b"].round(6))
    4.0
    """
    from scipy.special import chdtrc
    from sklearn.covariance import ledoit_wolf

    points = as_points(x)
    names, labelled = labelled_names(labels, len(points))
    types, width = pd.Index(sorted(pd.unique(names)), dtype=object, name="cell_type"), points.shape[1]
    rows, codes = np.flatnonzero(labelled), types.get_indexer(names)
    members = [points[rows[codes == code]].astype(np.float64) for code in range(len(types))]
    centres = np.array([cells.mean(axis=0) for cells in members])
    one_way, reasons = np.full((len(types), len(types)), np.nan), [""] * len(types)
    for row, cells in enumerate(members):
        if len(cells) < _FEWEST_FOR_COVARIANCE:
            reasons[row] = f"Fewer than {_FEWEST_FOR_COVARIANCE} cells."
        elif np.linalg.matrix_rank(covariance := ledoit_wolf(cells)[0]) < width or not np.ptp(cells, axis=0).any():
            reasons[row] = "Its cells have no spread."
        else:
            gaps = centres - centres[row]
            one_way[row] = np.sqrt((gaps * np.linalg.solve(covariance, gaps.T).T).sum(axis=1))
    if reasons.count("") < 2:
        raise UndefinedMetricError(f"Fewer than two types have {_FEWEST_FOR_COVARIANCE} cells and any spread.")
    distance = 2 * one_way * one_way.T / np.maximum(one_way + one_way.T, 1e-300)
    squares = distance**2
    overlap = pd.DataFrame(chdtrc(width, squares - offset * width / 3 * np.expm1(-squares)), types, types)
    separability = 1 - overlap.mask(np.eye(len(types), dtype=bool)).mean(axis=1)
    table = pd.DataFrame({"n_cells": list(map(len, members)), "separability": separability, "reason": reasons}, types)
    return Separation(pd.DataFrame(distance, types, types), overlap, table)


def type_separation(x: ArrayLike, labels: ArrayLike, *, k: int = _K) -> pd.DataFrame:
    """Each type's b-cLISI, silhouette and Mahalanobis separability in one table.

    Parameters
    ----------
    x, labels, k
        As in :func:`bclisi`.

    Returns
    -------
    A row per type: `n_cells`, `bclisi`, `silhouette`, `separability`, `identification` (the mean of b-cLISI and of
    the silhouette rescaled to 0 to 1), and the `reason` for any gap.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.type_separation([0, 0, 5, 5], ["a", "a", "b", "b"], k=2)["identification"].tolist()
    [1.0, 1.0]
    """
    points = as_points(x)
    names, labelled = labelled_names(labels, len(points))
    points = points[labelled]
    widths, purity = type_means(silhouette(points, names), names, min_cells=2), type_bclisi(points, names, k=k)
    try:
        apart = mahalanobis_separation(points, names).types
    except UndefinedMetricError as error:
        apart = pd.DataFrame({"separability": np.nan, "reason": str(error)}, purity.index)
    parts = {"b-cLISI": purity, "Silhouette": widths, "Separability": apart}
    reasons = [
        " ".join(f"{title}: {part['reason'][name]}" for title, part in parts.items() if part["reason"][name])
        for name in purity.index
    ]
    return purity[["n_cells"]].assign(
        bclisi=purity["value"],
        silhouette=widths["value"],
        separability=apart["separability"],
        identification=(purity["value"] + (widths["value"] + 1) / 2) / 2,
        reason=reasons,
    )


def mean_over_types(table: pd.DataFrame, column: str = "value") -> float:
    """One number from a table of types, each counting equally; the first reason is raised if none has a value."""
    if table[column].isna().all():
        raise UndefinedMetricError(f"No type has a value. {table['reason'].iloc[0]}")
    return float(table[column].mean())


def mean_bclisi(x: np.ndarray, labels: np.ndarray, neighbors: Neighbors | None, rng: Rng) -> float:
    """The mean of :func:`type_bclisi` over the types that have a value."""
    points, codes = labelled_points(x, labels)
    sample = Sample.of(codes, False, rng)
    shares = _sampled_bclisi(points, codes, neighbors if len(points) == len(x) else None, sample)
    if not (counted := sample.sizes >= _fewest_cells(_K)).any():
        raise UndefinedMetricError(f"No type has a value. Fewer than {_fewest_cells(_K)} cells.")
    return sample.mean(shares, counted)


def bclisi_change(
    before: Sequence[np.ndarray], after: Sequence[np.ndarray], labels: Sequence[np.ndarray], rng: Rng = 0
) -> float:
    """The average deviation of b-cLISI from each modality's own reduction to its cells in a joint embedding."""
    changes, n_types, generator = [], [], np.random.default_rng(rng)
    for first, second, types in zip(before, after, labels, strict=True):
        codes = pd.factorize(types[labelled := pd.notna(types)])[0]
        if (counted := np.bincount(codes) >= _fewest_cells(_K)).any():
            sample = Sample.of(codes, False, generator)
            old, new = (_sampled_bclisi(points[labelled], codes, None, sample) for points in (first, second))
            changes.append(sample.mean(new - old, counted))
            n_types.append(counted.sum())
    if not changes:
        raise UndefinedMetricError(f"No type has a value. Fewer than {_fewest_cells(_K)} cells.")
    return mean_of(changes, n_types)


def _sampled_bclisi(points: np.ndarray, codes: np.ndarray, shared: Neighbors | None, sample: Sample) -> np.ndarray:
    blocks = neighbor_blocks(points, _K - 1, shared, sample)
    return np.concatenate([_own_shares(codes[rows], codes[found]) for rows, found in blocks])


def _own_shares(own: np.ndarray, of_neighbors: np.ndarray) -> np.ndarray:
    return (1 + (of_neighbors == own[:, None]).sum(axis=1)) / (1 + of_neighbors.shape[1])


def _fewest_cells(k: int) -> int:
    return 4 * k // 5 + 1
