"""The silhouette, and the averages of it that benchmarks use."""

from functools import partial

import numba
import numpy as np
from numpy.typing import ArrayLike

from mubench._log import logger
from mubench._math.blocks import map_blocks, row_blocks
from mubench._math.sampling import draw_from_each
from mubench.metrics import _sampling
from mubench.metrics._checks import UndefinedMetricError, as_codes, as_points, labelled_points
from mubench.metrics._distances import TILE, distance_factors, row_totals
from mubench.metrics._sampling import Rng, Sample, may_sample

_MOST_BANDS = 16  # each holds a sum for every cell
_COMPARED, _FEWEST_COMPARED = 10_000, 50  # cells in all, and of a class
_N_CHECKED = 256


def silhouette(x: ArrayLike, labels: ArrayLike, *, exact: bool = False, rng: Rng = 0) -> np.ndarray:
    """Each cell's Euclidean silhouette, from -1 to 1; 0 for the only cell of its class, NaN for one without a label.

    Parameters
    ----------
    x
        Cells x dimensions.
    labels
        Each cell's class. Cells with None or NaN take no part.
    exact, rng
        Above 50,000 cells, unless `exact`, each is compared with 10,000 that the seed or generator `rng` draws, equally
        from the classes. The log then says so, with the standard error of a cell's value.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.silhouette([0, 1, 5], ["a", "a", "b"]).round(2).tolist()
    [0.8, 0.75, 0.0]
    """
    points = as_points(x)
    codes = as_codes(labels, len(points))
    labelled, widths = codes >= 0, np.full(len(points), np.nan)
    points, codes = points[labelled], codes[labelled]
    everyone = np.arange(len(points))
    if exact or len(points) <= _sampling.MOST_EXACT:
        widths[labelled] = _widths(points, codes, everyone)
        return widths
    generator, n_classes = np.random.default_rng(rng), codes.max() + 1
    compared = draw_from_each(codes, np.full(n_classes, max(_COMPARED // n_classes, _FEWEST_COMPARED)), generator)
    widths[labelled] = estimated = _widths(points, codes, everyone, compared)
    checked = generator.choice(len(points), _N_CHECKED, replace=False)
    error = np.sqrt(np.mean((estimated[checked] - _widths(points, codes, checked)) ** 2))
    message = "silhouette is sampled: a cell's value has a standard error of %.2g from %d cells. `exact=True` uses all."
    logger.warning(message, error, compared.sum())
    return widths


@may_sample
def type_silhouette(x: ArrayLike, labels: ArrayLike, *, exact: bool = False, rng: Rng = 0) -> float:
    """The mean silhouette of each type, averaged with every type counting equally; -1 to 1.

    Parameters
    ----------
    x, labels
        As in :func:`silhouette`.
    exact, rng
        As in :func:`foscttm`.

    Examples
    --------
    >>> import mubench as mb
    >>> round(mb.metrics.type_silhouette([0, 1, 5], ["a", "a", "b"]), 4)
    0.3875
    """
    points, codes = labelled_points(x, labels)
    sample = Sample.of(codes, exact, rng)
    return sample.mean(_widths(points, codes, sample.rows), np.ones(len(sample.sizes)))


@may_sample
def pooled_silhouette(x: ArrayLike, labels: ArrayLike, *, exact: bool = False, rng: Rng = 0) -> float:
    """The mean silhouette over cells, rescaled to 0 to 1.

    Parameters
    ----------
    x, labels
        As in :func:`silhouette`.
    exact, rng
        As in :func:`foscttm`.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.pooled_silhouette([0, 0, 5, 5], ["a", "a", "b", "b"])
    1.0
    """
    points, codes = labelled_points(x, labels)
    sample = Sample.of(codes, exact, rng)
    return sample.mean((_widths(points, codes, sample.rows) + 1) / 2)


@may_sample
def modality_silhouette(
    x: ArrayLike, labels: ArrayLike, modalities: ArrayLike, *, exact: bool = False, rng: Rng = 0
) -> float:
    """How well modalities mix within types (ASW-O): the mean of 1 - abs(silhouette by modality), averaged over types.

    A type that only one modality has says nothing about mixing, so it is left out, and counted in the log.

    Parameters
    ----------
    x, labels
        The pooled cells, and their types.
    modalities
        Each cell's modality.
    exact, rng
        As in :func:`foscttm`.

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
    sizes = list(map(len, shared))
    sample = Sample.of(np.repeat(np.arange(len(shared)), sizes), exact, rng)
    widths = [
        _widths(points[cells], as_codes(sides[cells]), sample.rows[sample.groups == group] - start)
        for group, (cells, start) in enumerate(zip(shared, np.cumsum([0, *sizes]), strict=False))
    ]
    return sample.mean(1 - np.abs(np.concatenate(widths)), np.ones(len(shared)))


def _widths(points: np.ndarray, codes: np.ndarray, rows: np.ndarray, compared: np.ndarray | None = None) -> np.ndarray:
    """The silhouettes of these rows, which rise if they are all, against all cells or a mask of the `compared` ones."""
    if len(sizes := np.bincount(codes)) < 2:
        raise UndefinedMetricError("A silhouette needs at least two classes.")
    if compared is None and len(rows) == len(points):
        order, own, other = np.argsort(codes, kind="stable"), np.zeros(len(rows)), np.zeros(len(rows))
        own[order], other[order] = _mean_distances(points[order], sizes)
    else:
        own, other = _mean_distances_of(
            points, codes, rows, np.ones(len(codes), bool) if compared is None else compared
        )
    larger = np.maximum(own, other)
    return np.divide(other - own, larger, out=np.zeros(len(rows)), where=(larger > 0) & (sizes[codes[rows]] > 1))


def _mean_distances_of(points: np.ndarray, codes: np.ndarray, rows: np.ndarray, compared: np.ndarray) -> np.ndarray:
    """For some cells: the mean distance to the compared cells of their own class, and of the nearest other."""
    columns = np.flatnonzero(compared)[np.argsort(codes[compared], kind="stable")]
    classes, sizes = codes[columns], np.bincount(codes[columns])
    ends, others, means = np.cumsum(sizes), points[columns], np.zeros((2, len(rows)))

    def add(tile: np.ndarray, _: slice, column: int, totals: np.ndarray) -> None:
        _add_distances(tile, column, classes, ends, rounding, totals, np.zeros(tile.shape[1]))

    for block in row_blocks(len(rows), max(len(sizes), points.shape[1]), 2**22):
        cells = rows[block]
        left, right, rounding = distance_factors(points[cells], others)
        totals, own = row_totals(left, right, add, len(sizes)), (np.arange(len(cells)), codes[cells])
        means[0, block] = totals[own] / np.maximum(sizes[codes[cells]] - compared[cells], 1)
        totals[own] = np.inf
        means[1, block] = (totals / sizes).min(axis=1)
    return means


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
                _add_distances(tile, column, classes, ends, rounding, to_classes, to_columns[column:])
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
        columns = to_columns[start:stop]
        for row in range(len(squares)):
            run, total = squares[row, start:stop], 0.0
            for column in range(len(run)):
                distance = np.sqrt(run[column] if run[column] > rounding else 0.0)
                total += distance
                columns[column] += distance
            to_classes[row, code] += total
        start = stop
