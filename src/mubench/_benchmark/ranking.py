"""From a long table to an order, for any task."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import stdtr

from mubench._benchmark.jobs import FAILED, OK, TIMEOUT
from mubench._benchmark.table import NONE, RANDOM, STEPS, join_labels
from mubench._log import examples
from mubench.metrics._catalogue import CATALOGUE, GROUPS
from mubench.metrics._scib import BIOLOGY_SHARE

Scheme = Literal["balanced", "ranks", "means", "scib"]
Unit = Literal["pipeline", "embedding", "transfer", "linking"]

_NAMED_BY = {"pipeline": STEPS, "embedding": STEPS[:2], "transfer": STEPS[2:], "linking": STEPS[:1]}
_JUDGED_ON = {"pipeline": STEPS[1:], "embedding": STEPS[1:2], "transfer": STEPS[2:], "linking": STEPS[:1]}
_FLOOR = 0.01  # keeps a geometric mean from tying all entries that are last in one group
_ABOVE_RANDOM = 0.1  # on the scale from the worst entry to the best


def rank(table: pd.DataFrame, by: Unit, scheme: Scheme, against: str | None = None) -> pd.DataFrame:
    """The entries of a table with a `dataset` column, best first. See `get.ranking`."""
    if by not in _NAMED_BY or scheme not in _SCHEMES:
        raise ValueError(f"`by=` takes {list(_NAMED_BY)} and `scheme=` {list(_SCHEMES)}; got {by!r} and {scheme!r}.")
    rows = _with_scales(_entries(table, by))
    entries = rows.groupby("entry", sort=False).agg(
        **{step: (step, "first") for step in _NAMED_BY[by]},
        seconds=("seconds", "mean"),
        memory_mb=("memory_mb", "max"),
        supervised=("supervised", "all"),
        control=("control", "all"),
        task=("task", "first"),
    )
    broken = rows[rows["status"].isin([FAILED, TIMEOUT])].groupby("entry")[["status", "reason"]].first()
    worked = entries.index.isin(rows.loc[rows["status"] == OK, "entry"])
    if by in ("transfer", "linking"):  # both columns are of whole pipelines
        entries[["seconds", "memory_mb"]] = np.nan
    entries["status"] = broken["status"].reindex(entries.index).mask(worked, OK).fillna(OK)
    entries["reason"] = broken["reason"].reindex(entries.index).fillna("")
    aspects = _means(_wide(rows, "scaled"), lambda name: CATALOGUE[name].group).reindex(entries.index)
    entries["score"] = _SCHEMES[scheme](rows, by).reindex(entries.index).where(worked)
    entries["informative"] = worked & _keeps_biology(aspects, entries)

    # The replicates of a test are the data sets, or else the seeds.
    per_seed = _replicates(rows, "seed", by, scheme).reindex(entries.index)
    repeats = per_seed if rows["dataset"].nunique() == 1 else _replicates(rows, "dataset", by, scheme)
    entries["spread"] = per_seed.std(axis=1)
    entries = entries.assign(worked=worked).sort_values(["worked", "informative", "score"], ascending=False)
    if against is not None and against not in entries.index:
        raise ValueError(f"`against=` must name a {by} of the table ({examples(entries.index)}), not {against!r}.")
    entries["p_value"] = _paired_test(repeats, entries.index[0] if against is None else against)
    entries["significance"] = np.select([entries["p_value"] < 0.005, entries["p_value"] < 0.05], ["**", "*"], "")
    key = entries[["worked", "informative", "score"]].fillna(-np.inf).round(12)
    entries["rank"] = np.maximum.accumulate(np.where(key.duplicated(), 0, np.arange(1, len(key) + 1)))
    entries["tier"] = np.minimum((entries["rank"] - 1) // max(len(entries) // 4, 1), 3) + 1
    first = ["rank", "tier", "score", "spread", "p_value", "significance"]
    others = entries.drop(columns=[*first, "worked"])
    return pd.concat([entries[first], aspects.loc[entries.index].where(entries["worked"]), others], axis=1).rename_axis(
        "name"
    )


def metric_tables(table: pd.DataFrame, by: Unit) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Entries x metrics: the mean values, the same from 0 for the worst entry to 1 for the best, and which apply."""
    rows = _entries(table, by)
    values = _wide(rows, "value")
    means = values.rename_axis(columns="metric").melt(ignore_index=False).reset_index().assign(dataset="")
    means["higher_is_better"] = [CATALOGUE[name].higher_is_better for name in means["metric"]]
    scaled = _wide(_with_scales(means), "scaled").reindex(columns=values.columns)
    return values, scaled, _wide(rows.assign(applies=1.0), "applies").notna()


def can_rank(table: pd.DataFrame, by: Unit) -> bool:
    """Whether any score judges this unit."""
    return not _judging(table, by).empty


def _judging(table: pd.DataFrame, by: Unit) -> pd.DataFrame:
    rows = table[table["metric"].isin([n for n, it in CATALOGUE.items() if GROUPS[it.group].step in _JUDGED_ON[by]])]
    return rows[~rows["control"] & (rows[by] != NONE)] if by in ("transfer", "linking") else rows


