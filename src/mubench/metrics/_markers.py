"""Which markers a model or an assay detects, and how sets of elements compare in heritability."""

from collections.abc import Collection, Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from mubench._log import examples
from mubench.metrics._checks import UndefinedMetricError

_UNIQUENESS_WEIGHT = 0.4


def marker_detection_rate(
    markers: Mapping[str, Collection[str]], importance: pd.Series, *, threshold: float = 10
) -> pd.DataFrame:
    """The share of each type's known markers whose importance to a classifier reaches a threshold.

    Parameters
    ----------
    markers
        The known markers by type. Those that the model lacks count as not detected.
    importance
        By gene name. Where a name repeats, as for several peaks of one gene, the highest counts.
    threshold
        In the units of `importance`. Redundant genes stand in for each other, so few reach the published 10.

    Returns
    -------
    A row per type: `n_markers`, `n_detected`, `value`, and the `reason` where it is missing.

    Examples
    --------
    >>> import pandas as pd
    >>> import mubench as mb
    >>> mb.metrics.marker_detection_rate({"T": ["CD3E", "CD2"]}, pd.Series({"CD3E": 12.0}))["value"].tolist()
    [0.5]
    """
    if texts := [name for name, genes in markers.items() if isinstance(genes, str)]:
        raise ValueError(f"`markers` takes a list of genes for each type, but {examples(texts)} have a single text.")
    detected = set(importance.index[importance >= threshold])
    counts = [(len(set(genes)), len(detected.intersection(genes))) for genes in markers.values()]
    table = pd.DataFrame(counts, pd.Index(list(markers), name="cell_type"), ["n_markers", "n_detected"])
    known = table["n_markers"].where(table["n_markers"] > 0)
    return table.assign(value=table["n_detected"] / known, reason=np.where(known.isna(), "It has no markers.", ""))


def marker_sharing(detected: Mapping[str, Collection[str]]) -> pd.DataFrame:
    """Count each model's or assay's markers that are `common` to all, `shared` with some, or `unique` to it.

    Parameters
    ----------
    detected
        The markers that each one found.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.marker_sharing({"rna": ["A", "B"], "atac": ["A"]}).loc["rna"].tolist()
    [1, 0, 1]
    """
    found = membership(detected)
    times = found.sum(axis=1)
    kinds = {"common": times == len(detected), "shared": (times > 1) & (times < len(detected)), "unique": times == 1}
    return pd.DataFrame({kind: found[rows].sum() for kind, rows in kinds.items()})


def membership(sets: Mapping[str, Collection[str]]) -> pd.DataFrame:
    """Members x sets, true where a set has the member."""
    if len(sets) < 2:
        raise UndefinedMetricError(f"At least two sets of markers are needed; there are {len(sets)}.")
    members = pd.Index(sorted(set().union(*sets.values())), dtype=object)
    return pd.DataFrame({name: members.isin(list(own)) for name, own in sets.items()}, members)


