"""Draw sparse counts from hidden states, at a cost that follows the counts and not cells x features.

Features belong to modules, which rise and fall as one. A cell draws how many events each module gets, and each event
then picks one of the module's features by abundance.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix, vstack

from mubench._log import progress
from mubench._math.blocks import map_blocks, n_threads, row_blocks

_DEPTH_SPREAD = 0.4  # standard deviation of the log of a cell's total
_TICKETS = 16  # a feature of average abundance has this many
_EVENTS_PER_BLOCK = 2**18


@dataclass(frozen=True)
class CountModel:
    """One modality. `loadings` is states x modules, and `batch_shifts` batches x modules, both on the log scale."""

    modules: np.ndarray
    abundance: np.ndarray
    loadings: np.ndarray
    batch_shifts: np.ndarray
    depth: float
    dispersion: float
    doubled: float  # the share of events that count twice
    seed: int

    def blocks(self, states: np.ndarray, batches: np.ndarray) -> Iterator[csr_matrix]:
        """The cells' counts as int32, some rows at a time. They do not depend on the number of threads."""
        tickets = np.maximum(np.rint(_TICKETS * self.abundance / self.abundance.mean()), 1).astype(np.int64)
        by_module = np.argsort(self.modules, kind="stable").astype(np.int32)
        urn = np.repeat(by_module, tickets[by_module])
        sizes = np.bincount(self.modules, tickets, self.loadings.shape[1]).astype(np.int32)

        def draw(rows: slice) -> csr_matrix:
            rng = np.random.default_rng([self.seed, rows.start])
            return self._spread(self._events(states[rows], batches[rows], sizes, rng), urn, sizes, rng)

        # The last term keeps a block's flat positions within int32.
        row_size = max(int(self.depth), len(sizes), len(self.modules) // 1000)
        blocks = row_blocks(len(states), row_size, _EVENTS_PER_BLOCK)
        for group in progress(row_blocks(len(blocks), 1, 16 * n_threads()), "Simulating"):
            yield vstack(map_blocks(draw, blocks[group]), format="csr")

    def _events(
        self, states: np.ndarray, batches: np.ndarray, sizes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Cells x modules, Poisson around a log-normal rate."""
        logs = states @ self.loadings + self.batch_shifts[batches]
        logs += rng.standard_normal(logs.shape, np.float32) * np.float32(np.sqrt(np.log1p(self.dispersion)))
        logs[:, sizes == 0] = -np.inf
        rates = np.exp(logs - logs.max(axis=1, keepdims=True)) * sizes
        totals = self.depth / (1 + self.doubled) * rng.lognormal(0, _DEPTH_SPREAD, len(rates))
        return rng.poisson(rates * (totals / rates.sum(axis=1))[:, None])

    def _spread(self, events: np.ndarray, urn: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> csr_matrix:
        """Give each event a feature of its module, and count."""
        n_cells, n_features = len(events), len(self.modules)
        module = np.repeat(np.tile(np.arange(len(sizes)), n_cells), events.ravel())
        ticket = (np.cumsum(sizes) - sizes)[module] + (rng.random(len(module)) * sizes[module]).astype(np.int64)
        row_starts = np.arange(n_cells + 1, dtype=np.int32) * np.int32(n_features)
        flat = urn[ticket] + np.repeat(row_starts[:-1], events.sum(axis=1))
        flat = np.concatenate([flat, flat[rng.random(len(flat), np.float32) < self.doubled]])
        entries, counts = np.unique(flat, return_counts=True)
        indptr = np.searchsorted(entries, row_starts).astype(np.int32)
        indices = entries - np.repeat(row_starts[:-1], np.diff(indptr))
        return csr_matrix((counts.astype(np.int32), indices, indptr), shape=(n_cells, n_features))
