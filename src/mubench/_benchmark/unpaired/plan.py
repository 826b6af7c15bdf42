"""Turn a grid into jobs, in which every shared step appears once, and run it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mubench._benchmark.execute import Runner
from mubench._benchmark.jobs import OK, Arrays, Job, Shared
from mubench._benchmark.table import (
    RANDOM,
    UNINTEGRATED,
    Choice,
    Pipeline,
    Trial,
    applicable,
    jobs_of,
    join_labels,
    tabulate,
)
from mubench._benchmark.unpaired import scores, steps
from mubench._benchmark.unpaired.grid import Entry, Link
from mubench._benchmark.unpaired.problem import Problem, Truth, hide, private_generator
from mubench._benchmark.unpaired.scenarios import stressed
from mubench.methods._embedding import Embedding, UnpairedData, linking_steps
from mubench.methods._registry import Method, resolve
from mubench.methods._transferring import needs_assays

TASK = "unpaired"
METRICS = (*scores.EMBEDDING_METRICS, *scores.STRUCTURE_METRICS, *scores.TRANSFER_METRICS, *scores.ACTIVITY_METRICS)


Coordinates = tuple[np.ndarray, np.ndarray]


class Plan:
    """The pipelines of one trial. Asking for a step again gives the same job.

    `data` are the matrices or, if no method reads them, their unintegrated embedding.
    """

    def __init__(self, truth: Truth, data: UnpairedData | Arrays | None, seed: int, metrics: Sequence[str]) -> None:
        self.truth, self.data, self.seed = Shared(truth), Shared(data), seed
        self.metrics = applicable(metrics, truth.known() | (set() if data is None else {"matrices"}))
        self.pipelines: list[Pipeline] = []
        self._jobs: dict[tuple[Any, ...], Job] = {}
        # Numbered anew, as the truth's numbers would tell of types that only the target has.
        self.labels = Shared(np.unique(np.append(-1, truth.rna_types), return_inverse=True)[1][1:] - 1)
        sizes = truth.n_rna, len(truth.atac_types)
        self.controls = {RANDOM: self.job(RANDOM, steps.random_embedding, *sizes, seed, limited=False)}
        if isinstance(data, dict):
            self.controls[UNINTEGRATED] = self.job(UNINTEGRATED, dict, self.data, limited=False)
        elif data is not None:
            self.controls[UNINTEGRATED] = self.job(
                UNINTEGRATED, steps.unintegrated_embedding, self.data, seed, limited=False
            )

    def job(self, name: str, function: Any, *inputs: Any, **options: bool) -> Job:
        """The one job that makes this call."""
        identity = function, *(Choice.of(item) if isinstance(item, Method) else item for item in inputs)
        return self._jobs.setdefault(identity, Job(name, function, inputs, **options))

    def scoring(self, family: Iterable[str], function: Any, *inputs: Any) -> dict[Job, Sequence[str]]:
        """The job for those of a family of metrics that are wanted and apply, if there are any."""
        names = tuple(name for name in family if name in self.metrics)
        return {self.job("scoring", function, names, *inputs, limited=False): names} if names else {}

    def embedded(self, choice: Choice, job: Job) -> Pipeline:
        """The pipeline of an embedding alone."""
        scoring = self.scoring(scores.EMBEDDING_METRICS, scores.score_embedding, job, self.truth, self.seed)
        if job is not (before := self.controls.get(UNINTEGRATED)):
            scoring |= self.scoring(
                scores.STRUCTURE_METRICS, scores.score_structure, job, before, self.truth, self.seed
            )
        return Pipeline(Choice(), choice, Choice(), [job], scoring)

    def add(self, pipeline: Pipeline, transfer: Method | None, linking: Job | Shared | None = None) -> None:
        """Add an embedding's pipeline, followed by a transfer. `linking` is for one that reads an activity."""
        if transfer is not None:
            choice, data = Choice.of(transfer), self.data if needs_assays(transfer) or linking else None
            inputs = transfer, pipeline.work[-1], self.labels, data, linking, self.seed
            job = self.job(f"transfer {choice.label}", steps.transfer, *inputs)
            scoring = {
                **pipeline.scores,
                **self.scoring(scores.TRANSFER_METRICS, scores.score_transfer, job, self.truth),
            }
            pipeline = replace(pipeline, transfer=choice, work=[*pipeline.work, *job.parents, job], scores=scoring)
        self.pipelines.append(pipeline)

    def add_controls(self, transfer: Method | None) -> None:
        """Add the random and, if there are matrices, the unintegrated embedding."""
        for name, job in self.controls.items():
            self.add(replace(self.embedded(Choice(name), job), control=True), transfer)

    def run(
        self, runner: Runner, trial: Trial, embeddings: Mapping[str, Job], rows: Coordinates, data: UnpairedData
    ) -> tuple[pd.DataFrame, dict[str, Coordinates]]:
        """The table, and the `embeddings` that worked, moved from these `rows` of `data` to its own order."""
        jobs, read = jobs_of(self.pipelines)
        outcomes = runner.run(jobs, [*read, *embeddings.values()])
        kept = {
            name: _unshuffled(outcomes[job].value, rows, data)
            for name, job in embeddings.items()
            if outcomes[job].status == OK
        }
        return tabulate(self.pipelines, outcomes, trial), kept


