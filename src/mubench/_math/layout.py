"""UMAP's layout of a weighted graph, in one cached kernel. A seed gives the same result on any number of cores."""

from functools import cache, partial

import numba
import numpy as np
from scipy.sparse import csr_array

from mubench._log import progress
from mubench._math.blocks import map_blocks, row_blocks
from mubench._math.dense import unit_rows
from mubench._math.graph import fuzzy_graph, memberships
from mubench._math.landmarks import through_landmarks
from mubench._math.neighbors import Metric, nearest
from mubench._math.svd import truncated_svd

_NEGATIVES = 5
_LARGEST_STEP = 4.0
_CELLS_PER_BLOCK = 2048

# The forces are read from tables, which is several times faster than raising to a power. The leading bits of a float32
# number the slots: 128 for each doubling of the squared distance, from 2**-24 to 2**24.
_SLOT_SHIFT = 16
_FIRST_SLOT, _N_SLOTS = (127 - 24) * 128, 48 * 128


def umap(
    x: np.ndarray,
    *,
    rng: np.random.Generator,
    n_dims: int = 2,
    n_neighbors: int = 15,
    metric: Metric = "euclidean",
    min_dist: float = 0.1,
    spread: float = 1,
    n_epochs: int | None = None,
) -> np.ndarray:
    """The UMAP of cells x dimensions. As in umap-learn, `n_neighbors` counts the cell itself."""

    def lay_out(cells: np.ndarray) -> np.ndarray:
        graph = fuzzy_graph(nearest(cells, k=n_neighbors - 1, metric=metric))
        start = principal_start(unit_rows(cells) if metric == "cosine" else cells, n_dims, rng)
        return layout(graph, start, rng, min_dist=min_dist, spread=spread, n_epochs=n_epochs)

    return through_landmarks(x, lay_out, partial(_settle, spread), metric, rng)


