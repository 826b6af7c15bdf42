"""Cicero's co-accessibility: a distance-penalised graphical lasso in windows along the genome."""

import numba
import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from mubench._genome.intervals import STRIDE
from mubench._log import logger, progress
from mubench._math.blocks import map_blocks, row_blocks
from mubench._math.glasso import graphical_lasso

FAR = 250_000
"""Half a window. Links beyond it should be rare."""

_MOST_PEAKS = 200
_SAMPLED_WINDOWS = 100
_MOST_DOUBLINGS = 30


class Windows:
    """Windows of 500 kb, every 250 kb, over peaks that are sorted by their midpoints.

    `opened` is cells x peaks, and `groups` is cells x groups of cells, with each group's inverse size factor.
    """

    def __init__(self, midpoints: np.ndarray, opened: csr_array, groups: csr_array) -> None:
        self.midpoints, self._by_peak, self._groups = midpoints, opened.tocsc(), groups
        halves = np.unique(midpoints - midpoints % STRIDE % FAR)
        starts = np.union1d(halves, halves[halves % STRIDE > 0] - FAR)
        bounds = zip(*np.searchsorted(midpoints, [starts, starts + 2 * FAR]).tolist(), strict=True)
        filled = [slice(low, high) for low, high in bounds if high - low >= 2]
        self.windows = [window for window in filled if window.stop - window.start <= _MOST_PEAKS]
        if n_crowded := len(filled) - len(self.windows):
            logger.warning("%d of %d windows have over %d peaks and are skipped", n_crowded, len(filled), _MOST_PEAKS)

    def covariance(self, window: slice) -> np.ndarray:
        """The covariance of a window's peaks over the groups."""
        peaks, groups = self._by_peak, self._groups
        sums = np.zeros((window.stop - window.start, groups.shape[1]))
        _sum_groups(peaks.indptr[window.start :], peaks.indices, groups.indptr, groups.indices, groups.data, sums)
        sums -= sums.mean(axis=1, keepdims=True)
        return sums @ sums.T / max(sums.shape[1] - 1, 1) + 1e-4 * np.eye(len(sums))

    def distances(self, window: slice) -> np.ndarray:
        """Between all pairs of a window's peaks."""
        return np.abs(self.midpoints[window, None] - self.midpoints[window])


def distance_penalty(distances: np.ndarray) -> np.ndarray:
    """0 up to 1 kb, and then rising towards 1."""
    return 1 - (1000 / np.maximum(distances, 1000)) ** 0.75


def choose_penalty(windows: Windows, rng: np.random.Generator) -> float:
    """The mean, over sampled windows, of the smallest factor that leaves few links and hardly any far ones."""
    wide = [window for window in windows.windows if np.ptp(windows.midpoints[window]) > FAR] or windows.windows
    sampled = [wide[position] for position in rng.permutation(len(wide))[:_SAMPLED_WINDOWS]]
    factors = map_blocks(
        lambda window: smallest_penalty(windows.covariance(window), windows.distances(window)), sampled
    )
    found = [factor for factor in factors if factor is not None]
    return float(np.mean(found)) if found else 0.0


def smallest_penalty(covariance: np.ndarray, distances: np.ndarray) -> float | None:
    """The least factor at which at most 5% of far pairs are linked and 20% of entries are zero, if any does that."""
    shape, far = distance_penalty(distances), distances > FAR

    def suffices(factor: float) -> bool:
        linked = graphical_lasso(covariance, factor * shape)[1]
        return bool(linked[far].sum() <= 0.05 * far.sum() and (~linked).sum() >= 0.2 * linked.size)

    high = next((factor for factor in 2.0 ** np.arange(1, _MOST_DOUBLINGS) if suffices(factor)), None)
    if high is None:
        return None
    low = 0.0
    while high - low > 1e-4 * max(high, 1):
        middle = (low + high) / 2
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return float(high)


def coaccessibility(windows: Windows, factor: float, anchors: np.ndarray) -> pd.DataFrame:
    """`anchor`, `peak` and `score` for each pair of a peak marked in `anchors` and another one nearer than `FAR`.

    A pair that lies in two windows gets the mean of its scores, or none if their signs conflict.
    """

    def solve(window: slice) -> np.ndarray:
        distances = windows.distances(window)
        estimate = graphical_lasso(windows.covariance(window), factor * distance_penalty(distances))[0]
        anchor, peak = np.nonzero(anchors[window, None] & ~anchors[window] & (distances < FAR))
        score = estimate[anchor, peak] / np.sqrt(estimate[anchor, anchor] * estimate[peak, peak])
        return np.column_stack([anchor + window.start, peak + window.start, score])

    wanted = [window for window in windows.windows if anchors[window].any() and not anchors[window].all()]
    solved = [np.empty((0, 3))]
    for block in progress(row_blocks(len(wanted), 1, 256), "Co-accessibility"):
        solved += map_blocks(solve, wanted[block])
    pairs = pd.DataFrame(np.vstack(solved), columns=["anchor", "peak", "score"]).astype({"anchor": int, "peak": int})
    scores = pairs.groupby(["anchor", "peak"])["score"].agg(["min", "max", "mean"])
    return scores.loc[scores["min"] * scores["max"] >= 0, "mean"].rename("score").reset_index()


@numba.njit(cache=True, nogil=True)
def _sum_groups(
    first_cell: np.ndarray,
    cells: np.ndarray,
    first_group: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    for peak in range(len(sums)):
        for cell in cells[first_cell[peak] : first_cell[peak + 1]]:
            for entry in range(first_group[cell], first_group[cell + 1]):
                sums[peak, groups[entry]] += weights[entry]
