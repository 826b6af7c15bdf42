"""The survival of a cohort's clusters."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData
from scipy.special import chdtrc

from mubench._access.omics import read_factors
from mubench._access.patients import followed_up, label_column, patient_table, read_outcome
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, record, writable
from mubench._log import logger
from mubench._math.survival import LifeTables, Median, extreme_groups_p
from mubench.metrics._outcomes import all_groups_p

_MOST_CLUSTERS = 100


@all_or_nothing
def survival(
    mdata: MuData | pd.DataFrame,
    key: str = "gaudi",
    *,
    time_key: str = "time",
    event_key: str = "event",
    patient_key: str | None = None,
    median: Median = "kaplan_meier",
    noise: str | None = "auto",
    n_permutations: int = 9999,
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> MuData | dict[str, Any] | None:
    """Compare the clusters with the worst and the best survival, allowing for the way in which they were chosen.

    Among many clusters the extreme two differ even by chance, so their log-rank p is too small. The p reported first
    comes from shuffling the patients and making the same choice each time.

    Parameters
    ----------
    mdata
        A MuData, or a table with a row for each patient.
    key
        The column of clusters. Patients without a cluster, a time or a status are left out.
    time_key, event_key
        The columns of follow-up time, and of whether it ended in the event: 1 and 0, or words such as dead and alive.
    patient_key
        The column that names the patient; by default the row names, or in a table with numbered rows a column such
        as `PatientID`. Rows that repeat a patient count once, and must agree. Of samples with one patient's TCGA
        barcode, that with the lowest sample code counts.
    median
        Choose the clusters by the median of the Kaplan-Meier curve, or by the `"plain"` median of the times, which
        ignores censoring. Tied clusters are pooled.
    noise
        The label to leave out. By default `"0"` if `key` has "gaudi" in its name or is a result of :func:`gaudi`.
    n_permutations
        The number of shuffles. The p is at least `1 / (n_permutations + 1)`.
    key_added
        The result's key in `uns`; by default `f"{key}_survival"`.
    rng
        A seed or generator.
    copy
        Return a changed copy, and leave `mdata` alone.

    Returns
    -------
    None, or the copy; for a table, the entry. Writes `mdata.uns[key_added]`:

    `p_value`
        The permutation p of the difference between the `worst` and the `best` clusters.
    `p_all_clusters`, `p_unadjusted`
        The log-rank p among all clusters, which is valid too; and that of the extreme two, which is not.
    `clusters`
        Each one's patients, events, `median` (infinite if not reached) and `plain_median`.
    `pairs`
        Each pair's unadjusted log-rank p; with factors, also the `distance` of their centres and GAUDI's `quality`.
    `patients`
        The rows that were used.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_bulk(200)
    >>> mb.tl.survival(mdata, "cluster")
    >>> mdata.uns["cluster_survival"]["p_value"] < 0.01
    True
    """
    if median not in ("kaplan_meier", "plain") or n_permutations < 1:
        raise ValueError("`median=` takes 'kaplan_meier' or 'plain', and `n_permutations=` must be at least 1.")
    is_table, key_added = isinstance(mdata, pd.DataFrame), key_added or f"{key}_survival"
    if noise == "auto":
        made_by = key if is_table else mdata.uns.get(key, {}).get("params", {}).get("method", key)
        noise = "0" if "gaudi" in made_by.casefold() else None
    columns = {"cluster": label_column(mdata, key)} | read_outcome(mdata, time_key, event_key)
    patients = followed_up(patient_table(mdata, columns, patient_key))
    if noise is not None and (is_noise := patients["cluster"] == str(noise)).any():
        logger.info("%d patients in cluster %r are noise, and are left out", is_noise.sum(), noise)
        patients = patients[~is_noise]
    names = np.array(sorted(set(patients["cluster"]), key=_natural), dtype=object)
    if len(names) > _MOST_CLUSTERS:
        raise ValueError(f"{key!r} has {len(names)} different values. Name a column of clusters.")
    groups = pd.Index(names).get_indexer(patients["cluster"])
    time, event = patients["time"].to_numpy(), patients["event"].to_numpy()
    p_all = all_groups_p(time, event, groups)
    mdata = mdata if is_table else writable(mdata, copy, key_added)

    tables = LifeTables.of(time, event, groups[None])
    worst, best = tables.extremes(median)
    clusters = pd.DataFrame({"cluster": names, "n": tables.at_risk[0, :, 0], "events": tables.deaths[0].sum(axis=1)})
    pairs = _pairs(tables, names)
    if not is_table and f"X_{key}" in mdata.obsm:
        pairs = _with_quality(pairs, read_factors(mdata, key).iloc[:, :2].groupby(patients["cluster"]).median())
    params = {"key": key, "time_key": time_key, "event_key": event_key, "patient_key": patient_key, "median": median}
    entry = record(
        params | {"noise": noise, "n_permutations": n_permutations, "rng": rng},
        p_value=extreme_groups_p(time, event, groups, median, n_permutations, np.random.default_rng(rng)),
        p_all_clusters=p_all,
        p_unadjusted=float(chdtrc(1, tables.log_rank(worst, best)[0])),
        worst=names[worst[0]],
        best=names[best[0]],
        clusters=clusters.assign(median=tables.medians("kaplan_meier")[0], plain_median=tables.medians("plain")[0]),
        pairs=pairs,
        patients=patients,
    )
    if is_table:
        return entry
    mdata.uns[key_added] = entry
    return mdata if copy else None


def _natural(name: str) -> tuple[float, str]:
    return int(name) if name.isdecimal() else np.inf, name


def _pairs(tables: LifeTables, names: np.ndarray) -> pd.DataFrame:
    (first, second), only = np.array(list(combinations(range(len(names)), 2))).T, np.eye(len(names), dtype=bool)
    p = chdtrc(1, tables.log_rank(only[first], only[second]))
    return pd.DataFrame({"first": names[first], "second": names[second], "p_unadjusted": p})


def _with_quality(pairs: pd.DataFrame, centres: pd.DataFrame) -> pd.DataFrame:
    first, second = (centres.reindex(pairs[side]).to_numpy() for side in ("first", "second"))
    distance, evidence = np.linalg.norm(first - second, axis=1), -np.log(pairs["p_unadjusted"].clip(lower=1e-300))
    apart = (distance - distance.min()) / np.ptp(distance) if np.ptp(distance) else 1
    return pairs.assign(distance=distance, quality=0.8 * evidence / (evidence.max() or 1) + 0.2 * apart)
