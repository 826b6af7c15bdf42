"""Weighted nearest neighbours (Hao et al. 2021), with the kernels of `muon.pp.neighbors`."""

from collections.abc import Sequence

import numba
import numpy as np
from scipy.sparse import csr_array

from mubench._log import progress
from mubench._math.blocks import map_blocks, row_blocks
from mubench._math.dense import softmax_rows
from mubench._math.graph import neighbor_matrix
from mubench._math.neighbors import Neighbors, nearest
from mubench._math.sparse import matmul

_CELLS_PER_BLOCK = 1024
_LEAST_AFFINITY = 1e-4
_LEAST_WIDTH = 1e-6  # among identical copies of a cell, its neighbourhood has none


def weighted_neighbors(spaces: Sequence[np.ndarray], k: int, n_candidates: int) -> tuple[Neighbors, np.ndarray]:
    """Each cell's `k + 1` nearest others by all spaces together, and the cells x spaces weights.

    Within a space, `k` counts the cell itself. The others are chosen among its `n_candidates` nearest in each.
    """
    spaces = [np.ascontiguousarray(x, np.float32) for x in spaces]
    n_cells = len(spaces[0])
    candidates = np.empty((n_cells, len(spaces), n_candidates), np.int32)
    closest, graphs = np.empty((len(spaces), n_cells), np.float32), []
    for number, x in enumerate(progress(spaces, "Neighbours by modality")):
        found = nearest(x, k=n_candidates)
        candidates[:, number], closest[number] = found.indices, found.distances[:, 0]
        graphs.append(neighbor_matrix(found.indices[:, : k - 1], np.full((n_cells, k - 1), 1 / (k - 1)), n_cells))
    widths = [bandwidths(x, graph, k) for x, graph in zip(spaces, graphs, strict=True)]

    ratios = np.empty((n_cells, len(spaces)))
    for number, (x, offset, width) in enumerate(zip(spaces, closest, widths, strict=True)):
        errors = np.array([np.linalg.norm(x - matmul(graph, x), axis=1) for graph in graphs])
        affinities = np.exp(-np.maximum(errors - offset, 0) / np.maximum(width - offset, _LEAST_WIDTH))
        ratios[:, number] = affinities[number] / (np.delete(affinities, number, axis=0).max(axis=0) + _LEAST_AFFINITY)
    weights = softmax_rows(ratios)
    return _best_candidates(spaces, candidates.reshape(n_cells, -1), widths, weights, k + 1), weights


def bandwidths(x: np.ndarray, graph: csr_array, k: int) -> np.ndarray:
    """Each cell's mean distance to the `k` that share the fewest neighbours with it, but some; of equals, the farthest.

    Every row of the graph holds equally many neighbours.
    """
    lists, listed_by, widths = graph.indices.reshape(len(x), -1), graph.tocsc(), np.empty(len(x), np.float32)
    map_blocks(
        lambda rows: _bandwidths(x, lists, listed_by.indptr, listed_by.indices, k, rows.start, widths[rows]),
        row_blocks(len(x), 1, _CELLS_PER_BLOCK),
    )
    return np.maximum(widths, np.float32(_LEAST_WIDTH))


def _best_candidates(
    spaces: list[np.ndarray], candidates: np.ndarray, widths: list[np.ndarray], weights: np.ndarray, k: int
) -> Neighbors:
    def best(rows: slice) -> Neighbors:
        others = np.sort(candidates[rows], axis=1)
        affinities = np.zeros(others.shape, np.float32)
        for x, width, weight in zip(spaces, widths, weights.T, strict=True):
            affinities += weight[rows, None] * np.exp(-_distances(x, rows.start, others) / width[rows, None])
        affinities[:, 1:][others[:, 1:] == others[:, :-1]] = -1  # a candidate of several spaces counts once
        chosen = np.argpartition(-affinities, k - 1, axis=1)[:, :k]
        chosen = np.take_along_axis(chosen, np.argsort(-np.take_along_axis(affinities, chosen, 1), axis=1), 1)
        distances = np.sqrt(np.maximum(1 - np.take_along_axis(affinities, chosen, 1), 0) / 2)
        return Neighbors(np.take_along_axis(others, chosen, 1), distances)

    parts = map_blocks(best, row_blocks(len(candidates), 1, _CELLS_PER_BLOCK))
    return Neighbors(*map(np.vstack, zip(*parts, strict=True)))


@numba.njit(cache=True, nogil=True, fastmath=True)
def _distances(x: np.ndarray, first: int, others: np.ndarray) -> np.ndarray:
    """From each cell, starting with `first`, to the cells in its row of `others`."""
    out = np.empty(others.shape, np.float32)
    for row in range(len(others)):
        for slot in range(others.shape[1]):
            other, total = others[row, slot], np.float32(0)
            for axis in range(x.shape[1]):
                total += (x[first + row, axis] - x[other, axis]) ** 2
            out[row, slot] = np.sqrt(total)
    return out


@numba.njit(cache=True, nogil=True)
def _bandwidths(
    x: np.ndarray, lists: np.ndarray, starts: np.ndarray, listed_by: np.ndarray, k: int, first: int, out: np.ndarray
) -> None:
    shared, met = np.zeros(len(x), np.int32), np.empty((1, len(x)), np.int32)
    for row in range(len(out)):
        cell, n_met = first + row, 0
        for neighbor in lists[cell]:
            for other in listed_by[starts[neighbor] : starts[neighbor + 1]]:
                if shared[other] == 0 and other != cell:
                    met[0, n_met] = other
                    n_met += 1
                shared[other] += 1
        distances = _distances(x, cell, met[:, :n_met])[0]
        overlaps, kept = np.full(k, len(x), np.int32), np.zeros(k, np.float32)
        for position in range(n_met):
            overlap, distance, slot = shared[met[0, position]], distances[position], k
            shared[met[0, position]] = 0
            while slot > 0 and (overlap, -distance) < (overlaps[slot - 1], -kept[slot - 1]):
                slot -= 1
                if slot + 1 < k:
                    overlaps[slot + 1], kept[slot + 1] = overlaps[slot], kept[slot]
                overlaps[slot], kept[slot] = overlap, distance
        shared[cell] = 0
        out[row] = kept.sum() / max(min(n_met, k), 1)
