"""Read a benchmark's table, and rank it."""

from collections.abc import Mapping
from typing import TypeAlias

import pandas as pd
from anndata import AnnData
from mudata import MuData

from mubench._access.store import read_record
from mubench._benchmark.ranking import Scheme, Unit, rank
from mubench._benchmark.recommendation import recommend
from mubench._benchmark.table import NONE, STEPS
from mubench._log import examples

Results: TypeAlias = MuData | AnnData | pd.DataFrame | Mapping[str, MuData | AnnData | pd.DataFrame]
"""A benchmarked object or its long table, or several of those by the names of their data sets."""

_WORDS = ("pipeline", "metric", "status", "reason", "scenario", "task", *STEPS, *(f"{s}_settings" for s in STEPS))
_NUMBERS = ("value", "seconds", "memory_mb", "seed", "level", "higher_is_better", "supervised", "control")


def benchmark(mdata: Results, *, key: str = "benchmark", summary: bool = False) -> pd.DataFrame:
    """The scores of :func:`mubench.tl.benchmark`, as a long table.

    Parameters
    ----------
    mdata
        The benchmarked object, or a dict of several by the names of their data sets.
    key
        The result's key in `uns`.
    summary
        Merge the seeds: `value`, `seconds` and a seed's `standard_error` are then means, beside the standard deviation
        `sd` and the count `n`.

    Returns
    -------
    A row for each pipeline, metric, seed and scenario:

    `linking`, `embedding`, `transfer`
        Bare names; `"none"` for a step that the pipeline lacks. Changed settings are in `linking_settings`,
        `embedding_settings` and `transfer_settings`, and `pipeline` is a name made of all these.
    `metric`, `value`, `group`, `higher_is_better`
        The raw score, NaN unless the status is `"ok"`.
    `n_sampled`, `standard_error`
        For a score of very many cells, the number that it was estimated from, and its error; else 0 and NaN.
    `status`, `reason`
        `"ok"`; `"failed"` or `"timeout"`; or `"undefined"`, if the score has no value for this result.
    `seconds`, `memory_mb`
        The pipeline's steps' total time, and the most that one of them added to the process's memory.
    `supervised`, `control`, `task`, `seed`, `scenario`, `level`, `dataset`
        What kind of row it is. The scenario `"none"` is the data as given.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.benchmark(mdata, embeddings=["linked_ot"], metrics=["foscttm"])
    >>> mb.get.benchmark(mdata)["transfer"].tolist()[:2]
    ['ot', 'knn']
    """
    if isinstance(mdata, Mapping) and not isinstance(mdata, MuData):
        tables = [_table(each, key).assign(dataset=str(name)) for name, each in mdata.items()]
        table = pd.concat(tables, ignore_index=True)
    else:
        table = _table(mdata, key)
    if not summary:
        return table
    groups = table.groupby(["dataset", "scenario", "level", "pipeline", "metric", *STEPS], sort=False, dropna=False)
    merged = groups["value"].agg(value="mean", sd="std", n="count")
    return merged.join(groups[["seconds", "standard_error"]].mean()).reset_index()


def evaluation(mdata: Results, *, key: str = "evaluation") -> pd.DataFrame:
    """The scores of :func:`mubench.tl.evaluate`, in the table of :func:`benchmark`; `embedding` is the `obsm` key.

    Parameters
    ----------
    mdata, key
        As in :func:`benchmark`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.unpaired_embed(mdata)
    >>> mb.tl.evaluate(mdata, metrics=["foscttm"])
    >>> len(mb.get.evaluation(mdata))
    3
    """
    return benchmark(mdata, key=key)


def ranking(
    mdata: Results,
    *,
    by: Unit = "pipeline",
    scheme: Scheme = "balanced",
    against: str | None = None,
    scenario: str = NONE,
    key: str = "benchmark",
) -> pd.DataFrame:
    """Rank a benchmark's entries, best first.

    In every scheme, entries that conserve no more than the random control come after all that do, and entries
    without any result come last. A missing score counts as 0.

    Parameters
    ----------
    mdata
        The benchmarked object or its table, or a dict of several by the names of their data sets.
    by
        What to rank: `"pipeline"`, `"embedding"` (with its linking), `"transfer"` or `"linking"` (activities).
    scheme
        `"balanced"`: scale each metric from the worst entry to the best, average within groups, and take the geometric
        mean of the groups. `"ranks"`: the mean rank of Naqing, Yuan and Duren 2026. `"means"`: 0.6 conservation + 0.4
        mixing, on the raw means of Xiao et al. 2024. `"scib"`: 0.6 biology + 0.4 batch correction, on the raw means
        of Luecken et al. 2022, for the paired and batch tasks.
    against
        The entry with which the others are compared in the test. By default the best.
    scenario
        Rank under this scenario, averaged over its levels.
    key
        The result's key in `uns`: `"evaluation"` for that of :func:`mubench.tl.evaluate`.

    Returns
    -------
    A row per entry, indexed by its name: `rank`; `tier` (quarters, from 1); `score` (higher is better) and its `spread`
    (standard deviation) over seeds; `p_value` and `significance` (`*` below 0.05, `**` below 0.005) of a paired t-test
    over the data sets, or with one data set over the seeds; each group's scaled mean; `informative` (it conserves more
    than the random control); and the table's descriptions.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.benchmark(mdata, embeddings=["linked_ot"], label_key="cell_type")
    >>> mb.get.ranking(mdata, by="embedding")["control"].tolist()
    [False, True, True]
    """
    return rank(in_scenario(mdata, scenario, key), by, scheme, against)


def recommendation(mdata: Results, *, key: str = "benchmark") -> str:
    """Which pipeline to use, and how sure that is, in plain words. None is named unless it beats the controls.

    Parameters
    ----------
    mdata, key
        As in :func:`ranking`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.benchmark(mdata, embeddings=["linked_ot"], transfers=["ot"], label_key="cell_type")
    >>> "linked_ot + ot" in mb.get.recommendation(mdata)
    True
    """
    table = in_scenario(mdata, NONE, key)
    return recommend(table, rank(table, "pipeline", "balanced"))


def in_scenario(mdata: Results, scenario: str, key: str) -> pd.DataFrame:
    """The table's rows of one scenario."""
    table = benchmark(mdata, key=key)
    if scenario not in set(table["scenario"]):
        raise ValueError(
            f"The scenario {scenario!r} was not run; the table has {examples(table['scenario'].unique(), 5)}."
        )
    return table[table["scenario"] == scenario]


def _table(source: MuData | AnnData | pd.DataFrame, key: str) -> pd.DataFrame:
    made_by = "mb.tl.evaluate" if key == "evaluation" else "mb.tl.benchmark"
    table = source if isinstance(source, pd.DataFrame) else read_record(source.uns, key, made_by)["table"]
    if missing := [column for column in (*_WORDS, *_NUMBERS) if column not in table]:
        raise ValueError(f"This is no table of `mb.get.benchmark`: it lacks the columns {examples(missing)}.")
    # A CSV file gives back empty text as missing.
    words = {column: table[column].astype(object).where(table[column].notna(), "") for column in _WORDS}
    optional = {"dataset": "data", "n_sampled": 0, "standard_error": float("nan")}
    return table.assign(**words, **{name: table.get(name, it) for name, it in optional.items()}).reset_index(drop=True)
