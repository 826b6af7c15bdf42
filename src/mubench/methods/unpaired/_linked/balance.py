"""Step 3: weigh the cells until both modalities hold the same mixture of types.

The alignment centres and whitens each modality on its own mixture, which misplaces everything if the mixtures differ.
"""

from typing import NamedTuple

import numpy as np

from mubench._math.dense import unit_rows
from mubench._math.mixture import fit_noisy_copy
from mubench.methods.unpaired._linked.align import Alignment
from mubench.methods.unpaired._linked.metacells import Metacells
from mubench.methods.unpaired._linked.problem import Weights

_DIMENSIONS = 10
_METACELLS = 40
_SMOOTHING = 0.05  # in cosine distance between metacells
_LARGEST_RATIO = 30
_MISFIT = 0.1  # the variance of the log ratio that an imperfect model shows when the mixtures are equal
_UNDOES_SMOOTHING = 1.4


class Places(NamedTuple):
    """Both modalities in the joint space."""

    rna: np.ndarray
    atac: np.ndarray


def balance(start: Alignment | Places, rng: np.random.Generator) -> Weights | None:
    """Weights that meet halfway between the two mixtures, or None if these do not clearly differ."""
    rna, atac = start.rna[:, :_DIMENSIONS], start.atac[:, :_DIMENSIONS]
    metacells = Metacells.of(rna, np.full(len(rna), 1 / len(rna)), _METACELLS, rng)
    centres = metacells.means(rna)
    assignment = fit_noisy_copy(atac, centres, metacells.shares, rng).assign(atac)
    rna_shares, atac_shares = metacells.shares, assignment.mean(axis=0, dtype=np.float64)

    kernel = np.exp((unit_rows(centres) @ unit_rows(centres).T - 1) / _SMOOTHING)
    log_ratio = np.log(np.clip((kernel @ atac_shares) / (kernel @ rna_shares), 1 / _LARGEST_RATIO, _LARGEST_RATIO))
    pooled = (rna_shares + atac_shares) / 2
    sampling_variance = (1 / len(rna) + 1 / len(atac)) / (kernel @ pooled)
    log_ratio *= log_ratio**2 / (log_ratio**2 + sampling_variance + _MISFIT)
    imbalance = pooled @ log_ratio**2
    if imbalance <= _MISFIT:
        return None
    root = np.exp(_UNDOES_SMOOTHING * (1 - _MISFIT / imbalance) * log_ratio / 2)
    rna_weights, atac_weights = root[metacells.members], assignment @ (1 / root)
    return Weights(rna_weights / rna_weights.sum(), atac_weights / atac_weights.sum())
