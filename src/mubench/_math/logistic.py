"""Likelihood-ratio tests between logistic models, for many binary features at once.

A feature enters the likelihood through three sums. The rest of the likelihood is a smooth function of the covariate,
summed over cells, so the cells are spread over a grid of the covariate and a fit costs the same for any number of them.
"""

import numba
import numpy as np
from scipy.sparse import csr_array

from mubench._math.blocks import map_blocks, row_blocks
from mubench._math.pseudobulk import group_totals
from mubench._math.sparse import with_data

_NODES = 64
_MOST_STEPS = 60
_LONGEST_STEP = 4  # in logits: a full Newton step can overshoot from far away
_TOLERANCE = 1e-7
_RIDGE = 1e-9


class GroupTest:
    """Compares `open ~ covariate` with `open ~ covariate + group`, where a stored entry of `values` is open."""

    def __init__(self, values: csr_array, covariate: np.ndarray, groups: np.ndarray, n_groups: int) -> None:
        is_open = with_data(values, np.ones(values.nnz, np.float32))
        centred = (covariate - covariate.mean()) / (covariate.std() or 1)
        self.n_open = group_totals(is_open, groups, n_groups)
        self._sums = np.column_stack([self.n_open.sum(axis=0), centred @ is_open])
        self._grid, self._cells = _spread(centred, groups, n_groups)
        start = np.zeros((len(self._sums), 3))
        start[:, 0] = _logit(self._sums[:, 0], len(groups))
        everyone = self._cells.sum(axis=0)
        sums = np.column_stack([self._sums, np.zeros(len(start))])
        self._null, self._null_likelihood = _fit(sums, self._grid, everyone, np.zeros(_NODES), start)

    def statistic(self, group: int, features: np.ndarray) -> np.ndarray:
        """Twice the gain in log-likelihood for these features: chi-squared with one degree of freedom."""
        inside = self._cells[group]
        outside = np.maximum(self._cells.sum(axis=0) - inside, 0)
        sums, start = np.column_stack([self._sums[features], self.n_open[group, features]]), self._null[features]
        own, rest = _logit(sums[:, 2], inside.sum()), _logit(sums[:, 0] - sums[:, 2], outside.sum())
        start[:, 0] += rest - _logit(sums[:, 0], self._cells.sum())
        start[:, 2] = own - rest
        likelihood = _fit(sums, self._grid, outside, inside, start)[1]
        return np.maximum(2 * (likelihood - self._null_likelihood[features]), 0)


def _spread(x: np.ndarray, groups: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """A grid, and each group's cells at its nodes. A cell is shared between two nodes, which keeps every mean."""
    grid = np.linspace(x.min(), x.max() + 1e-9, _NODES)
    below, part = np.divmod((x - grid[0]) * ((_NODES - 1) / (grid[-1] - grid[0])), 1)
    slots = groups * _NODES + below.astype(np.int64)
    cells = np.bincount(np.r_[slots, slots + 1], np.r_[1 - part, part], n_groups * _NODES + 1)
    return grid, cells[:-1].reshape(n_groups, _NODES)


def _logit(hits: np.ndarray, total: float) -> np.ndarray:
    return np.log((hits + 0.5) / (total - hits + 0.5))


def _fit(
    sums: np.ndarray, grid: np.ndarray, outside: np.ndarray, inside: np.ndarray, coefficients: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `sums`, improve the intercept, slope and group effect in place; and give the log-likelihood."""
    cells, likelihood = np.concatenate([outside, inside]), np.empty(len(sums))

    def solve(rows: slice) -> None:
        normalisers = _newton(sums[rows], grid, outside, inside, coefficients[rows])
        likelihood[rows] = (coefficients[rows] * sums[rows]).sum(axis=1) - np.log(normalisers, out=normalisers) @ cells

    map_blocks(solve, row_blocks(len(sums), len(cells), 2**16))
    return coefficients, likelihood


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _newton(
    sums: np.ndarray, grid: np.ndarray, outside: np.ndarray, inside: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    """Returns one plus the fitted odds at each node, outside the group and then inside."""
    normalisers, odds = np.empty((len(sums), 2 * _NODES)), np.empty(_NODES)
    reach = max(abs(grid[0]), abs(grid[-1]))
    for row in range(len(sums)):
        intercept, slope, effect = coefficients[row]
        _fill_odds(odds, grid, intercept, slope)
        for _ in range(_MOST_STEPS):
            hits0, moment0, weight0, lean0, spread0 = _moments(odds, 1.0, grid, outside)
            hits1, moment1, weight1, lean1, spread1 = _moments(odds, np.exp(effect), grid, inside)
            # With an intercept for each side, the two meet only in the slope.
            miss0, miss1 = sums[row, 0] - sums[row, 2] - hits0, sums[row, 2] - hits1
            miss, mean0, mean1 = sums[row, 1] - moment0 - moment1, lean0 / weight0, lean1 / weight1
            curvature = max(spread0 + spread1 - lean0 * mean0 - lean1 * mean1, 0) + _RIDGE
            tilt = (miss - mean0 * miss0 - mean1 * miss1) / curvature
            rise0, rise1 = miss0 / weight0 - mean0 * tilt, miss1 / weight1 - mean1 * tilt
            if rise0 * miss0 + rise1 * miss1 + tilt * miss < _TOLERANCE:
                break
            share = 1 / max((max(abs(rise0), abs(rise1)) + abs(tilt) * reach) / _LONGEST_STEP, 1)
            intercept, slope, effect = intercept + share * rise0, slope + share * tilt, effect + share * (rise1 - rise0)
            _fill_odds(odds, grid, intercept, slope)
        coefficients[row, 0], coefficients[row, 1], coefficients[row, 2] = intercept, slope, effect
        factor = np.exp(effect)
        for node in range(_NODES):
            normalisers[row, node], normalisers[row, _NODES + node] = 1 + odds[node], 1 + factor * odds[node]
    return normalisers


@numba.njit(cache=True, nogil=True, fastmath=True)
def _fill_odds(odds: np.ndarray, grid: np.ndarray, intercept: float, slope: float) -> None:
    """On an even grid the odds grow by one ratio, which spares an exponential for each node."""
    value, ratio = np.exp(intercept + slope * grid[0]), np.exp(slope * (grid[1] - grid[0]))
    for node in range(_NODES):
        odds[node] = value
        value *= ratio


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _moments(odds: np.ndarray, factor: float, grid: np.ndarray, cells: np.ndarray) -> tuple[float, ...]:
    """The expected open cells and their summed covariate; then their variance, times the covariate's powers 0 to 2."""
    hits = moment = weight = lean = spread = 0.0
    for node in range(_NODES):
        closed = 1 / (1 + factor * odds[node])
        expected = cells[node] * factor * odds[node] * closed
        hits += expected
        moment += expected * grid[node]
        weight += expected * closed
        lean += expected * closed * grid[node]
        spread += expected * closed * grid[node] ** 2
    return hits, moment, weight + _RIDGE, lean, spread
