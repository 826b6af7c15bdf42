"""Run a grid of pipelines on the user's own data, and score each."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import pandas as pd
from anndata import AnnData
from mudata import MuData

from mubench._access.bulk_truth import Clinical
from mubench._access.fragments import FragmentFiles
from mubench._access.modality import PerModality
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, record, writable
from mubench._access.studies import Grid, Reading, chosen_tasks, prepare_studies
from mubench._benchmark.choosing import Methods
from mubench._benchmark.execute import Runner
from mubench._benchmark.table import report_failures, seeds_from
from mubench._benchmark.unpaired.grid import Steps
from mubench._benchmark.unpaired.scenarios import Scenarios
from mubench._files import FilePath
from mubench.methods._profiles import Kind

Data = TypeVar("Data", MuData, AnnData)


@all_or_nothing
def benchmark(
    mdata: Data,
    *,
    task: str | Sequence[str] | None = None,
    linkings: Methods = None,
    embeddings: Methods = None,
    transfers: Methods = None,
    pipelines: Sequence[Steps] | None = None,
    preset: str | None = None,
    label_key: str | None = None,
    paired: bool | None = None,
    paired_share: float = 0.2,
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
    modalities: str | Sequence[str] | None = None,
    kinds: Kind | Mapping[str, Kind] | None = None,
    time_key: str | None = None,
    event_key: str | None = None,
    annotations: Sequence[str] | None = None,
    n_clusters: int | None = None,
    key_added: str = "benchmark",
    rng: Seed = 0,
    copy: bool = False,
) -> Data | None:
    """Run and score every pipeline of linkings x embeddings x transfers, beside a random and an unintegrated control.

    Methods get shuffled cells, without names, pairs or the ATAC cells' labels. A step that several pipelines share
    runs once. A pipeline that fails or runs out of time stays in the table, with its reason.

    Parameters
    ----------
    mdata
        Counts of both modalities, paired or not, as for :func:`unpaired_embed`. For the batch task, an AnnData
        will do.
    task
        `"unpaired"` (the default), `"mosaic"` or `"paired"`, or several of these for one table; or `"batch"` (the
        default for an AnnData). The last two have only embeddings, and get the scores of :func:`mubench.metrics.scib`.
        `"bulk"` scores the methods of :func:`factorize`, by default all, on a cohort's `modalities`.
    linkings
        Activity and graph methods, as names or settings objects; `"stored"` is the result already in `mdata`. Each
        embedding takes those that it can use. Failing any, it takes a stored one, or else its default.
    embeddings
        By default the quick classical methods. Each runs in those of the tasks that have it.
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
    paired_share
        In the mosaic task, the share of the pairs that methods are told. The other cells are scored.
    metrics
        Names from :func:`mubench.metrics.available`. By default all that the data allows.
    n_seeds
        Repeats, with the seeds `rng`, `rng + 1`, and so on.
    scenarios
        Harder versions of the data to run as well, as names or as a dict of levels: `"fewer_cells"` and
        `"lower_depth"` (the share of ATAC cells or counts kept), `"skewed"` (the share kept of every other ATAC
        type), `"missing_type"` (the type to drop from the RNA: 1 for the largest), and for the mosaic task
        `"paired_share"`. The paired and batch tasks have none.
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
    modalities, kinds
        For the paired task, as in :func:`paired_embed`; for the batch task, the `modality` and `kind` of
        :func:`batch_embed`. In both, `batch_key` also names the batches whose mixing is scored.
    time_key, event_key, annotations
        For the bulk task, the columns of :func:`survival` (by default `time` and `event`, if there are such) and of
        :func:`clinical_association`.
    n_clusters
        For the bulk task, as in :func:`factorize`. It is never taken from the labels, and GAUDI finds its own.
    key_added
        The result's key in `uns`.
    rng
        A seed or generator.
    copy
        Return a changed copy, and leave `mdata` alone.

    Returns
    -------
    None, or the copy. Writes `mdata.uns[key_added]`: the `table` that :func:`mubench.get.benchmark` returns, the
    reason for each metric `left_out`, the `cell_types` with their sizes, the keys of any kept `embeddings`, and the
    parameters. Those embeddings are in `obsm`, as `"X_{key_added}_{pipeline}"`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.benchmark(mdata, embeddings=["linked_ot"], transfers=["ot"], label_key="cell_type")
    >>> mb.get.ranking(mdata)["embedding"].iloc[0]
    'linked_ot'
    """
    tasks, seeds = chosen_tasks(mdata, task), seeds_from(rng, n_seeds)
    trajectory: dict[str, Any] = {"root": root, "branch_key": branch_key, "lineage": lineage}
    files: dict[str, Any] = {"fragments": fragments, "sample_key": sample_key, "barcode_key": barcode_key}
    clinical = Clinical(time_key, event_key, annotations, n_clusters)
    reading = Reading(
        label_key, paired, batch_key, layer, rna, atac, modalities, kinds, trajectory, repressive, files, clinical
    )
    grid = Grid(linkings, embeddings, transfers, pipelines, preset, scenarios, paired_share, seeds)
    studies = prepare_studies(mdata, tasks, reading, grid, metrics)
    mdata = writable(mdata, copy, key_added)
    runner = Runner(cache, timeout, client)

    tables = []
    embedded: dict[str, Any] = {}
    for study in studies:
        for trial in study.trials:
            table, kept = study.run(trial, runner, keep_embeddings and trial is study.trials[0])
            tables.append(table)
            embedded |= {name: (study, coordinates) for name, coordinates in kept.items()}
    table = pd.concat(tables, ignore_index=True)
    report_failures(table)
    keys = {name: f"X_{key_added}_{'_'.join(re.findall(r'[^ +(),=/]+', name))}" for name in embedded}
    params: dict[str, Any] = {"task": ", ".join(tasks), "preset": preset, "label_key": label_key, "n_seeds": n_seeds}
    params |= {"paired": "paired" in tasks or any("pairs" in study.known for study in studies)}
    params |= {"paired_share": paired_share if "mosaic" in tasks else None, "modalities": modalities, "kinds": kinds}
    params |= {"batch_key": batch_key, "layer": layer, "repressive": repressive, "timeout": timeout}
    params |= trajectory | clinical._asdict() | {"rna": rna, "atac": atac, "rng": rng}
    reasons = {
        name: why for study in studies for name, why in study.left_out.items() if name not in set(table["metric"])
    }
    stored = {"name": list(keys), "key": list(keys.values())}
    entry = record(params, table=table, left_out=reasons, cell_types=studies[0].cell_types, embeddings=stored)
    for name, (study, coordinates) in embedded.items():
        study.store(mdata, keys[name], coordinates)
    mdata.uns[key_added] = entry
    return mdata if copy else None
