"""The paired and batch tasks: one point for each cell, judged by the scIB scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mubench import metrics
from mubench._benchmark.choosing import QUICK_EMBEDDINGS, Methods, distinct_methods
from mubench._benchmark.execute import Runner
from mubench._benchmark.fingerprint import fingerprint
from mubench._benchmark.jobs import OK, Arrays, Job, Shared
from mubench._benchmark.table import (
    RANDOM,
    UNINTEGRATED,
    Choice,
    Pipeline,
    Trial,
    applicable,
    compute_scores,
    jobs_of,
    tabulate,
)
from mubench._math.dense import unit_rows
from mubench.methods._cell_embedding import CellData, run_on_cells
from mubench.methods._registry import Method
from mubench.metrics import _scib
from mubench.metrics._sampling import mean_over_subsets

# Paired methods also get the conservation scores of the other tasks, on which one table can compare them all.
METRICS = {
    "paired": ("pooled_silhouette", "mean_average_precision", "cluster_nmi", *_scib.METRICS),
    "batch": _scib.METRICS,
}

_N_DIMS = 30


@dataclass(frozen=True)
class CellProblem:
    """Cells with what is known of them.

    Attributes
    ----------
    data
        What methods get, if there are matrices.
    types, batches
        For scoring. A type of -1 is unknown.
    type_names
        What the types are called.
    """

    data: CellData | None
    types: np.ndarray
    batches: np.ndarray | None
    type_names: tuple[str, ...] = ()

    def known(self) -> set[str]:
        """The needs of metrics that it meets."""
        facts = {
            "labels": (self.types >= 0).any(),
            "batches": self.batches is not None and np.ptp(self.batches) > 0,
            "matrices": self.data is not None,
        }
        return {need for need, met in facts.items() if met}

    def take_cells(self, rows: np.ndarray) -> "CellProblem":
        """Keep these cells, in this order."""
        data = None if self.data is None else self.data.take_cells(rows)
        return CellProblem(
            data, self.types[rows], None if self.batches is None else self.batches[rows], self.type_names
        )

    def type_sizes(self) -> pd.DataFrame:
        """Each type's name and cells."""
        sizes = np.bincount(self.types[self.types >= 0], minlength=len(self.type_names))
        return pd.DataFrame({"type": pd.array(self.type_names, dtype=object), "cells": sizes})


def chosen_methods(task: str, embeddings: Methods) -> list[Method]:
    """The checked methods, each once; by default those that need no training."""
    return distinct_methods(task, embeddings, QUICK_EMBEDDINGS[task])


def run_trial(
    problem: CellProblem, methods: Sequence[Method], trial: Trial, wanted: Sequence[str], runner: Runner, keep: bool
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """The table of one trial and, if `keep`, each embedding in the order of the problem's cells."""
    assert problem.data is not None
    # Files are often sorted by type. A method cannot replay this shuffle, as it lacks the matrix in that order.
    private = np.random.default_rng(int(fingerprint(trial.seed, problem.data.modalities[0].assay.values), 16))
    rows = private.permutation(np.flatnonzero(problem.data.measured().any(axis=1)))
    hidden = problem.take_cells(rows)
    data = Shared(hidden.data)
    jobs = {Choice.of(it): Job(f"embedding {it.info.name}", embed, (it, data, trial.seed)) for it in methods}
    pipelines = _pipelines(jobs, hidden, data, trial.seed, wanted)
    everything, read = jobs_of(pipelines)
    kept = {pipeline.embedding.label: pipeline.work[0] for pipeline in pipelines if keep}
    outcomes, embeddings = runner.run(everything, [*read, *kept.values()]), {}
    for name, job in kept.items():
        if outcomes[job].status == OK:
            cells = outcomes[job].value["cells"]
            embeddings[name] = np.zeros((len(problem.types), cells.shape[1]), np.float32)
            embeddings[name][rows] = cells
    return tabulate(pipelines, outcomes, trial), embeddings


def score_given(
    embeddings: Mapping[str, np.ndarray], problem: CellProblem, trial: Trial, wanted: Sequence[str]
) -> pd.DataFrame:
    """The table of embeddings that are already there, and of the controls."""
    jobs = {Choice(name): Job(name, dict, (Shared({"cells": cells}),)) for name, cells in embeddings.items()}
    pipelines = _pipelines(jobs, problem, Shared(problem.data), trial.seed, wanted)
    return tabulate(pipelines, Runner().run(*jobs_of(pipelines)), trial).assign(seconds=np.nan, memory_mb=np.nan)


def embed(method: Method, data: CellData, seed: int) -> Arrays:
    """The cells' coordinates."""
    return {"cells": run_on_cells(method, data, np.random.default_rng(seed)).cells}


def random_embedding(n_cells: int, seed: int) -> Arrays:
    """The control that mixes perfectly and knows nothing."""
    return {"cells": np.random.default_rng(seed).standard_normal((n_cells, _N_DIMS), np.float32)}


def unintegrated_embedding(data: CellData, seed: int) -> Arrays:
    """The control without any correction: a modality's PCA or LSI, or several of them side by side."""
    rng = np.random.default_rng(seed)
    spaces = [modality.reduced(_N_DIMS, rng) for modality in data.modalities]
    return {"cells": spaces[0] if len(spaces) == 1 else np.hstack([unit_rows(space) for space in spaces])}


def score(names: Sequence[str], embedding: Arrays, before: Arrays | None, truth: CellProblem, seed: int) -> Arrays:
    """The scores of an embedding."""
    cells, types = embedding["cells"], np.where(truth.types < 0, np.nan, truth.types)
    scib = _scib.Scib.of(cells, types, truth.batches, None if before is None else before["cells"], rng=seed)

    def compute(name: str) -> float:
        if name in _scib.METRICS:
            return scib.score(name)
        if name == "cluster_nmi" and scib.parts:
            scores = [
                metrics.cluster_nmi(it.points, np.where(it.types < 0, np.nan, it.types), rng=seed) for it in scib.parts
            ]
            return mean_over_subsets(scores, len(scib.parts[0].points))
        return getattr(metrics, name)(cells, types, rng=seed)

    return compute_scores(names, compute)


def _pipelines(
    jobs: Mapping[Choice, Job], problem: CellProblem, data: Shared, seed: int, wanted: Sequence[str]
) -> list[Pipeline]:
    names, truth = applicable(wanted, problem.known()), Shared(replace(problem, data=None))
    controls = {Choice(RANDOM): Job(RANDOM, random_embedding, (len(problem.types), seed), limited=False)}
    before = None
    if problem.data is not None:
        before = controls[Choice(UNINTEGRATED)] = Job(UNINTEGRATED, unintegrated_embedding, (data, seed), limited=False)
    return [
        Pipeline(
            Choice(),
            choice,
            Choice(),
            [job],
            {Job("scoring", score, (names, job, before, truth, seed), limited=False): names},
            control,
        )
        for control, entries in ((False, jobs), (True, controls))
        for choice, job in entries.items()
    ]
