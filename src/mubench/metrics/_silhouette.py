"""The exact silhouette, and the averages of it that benchmarks use."""

from functools import partial

import numba
import numpy as np
from numpy.typing import ArrayLike

from mubench._log import logger
from mubench._math.blocks import map_blocks, row_blocks
from mubench.metrics._checks import UndefinedMetricError, as_codes, as_points, labelled_points
from mubench.metrics._distances import TILE, distance_factors

_MOST_BANDS = 16  # each holds a sum for every cell


def silhouette(x: ArrayLike, labels: ArrayLike) -> np.ndarray:
    """Each cell's Euclidean silhouette, from -1 to 1; 0 for the only cell of its class, NaN for one without a label.

    Parameters
    ----------
    x
        Cells x dimensions.
    labels
        Each cell's class. Cells with None or NaN take no part.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.silhouette([0, 1, 5], ["a", "a", "b"]).round(2).tolist()
    [0.8, 0.75, 0.0]
    """
    points = as_points(x)
    codes = as_codes(labels, len(points))
    if codes.max() < 1:
        raise UndefinedMetricError("A silhouette needs at least two classes.")
    order = np.argsort(codes, kind="stable")[(codes < 0).sum() :]
    sizes = np.bincount(codes[order])
    own, other = _mean_distances(points[order], sizes)
    larger = np.maximum(own, other)
    defined = (larger > 0) & (sizes[codes[order]] > 1)
    widths = np.full(len(points), np.nan)
    widths[order] = np.divide(other - own, larger, out=np.zeros(len(order)), where=defined)
    return widths


def type_silhouette(x: ArrayLike, labels: ArrayLike) -> float:
    """The mean silhouette of each type, averaged with every type counting equally; -1 to 1.

    Parameters
    ----------
    x, labels
        As in :func:`silhouette`.

    Examples
    --------
    >>> import mubench as mb
    >>> round(mb.metrics.type_silhouette([0, 1, 5], ["a", "a", "b"]), 4)
    0.3875
    """
    points, codes = labelled_points(x, labels)
    return float(np.mean(np.bincount(codes, silhouette(points, codes)) / np.bincount(codes)))


def pooled_silhouette(x: ArrayLike, labels: ArrayLike) -> float:
    """The mean silhouette over cells, rescaled to 0 to 1.

    Parameters
    ----------
    x, labels
        As in :func:`silhouette`.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.pooled_silhouette([0, 0, 5, 5], ["a", "a", "b", "b"])
    1.0
    """
    return float((np.nanmean(silhouette(x, labels)) + 1) / 2)


def modality_silhouette(x: ArrayLike, labels: ArrayLike, modalities: ArrayLike) -> float:
    """How well modalities mix within types (ASW-O): the mean of 1 - abs(silhouette by modality), averaged over types.

    A type that only one modality has says nothing about mixing, so it is left out, and counted in the log.

    Parameters
    ----------
    x, labels
        The pooled cells, and their types.
    modalities
        Each cell's modality.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.modality_silhouette([0, 0, 5, 5], ["T"] * 4, ["rna", "rna", "atac", "atac"])
    0.0
    """
    points = as_points(x)
    codes, sides = as_codes(labels, len(points)), as_codes(modalities, len(points), "modalities")
    types = [np.flatnonzero((codes == code) & (sides >= 0)) for code in range(codes.max() + 1)]
    shared = [cells for cells in types if 1 < len(np.unique(sides[cells])) < len(cells)]
    if not shared:
        raise UndefinedMetricError("No type has several cells in more than one modality.")
    if len(shared) < len(types):
        logger.info("%d of %d types are too few or in one modality to be mixed", len(types) - len(shared), len(types))
    return float(np.mean([1 - np.abs(silhouette(points[cells], sides[cells])).mean() for cells in shared]))


def _mean_distances(points: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For cells sorted by class: the mean distance to their own class, and to the nearest other.

    A class is compared with itself and the later ones only; each distance serves both of its cells.
    """
    left, right, rounding = distance_factors(points, points)
    ends, classes = np.cumsum(sizes), np.repeat(np.arange(len(sizes)), sizes)
    own, other = np.zeros(len(points)), np.full(len(points), np.inf)

    def compare(code: int, band: slice) -> np.ndarray:
        start, to_columns = ends[code] - sizes[code], np.zeros(len(points))
        for row in range(start + band.start, start + band.stop, TILE):
            rows = slice(row, min(row + TILE, start + band.stop))
            to_classes = np.zeros((rows.stop - row, len(sizes)))
            for column in range(start, len(points), TILE):
                tile = left[rows] @ right[column : column + TILE].T
                _add_distances(tile, column, classes, ends, rounding, to_classes, to_columns)
            own[rows] = to_classes[:, code] / max(sizes[code] - 1, 1)
            later = (to_classes[:, code + 1 :] / sizes[code + 1 :]).min(axis=1, initial=np.inf)
            np.minimum(other[rows], later, out=other[rows])
        return to_columns

    for code, (size, end) in enumerate(zip(sizes, ends, strict=True)):
        bands = row_blocks(size, 1, max(-(-size // _MOST_BANDS), TILE // 2))
        totals = np.sum(map_blocks(partial(compare, code), bands), axis=0)
        np.minimum(other[end:], totals[end:] / size, out=other[end:])
    return own, other


@numba.njit(cache=True, nogil=True, fastmath=True)
def _add_distances(
    squares: np.ndarray,
    first_column: int,
    classes: np.ndarray,
    ends: np.ndarray,
    rounding: float,
    to_classes: np.ndarray,
    to_columns: np.ndarray,
) -> None:
    start = 0
    while start < squares.shape[1]:
        code = classes[first_column + start]
        stop = min(ends[code] - first_column, squares.shape[1])
        columns = to_columns[first_column + start : first_column + stop]
        for row in range(len(squares)):
            run, total = squares[row, start:stop], 0.0
            for column in range(len(run)):
                distance = np.sqrt(run[column] if run[column] > rounding else 0.0)
                total += distance
                columns[column] += distance
            to_classes[row, code] += total
        start = stop
