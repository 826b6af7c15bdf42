"""The simulated cells: their types, their batches, and the hidden state that both modalities reflect."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

N_STATES = 24

_N_GRADIENTS = 8
_GRADIENT_SPREAD = 0.8  # against about 1.3 between two types
_BRANCHES = ("trunk", "A", "B")


def make_cells(
    n_cells: int,
    n_types: int,
    n_batches: int,
    proportions: ArrayLike | None,
    trajectory: bool,
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, np.ndarray]:
    """The cells' `obs`, and their states as cells x `N_STATES`."""
    if trajectory and n_types < len(_BRANCHES):
        raise ValueError(f"A trajectory has a trunk and two branches, so `n_types` must be 3 or more, not {n_types}.")
    shares = _shares(proportions, n_types, n_batches)
    batches = rng.permutation(n_cells) % n_batches
    types = np.empty(n_cells, np.int64)
    for batch, share in enumerate(shares):
        members = np.flatnonzero(batches == batch)
        quantiles = (rng.permutation(len(members)) + 0.5) / max(len(members), 1)  # exact shares, in a random order
        types[members] = np.searchsorted(np.cumsum(share)[:-1], quantiles, side="right")
    obs = pd.DataFrame(
        {"cell_type": _named(types, "type", n_types), "batch": _named(batches, "batch", n_batches)},
        index=[f"cell_{number}" for number in range(n_cells)],
    )
    gradients = _directions(_N_GRADIENTS, rng) * np.float32(_GRADIENT_SPREAD / np.sqrt(_N_GRADIENTS))
    within = rng.standard_normal((n_cells, _N_GRADIENTS), np.float32) @ gradients
    if not trajectory:
        return obs, _related_types(n_types, rng)[types] + within
    obs["pseudotime"], obs["branch"], along = _branching_path(types, n_types, rng)
    return obs, along + within / 3


def _shares(proportions: ArrayLike | None, n_types: int, n_batches: int) -> np.ndarray:
    given = np.linspace(3, 1, n_types) if proportions is None else np.asarray(proportions, float)
    if given.shape not in ((n_types,), (n_batches, n_types)):
        raise ValueError(
            f"`proportions` needs one number for each of the {n_types} types, or such a row for each of the "
            f"{n_batches} batches, but its shape is {given.shape}. Correct it, or `n_types=` and `n_batches=`."
        )
    if not (np.isfinite(given).all() and (given >= 0).all() and given.any(axis=-1).all()):
        raise ValueError(f"`proportions` must be finite, not negative and not all zero; got {given.tolist()}.")
    return np.broadcast_to(given / given.sum(axis=-1, keepdims=True), (n_batches, n_types))


def _related_types(n_types: int, rng: np.random.Generator) -> np.ndarray:
    """Types 1 and 2 are of one lineage, 3 and 4 of another, and so on."""
    centres = 0.8 * _directions(n_types, rng)[np.arange(n_types) // 2] + 0.7 * _directions(n_types, rng)
    return centres - centres.mean(axis=0)


def _branching_path(
    types: np.ndarray, n_types: int, rng: np.random.Generator
) -> tuple[np.ndarray, pd.Categorical, np.ndarray]:
    """Pseudotime, branch and state. The types are successive stretches of the trunk and of the two branches."""
    limbs = np.array_split(np.arange(n_types), len(_BRANCHES))
    steps = _directions(n_types, rng)
    origins, branch = np.zeros_like(steps), np.zeros(n_types, np.int64)
    begins, lasts = np.zeros(n_types), np.zeros(n_types)
    for number, limb in enumerate(limbs):
        steps[limb] *= 1.6 / np.sqrt(len(limb))
        fork = steps[limbs[0]].sum(axis=0) if number else 0
        origins[limb] = fork + np.cumsum(steps[limb], axis=0) - steps[limb]
        branch[limb], lasts[limb] = number, 0.5 / len(limb)
        begins[limb] = 0.5 * bool(number) + lasts[limb] * np.arange(len(limb))
    progress = rng.random(len(types), np.float32)
    states = (origins - (origins + steps / 2).mean(axis=0))[types] + progress[:, None] * steps[types]
    return begins[types] + progress * lasts[types], pd.Categorical.from_codes(branch[types], _BRANCHES), states


def _directions(count: int, rng: np.random.Generator) -> np.ndarray:
    vectors = rng.standard_normal((count, N_STATES), np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _named(codes: np.ndarray, stem: str, count: int) -> pd.Categorical:
    names = [f"{stem}_{number + 1}" for number in range(count)]
    return pd.Categorical.from_codes(codes, names).remove_unused_categories()
