"""What corrections by matching share: mutual neighbours, and a smooth shift from matched points."""

import numpy as np

from mubench._math.blocks import map_blocks, row_blocks
from mubench._math.dense import group_sums, softmax_rows


def mutual(forward: np.ndarray, backward: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that are in each other's neighbour lists, as positions in the first set and in the second."""
    first, slots = np.nonzero((backward[forward] == np.arange(len(forward))[:, None, None]).any(axis=2))
    return first, forward[first, slots]


def smooth_shifts(
    x: np.ndarray, points: np.ndarray, matched: np.ndarray, shifts: np.ndarray, bandwidth: float, *, squared: bool
) -> np.ndarray:
    """For each row of `x`, the mean of the `shifts`, which start at `points[matched]`.

    Their weights fall as `exp(-d / bandwidth)`, with `d` the distance or, if `squared`, its square.
    """
    used, slots, repeats = np.unique(matched, return_inverse=True, return_counts=True)
    centre = points[used].mean(axis=0)
    starts = (points[used] - centre).astype(np.float32)
    means = (group_sums(shifts, slots, len(used)) / repeats[:, None]).astype(np.float32)
    lengths, priors = np.einsum("ij,ij->i", starts, starts), np.log(repeats, dtype=np.float32)

    def block(rows: slice) -> np.ndarray:
        moved = (x[rows] - centre).astype(np.float32)
        distances = lengths - 2 * moved @ starts.T  # a row's own length cancels among squares
        if not squared:
            distances = np.sqrt(np.maximum(distances + np.einsum("ij,ij->i", moved, moved)[:, None], 0))
        return softmax_rows(priors - distances / np.float32(bandwidth)) @ means

    return np.vstack(map_blocks(block, row_blocks(len(x), len(used), 2**18)))
