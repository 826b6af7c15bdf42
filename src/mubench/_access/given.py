"""Read embeddings that are already there, with the truth of their task, and score them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from mubench._access.cells import (
    cell_column,
    cell_names,
    modality_names,
    paired_batches,
    read_paired,
    read_single,
    single_column,
    single_modality,
)
from mubench._access.modality import PerModality, batch_codes, placed_cells, read_coordinates, read_joint
from mubench._access.panel import as_panel
from mubench._access.studies import Reading, cell_problem, chosen_tasks
from mubench._access.transferred import embedding_record
from mubench._access.truth import read_truth
from mubench._access.unpaired import open_unpaired
from mubench._benchmark import cells
from mubench._benchmark.jobs import Arrays
from mubench._benchmark.table import RANDOM, UNINTEGRATED, Choice, Trial, left_out
from mubench._benchmark.unpaired import plan
from mubench._benchmark.unpaired.control import projected_control
from mubench._log import logger
from mubench.methods._embedding import FEWEST_CELLS, UnpairedData, cells_with_signal
from mubench.methods._registry import Method, registered

_USUAL_KEYS = {"unpaired": "X_joint", "mosaic": "X_mosaic", "paired": "X_paired", "batch": "X_batch"}
_MOST_HELD = 30_000  # cells of a modality whose counts are in memory


class Scored(NamedTuple):
    """The table of one task, with what was known, the reason for each metric left out, and the types' sizes."""

    table: pd.DataFrame
    known: set[str]
    left_out: dict[str, str]
    cell_types: pd.DataFrame


def keys_by_task(
    data: AnnData | MuData, use_rep: str | Sequence[str] | None, task: str | None, modality: Any
) -> dict[str, list[str]]:
    """The embeddings' keys, grouped by the task that is named, or else recorded, or else the default."""
    default, *others = chosen_tasks(data, task)
    if others or default not in _USUAL_KEYS:
        raise ValueError(
            f"`task=` takes one of {list(_USUAL_KEYS)} here, or None for each embedding's own; got {task!r}."
        )
    keys = [_USUAL_KEYS[default]] if use_rep is None else [use_rep] if isinstance(use_rep, str) else list(use_rep)
    if not keys or {RANDOM, UNINTEGRATED} & set(keys):
        raise ValueError(f"`use_rep=` takes keys of `obsm` other than the controls' names; got {keys}.")
    holder = single_modality(data, modality)[0] if isinstance(modality, str) else data
    by_task: dict[str, list[str]] = {}
    for key in keys:
        recorded = (
            embedding_record(holder, key, "params").get("task") if task is None and isinstance(data, MuData) else None
        )
        by_task.setdefault(recorded or default, []).append(key)
    return by_task


def score_embeddings(
    data: AnnData | MuData,
    task: str,
    keys: Sequence[str],
    reading: Reading,
    transfer: Method,
    wanted: Sequence[str],
    seed: int,
) -> Scored:
    """Score these embeddings of one task beside the controls."""
    if task not in cells.METRICS:
        return _score_profiles(data, Trial(task, seed), keys, reading, transfer, wanted)
    problem, given = (_one_modality if task == "batch" else _paired)(data, keys, reading)
    placed = np.flatnonzero(np.hstack(list(given.values())).any(axis=1))  # cells without counts lie at the origin
    rows = np.random.default_rng(seed).permutation(placed if len(placed) else len(problem.types))
    embeddings = {key: points[rows] for key, points in given.items()}
    table = cells.score_given(embeddings, problem.take_cells(rows), Trial(task, seed), wanted)
    return Scored(table, problem.known(), left_out(wanted, problem.known()), problem.type_sizes())


def _one_modality(
    source: AnnData | MuData, keys: Sequence[str], reading: Reading
) -> tuple[cells.CellProblem, dict[str, np.ndarray]]:
    options = reading.for_one_modality()
    adata, name = single_modality(source, options["modality"])
    given = {key: read_coordinates(adata, name, key) for key in keys}
    data = read_single(source, **options) if _has_matrices([adata], reading.layer) else None
    labels = None if reading.label_key is None else single_column(source, name, reading.label_key)
    batches = batch_codes(single_column(source, name, options["batch_key"]), name)
    return cell_problem(data, labels, batches, adata.n_obs), given


