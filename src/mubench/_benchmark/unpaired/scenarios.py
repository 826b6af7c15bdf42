"""Harder versions of a data set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mubench._benchmark.table import NONE
from mubench._benchmark.unpaired.problem import Problem
from mubench._math.sparse import with_data

Scenarios = str | Sequence[str] | Mapping[str, Sequence[float] | float] | None

PAIRED_SHARE = "paired_share"
"""The scenario that only the mosaic task takes, and applies itself."""


@dataclass(frozen=True)
class Scenario:
    """A way to make the task harder, its default levels, and what a level means."""

    apply: Callable[[Problem, float, np.random.Generator], Problem]
    levels: tuple[float, ...]
    meaning: str
    unchanged: float = 1


def _fewer_cells(problem: Problem, share: float, rng: np.random.Generator) -> Problem:
    n_cells = problem.data.atac.n_cells
    return _keep_atac(problem, rng.permutation(n_cells)[: max(round(share * n_cells), 1)])


def _lower_depth(problem: Problem, share: float, rng: np.random.Generator) -> Problem:
    counts = problem.data.atac.counts()
    thinned = with_data(counts, rng.binomial(counts.data.astype(np.int64), share).astype(np.float32)).copy()
    thinned.eliminate_zeros()
    return problem.with_atac_counts(thinned)


def _skewed(problem: Problem, share: float, rng: np.random.Generator) -> Problem:
    """Types take turns, from the largest, to be cut to `share` and to be left whole."""
    types = problem.truth.atac_types
    kept = [np.flatnonzero(types < 0)]
    for position, code in enumerate(_by_size(types)):
        cells = rng.permutation(np.flatnonzero(types == code))
        kept.append(cells if position % 2 else cells[: max(round(share * len(cells)), 1)])
    return _keep_atac(problem, np.concatenate(kept))


def _missing_type(problem: Problem, place: float, rng: np.random.Generator) -> Problem:
    types = problem.truth.rna_types
    kept = np.flatnonzero(types != _by_size(types)[int(place) - 1])
    return problem.take_cells(kept, np.arange(problem.data.atac.n_cells))


SCENARIOS = {
    "fewer_cells": Scenario(_fewer_cells, (0.1, 0.25, 0.5), "Share of ATAC cells kept"),
    "lower_depth": Scenario(_lower_depth, (0.1, 0.25, 0.5), "Share of ATAC counts kept"),
    "skewed": Scenario(_skewed, (0.1, 0.25, 0.5), "Share kept of every other ATAC type"),
    "missing_type": Scenario(_missing_type, (1, 2), "Type left out of RNA, by size (0: none)", unchanged=0),
    PAIRED_SHARE: Scenario(lambda problem, *_: problem, (0.01, 0.05, 0.1, 0.5), "Share of cells that stay paired", 0),
}


def scenario_levels(scenarios: Scenarios, problem: Problem) -> list[tuple[str, float]]:
    """Each checked scenario and level to run, after the data as it is."""
    names = [scenarios] if isinstance(scenarios, str) else list(scenarios or ())
    if unknown := [name for name in names if name not in SCENARIOS]:
        raise ValueError(f"Unknown scenarios {unknown}. Choose from {list(SCENARIOS)}.")
    chosen = []
    for name in names:
        levels = scenarios[name] if isinstance(scenarios, Mapping) else SCENARIOS[name].levels
        chosen += [(name, _checked(name, level, problem)) for level in np.ravel(levels).astype(float).tolist()]
    return [(NONE, np.nan), *dict.fromkeys(chosen)]


def stressed(problem: Problem, scenario: str, level: float, rng: np.random.Generator) -> Problem:
    """The problem under a scenario."""
    return problem if scenario == NONE else SCENARIOS[scenario].apply(problem, level, rng)


def _checked(name: str, level: float, problem: Problem) -> float:
    if name == "missing_type":
        n_types = len(_by_size(problem.truth.rna_types))
        if n_types < 2 or level not in range(1, n_types + 1):
            raise ValueError(
                f"'missing_type' needs at least 2 reference types, and levels that count them from 1, the largest; "
                f"there are {n_types}, and the level is {level:g}."
            )
    elif not 0 < level <= 1:
        raise ValueError(f"The levels of {name!r} are shares above 0 and up to 1, not {level:g}.")
    if name in ("skewed", "missing_type") and "target_labels" not in problem.truth.known():
        raise ValueError(f"{name!r} needs the ATAC cells' types: paired data, or `label_key=` in both modalities.")
    if name == "lower_depth":
        problem.data.atac.require("counts")
        if "activity" in problem.stored or (problem.features is not None and problem.features.fragments is not None):
            raise ValueError(
                "'lower_depth' thins the peak matrix, but a stored activity or fragments would keep their full depth. "
                "Name linkings that are computed from the matrix, as in `linkings=['signac']`."
            )
    return level


def _keep_atac(problem: Problem, cells: np.ndarray) -> Problem:
    return problem.take_cells(np.arange(problem.data.rna.n_cells), cells)


def _by_size(types: np.ndarray) -> np.ndarray:
    codes, sizes = np.unique(types[types >= 0], return_counts=True)
    return codes[np.argsort(-sizes, kind="stable")]
