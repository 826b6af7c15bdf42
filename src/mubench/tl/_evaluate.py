"""Score embeddings that are already there."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mudata import MuData

from mubench._access.modality import PerModality, placed_cells, read_joint
from mubench._access.store import Seed, record, writable
from mubench._access.truth import read_truth
from mubench._access.unpaired import read_unpaired
from mubench._benchmark.table import Choice, chosen_metrics, left_out, report_failures, seeds_from
from mubench._benchmark.unpaired.plan import METRICS, score_given
from mubench._benchmark.unpaired.scores import ACTIVITY_METRICS
from mubench._log import logger
from mubench.methods._embedding import FEWEST_CELLS, UnpairedData, cells_with_signal
from mubench.methods._registry import MethodLike, registered, resolve
from mubench.methods._transferring import needs_assays


def evaluate(
    mdata: MuData,
    use_rep: str | Sequence[str] = "X_joint",
    *,
    label_key: str | None = None,
    paired: bool | None = None,
    transfer: MethodLike = "ot",
    metrics: Sequence[str] | None = None,
    root: str | None = None,
    branch_key: str | None = None,
    lineage: Sequence[tuple[str, str]] | None = None,
    layer: PerModality = None,
    rna: str = "rna",
    atac: str = "atac",
    key_added: str = "evaluation",
    rng: Seed = 0,
    copy: bool = False,
) -> MuData | None:
    """Score joint embeddings, whoever made them, with the metrics and the controls of :func:`benchmark`.

    Parameters
    ----------
    mdata
        Two modalities. Without matrices, there is no unintegrated control.
    use_rep
        One or more keys, each in both modalities' `obsm` or in the MuData's.
    label_key, paired
        As in :func:`benchmark`.
    transfer
        The method that carries labels across for the label metrics. It must need the embedding only.
    metrics, root, branch_key, lineage, layer, rna, atac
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
    keys, carrier = [use_rep] if isinstance(use_rep, str) else list(use_rep), resolve(transfer, "transfer")
    wanted = chosen_metrics(metrics, [name for name in METRICS if name not in ACTIVITY_METRICS])
    if not keys or {"random", "unintegrated"} & set(keys):
        raise ValueError(f"`use_rep=` takes keys of `obsm` other than the controls' names; got {keys}.")
    if needs_assays(carrier):
        raise ValueError(f"{carrier.info.name!r} reads the matrices as well. Pass a `transfer=` such as 'ot' or 'knn'.")
    given = {Choice(key, supervised=_is_supervised(mdata, key)): read_joint(mdata, (rna, atac), key) for key in keys}
    data = _matrices(mdata, rna, atac, layer)
    trajectory: dict[str, Any] = {"root": root, "branch_key": branch_key, "lineage": lineage}
    reference = None if data is None else data.rna
    truth = read_truth(mdata, (rna, atac), reference, label_key=label_key, paired=paired, **trajectory)
    mdata = writable(mdata, copy, key_added)

    first, second = (
        placed_cells(mdata.mod[name], np.hstack(sides))
        for name, sides in zip((rna, atac), zip(*given.values(), strict=True), strict=True)
    )
    table = score_given(given, truth, data, (first, second), carrier, wanted, seeds_from(rng, 1)[0])
    report_failures(table)
    params: dict[str, Any] = {
        "use_rep": keys,
        "label_key": label_key,
        "paired": "pairs" in truth.known(),
        "layer": layer,
    }
    params |= trajectory | {"transfer": carrier.info.name, "rna": rna, "atac": atac, "rng": rng}
    reasons = left_out(wanted, truth.known() | (set() if data is None else {"matrices"}))
    mdata.uns[key_added] = record(params, table=table, left_out=reasons, cell_types=truth.type_sizes())
    return mdata if copy else None


def _matrices(mdata: MuData, rna: str, atac: str, layer: PerModality) -> UnpairedData | None:
    """The matrices, unless the object holds embeddings only."""
    if layer is not None or all(mdata.mod[name].X is not None and mdata.mod[name].n_vars for name in (rna, atac)):
        data = read_unpaired(mdata, rna, atac, layer=layer)
        if all(len(cells_with_signal(side)) >= FEWEST_CELLS for side in (data.rna, data.atac)):
            return data
    logger.info("There are no matrices, so there is no unintegrated control")
    return None


def _is_supervised(mdata: MuData, key: str) -> bool:
    """Whether our own record of the embedding says that it learned from labels."""
    entry = mdata.uns.get(key)
    params = entry.get("params", {}) if isinstance(entry, Mapping) and "format" in entry else {}
    return "label_key" in params and any(it.supervised for it in registered("unpaired") if it.name == params["method"])
