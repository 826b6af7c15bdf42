"""Work that is too slow for millions of cells is done on some of them, and the others follow their nearest."""

from collections.abc import Callable

import numpy as np

from mubench._log import logger
from mubench._math.blocks import map_blocks, row_blocks
from mubench._math.neighbors import Metric, nearest

MOST_LANDMARKS = 100_000
"""A type of 0.1% has a hundred of them, which is several neighbourhoods."""

_FOLLOWED = 10


def n_landmarks(n_cells: int) -> int:
    """The cells on which the work is done."""
    return min(n_cells, MOST_LANDMARKS)


def through_landmarks(
    x: np.ndarray,
    work: Callable[[np.ndarray], np.ndarray],
    follow: Callable[[np.ndarray, np.ndarray], np.ndarray],
    metric: Metric,
    rng: np.random.Generator,
) -> np.ndarray:
    """`work(x)` for few cells. Of many, the others get `follow(their nearest landmarks' results, distances)`."""
    if len(x) <= MOST_LANDMARKS:
        return work(x)
    logger.info("%d of %d cells are drawn, and the others follow their nearest", MOST_LANDMARKS, len(x))
    drawn = np.sort(rng.choice(len(x), MOST_LANDMARKS, replace=False))
    known = work(x[drawn])
    found = nearest(x, x[drawn], k=_FOLLOWED, metric=metric)
    blocks = row_blocks(len(x), 1, 2**12)
    result = np.concatenate(map_blocks(lambda rows: follow(known[found.indices[rows]], found.distances[rows]), blocks))
    result[drawn] = known
    return result
