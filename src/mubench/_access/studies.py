"""Read and check all that each task of a benchmark needs, before any method runs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from mubench._access.bulk_truth import Clinical, read_bulk_truth
from mubench._access.cells import cell_column, modality_names, read_paired, read_single, single_column, single_modality
from mubench._access.labels import PAIR_ID, encode_labels
from mubench._access.linking import read_linking_data, stored_linking
from mubench._access.modality import PerModality
from mubench._access.omics import N_FEATURES, read_cohort, sample_rows, spread_rows
from mubench._access.store import store_joint
from mubench._access.store_cells import store_by_name
from mubench._access.truth import read_truth
from mubench._access.unpaired import read_unpaired
from mubench._benchmark import bulk, cells, mosaic
from mubench._benchmark.choosing import Methods, listed
from mubench._benchmark.execute import Runner
from mubench._benchmark.table import NONE, Trial, applicable, chosen_metrics, left_out
from mubench._benchmark.unpaired import plan
from mubench._benchmark.unpaired.grid import Steps, build_grid
from mubench._benchmark.unpaired.problem import Problem, reference_clusters
from mubench._benchmark.unpaired.scenarios import PAIRED_SHARE, Scenarios, scenario_levels
from mubench.methods._bulk import check_cluster_count
from mubench.methods._cell_embedding import CellData, check_cells
from mubench.methods._registry import resolve

METRICS = {"unpaired": plan.METRICS, "mosaic": mosaic.METRICS, **cells.METRICS, "bulk": bulk.METRICS}


@dataclass(frozen=True)
class Reading:
    """Where the data and the truth are in the user's object: the keywords of `tl.benchmark` and `tl.evaluate`."""

    label_key: str | None
    paired: bool | None
    batch_key: PerModality
    layer: PerModality
    rna: str
    atac: str
    modalities: Any
    kinds: Any
    trajectory: Mapping[str, Any]
    repressive: bool = False
    fragment_files: Mapping[str, Any] = field(default_factory=dict)
    clinical: Clinical = Clinical()

    def for_one_modality(self) -> dict[str, Any]:
        """The keywords of `read_single`."""
        options = {"modalities": self.modalities, "batch_key": self.batch_key, "kinds": self.kinds, "layer": self.layer}
        if self.batch_key is None or not all(isinstance(value, str | None) for value in options.values()):
            raise ValueError(f"The batch task needs `batch_key=`, and takes one name for each of {options}.")
        return {"modality": self.modalities, "batch_key": self.batch_key, "kind": self.kinds, "layer": self.layer}


class Grid(NamedTuple):
    """What to run, as the user named it."""

    linkings: Methods
    embeddings: Methods
    transfers: Methods
    pipelines: Sequence[Steps] | None
    preset: str | None
    scenarios: Scenarios
    paired_share: float
    seeds: range


class Study(NamedTuple):
    """One task, ready to run. `run` gives a trial's table and the embeddings kept, and `store` writes one of those."""

    trials: list[Trial]
    run: Callable[[Trial, Runner, bool], tuple[pd.DataFrame, dict[str, Any]]]
    store: Callable[[Any, str, Any], None]
    known: set[str]
    left_out: dict[str, str]
    cell_types: pd.DataFrame


def chosen_tasks(data: AnnData | MuData, task: str | Sequence[str] | None) -> list[str]:
    """The checked tasks, each once."""
    tasks = list(dict.fromkeys(listed(task, ["batch" if isinstance(data, AnnData) else "unpaired"])))
    if not tasks or not set(tasks) <= set(METRICS) or ({"batch", "bulk"} & set(tasks) and len(tasks) > 1):
        raise ValueError(
            f"`task=` takes any of 'unpaired', 'mosaic' and 'paired', or 'batch' or 'bulk' alone; got {task!r}."
        )
    return tasks


def wanted_metrics(
    asked: Sequence[str] | None, tasks: Sequence[str], without: Collection[str] = ()
) -> dict[str, list[str]]:
    """The metrics that the user named, by default all, dealt out to the tasks that have them."""
    offered = dict.fromkeys(name for task in tasks for name in METRICS[task] if name not in without)
    names = chosen_metrics(asked, list(offered))
    wanted = {task: [name for name in names if name in METRICS[task]] for task in tasks}
    if idle := [task for task in tasks if not wanted[task]]:
        raise ValueError(f"None of the `metrics=` judges the {idle[0]} task. Add some of {list(METRICS[idle[0]])}.")
    return wanted


