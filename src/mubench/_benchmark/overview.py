"""A ranking with every metric beside it, as the heatmap, the bubbles and the report show it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mubench._benchmark.jobs import FAILED, OK, TIMEOUT
from mubench._benchmark.ranking import Scheme, Unit, metric_tables, rank
from mubench.metrics._catalogue import CATALOGUE

_COSTS = {"score": "Overall score", "seconds": "Time (s)", "memory_mb": "Memory (MB)"}


@dataclass(frozen=True)
class Overview:
    """Entries, best first, x the columns `score`, the metrics, `seconds` and `memory_mb`.

    Attributes
    ----------
    ranking
        The entries.
    raw, scaled
        Mean values, and the same from 0 for the worst to 1 for the best. Costs are not scaled.
    text
        Each value as a word: the number, `"n/a"` if it is undefined, and a dash if the metric does not apply.
    titles
        Each column's :func:`column_title`.
    """

    ranking: pd.DataFrame
    raw: pd.DataFrame
    scaled: pd.DataFrame
    text: pd.DataFrame
    titles: dict[str, str]


def overview(table: pd.DataFrame, by: Unit, scheme: Scheme, top: int | None = None) -> Overview:
    """Lay out a table: all entries, or the `top` ones and the controls."""
    if top is not None and top < 1:
        raise ValueError(f"`top=` must be at least 1, not {top}.")
    ranking = rank(table, by, scheme)
    values, scaled, applies = (part.reindex(ranking.index) for part in metric_tables(table, by))
    score, costs = ranking["score"], ranking[["seconds", "memory_mb"]].dropna(axis=1, how="all")
    raw = pd.concat([score, values, costs], axis=1)
    relative = 1 - (score.max() - score) / (score.max() - score.min() or 1)
    scaled = pd.concat([relative, scaled.where(values.notna()), costs * np.nan], axis=1)
    text = raw.map(shown)
    text[list(values)] = text[list(values)].where(applies, "–")
    text.loc[ranking["status"].isin([FAILED, TIMEOUT]), ["score", *values]] = ""
    kept = (np.arange(len(ranking)) < (top or len(ranking))) | ranking["control"]
    return Overview(
        ranking[kept], raw[kept], scaled[kept], text[kept], {name: column_title(name, table) for name in text}
    )


def shown(value: float) -> str:
    """A number in few characters."""
    if np.isnan(value):
        return "n/a"
    return f"{value:z.{2 if abs(value) < 10 else 1 if abs(value) < 100 else 0}f}"


def column_title(column: str, table: pd.DataFrame) -> str:
    """What to call a column. An arrow says that lower is better; a sampled metric has its largest standard error."""
    if column in _COSTS:
        return _COSTS[column]
    error = table.loc[table["metric"] == column, "standard_error"].max()
    sampled = (
        "" if pd.isna(error) else f" (sampled, ±{np.format_float_positional(error, 1, fractional=False, trim='-')})"
    )
    return CATALOGUE[column].title + ("" if CATALOGUE[column].higher_is_better else " ↓") + sampled


def entry_label(name: object, entry: pd.Series) -> str:
    """An entry's name with its marks."""
    return f"{name}{' †' if entry['supervised'] else ''}{'' if entry['status'] == OK else f' [{entry.status}]'}"
