"""How factors and clusters relate to survival and to clinical annotations. Each row is one patient."""

import warnings

import numpy as np
import pandas as pd

from mubench._extras import import_extra
from mubench._log import logger
from mubench.metrics._checks import UndefinedMetricError
from mubench.metrics._clusters import selectivity

SIGNIFICANT = 0.05
BINS = 5

_COX_COLUMNS = {
    "exp(coef)": "hazard_ratio",
    "exp(coef) lower 95%": "lower",
    "exp(coef) upper 95%": "upper",
    "p": "p_value",
}


def check_events(event: np.ndarray) -> None:
    """Survival cannot be compared without events."""
    if event.sum() < 2:
        raise UndefinedMetricError(f"Only {event.sum():.0f} of {len(event)} patients had an event; 2 are needed.")


def all_groups_p(time: np.ndarray, event: np.ndarray, groups: np.ndarray) -> float:
    """The log-rank p of any difference among the groups."""
    check_events(event)
    if len(np.unique(groups)) < 2:
        raise UndefinedMetricError("Survival needs two clusters to compare, apart from noise.")
    return float(import_extra("lifelines.statistics", "bulk").multivariate_logrank_test(time, groups, event).p_value)


def cox_table(factors: pd.DataFrame, time: np.ndarray, event: np.ndarray) -> pd.DataFrame:
    """A proportional-hazards model for each standardised factor, with Wald's p and two adjustments of it."""
    from scipy.stats import false_discovery_control

    check_events(event)
    rows = [_cox(values.to_numpy(), time, event, name) for name, values in factors.items()]
    table = pd.DataFrame(rows, columns=list(_COX_COLUMNS.values()), dtype=float)
    table.insert(0, "factor", list(factors))
    p = table["p_value"]
    return table.assign(bonferroni=(len(p) * p).clip(upper=1), fdr=false_discovery_control(p.fillna(1)) + 0 * p)


def association_table(factors: pd.DataFrame, annotations: pd.DataFrame, n_bins: dict[str, int]) -> pd.DataFrame:
    """A rank test for each factor and annotation. A number with more values than `n_bins` is cut into equal widths."""
    from scipy.stats import kruskal, mannwhitneyu

    rows = []
    for name, column in annotations.items():
        known = column.dropna()
        if pd.api.types.is_numeric_dtype(known) and known.nunique() > n_bins[name]:
            known = pd.cut(known.astype(float), n_bins[name])
        groups = [part.to_numpy() for _, part in factors.loc[known.index].groupby(known, observed=True)]
        if not 2 <= len(groups) < len(known):
            logger.info("%r is not tested: it has one value, or another for every patient", name)
            continue
        test, title = (mannwhitneyu, "rank_sum") if len(groups) == 2 else (kruskal, "kruskal_wallis")
        for position, factor in enumerate(factors):
            samples = [group[:, position] for group in groups]
            p = test(*samples).pvalue if np.ptp(np.concatenate(samples)) else 1.0
            rows.append({"factor": factor, "annotation": name, "test": title, "n": len(known), "p_value": p})
    if not rows:
        raise UndefinedMetricError("No annotation has two values among these patients.")
    return pd.DataFrame(rows)


def links_of(table: pd.DataFrame, column: str, p_column: str) -> dict[str, float]:
    """The selectivity of a table of tests of factors, and how many of the things in `column` have a link."""
    significant = table.pivot(index="factor", columns=column, values=p_column) < SIGNIFICANT
    return {"selectivity": selectivity(significant), "n_associated": int(significant.any().sum())}


def _cox(values: np.ndarray, time: np.ndarray, event: np.ndarray, name: object) -> dict[str, float]:
    lifelines = import_extra("lifelines", "bulk")
    if not np.ptp(values):
        return {}
    table = pd.DataFrame({"factor": (values - values.mean()) / values.std(), "time": time, "event": event})
    with warnings.catch_warnings():
        warnings.simplefilter("error", lifelines.exceptions.ConvergenceWarning)
        try:
            summary = lifelines.CoxPHFitter().fit(table, "time", "event").summary.iloc[0]
        except (lifelines.exceptions.ConvergenceError, lifelines.exceptions.ConvergenceWarning):
            logger.warning("Factor %s has no Cox model: it orders the events almost perfectly", name)
            return {}
    return {ours: summary[theirs] for theirs, ours in _COX_COLUMNS.items()}
