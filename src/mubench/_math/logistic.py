"""Likelihood-ratio tests between logistic models, for many binary features at once.

A feature enters the likelihood through three sums. The rest of the likelihood is a smooth function of the covariate,
summed over cells, so the cells are spread over a grid of the covariate and a fit costs the same for any number of them.
"""

import numpy as np
from scipy.sparse import csr_array

from mubench._math.blocks import map_blocks, row_blocks
from mubench._math.pseudobulk import group_totals
from mubench._math.sparse import with_data

_NODES = 64
_MOST_STEPS = 60
_LONGEST_STEP = 4  # in logits: a full Newton step can overshoot from far away
_TOLERANCE = 1e-7


class GroupTest:
    """Compares `open ~ covariate` with `open ~ covariate + group`, where a stored entry of `values` is open."""

    def __init__(self, values: csr_array, covariate: np.ndarray, groups: np.ndarray, n_groups: int) -> None:
        is_open = with_data(values, np.ones(values.nnz, np.float32))
        centred = (covariate - covariate.mean()) / (covariate.std() or 1)
        self.n_open = group_totals(is_open, groups, n_groups)
        self._sums = np.column_stack([self.n_open.sum(axis=0), centred @ is_open])
        self._grid, self._cells = _spread(centred, groups, n_groups)
        self._design = np.column_stack([np.ones(_NODES), self._grid])
        start = np.column_stack([_logit(self._sums[:, 0], len(groups)), np.zeros(len(self._sums))])
        self._null, self._null_likelihood = _fit(self._sums, self._design, self._cells.sum(axis=0), start)

    def statistic(self, group: int, features: np.ndarray) -> np.ndarray:
        """Twice the gain in log-likelihood for these features: chi-squared with one degree of freedom."""
        inside = self._cells[group]
        cells = np.concatenate([self._cells.sum(axis=0) - inside, inside])
        design = np.column_stack([np.tile(self._design, (2, 1)), np.repeat([0, 1], _NODES)])
        sums = np.column_stack([self._sums[features], self.n_open[group, features]])
        start = np.column_stack([self._null[features], np.zeros(len(features))])
        likelihood = _fit(sums, design[cells > 1e-9], cells[cells > 1e-9], start)[1]
        return np.maximum(2 * (likelihood - self._null_likelihood[features]), 0)


def _spread(x: np.ndarray, groups: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """A grid, and each group's cells at its nodes. A cell is shared between two nodes, which keeps every mean."""
    grid = np.linspace(x.min(), x.max() + 1e-9, _NODES)
    below, part = np.divmod((x - grid[0]) * ((_NODES - 1) / (grid[-1] - grid[0])), 1)
    slots = groups * _NODES + below.astype(np.int64)
    cells = np.bincount(np.r_[slots, slots + 1], np.r_[1 - part, part], n_groups * _NODES + 1)
    return grid, cells[:-1].reshape(n_groups, _NODES)


def _logit(hits: np.ndarray, total: int) -> np.ndarray:
    return np.log((hits + 0.5) / (total - hits + 0.5))


def _fit(sums: np.ndarray, design: np.ndarray, cells: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Newton's method for every row of `sums`: the coefficients and the log-likelihood."""
    width, coefficients, likelihood = design.shape[1], start.copy(), np.zeros(len(sums))
    weighted = design * cells[:, None]
    products = (weighted[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    reach = np.abs(design).max(axis=0)

    def solve(rows: slice) -> None:
        active = np.arange(rows.start, rows.stop)
        for _ in range(_MOST_STEPS):
            chance = 1 / (1 + np.exp(np.minimum(coefficients[active] @ -design.T, 500)))
            gradient = sums[active] - chance @ weighted
            curvature = ((chance * (1 - chance)) @ products).reshape(-1, width, width) + 1e-9 * np.eye(width)
            step = np.linalg.solve(curvature, gradient[:, :, None])[:, :, 0]
            coefficients[active] += step / np.maximum(np.abs(step) @ reach / _LONGEST_STEP, 1)[:, None]
            if not len(active := active[(step * gradient).sum(axis=1) > _TOLERANCE]):
                break
        logits = coefficients[rows] @ design.T
        softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        likelihood[rows] = (coefficients[rows] * sums[rows]).sum(axis=1) - softplus @ cells

    map_blocks(solve, row_blocks(len(sums), len(design), 2**16))
    return coefficients, likelihood
