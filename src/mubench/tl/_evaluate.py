"""Score embeddings that are already there."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import pandas as pd
from anndata import AnnData
from mudata import MuData

from mubench._access.given import keys_by_task, score_embeddings
from mubench._access.modality import PerModality
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, record, writable
from mubench._access.studies import Reading, wanted_metrics
from mubench._benchmark.table import report_failures, seeds_from
from mubench._benchmark.unpaired.scores import ACTIVITY_METRICS
from mubench.methods._profiles import Kind
from mubench.methods._registry import MethodLike, resolve
from mubench.methods._transferring import needs_assays

Data = TypeVar("Data", MuData, AnnData)


@all_or_nothing
def evaluate(
    mdata: Data,
    use_rep: str | Sequence[str] | None = None,
    *,
    task: str | None = None,
    label_key: str | None = None,
    paired: bool | None = None,
    transfer: MethodLike = "ot",
    metrics: Sequence[str] | None = None,
    root: str | None = None,
    branch_key: str | None = None,
    lineage: Sequence[tuple[str, str]] | None = None,
    batch_key: PerModality = None,
    layer: PerModality = None,
    rna: str = "rna",
    atac: str = "atac",
    modalities: str | Sequence[str] | None = None,
    kinds: Kind | Mapping[str, Kind] | None = None,
    key_added: str = "evaluation",
    rng: Seed = 0,
    copy: bool = False,
) -> Data | None:
    """Score joint embeddings, whoever made them, with the metrics and the controls of :func:`benchmark`.

    Above 50,000 cells most scores are sampled, and the table gives their standard errors.

    Parameters
    ----------
    mdata
        Two or more modalities, or an AnnData. Without matrices, there is no unintegrated control.
    use_rep
        One or more keys, each in both modalities' `obsm` or in the MuData's. By default `"X_joint"`, or for
        another task `"X_mosaic"`, `"X_paired"` or `"X_batch"`.
    task
        What the embeddings are: `"unpaired"`; `"mosaic"`, of which the cells whose name is in one modality only are
        scored; `"paired"`; or `"batch"`. By default what mubench recorded of each, and else `"unpaired"`, or `"batch"`
        in an AnnData.
    label_key, paired
        As in :func:`benchmark`.
    transfer
        The method that carries labels across for the label metrics. It must need the embedding only.
    metrics, root, branch_key, lineage, batch_key, layer, rna, atac, modalities, kinds
        As in :func:`benchmark`.
    key_added
        The result's key in `uns`.
    rng
        A seed or generator.
    copy
        Return a changed copy, and leave `mdata` alone.

    Returns
    -------
    None, or the copy. Writes `mdata.uns[key_added]`: the `table` that :func:`mubench.get.evaluation` returns, the
    reason for each metric `left_out`, the `cell_types` with their sizes, and the parameters.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.unpaired_embed(mdata)
    >>> mb.tl.evaluate(mdata, label_key="cell_type")
    >>> mb.get.evaluation(mdata).query("metric == 'foscttm'")["embedding"].tolist()
    ['X_joint', 'random', 'unintegrated']
    """
    by_task, carrier = keys_by_task(mdata, use_rep, task, modalities), resolve(transfer, "transfer")
    wanted = wanted_metrics(metrics, list(by_task), without=ACTIVITY_METRICS)
    if needs_assays(carrier):
        raise ValueError(f"{carrier.info.name!r} reads the matrices as well. Pass a `transfer=` such as 'ot' or 'knn'.")
    trajectory: dict[str, Any] = {"root": root, "branch_key": branch_key, "lineage": lineage}
    reading = Reading(label_key, paired, batch_key, layer, rna, atac, modalities, kinds, trajectory)
    mdata, seed = writable(mdata, copy, key_added), seeds_from(rng, 1)[0]

    scored = [score_embeddings(mdata, it, keys, reading, carrier, wanted[it], seed) for it, keys in by_task.items()]
    table = pd.concat([each.table for each in scored], ignore_index=True)
    report_failures(table)
    params: dict[str, Any] = {"use_rep": [key for keys in by_task.values() for key in keys], "task": ", ".join(by_task)}
    params |= {"label_key": label_key, "paired": "paired" in by_task or any("pairs" in each.known for each in scored)}
    params |= {"batch_key": batch_key, "layer": layer, "modalities": modalities, "kinds": kinds}
    params |= trajectory | {"transfer": carrier.info.name, "rna": rna, "atac": atac, "rng": rng}
    reasons = {name: why for each in scored for name, why in each.left_out.items() if name not in set(table["metric"])}
    mdata.uns[key_added] = record(params, table=table, left_out=reasons, cell_types=scored[0].cell_types)
    return mdata if copy else None