def _paired(mdata: MuData, keys: Sequence[str], reading: Reading) -> tuple[cells.CellProblem, dict[str, np.ndarray]]:
    names = modality_names(mdata, reading.modalities)
    rows, data = cell_names(mdata, names), None
    if (positions := mdata.obs_names.get_indexer(rows)).min() < 0:
        raise ValueError("The modalities' cells have changed since the MuData was made. Call `mdata.update()`.")
    given = {key: read_coordinates(mdata, "the MuData", key)[positions] for key in keys}
    if _has_matrices([mdata.mod[name] for name in names], reading.layer):
        data = read_paired(mdata, names, kinds=reading.kinds, layer=reading.layer)[0]
    labels = None if reading.label_key is None else cell_column(mdata, names, rows, reading.label_key)
    return cell_problem(data, labels, paired_batches(mdata, names, rows, reading.batch_key), len(rows)), given


def _score_profiles(
    mdata: MuData, trial: Trial, keys: Sequence[str], reading: Reading, transfer: Method, wanted: Sequence[str]
) -> Scored:
    names = reading.rna, reading.atac
    given = {Choice(key, supervised=_is_supervised(mdata, key)): read_joint(mdata, names, key) for key in keys}
    data = _matrices(mdata, *names, reading.layer, trial.seed)
    reference = None if data is None else data["rna"] if isinstance(data, dict) else data.rna
    truth = read_truth(
        mdata, names, reference, label_key=reading.label_key, paired=reading.paired, **reading.trajectory
    )
    scored = []
    for name, other, sides in zip(names, names[::-1], zip(*given.values(), strict=True), strict=True):
        rows = placed_cells(mdata.mod[name], np.column_stack([side.any(axis=1) for side in sides]))
        if trial.task == "mosaic":  # the method was told the partners of the others
            rows = rows[~mdata.mod[name].obs_names[rows].isin(mdata.mod[other].obs_names)]
            if len(rows) < FEWEST_CELLS:
                raise ValueError(
                    f"A mosaic is scored on its unpaired cells, but {name!r} has only {len(rows)}. "
                    "Hide some pairs with `mb.pp.partly_unpair` before embedding."
                )
        scored.append(rows)
    details = {key: embedding_record(mdata, key, "details") for key in keys}
    table = plan.score_given(given, details, truth, data, (scored[0], scored[1]), transfer, wanted, trial.seed)
    known = truth.take_cells(*scored).known() | (set() if data is None else {"matrices"})
    return Scored(table.assign(task=trial.task), known, left_out(wanted, known), truth.type_sizes())


def _has_matrices(adatas: Sequence[AnnData], layer: PerModality) -> bool:
    return layer is not None or all(adata.X is not None and adata.n_vars for adata in adatas)


def _matrices(mdata: MuData, rna: str, atac: str, layer: PerModality, seed: int) -> UnpairedData | Arrays | None:
    """The matrices, unless the object holds embeddings only. Of large ones, just their unintegrated embedding."""
    if _has_matrices([mdata.mod[rna], mdata.mod[atac]], layer):
        streams, rng = open_unpaired(mdata, rna, atac, layer=layer), np.random.default_rng(seed)
        drawn = [stream.draw(_MOST_HELD, rng) for stream in streams]
        data = UnpairedData(streams[0].take_cells(drawn[0]), streams[1].take_cells(drawn[1]))
        is_whole = max(stream.n_cells for stream in streams) <= _MOST_HELD
        data = as_panel(mdata, data) if is_whole else data
        kept = cells_with_signal(data.rna), cells_with_signal(data.atac)
        if min(map(len, kept)) >= FEWEST_CELLS:
            if is_whole:
                return data
            data = data.take_cells(*kept)
            return projected_control(
                (data.rna, drawn[0][kept[0]], streams[0]), (data.atac, drawn[1][kept[1]], streams[1]), rng
            )
    logger.info("There are no matrices, so there is no unintegrated control")
    return None


def _is_supervised(mdata: MuData, key: str) -> bool:
    params = embedding_record(mdata, key, "params")
    return "label_key" in params and any(it.supervised for it in registered("unpaired") if it.name == params["method"])
