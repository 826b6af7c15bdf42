"""Entropic fused Gromov-Wasserstein transport between two point clouds in one space, in memory linear in points.

Every cost is a product of thin factors, so the plan is recomputed tile by tile and never stored. Sinkhorn's many
steps run on a sparse sample of it, whose columns are scaled to the exact sums. Sampling thus decides how fast the
potentials converge, but not where to.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.special import logsumexp, softmax

from mubench._log import logger, progress
from mubench._math.blocks import map_blocks, row_blocks
from mubench._math.graph import neighbor_matrix
from mubench._math.sparse import matmul, reciprocal
from mubench._math.transport import sinkhorn

_FEWEST_STEPS, _MOST_STEPS, _COST_TOLERANCE = 6, 51, 1e-3  # OTT's, counting its solution of the start
_SAMPLE_SIZE = 128
_TRUSTED_FACTOR = 150.0  # how far a sample can tell a column to be scaled
_COOLING = 3
_MOST_ROUNDS, _MASS_TOLERANCE = 12, 0.02  # a round ends with a correction, which leaves a far smaller error
_TILE = 2**18


@dataclass(frozen=True)
class Factors:
    """The matrix `left @ right.T`."""

    left: np.ndarray
    right: np.ndarray

    def largest(self, k: int) -> np.ndarray:
        """The columns of each row's `k` largest entries, or all columns if there are fewer."""
        k = min(k, len(self.right))
        return self._by_rows(lambda tile: np.argpartition(tile, -k)[:, -k:].copy())

    def log_sums(self) -> np.ndarray:
        """The logarithm of each row's summed exponentials."""
        return self._by_rows(lambda tile: logsumexp(tile, axis=1))

    def shifted(self, columns: np.ndarray, divisor: float = 1) -> "Factors":
        """The matrix with `columns` added to each row, and then divided."""
        return Factors(
            np.column_stack([self.left, np.ones(len(self.left))]), np.column_stack([self.right, columns]) / divisor
        )

    def squares_times(self, vector: np.ndarray) -> np.ndarray:
        """The product of the squared entries with a vector."""
        return np.einsum("ij,ij->i", self.left @ ((self.right.T * vector) @ self.right), self.left)

    def _by_rows(self, reduce: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        left, right = self.left.astype(np.float32), self.right.astype(np.float32)
        blocks = row_blocks(len(left), len(right), _TILE)
        return np.concatenate(map_blocks(lambda rows: reduce(left[rows] @ right.T), blocks))


class _Solution(NamedTuple):
    potentials: np.ndarray
    plan: csr_array
    cost: float
    converged: bool


def fused_gromov_wasserstein(
    x: np.ndarray, y: np.ndarray, rng: np.random.Generator, *, alpha: float, epsilon: float, tau: float = 1
) -> Factors:
    """The logarithm of the plan from `x` to `y`, up to a constant in each row.

    Costs are squared distances, each divided by its mean, and masses are uniform. `alpha` is the weight of the
    distances within the clouds against those between them, and a `tau` below 1 relaxes the marginal of `y`.
    """
    x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
    within_x, within_y, between = _distances(x, x), _distances(y, y), _distances(x, y)
    x_mass, y_mass = np.full(len(x), 1 / len(x)), np.full(len(y), 1 / len(y))
    x_term, x_centred = within_x.squares_times(x_mass), within_x.right - x_mass @ within_x.right
    potentials, covariance, previous, previous_cost = np.zeros(len(y)), 0.0, None, np.inf
    for step in progress(range(_MOST_STEPS), "fused Gromov-Wasserstein"):
        moments = np.outer(x_mass @ within_x.right, y_mass @ within_y.right) + covariance
        left = [2 * within_x.left @ moments, (alpha - 1) / alpha * between.left, -x_term, -np.ones(len(x))]
        right = [within_y.left, between.right, np.ones(len(y)), within_y.squares_times(y_mass)]
        log_kernel = Factors(np.column_stack(left) / epsilon, np.column_stack(right))
        temperature = _largest_change(log_kernel, previous) / np.log(_TRUSTED_FACTOR)
        potentials, plan, cost, converged = _solve(log_kernel, potentials, tau, temperature, rng)
        if step + 1 >= _FEWEST_STEPS and converged and abs(cost - previous_cost) <= _COST_TOLERANCE * abs(cost):
            break
        if tau < 1:
            y_mass = plan.sum(axis=0)
        covariance = x_centred.T @ matmul(plan, within_y.right - y_mass @ within_y.right)
        previous, previous_cost = log_kernel, cost
    else:
        logger.warning("Fused Gromov-Wasserstein has not converged; a larger `epsilon` helps")
    return log_kernel.shifted(potentials)


def _largest_change(new: Factors, old: Factors | None) -> float:
    """The most that any column's entries have changed, as a root mean square, beyond shifts of rows and columns."""
    left = new.left if old is None else new.left - old.left  # the right factors change in a shift at most
    change = Factors(new.right - new.right.mean(axis=0), left - left.mean(axis=0))
    return float(np.sqrt(max(change.squares_times(np.full(len(left), 1 / len(left))).max(), 0)))


def _distances(x: np.ndarray, y: np.ndarray) -> Factors:
    """Squared distances, divided by their mean."""
    centre = y.mean(axis=0)
    x, y = x - centre, y - centre
    x_norms, y_norms = np.square(x).sum(axis=1), np.square(y).sum(axis=1)
    mean = x_norms.mean() + y_norms.mean() or 1
    return Factors(
        np.column_stack([-2 * x / np.sqrt(mean), x_norms / mean, np.ones(len(x))]),
        np.column_stack([y / np.sqrt(mean), np.ones(len(y)), y_norms / mean]),
    )


def _solve(
    log_kernel: Factors, potentials: np.ndarray, tau: float, temperature: float, rng: np.random.Generator
) -> _Solution:
    """Find the column potentials of one linear problem, cooling from a blur that hides how wrong the guess is."""
    n_cooling = round(np.log(max(temperature, 1)) / np.log(_COOLING))
    for blur in [_COOLING**power for power in range(n_cooling, 0, -1)] + [1] * _MOST_ROUNDS:
        logits, exponent = log_kernel.shifted(potentials, blur), tau / (tau + blur * (1 - tau))
        kernel, received, log_totals = _sample(logits, rng)
        wanted = softmax(potentials * (1 - 1 / tau))
        if (starved := received < wanted / _TRUSTED_FACTOR).any():  # no sample reaches them: take an exact step
            log_received = Factors(logits.right[starved], logits.left).shifted(-log_totals).log_sums()
            potentials = potentials.copy()
            potentials[starved] += blur * exponent * (np.log(len(log_totals) * wanted[starved]) - log_received)
            kernel, received, log_totals = _sample(log_kernel.shifted(potentials, blur), rng)
            wanted = softmax(potentials * (1 - 1 / tau))
        error = np.abs(received - wanted).sum()
        scaling = sinkhorn(
            kernel,
            kernel.sum(axis=1),  # with the sample's own sums, the exact solution is a fixed point
            wanted.astype(np.float32),
            steps=50,
            column_exponent=exponent,
            tolerance=max(0.02 * error, 1e-4),
            bound=_TRUSTED_FACTOR,
            momentum=0.85,
        )
        potentials = potentials + blur * np.log(scaling.columns)
        if converged := blur == 1 and error < _MASS_TOLERANCE:
            break
    cost = potentials @ wanted + np.mean(np.log(scaling.rows) - log_totals) + np.log(len(wanted))
    plan = csr_array(diags_array(scaling.rows) @ kernel @ diags_array(scaling.columns))
    return _Solution(potentials, plan, float(cost), converged)


def _sample(logits: Factors, rng: np.random.Generator) -> tuple[csr_array, np.ndarray, np.ndarray]:
    """A sparse sample of the plan whose rows are the softmax of `logits`, its column sums, and each row's log total."""
    left, right = logits.left.astype(np.float32), np.ascontiguousarray(logits.right.T / 2, np.float32)
    n_rows, n_columns = len(left), right.shape[1]
    size = _SAMPLE_SIZE * max(n_rows, n_columns) // n_rows
    indices, values = np.zeros((n_rows, size), np.int32), np.zeros((n_rows, size), np.float32)
    log_totals, starts = np.empty(n_rows), rng.random(n_rows, np.float32)

    def sweep(part: slice) -> np.ndarray:
        received = np.zeros(n_columns, np.float32)
        for block in row_blocks(part.stop - part.start, n_columns, max(_TILE, 32 * n_columns)):
            rows = slice(part.start + block.start, part.start + block.stop)
            roots = left[rows] @ right
            highest = roots.max(axis=1)
            roots -= highest[:, None]
            np.exp(np.maximum(roots, -25, out=roots), out=roots)  # subnormal floats are slow
            log_totals[rows] = 2 * highest + np.log(_draw(roots, starts[rows], indices[rows], values[rows], received))
        return received

    received = np.array(map_blocks(sweep, row_blocks(n_rows, 1, -(-n_rows // 16))), np.float64).sum(axis=0) / n_rows
    kernel = neighbor_matrix(indices, values, n_columns)
    kernel.eliminate_zeros()
    kernel.data *= (received * reciprocal(kernel.sum(axis=0))).astype(np.float32)[kernel.indices]
    return kernel, received, log_totals


@numba.njit(cache=True, nogil=True, fastmath=True)
def _draw(
    roots: np.ndarray, starts: np.ndarray, indices: np.ndarray, values: np.ndarray, received: np.ndarray
) -> np.ndarray:
    """Sample each row of `roots**2` without bias, in proportion to `roots`, which keeps weak links between clusters."""
    totals, size = np.empty(len(roots), np.float32), indices.shape[1]
    for row in range(len(roots)):
        entries, root_total, total = roots[row], np.float32(0), np.float32(0)
        for column in range(len(entries)):
            root_total += entries[column]
            total += entries[column] * entries[column]
        share, rate = np.float32(1) / total, np.float32(size - 1) / root_total
        for column in range(len(entries)):
            received[column] += entries[column] * entries[column] * share
        due, slot = starts[row], 0
        for column in range(len(entries)):
            chance = min(entries[column] * rate, np.float32(1))
            due += chance
            if due >= slot + 1 and slot < size:
                indices[row, slot], values[row, slot] = column, entries[column] * entries[column] * share / chance
                slot += 1
        totals[row] = total
    return totals