def detection_score(
    markers: pd.DataFrame, tested: pd.DataFrame, *, weights: Mapping[str, float] | None = None
) -> pd.DataFrame:
    """The composite score of how well each assay detects each type's markers.

    Uniqueness sums the log fold changes of markers that no other assay finds for the type, less their changes
    wherever another assay finds them for another type. Power sums `log2fc * -log10(p)` over the other markers.

    Parameters
    ----------
    markers
        The significant markers: `assay`, `cell_type`, `feature`, `log2fc`, `pvalue`.
    tested
        A row for each `assay` and `cell_type`, with a `reason` if it could not be tested, and else an empty one.
    weights
        Factors on the power of assays whose p-values are on another scale: 0.3 for ATAC.

    Returns
    -------
    `tested` with `uniqueness`, `power` and `value`: 0.4 and 0.6 times those two, each over the best assay's. A term
    whose best is not positive adds nothing. A type that only one assay has gets no value.

    Examples
    --------
    >>> import pandas as pd
    >>> import mubench as mb
    >>> tested = pd.DataFrame({"assay": ["x", "y"], "cell_type": "T", "reason": ""})
    >>> markers = tested.assign(feature="CD3E", log2fc=[2.0, 1.0], pvalue=0.01)
    >>> mb.metrics.detection_score(markers, tested)["value"].tolist()
    [0.6, 0.3]
    """
    keys = ["assay", "cell_type"]
    found = markers.astype(dict.fromkeys([*keys, "feature"], object))
    change = found["log2fc"].astype(float)
    unique = change.groupby([found["cell_type"], found["feature"]]).transform("size") == 1
    # A unique marker is found for its own type in its own assay alone, so all other assays' finds are of other types.
    elsewhere = change.groupby(found["feature"]).transform("sum")
    elsewhere -= change.groupby([found["feature"], found["assay"]]).transform("sum")
    factor = np.array([(weights or {}).get(assay, 1.0) for assay in found["assay"]])
    power = factor * change * -np.log10(np.maximum(found["pvalue"].astype(float), 1e-300))
    terms = found[keys].assign(uniqueness=(change - elsewhere).where(unique, 0), power=power.mask(unique, 0))
    table = tested.astype(dict.fromkeys([*keys, "reason"], object))
    table = table.merge(terms.groupby(keys, as_index=False).sum(), how="left", on=keys)
    usable = table["reason"] == ""
    alone = usable & (usable.groupby(table["cell_type"]).transform("sum") < 2)
    table.loc[alone, "reason"] = "No other assay has enough cells of this type to compare with."
    table["value"] = 0.0
    for term, weight in (("uniqueness", _UNIQUENESS_WEIGHT), ("power", 1 - _UNIQUENESS_WEIGHT)):
        table[term] = table[term].astype(float).fillna(0).where(usable & ~alone)
        best = table.groupby("cell_type")[term].transform("max")
        table["value"] += weight * table[term] / best.where(best > 0, np.inf)
    return table


def compare_enrichment(results: pd.DataFrame, *, column: str = "enrichment") -> pd.DataFrame:
    """Compare each two sets of elements over the types that both have, by a two-sided rank-sum test.

    Parameters
    ----------
    results
        From :func:`mubench.io.read_ldsc`, with the columns `set` and `cell_type`. Traits are compared apart.
    column
        The values to compare.

    Returns
    -------
    A row per trait and pair: `first`, `second`, `n_types`, both medians, `pvalue`, and the `reason` for a gap.

    Examples
    --------
    >>> import pandas as pd
    >>> import mubench as mb
    >>> results = pd.DataFrame({"set": list("aaabbb"), "cell_type": list("xyzxyz"), "enrichment": range(6)})
    >>> mb.metrics.compare_enrichment(results)["pvalue"].round(3).tolist()
    [0.1]
    """
    from scipy.stats import mannwhitneyu

    if lacking := [name for name in ("set", "cell_type", column) if name not in results]:
        raise ValueError(f"`results` lacks the columns {lacking}; it has {examples(results.columns, 12)}.")
    if results["set"].nunique() < 2:
        raise UndefinedMetricError(f"At least two sets are needed; there is only {examples(results['set'].unique())}.")
    rows = []
    for trait, part in results.groupby(results.get("trait", np.full(len(results), "")), observed=True):
        wide = part.pivot(index="cell_type", columns="set", values=column)
        for first, second in combinations(wide, 2):
            both = wide[[first, second]].dropna()
            pvalue = mannwhitneyu(both[first], both[second]).pvalue if len(both) > 1 else np.nan
            reason = "" if len(both) > 1 else "The sets have fewer than two types in common."
            rows.append((trait, first, second, len(both), *both.median(), pvalue, reason))
    names = ["trait", "first", "second", "n_types", "first_median", "second_median", "pvalue", "reason"]
    return pd.DataFrame(rows, columns=names)
