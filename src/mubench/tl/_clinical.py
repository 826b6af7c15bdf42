"""Which factors go with survival, and with clinical annotations."""

from collections.abc import Mapping, Sequence

from mudata import MuData

from mubench._access.omics import read_factors
from mubench._access.patients import followed_up, patient_table, read_annotations, read_outcome
from mubench._access.rollback import all_or_nothing
from mubench._access.store import record, writable
from mubench.metrics._outcomes import BINS, association_table, cox_table, links_of


@all_or_nothing
def cox(
    mdata: MuData,
    key: str = "gaudi",
    *,
    time_key: str = "time",
    event_key: str = "event",
    patient_key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> MuData | None:
    """Fit a proportional-hazards model to each factor alone, with Efron's handling of ties.

    Parameters
    ----------
    mdata
        A cohort with factors.
    key
        The result whose factors are in `obsm[f"X_{key}"]`.
    time_key, event_key, patient_key, copy
        As in :func:`survival`.
    key_added
        The result's key in `uns`; by default `f"{key}_cox"`.

    Returns
    -------
    None, or the copy. Writes `mdata.uns[key_added]["table"]`: each `factor`'s `hazard_ratio` for one standard
    deviation, its 95% limits `lower` and `upper`, Wald's `p_value`, and that adjusted over the factors as
    `bonferroni` and as `fdr`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_bulk(200)
    >>> mb.tl.factorize(mdata, "mcia", n_factors=2)
    >>> mb.tl.cox(mdata, "mcia")
    >>> bool(mdata.uns["mcia_cox"]["table"]["bonferroni"].min() < 0.05)
    True
    """
    factors, key_added = read_factors(mdata, key), key_added or f"{key}_cox"
    columns = dict(factors.reindex(mdata.obs_names).items()) | read_outcome(mdata, time_key, event_key)
    patients = followed_up(patient_table(mdata, columns, patient_key))
    mdata = writable(mdata, copy, key_added)
    table = cox_table(patients[factors.columns], patients["time"].to_numpy(), patients["event"].to_numpy())
    params = {"key": key, "time_key": time_key, "event_key": event_key, "patient_key": patient_key}
    mdata.uns[key_added] = record(params, table=table, n_patients=len(patients))
    return mdata if copy else None


@all_or_nothing
def clinical_association(
    mdata: MuData,
    annotations: str | Sequence[str],
    key: str = "gaudi",
    *,
    n_bins: Mapping[str, int] | None = None,
    patient_key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> MuData | None:
    """Test each factor against each annotation: by rank sum for two values, and by Kruskal-Wallis for more.

    Parameters
    ----------
    mdata, key, patient_key, copy
        As in :func:`cox`.
    annotations
        The columns to test. Patients without a value are left out of its tests; a column with one value is skipped.
    n_bins
        By column, into how many bins of equal width to cut a number; by default 5.
    key_added
        The result's key in `uns`; by default `f"{key}_clinical"`.

    Returns
    -------
    None, or the copy. Writes `mdata.uns[key_added]`: a `table` of unadjusted p-values; and, of those below 0.05,
    the :func:`~mubench.metrics.selectivity` and `n_associated`, the number of annotations that have one.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_bulk(100)
    >>> mb.tl.factorize(mdata, "mcia", n_factors=2)
    >>> mb.tl.clinical_association(mdata, ["cluster"], "mcia")
    >>> mdata.uns["mcia_clinical"]["selectivity"]
    0.75
    """
    factors, known = read_factors(mdata, key), read_annotations(mdata, annotations)
    bins, key_added = dict.fromkeys(known, BINS) | dict(n_bins or {}), key_added or f"{key}_clinical"
    if len(bins) > len(known) or min(bins.values(), default=2) < 2:
        raise ValueError(f"`n_bins=` takes at least 2 bins for some of {list(known)}; got {n_bins}.")
    patients = patient_table(mdata, dict(factors.reindex(mdata.obs_names).items()) | known, patient_key)
    mdata = writable(mdata, copy, key_added)
    table = association_table(patients[factors.columns], patients[list(known)], bins)
    params = {"key": key, "annotations": list(known), "n_bins": n_bins, "patient_key": patient_key}
    mdata.uns[key_added] = record(params, table=table, **links_of(table, "annotation", "p_value"))
    return mdata if copy else None