def run_trial(
    problem: Problem, grid: Sequence[Entry], trial: Trial, metrics: Sequence[str], runner: Runner, keep: bool
) -> tuple[pd.DataFrame, dict[str, Coordinates]]:
    """The table of one trial and, if `keep`, each embedding in the order of the problem's cells."""
    private = private_generator(problem, trial.seed)
    hidden, rows = hide(stressed(problem, trial.scenario, trial.level, private), private)
    plan = Plan(hidden.truth, hidden.data, trial.seed, metrics)
    embeddings = _add_grid(plan, hidden, grid)
    plan.add_controls(control_transfer(grid))
    return plan.run(runner, trial, embeddings | plan.controls if keep else {}, rows, problem.data)


def score_given(
    embeddings: Mapping[Choice, Coordinates],
    details: Mapping[str, Mapping[str, Any]],
    truth: Truth,
    data: UnpairedData | Arrays | None,
    cells: tuple[np.ndarray, np.ndarray],
    transfer: Method,
    metrics: Sequence[str],
    seed: int,
) -> pd.DataFrame:
    """The table of embeddings that are already there, and of the controls, on these cells of each modality."""
    rng = np.random.default_rng(seed)
    rna, atac = (rng.permutation(rows) for rows in cells)  # ties go by order, and partners often have equal rows
    if isinstance(data, dict):
        data = {"rna": data["rna"][rna], "atac": data["atac"][atac]}
    elif data is not None:
        data = data.take_cells(rna, atac)
    plan = Plan(truth.take_cells(rna, atac), data, seed, metrics)
    carrier = transfer if set(plan.metrics) & set(scores.TRANSFER_METRICS) else None
    for choice, (first, second) in embeddings.items():
        given = plan.job(
            choice.name, dict, Shared(steps.as_arrays(Embedding(first[rna], second[atac], details[choice.name])))
        )
        plan.add(plan.embedded(choice, given), carrier)
    plan.add_controls(carrier)
    table = tabulate(plan.pipelines, Runner().run(*jobs_of(plan.pipelines)), Trial(TASK, seed))
    return table.assign(seconds=np.nan, memory_mb=np.nan)


def linking_jobs(plan: Plan, problem: Problem) -> Callable[[Link | None], Job | Shared | None]:
    """A function that gives a linking's job, or the stored result."""
    features, stored = Shared(problem.features), {step: Shared(value) for step, value in problem.stored.items()}

    def linking_of(link: Link | None) -> Job | Shared | None:
        if link is None:
            return None
        if link.method is None:
            return stored[link.step]
        return plan.job(f"{link.step} {link.choice.label}", steps.link, link.method, features, plan.seed)

    return linking_of


def _add_grid(plan: Plan, problem: Problem, grid: Sequence[Entry]) -> dict[str, Job]:
    """Add every entry, and return the embeddings' jobs by name."""
    linking_of = linking_jobs(plan, problem)
    activities = dict.fromkeys(linking_of(entry.link) for entry in grid if entry.link and entry.link.step == "activity")
    genes = plan.job("scoring", scores.common_genes, plan.data, *activities, limited=False, tolerant=True)
    embeddings = {}
    for entry in grid:
        linking, choice = linking_of(entry.link), Choice.of(entry.embedding)
        inputs = entry.embedding, plan.data, linking, plan.labels if choice.supervised else None, plan.seed
        job = plan.job(f"embedding {choice.label}", steps.embed, *inputs)
        pipeline = plan.embedded(choice, job)
        if entry.link is not None:
            family = scores.ACTIVITY_METRICS if linking in activities else ()
            scoring = plan.scoring(family, scores.score_activity, plan.data, linking, genes, plan.truth, plan.seed)
            pipeline = Pipeline(
                entry.link.choice, choice, Choice(), [*job.parents, job], {**pipeline.scores, **scoring}
            )
        plan.add(pipeline, entry.transfer, linking_of(entry.transfer_link))
        embeddings[join_labels([pipeline.linking.label, choice.label])] = job
    return embeddings


def control_transfer(grid: Sequence[Entry]) -> Method | None:
    """The grid's first transfer that reads only the embedding, and so cannot make up for a control's lack of one."""
    transfers = [entry.transfer for entry in grid if entry.transfer is not None]
    plain = [transfer for transfer in transfers if not needs_assays(transfer) and not linking_steps(transfer.info)]
    return plain[0] if plain else resolve("knn", "transfer") if transfers else None


def _unshuffled(embedding: Arrays, rows: Coordinates, data: UnpairedData) -> Coordinates:
    """An embedding of these `rows` in the order of the data's cells; any others lie at the origin."""
    rna, atac = (np.zeros((assay.n_cells, embedding["rna"].shape[1]), np.float32) for assay in (data.rna, data.atac))
    rna[rows[0]], atac[rows[1]] = embedding["rna"], embedding["atac"]
    return rna, atac