def prepare_studies(
    data: AnnData | MuData, tasks: Sequence[str], reading: Reading, grid: Grid, metrics: Sequence[str] | None
) -> list[Study]:
    """A study for each task."""
    wanted, embeddings = wanted_metrics(metrics, tasks), _dealt_out(grid.embeddings, tasks)
    _check_options(tasks, reading, grid)
    return [
        (_bulk_study if task == bulk.TASK else _cell_study if task in cells.METRICS else _profile_study)(
            data, task, reading, grid._replace(embeddings=embeddings[task]), wanted[task]
        )
        for task in tasks
    ]


def cell_problem(
    cell_data: CellData | None, labels: pd.Series | None, batches: np.ndarray | None, n_cells: int
) -> cells.CellProblem:
    """Cells with their types. Without labels, a paired data set's RNA clusters stand in."""
    if labels is not None:
        codes, classes = encode_labels(labels)
        return cells.CellProblem(cell_data, codes, batches, tuple(classes))
    modalities = () if cell_data is None else cell_data.modalities
    rna = [modality.assay for modality in modalities if modality.kind == "rna"]
    # The clusters of a single modality would be its batches, and reward leaving them apart.
    types = reference_clusters(rna[0]) if rna and len(modalities) > 1 else np.full(n_cells, -1)
    return cells.CellProblem(cell_data, types, batches, tuple(f"cluster {it}" for it in range(types.max() + 1)))


def _dealt_out(embeddings: Methods, tasks: Sequence[str]) -> dict[str, Methods]:
    """For each task, those of the embeddings that it has."""
    if embeddings is None:
        return dict.fromkeys(tasks)
    dealt: dict[str, Any] = {task: [] for task in tasks}
    for method in listed(embeddings, ()):
        homes = []
        for task in METRICS:
            with suppress(ValueError):
                homes.append(resolve(method, task).info.step)
        if homes and not set(homes) & set(tasks):
            raise ValueError(f"{method!r} is no {' or '.join(tasks)} method. Pass `task={homes[0]!r}`.")
        resolve(method, *tasks)
        for task in set(homes) & set(tasks):
            dealt[task].append(method)
    if len(tasks) > 1 and (idle := [task for task in tasks if not dealt[task]]):
        raise ValueError(f"None of the `embeddings=` is a {idle[0]} method. Add one, or leave that task out.")
    return dealt


def _check_options(tasks: Sequence[str], reading: Reading, grid: Grid) -> None:
    """Refuse options that no task would read, and a batch that gives the truth away."""
    unused = [] if "unpaired" in tasks else ["pipelines", "preset"]
    if bulk.TASK not in tasks and any(value is not None for value in reading.clinical):
        raise ValueError(f"The keywords {list(Clinical._fields)} need `task='bulk'`.")
    if bulk.TASK in tasks and reading.batch_key is not None:
        raise ValueError("The bulk task has no use for `batch_key=`. Leave that out.")
    if set(tasks) <= {*cells.METRICS, bulk.TASK}:
        unused += ["linkings", "transfers", "scenarios"]
    if given := [f"`{name}=`" for name in unused if getattr(grid, name)]:
        raise ValueError(f"The {' and '.join(tasks)} task has no use for {', '.join(given)}. Leave that out.")
    if PAIRED_SHARE in listed(grid.scenarios, ()) and "mosaic" not in tasks:
        raise ValueError(f"The scenario {PAIRED_SHARE!r} needs `task='mosaic'`.")
    columns = reading.batch_key if isinstance(reading.batch_key, Mapping) else {reading.atac: reading.batch_key}
    handed = columns.values() if set(tasks) & set(cells.METRICS) else [columns.get(reading.atac)]
    hidden = {reading.label_key, reading.trajectory["branch_key"], PAIR_ID} - {None}
    if leaked := [column for column in handed if column in hidden]:
        raise ValueError(
            f"`batch_key=` would hand the methods {leaked[0]!r}, by which they are scored. Name real batches."
        )


