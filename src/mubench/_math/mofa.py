"""Multi-omics factor analysis, through mofapy2."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Literal, NamedTuple

import numpy as np
from tqdm import tqdm

from mubench._log import progress
from mubench._math.seeding import keeping_global_randomness

Convergence = Literal["fast", "medium", "slow"]


class Factors(NamedTuple):
    """Samples x factors, each view's features x factors, and views x factors shares of variance; strongest first."""

    factors: np.ndarray
    loadings: list[np.ndarray]
    explained: np.ndarray


def mofa(
    views: Sequence[np.ndarray],
    n_factors: int,
    rng: np.random.Generator,
    *,
    groups: np.ndarray | None = None,
    scale_views: bool = False,
    sparse_loadings: bool = True,
    max_iter: int = 1000,
    convergence: Convergence = "fast",
) -> Factors:
    """Fit Gaussian MOFA+ to dense views of the same samples, in which NaN marks a missing entry or row.

    Features are centred within each of the `groups`. The fit is in float32 if every view is.
    """
    if convergence not in ("fast", "medium", "slow"):  # mofapy2 would end the interpreter
        raise ValueError(f"`convergence` must be 'fast', 'medium' or 'slow', not {convergence!r}.")
    from mofapy2.run.entry_point import entry_point

    groups = np.zeros(len(views[0]), int) if groups is None else groups
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    n_factors = min(n_factors, len(groups) - 1, sum(view.shape[1] for view in views))
    seed = int(rng.integers(2**31))
    with progress(None, "Fitting MOFA") as bar, redirect_stdout(_Iterations(bar)), keeping_global_randomness():
        fit = entry_point()
        fit.set_data_options(scale_views=scale_views, use_float32=all(view.dtype == np.float32 for view in views))
        fit.set_data_matrix([[view[rows] for rows in members] for view in views], ["gaussian"] * len(views))
        fit.set_model_options(n_factors, spikeslab_weights=sparse_loadings, ard_factors=len(members) > 1)
        fit.set_train_options(max_iter, convergence_mode=convergence, seed=seed)
        fit.build()
        with np.errstate(divide="ignore", invalid="ignore"):  # it computes 0 log 0, and then sets that to 0
            fit.run()
    if not fit.model.trained:  # mofapy2 swallows an interrupt
        raise KeyboardInterrupt
    factors, loadings = (fit.model.nodes[node].getExpectation() for node in ("Z", "W"))
    order = np.concatenate(members)
    explained = np.array(
        [
            _explained(centred, ~np.isnan(view)[order], factors, weights)
            for centred, view, weights in zip(fit.data, views, loadings, strict=True)
        ]
    )
    strongest = np.argsort(-explained.sum(axis=0), kind="stable")
    return Factors(
        factors[np.argsort(order)][:, strongest],
        [weights[:, strongest] for weights in loadings],
        explained[:, strongest],
    )


def _explained(centred: np.ndarray, observed: np.ndarray, factors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`1 - |Y - z w'|² / |Y|²` for each factor, over the observed entries, without forming the residuals."""
    values = np.where(observed, centred, 0)
    gain = 2 * factors * (values @ weights) - factors**2 * (observed.astype(values.dtype) @ weights**2)
    return gain.sum(axis=0) / (np.einsum("ij,ij->", values, values, dtype=np.float64) or 1)


class _Iterations(io.TextIOBase):
    """Turns what mofapy2 prints into a progress bar."""

    def __init__(self, bar: tqdm) -> None:
        self._bar = bar

    def write(self, text: str) -> int:
        self._bar.update(text.startswith("Iteration"))
        return len(text)