def _entries(table: pd.DataFrame, by: Unit) -> pd.DataFrame:
    """The rows that judge each unit, with its name in `entry`."""
    rows = _judging(table, by)
    if rows.empty:
        raise ValueError(f"The table has no score that judges a {by}. Such scores need pairs or the ATAC cells' types.")
    rows = rows.assign(entry=entry_names(rows, _NAMED_BY[by]))
    if by == "transfer":  # compare on the embeddings that every transfer was given
        before = entry_names(rows, STEPS[:2])
        n_transfers = rows.groupby(before)["entry"].transform("nunique")
        rows = rows[n_transfers == n_transfers.max()]
    elif by != "pipeline":  # a shared step did not fail because a later one did
        worked = rows["status"].eq(OK).groupby([rows[key] for key in ("entry", "dataset", "seed")]).transform("any")
        rows = rows[~worked | ~rows["status"].isin([FAILED, TIMEOUT])]
    return rows


def entry_names(rows: pd.DataFrame, steps: tuple[str, ...]) -> pd.Series:
    """Each row's name, made of these steps."""
    labels = [rows[step] + ("(" + rows[f"{step}_settings"] + ")").replace("()", "") for step in steps]
    return pd.Series([join_labels(parts) for parts in zip(*labels, strict=True)], rows.index)


def _with_scales(rows: pd.DataFrame) -> pd.DataFrame:
    """Add `oriented`, for which higher is better, and `scaled`, from 0 to 1 in each data set. No value scores 0."""
    oriented = rows["value"].where(rows["higher_is_better"], 1 - rows["value"])
    peers = oriented.groupby([rows["dataset"], rows["metric"]])
    low, high = peers.transform("min"), peers.transform("max")
    scaled = ((oriented - low) / (high - low)).mask((high - low < 1e-12) & oriented.notna(), 1)
    scored = rows.assign(oriented=oriented.fillna(0), scaled=scaled.fillna(0))
    return scored[low.notna()] if low.notna().any() else scored


def _wide(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """Entries x metrics, averaged within each data set and then over them; NaN where a metric does not apply."""
    means = rows.groupby(["entry", "metric", "dataset"])[column].mean().groupby(["entry", "metric"]).mean().unstack()
    return means[[name for name in CATALOGUE if name in means]]


def _means(wide: pd.DataFrame, group_of: Callable[[str], str]) -> pd.DataFrame:
    return wide.T.groupby(group_of, sort=False).mean().T.rename_axis(columns=None)


def _balanced(rows: pd.DataFrame, by: Unit) -> pd.Series:
    aspects = _means(_wide(rows, "scaled"), lambda name: CATALOGUE[name].group)
    counted = [name for name in aspects if GROUPS[name].overall] or list(aspects)
    return np.exp(np.log(aspects[counted].clip(lower=_FLOOR)).mean(axis=1))


def _mean_ranks(rows: pd.DataFrame, by: Unit) -> pd.Series:
    wide = _wide(rows, "oriented")
    if by == "linking":
        return wide.mean(axis=1)
    published = [name for name in wide if CATALOGUE[name].scheme == "ranks"]
    last_step = [name for name in published if GROUPS[CATALOGUE[name].group].step == _JUDGED_ON[by][-1]]
    # Without the target's labels or the pairs, too few of the published metrics remain to see a failed alignment.
    enough = last_step if len(last_step) > 1 else list(wide)
    return wide[enough].rank().mean(axis=1)


def _weighted_means(rows: pd.DataFrame, by: Unit, *, scheme: str, biology: str, mixing: str) -> pd.Series:
    wide = _wide(rows, "oriented")
    published = wide[[name for name in wide if CATALOGUE[name].scheme == scheme]]
    aspects = _means(published, lambda name: CATALOGUE[name].group)
    if not {biology, mixing} <= set(aspects):
        return wide.mean(axis=1)
    return BIOLOGY_SHARE * aspects[biology] + (1 - BIOLOGY_SHARE) * aspects[mixing]


_SCHEMES: dict[str, Callable[[pd.DataFrame, Unit], pd.Series]] = {
    "balanced": _balanced,
    "ranks": _mean_ranks,
    "means": partial(_weighted_means, scheme="means", biology="conservation", mixing="mixing"),
    "scib": partial(_weighted_means, scheme="scib", biology="biology", mixing="batch"),
}


def _keeps_biology(aspects: pd.DataFrame, entries: pd.DataFrame) -> np.ndarray:
    """Whether an entry conserves clearly more than the random control. If not, no mixing can lift it."""
    conserved = aspects.get("conservation", aspects.get("biology"))
    if conserved is None or "embedding" not in entries:
        return np.ones(len(entries), bool)
    chance = conserved[entries["control"] & (entries["embedding"] == RANDOM)].max()
    return ~(conserved < chance + _ABOVE_RANDOM).to_numpy()


def _replicates(rows: pd.DataFrame, column: str, by: Unit, scheme: Scheme) -> pd.DataFrame:
    return pd.DataFrame({key: _SCHEMES[scheme](part, by) for key, part in rows.groupby(column)})


def _paired_test(scores: pd.DataFrame, reference: str) -> pd.Series:
    """The two-sided p of a paired t-test of each row against one; NaN with one replicate, or without any scatter."""
    differences = scores - scores.loc[reference]
    counts, deviation = differences.count(axis=1), differences.std(axis=1)
    statistic = differences.mean(axis=1) / deviation.where(deviation > 1e-12) * np.sqrt(counts)
    return 2 * stdtr(counts - 1, -statistic.abs())