def _profile_study(mdata: MuData, task: str, reading: Reading, asked: Grid, wanted: Sequence[str]) -> Study:
    """The unpaired or the mosaic task."""
    rna, atac, is_mosaic = reading.rna, reading.atac, task == mosaic.TASK
    data = read_unpaired(mdata, rna, atac, layer=reading.layer, batch_key=reading.batch_key)
    data = replace(data, sign=-1 if reading.repressive else 1)
    found = {step: stored_linking(mdata, step, rna, data.atac) for step in ("activity", "graph")}
    stored = {step: linking for step, linking in found.items() if linking is not None}
    pipelines, preset = (None, None) if is_mosaic else (asked.pipelines, asked.preset)
    axes = asked.linkings, asked.embeddings, asked.transfers
    grid = build_grid(*axes, pipelines=pipelines, preset=preset, stored=stored, task=task)
    links = [link for entry in grid for link in (entry.link, entry.transfer_link) if link is not None]
    features = None
    if any(link.method is not None for link in links):
        features = read_linking_data(mdata, rna, data.atac, **reading.fragment_files)
    truth = read_truth(
        mdata, (rna, atac), data.rna, label_key=reading.label_key, paired=reading.paired, **reading.trajectory
    )
    problem = Problem(data, truth, features, {link.step: stored[link.step] for link in links if link.method is None})
    levels = [it for it in scenario_levels(asked.scenarios, problem) if is_mosaic or it[0] != PAIRED_SHARE]
    if is_mosaic:
        mosaic.check_mosaic(problem, grid, [asked.paired_share, *(at for name, at in levels if name == PAIRED_SHARE)])
        levels[0] = NONE, asked.paired_share  # so that a curve of shares passes through it

    def run(trial: Trial, runner: Runner, keep: bool) -> tuple[pd.DataFrame, dict[str, Any]]:
        if is_mosaic:
            return mosaic.run_trial(problem, grid, trial, wanted, runner, keep, asked.paired_share)
        return plan.run_trial(problem, grid, trial, wanted, runner, keep)

    def store(target: MuData, key: str, coordinates: plan.Coordinates) -> None:
        store_joint(target, key, dict(zip((rna, atac), coordinates, strict=True)))

    trials, known = (
        [Trial(task, seed, *level) for level in levels for seed in asked.seeds],
        truth.known() | {"matrices"},
    )
    return Study(trials, run, store, known, left_out(wanted, known), truth.type_sizes())


def _cell_study(source: AnnData | MuData, task: str, reading: Reading, asked: Grid, wanted: Sequence[str]) -> Study:
    """The paired or the batch task."""
    methods, key = cells.chosen_methods(task, asked.embeddings), reading.label_key
    if task == "batch":
        data = read_single(source, **reading.for_one_modality())
        labels = None if key is None else single_column(source, data.only.assay.name, key)
    else:
        names = modality_names(source, reading.modalities)
        data, rows = read_paired(source, names, batch_key=reading.batch_key, kinds=reading.kinds, layer=reading.layer)
        labels = None if key is None else cell_column(source, names, rows, key)
    check_cells(data, task)
    problem = cell_problem(data, labels, data.batches, len(data.measured()))
    applicable(wanted, problem.known())

    def run(trial: Trial, runner: Runner, keep: bool) -> tuple[pd.DataFrame, dict[str, Any]]:
        return cells.run_trial(problem, methods, trial, wanted, runner, keep)

    def store(target: AnnData | MuData, key: str, coordinates: np.ndarray) -> None:
        if task == "batch":
            single_modality(target, reading.modalities)[0].obsm[key] = coordinates
        else:
            store_by_name(target, key, rows, coordinates)

    trials, known = [Trial(task, seed, NONE) for seed in asked.seeds], problem.known()
    return Study(trials, run, store, known, left_out(wanted, known), problem.type_sizes())


def _bulk_study(mdata: MuData, task: str, reading: Reading, asked: Grid, wanted: Sequence[str]) -> Study:
    """The bulk task."""
    methods, n_clusters = bulk.chosen_methods(asked.embeddings), reading.clinical.n_clusters
    cohort = read_cohort(mdata, reading.modalities, layer=reading.layer, normalise=True, n_features=N_FEATURES)
    rows, truth = (
        sample_rows(mdata, cohort.samples),
        read_bulk_truth(mdata, cohort.samples, reading.label_key, reading.clinical),
    )
    check_cluster_count(n_clusters, len(rows))
    applicable(wanted, known := truth.known())

    def run(trial: Trial, runner: Runner, keep: bool) -> tuple[pd.DataFrame, dict[str, Any]]:
        return bulk.run_trial(cohort.data, truth, methods, n_clusters, trial, wanted, runner, keep)

    def store(target: MuData, key: str, factors: np.ndarray) -> None:
        target.obsm[key] = spread_rows(factors, rows, target.n_obs)

    trials = [Trial(task, seed, NONE) for seed in asked.seeds]
    return Study(trials, run, store, known, left_out(wanted, known), pd.DataFrame())