def _settle(spread: float, anchors: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Cells drawn to their neighbours' positions. Far ones hardly pull, or cells would hang between clusters."""
    anchors = np.ascontiguousarray(anchors.transpose(2, 0, 1))
    strengths, positions = memberships(distances, np.log2(distances.shape[1] + 1)), anchors[:, :, :1]
    for _ in range(3):
        pulls = strengths / (1 + (((anchors - positions) / np.float32(spread)) ** 2).sum(axis=0))
        positions = (np.einsum("dck,ck->dc", anchors, pulls) / pulls.sum(axis=1))[:, :, None]
    return np.ascontiguousarray(positions[:, :, 0].T)


def principal_start(x: np.ndarray, n_dims: int, rng: np.random.Generator) -> np.ndarray:
    """Leading principal components, each scaled to span 0 to 10. A little noise parts equal cells."""
    start = np.zeros((len(x), n_dims), np.float32)
    components = truncated_svd((x - x.mean(axis=0)).astype(np.float32), n_dims, rng)[0]
    start[:, : components.shape[1]] = components
    start += 1e-4 * np.abs(start).max() * rng.standard_normal(start.shape, np.float32)
    return 10 * (start - start.min(axis=0)) / np.maximum(np.ptp(start, axis=0), 1e-12)


def layout(
    graph: csr_array,
    start: np.ndarray,
    rng: np.random.Generator,
    *,
    min_dist: float = 0.1,
    spread: float = 1,
    n_epochs: int | None = None,
    mobility: np.ndarray | None = None,
) -> np.ndarray:
    """Lay out a symmetric graph with weights up to 1, from the coordinates `start`.

    `mobility` has a factor for each stored edge, by which it multiplies the steps of the cell in that row. In each
    epoch a cell moves against where the others were when the epoch began, so that blocks of cells are independent.
    """
    if not 0 <= min_dist <= spread or spread <= 0:
        raise ValueError(f"`min_dist` must lie between 0 and a positive `spread`; they are {min_dist} and {spread}.")
    n_epochs = n_epochs or (500 if len(start) <= 10_000 else 200)
    rates = (graph.data / graph.data.max(initial=1e-30)).astype(np.float32)
    factors = np.ones(graph.nnz, np.float32) if mobility is None else mobility.astype(np.float32)
    edges = graph.indptr.astype(np.int64), graph.indices.astype(np.int32), rates, factors
    forces, seed = _force_tables(min_dist, spread), int(rng.integers(2**31))
    positions = np.array(start, np.float32, order="C")
    axes = tuple(range(positions.shape[1]))  # the length of a tuple is known when compiling, so that loops unroll
    blocks = row_blocks(len(positions), 1, _CELLS_PER_BLOCK)

    def advance(before: np.ndarray, epoch: int) -> np.ndarray:
        after = np.empty_like(before)
        map_blocks(
            lambda rows: _move(*edges, *forces, before, after, axes, rows.start, rows.stop, epoch, n_epochs, seed),
            blocks,
        )
        return after

    for epoch in progress(range(n_epochs), "UMAP"):
        positions = advance(positions, epoch)
    return positions


@cache
def _force_tables(min_dist: float, spread: float) -> tuple[np.ndarray, np.ndarray]:
    """Attraction and repulsion per unit of offset, for the similarity `1 / (1 + a * distance**(2 * b))`."""
    from scipy.optimize import curve_fit

    grid = np.linspace(0, 3, 300)[1:]
    wanted = np.exp(-np.maximum(grid - min_dist / spread, 0))
    a, b = curve_fit(lambda d, a, b: 1 / (1 + a * d ** (2 * b)), grid, wanted)[0]
    slots = np.arange(_FIRST_SLOT, _FIRST_SLOT + _N_SLOTS, dtype=np.int32)
    squared = ((slots << _SLOT_SHIFT) | (1 << (_SLOT_SHIFT - 1))).view(np.float32).astype(np.float64)
    power = a * (squared / spread**2) ** b
    attraction, repulsion = -2 * b * power / (squared * (1 + power)), 2 * b / ((1e-3 + squared) * (1 + power))
    return attraction.astype(np.float32), repulsion.astype(np.float32)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _move(
    indptr: np.ndarray,
    neighbors: np.ndarray,
    rates: np.ndarray,
    mobility: np.ndarray,
    attraction: np.ndarray,
    repulsion: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    axes: tuple[int, ...],
    start: int,
    stop: int,
    epoch: int,
    n_epochs: int,
    seed: int,
) -> None:
    """One epoch: each edge that is due pulls its cell, and random cells push it."""
    n_cells, learning_rate = np.uint64(len(before)), np.float32(1 - epoch / n_epochs)
    state = np.uint64((seed + epoch) * 2654435761 + start) * np.uint64(0x9E3779B97F4A7C15)
    here, due = np.empty(len(axes), np.float32), np.empty(len(before) + 1, np.int64)
    for cell in range(start, stop):
        for axis in range(len(axes)):
            after[cell, axis] = before[cell, axis]
        n_due = 0
        for edge in range(indptr[cell], indptr[cell + 1]):  # without a branch, which could not be predicted
            due[n_due] = edge
            n_due += int((epoch + 1) * rates[edge]) != int(epoch * rates[edge])
        for slot in range(n_due):
            edge = due[slot]
            step = learning_rate * mobility[edge]
            for _ in range(2):  # once as the edge's head, and once as the tail of its mirror image
                _copy_row(after, cell, here, axes)
                _nudge(after, cell, here, before, neighbors[edge], attraction, step, axes)
            _copy_row(after, cell, here, axes)  # pushes from one position do not wait for each other
            for _ in range(_NEGATIVES):
                state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                other = np.int64(((state >> np.uint64(32)) * n_cells) >> np.uint64(32))
                if other != cell:
                    _nudge(after, cell, here, before, other, repulsion, step, axes)


@numba.njit(inline="always")
def _copy_row(positions: np.ndarray, cell: int, out: np.ndarray, axes: tuple[int, ...]) -> None:
    for axis in range(len(axes)):
        out[axis] = positions[cell, axis]


@numba.njit(inline="always", fastmath=True)
def _nudge(
    after: np.ndarray,
    cell: int,
    here: np.ndarray,
    before: np.ndarray,
    other: int,
    forces: np.ndarray,
    step: float,
    axes: tuple[int, ...],
) -> None:
    squared, limit = np.float32(0), np.float32(_LARGEST_STEP)
    for axis in range(len(axes)):
        squared += (here[axis] - before[other, axis]) ** 2
    slot = int(np.float32(squared).view(np.int32) >> _SLOT_SHIFT) - _FIRST_SLOT
    force = forces[min(max(slot, 0), _N_SLOTS - 1)]
    for axis in range(len(axes)):
        after[cell, axis] += step * min(max(force * (here[axis] - before[other, axis]), -limit), limit)
