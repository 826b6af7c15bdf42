"""The sources of each gene's variance."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mubench.metrics._checks import UndefinedMetricError

TERMS = ("assay", "cell_type", "interaction", "donor", "residual")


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
