"""Harmony's correction of an embedding, through harmonypy."""

from collections.abc import Sequence

import numpy as np

from mubench._math.blocks import n_threads


def harmonise(
    x: np.ndarray,
    groupings: Sequence[np.ndarray | None],
    rng: np.random.Generator,
    *,
    theta: float = 2,
    ridge: float | None = None,
    sigma: float = 0.1,
    max_iter: int = 10,
) -> np.ndarray:
    """Remove from cells x dimensions the effect of each grouping of the cells. None, or one group, has no effect.

    A `ridge` of None lets Harmony choose the penalty in each cluster.
    """
    columns = {str(i): groups for i, groups in enumerate(groupings) if groups is not None and np.ptp(groups) > 0}
    if not columns:
        return x
    from harmonypy import run_harmony

    result = run_harmony(
        x.T,  # a square matrix would be read as dimensions x cells
        columns,
        list(columns),
        theta=theta,
        lamb=ridge,
        sigma=sigma,
        nclust=int(np.clip(round(len(x) / 30), 2, 100)),
        max_iter_harmony=max_iter,
        epsilon_harmony=1e-4,  # as published; harmonypy's own 1e-2 stops before strong batches have met
        verbose=False,
        random_state=int(rng.integers(2**31)),
        ncores=n_threads(),
    )
    return np.asarray(result.Z_corr, np.float32)
