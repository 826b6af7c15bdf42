"""How well two labellings of the same cells agree. Cells with None or NaN in either are dropped."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array

from mubench.metrics._checks import UndefinedMetricError, as_codes


def accuracy(truth: ArrayLike, predicted: ArrayLike) -> float:
    """The share of cells whose predicted label is the true one.

    Parameters
    ----------
    truth, predicted
        Labels of the same cells. Cells with None or NaN in either are dropped.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.accuracy(["B", "T", "T", "T"], ["T", "T", "T", "T"])
    0.75
    """
    table = contingency(truth, predicted)
    return float(table.diagonal().sum() / table.sum())


def balanced_accuracy(truth: ArrayLike, predicted: ArrayLike) -> float:
    """The share of a true type's cells that are labelled right, averaged over types.

    Parameters
    ----------
    truth, predicted
        As in :func:`accuracy`.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.balanced_accuracy(["B", "T", "T", "T"], ["T", "T", "T", "T"])
    0.5
    """
    return _mean_recall(contingency(truth, predicted))


def label_consistency(truth: ArrayLike, predicted: ArrayLike) -> float:
    """The mean of macro recall and macro precision. One label for all cells scores 1, so read it with :func:`nmi`.

    Parameters
    ----------
    truth, predicted
        As in :func:`accuracy`.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.label_consistency(["B", "T", "T", "T"], ["T", "T", "T", "T"])
    0.625
    """
    table = contingency(truth, predicted)
    return (_mean_recall(table) + _mean_recall(table.T)) / 2


def nmi(truth: ArrayLike, predicted: ArrayLike, *, average: Literal["max", "arithmetic"] = "max") -> float:
    """Normalised mutual information, from 0 to 1.

    Parameters
    ----------
    truth, predicted
        As in :func:`accuracy`.
    average
        Divide by the larger entropy, or by the mean of the two, as scikit-learn does by default.

    Examples
    --------
    >>> import mubench as mb
    >>> round(mb.metrics.nmi([0, 0, 1, 1], [0, 1, 2, 3]), 3)
    0.5
    """
    if average not in ("max", "arithmetic"):
        raise ValueError(f"`average=` must be 'max' or 'arithmetic', not {average!r}.")
    table = contingency(truth, predicted)
    entropies = _entropy(table.sum(axis=1)), _entropy(table.sum(axis=0))
    if not any(entropies):
        raise UndefinedMetricError("Both labellings are constant.")
    normaliser = max(entropies) if average == "max" else sum(entropies) / 2
    return float(np.clip((sum(entropies) - _entropy(table.data)) / normaliser, 0, 1))


def ari(truth: ArrayLike, predicted: ArrayLike) -> float:
    """The adjusted Rand index: 1 for equal partitions, 0 by chance.

    Parameters
    ----------
    truth, predicted
        As in :func:`accuracy`.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.ari([0, 0, 1, 1], ["b", "b", "a", "a"])
    1.0
    """
    table = contingency(truth, predicted)
    both, first, second, everyone = (
        float(np.sum(counts * (counts - 1)))
        for counts in (table.data, table.sum(axis=1), table.sum(axis=0), table.sum())
    )
    expected = first * second / max(everyone, 1)
    return 1.0 if first == second == both else (both - expected) / ((first + second) / 2 - expected)


def contingency(truth: ArrayLike, predicted: ArrayLike) -> coo_array:
    """The cells with each true (row) and predicted (column) label; a label has one position for both."""
    sides = [np.asarray(labels, dtype=object) for labels in (truth, predicted)]
    if sides[0].ndim != 1 or sides[0].shape != sides[1].shape:
        raise ValueError(f"Both labellings need one value a cell; their shapes are {[side.shape for side in sides]}.")
    codes = as_codes(np.concatenate(sides)).reshape(2, -1)
    codes = codes[:, (codes >= 0).all(axis=0)]
    if not codes.size:
        raise UndefinedMetricError("No cell has both labels.")
    table = coo_array((np.ones(codes.shape[1]), tuple(codes)), shape=(codes.max() + 1,) * 2)
    table.sum_duplicates()
    return table


def _mean_recall(table: coo_array) -> float:
    sizes = table.sum(axis=1)
    return float(np.mean(table.diagonal()[sizes > 0] / sizes[sizes > 0]))


def _entropy(counts: np.ndarray) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-shares @ np.log(shares))
