"""The mosaic task of Xiao et al. 2024: some cells stay paired, and the others are scored as in the unpaired task."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mubench._benchmark.execute import Runner
from mubench._benchmark.jobs import Arrays, Shared
from mubench._benchmark.table import Choice, Pipeline, Trial, join_labels
from mubench._benchmark.unpaired import plan as unpaired
from mubench._benchmark.unpaired import scores, steps
from mubench._benchmark.unpaired.grid import Entry
from mubench._benchmark.unpaired.problem import Problem, hide, private_generator
from mubench._benchmark.unpaired.scenarios import PAIRED_SHARE, stressed
from mubench.methods._embedding import FEWEST_CELLS, UnpairedData
from mubench.methods._mosaic import FEWEST_PAIRS, MosaicData, run_mosaic
from mubench.methods._registry import Method

TASK = "mosaic"
METRICS = tuple(name for name in unpaired.METRICS if name not in scores.ACTIVITY_METRICS)


def check_mosaic(problem: Problem, grid: Sequence[Entry], shares: Sequence[float]) -> None:
    """Refuse data and shares of paired cells that leave too few cells to guide, or to score."""
    n_pairs = len(problem.truth.pairs()[0])
    for share in shares:
        if not 0 < share < 1 or not FEWEST_PAIRS <= round(share * n_pairs) <= n_pairs - FEWEST_CELLS:
            raise ValueError(
                f"The mosaic task keeps at least {FEWEST_PAIRS} shared cells paired and scores at least {FEWEST_CELLS} "
                f"others, but there are {n_pairs} and the share to keep is {share:g}. Change `paired_share=`, or pass "
                "`paired=True` if few of the cells are in both modalities."
            )
    if any(entry.transfer_link is not None for entry in grid):
        raise ValueError("The mosaic task takes no transfer that needs gene activity. Use 'ot' or 'knn'.")


def run_trial(
    problem: Problem,
    grid: Sequence[Entry],
    trial: Trial,
    metrics: Sequence[str],
    runner: Runner,
    keep: bool,
    share: float,
) -> tuple[pd.DataFrame, dict[str, unpaired.Coordinates]]:
    """The table of one trial and, if `keep`, each method's embedding in the order of the problem's cells."""
    private = private_generator(problem, trial.seed)
    hidden, rows = hide(stressed(problem, trial.scenario, trial.level, private), private)
    candidates = private.permutation(np.column_stack(hidden.truth.pairs()))
    if hidden.truth.root is not None:  # a trajectory needs its root among the scored cells
        candidates = candidates[candidates[:, 0] != hidden.truth.root]
    share = trial.level if trial.scenario == PAIRED_SHARE else share
    mosaic = MosaicData(hidden.data, candidates[: round(share * len(candidates))])
    rna, atac = (np.flatnonzero(~paired) for paired in mosaic.is_paired())
    plan = unpaired.Plan(hidden.truth.take_cells(rna, atac), hidden.data.take_cells(rna, atac), trial.seed, metrics)
    linking_of = unpaired.linking_jobs(plan, hidden)
    data, pairs, cells, embeddings = Shared(hidden.data), Shared(mosaic.pairs), Shared((rna, atac)), {}
    for entry in grid:
        choice = Choice.of(entry.embedding)
        choice = replace(choice, settings=", ".join(filter(None, [TASK, choice.settings])))  # beside its unpaired self
        inputs = entry.embedding, data, linking_of(entry.link), pairs, trial.seed
        job = plan.job(f"embedding {choice.label}", embed, *inputs)
        unpaired_cells = plan.job("scoring", take_cells, job, cells, limited=False)
        linking = Choice() if entry.link is None else entry.link.choice
        work = [*job.parents, job, unpaired_cells]
        plan.add(
            Pipeline(linking, choice, Choice(), work, plan.embedded(choice, unpaired_cells).scores), entry.transfer
        )
        if keep:
            embeddings[join_labels([linking.label, choice.label])] = job
    plan.add_controls(unpaired.control_transfer(grid))
    return plan.run(runner, trial, embeddings, rows, problem.data)


def embed(method: Method, data: UnpairedData, linking: steps.Linking, pairs: np.ndarray, seed: int) -> Arrays:
    """Every profile's coordinates."""
    result = run_mosaic(method, MosaicData(steps.linked(data, linking), pairs), np.random.default_rng(seed))
    return steps.as_arrays(result)


def take_cells(embedding: Arrays, cells: tuple[np.ndarray, np.ndarray]) -> Arrays:
    """The coordinates of these profiles alone."""
    return embedding | {"rna": embedding["rna"][cells[0]], "atac": embedding["atac"][cells[1]]}
