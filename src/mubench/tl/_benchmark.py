"""Run a grid of pipelines on the user's own data, and score each."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from mudata import MuData

from mubench._access.fragments import FragmentFiles
from mubench._access.labels import PAIR_ID
from mubench._access.linking import read_linking_data, stored_linking
from mubench._access.modality import PerModality
from mubench._access.store import Seed, record, store_joint, writable
from mubench._access.truth import read_truth
from mubench._access.unpaired import read_unpaired
from mubench._benchmark.execute import Runner
from mubench._benchmark.table import Trial, chosen_metrics, left_out, report_failures, seeds_from
from mubench._benchmark.unpaired.grid import Methods, Steps, build_grid
from mubench._benchmark.unpaired.plan import METRICS, TASK, run_trial
from mubench._benchmark.unpaired.problem import Problem
from mubench._benchmark.unpaired.scenarios import Scenarios, scenario_levels
from mubench._files import FilePath


def benchmark(
    mdata: MuData,
    *,
    linkings: Methods = None,
    embeddings: Methods = None,
    transfers: Methods = None,
    pipelines: Sequence[Steps] | None = None,
    preset: str | None = None,
    label_key: str | None = None,
    paired: bool | None = None,
    metrics: Sequence[str] | None = None,
    n_seeds: int = 1,
    scenarios: Scenarios = None,
    root: str | None = None,
    branch_key: str | None = None,
    lineage: Sequence[tuple[str, str]] | None = None,
    cache: FilePath | None = None,
    timeout: float | None = None,
    client: Any = None,
    keep_embeddings: bool = False,
    fragments: FragmentFiles | None = None,
    sample_key: str | None = None,
    barcode_key: str | None = None,
    batch_key: PerModality = None,
    layer: PerModality = None,
    repressive: bool = False,
    rna: str = "rna",
    atac: str = "atac",
    key_added: str = "benchmark",
    rng: Seed = 0,
    copy: bool = False,
) -> MuData | None:
    """Run and score every pipeline of linkings x embeddings x transfers, beside a random and an unintegrated control.

    Methods get shuffled cells, without names, pairs or the ATAC cells' labels. A step that several pipelines share
    runs once. A pipeline that fails or runs out of time stays in the table, with its reason.

    Parameters
    ----------
    mdata
        Counts of both modalities, paired or not, as for :func:`unpaired_embed`.
    linkings
        Activity and graph methods, as names or settings objects; `"stored"` is the result already in `mdata`. Each
        embedding takes those that it can use. Failing any, it takes a stored one, or else its default.
    embeddings
        By default the quick classical methods.
    transfers
        By default `"ot"` and `"knn"`; `[]` scores the embeddings alone.
    pipelines
        Single pipelines, each `(linking, embedding, transfer)`, with None for the default linking. They are run
        beside a grid named by other options, and otherwise alone.
    preset
        `"published"`: the 180 pipelines of Naqing, Yuan and Duren 2026. `"quick"`: the default grid.
    label_key
        The `obs` column of cell types. ATAC cells without the column take their partner's type. By default, clusters
        of the RNA cells stand in.
    paired
        Whether equal `obs["pair_id"]`, or else equal names, are the same cell. By default they are if 90% of the
        smaller modality's names are in the other.
    metrics
        Names from :func:`mubench.metrics.available`. By default all that the data allows.
    n_seeds
        Repeats, with the seeds `rng`, `rng + 1`, and so on.
    scenarios
        Harder versions of the data to run as well, as names or as a dict of levels: `"fewer_cells"` and
        `"lower_depth"` (the share of ATAC cells or counts kept), `"skewed"` (the share kept of every other ATAC
        type), `"missing_type"` (the type to drop from the RNA: 1 for the largest).
    root, branch_key, lineage
        For the trajectory metrics: the name of the RNA cell at its start, the `obs` column of true branches, and the
        pairs of types that follow each other.
    cache
        A folder for finished steps. A run with the same data, settings and code reads them from there.
    timeout
        The seconds that each step may take. Steps then run in another process, whose crash is also only a row.
    client
        A `dask.distributed.Client` on which to run the steps.
    keep_embeddings
        Also store each embedding of the first seed, under a key such as `obsm["X_benchmark_signac_cca"]`.
    fragments, sample_key, barcode_key
        For activity methods, as in :func:`gene_activity`.
    batch_key, layer, repressive, rna, atac
        As in :func:`unpaired_embed`.
    key_added
        The result's key in `uns`.
    rng
        A seed or generator.
    copy
        Return a changed copy, and leave `mdata` alone.

    Returns
    -------
    None, or the copy. Writes `mdata.uns[key_added]`: the `table` that :func:`mubench.get.benchmark` returns, the
    reason for each metric `left_out`, the `cell_types` with their sizes, the `obsm` keys of any kept `embeddings`, and
    the parameters.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.benchmark(mdata, embeddings=["linked_ot"], transfers=["ot"], label_key="cell_type")
    >>> mb.get.ranking(mdata)["embedding"].iloc[0]
    'linked_ot'
    """
    seeds, wanted = seeds_from(rng, n_seeds), chosen_metrics(metrics, METRICS)
    _check_no_leak(batch_key, atac, [label_key, branch_key, PAIR_ID])
    data = replace(read_unpaired(mdata, rna, atac, layer=layer, batch_key=batch_key), sign=-1 if repressive else 1)
    found = {step: stored_linking(mdata, step, rna, data.atac) for step in ("activity", "graph")}
    stored = {step: linking for step, linking in found.items() if linking is not None}
    grid = build_grid(linkings, embeddings, transfers, pipelines=pipelines, preset=preset, stored=stored)
    links = [link for entry in grid for link in (entry.link, entry.transfer_link) if link is not None]
    features = None
    if any(link.method is not None for link in links):
        features = read_linking_data(
            mdata, rna, data.atac, fragments=fragments, sample_key=sample_key, barcode_key=barcode_key
        )
    trajectory: dict[str, Any] = {"root": root, "branch_key": branch_key, "lineage": lineage}
    truth = read_truth(mdata, (rna, atac), data.rna, label_key=label_key, paired=paired, **trajectory)
    problem = Problem(data, truth, features, {link.step: stored[link.step] for link in links if link.method is None})
    trials = [Trial(TASK, seed, *level) for level in scenario_levels(scenarios, problem) for seed in seeds]
    mdata = writable(mdata, copy, key_added)
    runner = Runner(cache, timeout, client)

    results = [run_trial(problem, grid, it, wanted, runner, keep_embeddings and it is trials[0]) for it in trials]
    table = pd.concat([table for table, _ in results], ignore_index=True)
    report_failures(table)
    keys = {name: f"X_{key_added}_{'_'.join(re.findall(r'[^ +(),=/]+', name))}" for name in results[0][1]}
    params: dict[str, Any] = {
        "preset": preset,
        "label_key": label_key,
        "paired": "pairs" in truth.known(),
        "n_seeds": n_seeds,
    }
    params |= {"batch_key": batch_key, "layer": layer, "repressive": repressive, "timeout": timeout}
    params |= trajectory | {"rna": rna, "atac": atac, "rng": rng}
    reasons = left_out([name for name in wanted if name not in set(table["metric"])], truth.known() | {"matrices"})
    kept = {"name": list(keys), "key": list(keys.values())}
    entry = record(params, table=table, left_out=reasons, cell_types=truth.type_sizes(), embeddings=kept)
    for name, coordinates in results[0][1].items():
        store_joint(mdata, keys[name], dict(zip((rna, atac), coordinates, strict=True)))
    mdata.uns[key_added] = entry
    return mdata if copy else None


def _check_no_leak(batch_key: PerModality, atac: str, hidden: list[str | None]) -> None:
    column = batch_key if batch_key is None or isinstance(batch_key, str) else dict(batch_key).get(atac)
    if column is not None and column in hidden:
        raise ValueError(
            f"`batch_key=` would hand the methods {column!r}, by which they are scored. Name real batches."
        )
