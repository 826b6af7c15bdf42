"""How well two trees of the same leaves can be drawn face to face."""

import numpy as np
from numpy.typing import ArrayLike

_MOST_ROUNDS = 10


def entanglement(first: ArrayLike, second: ArrayLike, *, untangle: bool = True) -> float:
    """How much the lines between two trees' leaves cross, from 0 to 1. It judges their drawing, not their topology.

    Parameters
    ----------
    first, second
        SciPy linkage matrices of the same leaves, in the same numbering.
    untangle
        First flip splits, in both trees by turns, for as long as that lowers the result.

    Examples
    --------
    >>> import mubench as mb
    >>> tree, mirrored = [[0, 1, 1, 2], [3, 2, 2, 3]], [[1, 0, 1, 2], [2, 3, 2, 3]]
    >>> mb.metrics.entanglement(tree, mirrored, untangle=False), mb.metrics.entanglement(tree, mirrored)
    (1.0, 0.0)
    """
    from scipy.cluster.hierarchy import is_valid_linkage

    left, right = np.array(first, np.float64), np.array(second, np.float64)
    if left.shape != right.shape or not (is_valid_linkage(left) and is_valid_linkage(right)):
        raise ValueError(
            f"Expected two linkage matrices of the same leaves; got shapes {left.shape} and {right.shape}."
        )
    return _crossing(*(untangled(left, right) if untangle else (left, right)))


def untangled(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both linkage matrices, with splits flipped from the root down wherever that lowers the entanglement."""
    trees = first.copy(), second.copy()
    lowest = _crossing(*trees)
    for _ in range(_MOST_ROUNDS):
        before = lowest
        for tree in trees:
            for split in tree[::-1]:
                split[:2] = split[1], split[0]
                if (value := _crossing(*trees)) < lowest - 1e-12:
                    lowest = value
                else:
                    split[:2] = split[1], split[0]
        if lowest == before:
            break
    return trees


def _crossing(first: np.ndarray, second: np.ndarray) -> float:
    from scipy.cluster.hierarchy import leaves_list

    left, right = np.argsort(leaves_list(first)), np.argsort(leaves_list(second))
    places = np.arange(len(left))
    return float((np.abs(left - right) ** 1.5).sum() / (np.abs(places - places[::-1]) ** 1.5).sum())
