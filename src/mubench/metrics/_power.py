"""Statistics that compare assays: shares of variance, and the entanglement of trees."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mubench.metrics._checks import UndefinedMetricError

TERMS = ("assay", "cell_type", "interaction", "donor", "residual")
_MOST_ROUNDS = 10


def variance_shares(y: ArrayLike) -> pd.DataFrame:
    """Split each gene's variance among `assay + type + assay:type + donor`, all taken as random effects.

    The components come from the mean squares of the balanced design, without weights, and are clipped at 0.

    Parameters
    ----------
    y
        Log expression as assays x types x donors x genes, with at least two levels of each of the first three.

    Returns
    -------
    A row per gene, which sums to 1: `assay`, `cell_type`, `interaction`, `donor`, `residual`. NaN for a constant gene.

    Examples
    --------
    >>> import numpy as np
    >>> import mubench as mb
    >>> y = np.zeros((2, 3, 2, 1))
    >>> y[1] += 1
    >>> mb.metrics.variance_shares(y)["assay"].tolist()
    [1.0]
    """
    values = np.asarray(y, np.float64)
    if values.ndim != 4 or not np.isfinite(values).all():
        raise ValueError(f"`y` must be finite, and assays x types x donors x genes; its shape is {values.shape}.")
    a, c, d, _ = values.shape
    if min(a, c, d) < 2:
        raise UndefinedMetricError(f"Variance needs two assays, two types and two donors; there are {a}, {c} and {d}.")
    centred = values - values.mean(axis=(0, 1, 2))
    assay, kind, donor = (centred.mean(axis=axes, keepdims=True) for axes in ((1, 2), (0, 2), (0, 1)))
    both = centred.mean(axis=2, keepdims=True) - assay - kind
    effects = assay, kind, both, donor, centred - assay - kind - both - donor
    freedoms = a - 1, c - 1, (a - 1) * (c - 1), d - 1, (a * c - 1) * (d - 1)
    ms_a, ms_c, ms_ac, ms_d, ms_e = (
        (effect**2).mean(axis=(0, 1, 2)) * a * c * d / freedom
        for effect, freedom in zip(effects, freedoms, strict=True)
    )
    parts = (ms_a - ms_ac) / (c * d), (ms_c - ms_ac) / (a * d), (ms_ac - ms_e) / d, (ms_d - ms_e) / (a * c), ms_e
    variances = np.maximum(np.column_stack(parts), 0)
    total = np.where(np.ptp(values, axis=(0, 1, 2)) > 0, variances.sum(axis=1), np.nan)
    return pd.DataFrame(variances / total[:, None], columns=list(TERMS))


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
