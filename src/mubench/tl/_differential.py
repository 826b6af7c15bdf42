"""The features that differ between clusters."""

import numpy as np
import pandas as pd
from mudata import MuData

from mubench._access.modality import PerModality
from mubench._access.omics import chosen_omics, dense, most_variable, read_omic
from mubench._access.patients import label_column, patient_table
from mubench._access.rollback import all_or_nothing
from mubench._access.store import record, writable
from mubench._log import examples
from mubench._math.moderated import moderated_t


@all_or_nothing
def differential_expression(
    mdata: MuData,
    omic: str,
    key: str = "gaudi",
    *,
    group: str | int,
    reference: str | int | None = None,
    patient_key: str | None = None,
    layer: PerModality = None,
    normalise: bool = True,
    key_added: str | None = None,
    copy: bool = False,
) -> MuData | None:
    """Compare two clusters feature by feature, with the moderated t-test of limma.

    Clusters that were found in these very features differ by construction: the p-values then rank the features, and
    are no evidence that the clusters are real.

    Parameters
    ----------
    mdata
        A cohort with clusters.
    omic
        The modality to test.
    key
        The column of clusters.
    group, reference
        The two clusters. By default the reference is all other samples that have a label.
    patient_key, copy
        As in :func:`survival`.
    layer, normalise
        As in :func:`factorize`.
    key_added
        The result's key in `uns`; by default `f"{key}_de"`.

    Returns
    -------
    None, or the copy. Writes `mdata.uns[key_added]["table"]`, with a row for each `feature` that varies, by p: the
    `difference` of the means (for counts, the log2 fold change), `t`, `p_value` and `fdr`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_bulk(100)
    >>> mb.tl.differential_expression(mdata, "expression", "cluster", group="type1", reference="type2")
    >>> round(abs(float(mdata.uns["cluster_de"]["table"]["difference"].iloc[0])))
    2
    """
    from scipy.stats import false_discovery_control

    adata, key_added = chosen_omics(mdata, omic)[omic], key_added or f"{key}_de"
    if not adata.obs_names.is_unique:
        raise ValueError(f"Samples repeat in {omic!r}, and would be counted twice. Keep one row of each.")
    given = label_column(mdata, key).where(mdata.obs_names.isin(adata.obs_names))
    labels = patient_table(mdata, {"label": given}, patient_key)["label"]
    first = labels == str(group)
    second = ~first if reference is None else (labels == str(reference)) & ~first
    if min(first.sum(), second.sum()) < 2:
        raise ValueError(
            f"`group=` and `reference=` must be different clusters of at least 2 samples; they have {first.sum()} and "
            f"{second.sum()}. The clusters of {key!r} are {examples(sorted(set(labels)), 20)}."
        )
    rows = adata.obs_names.get_indexer(labels.index)
    x = read_omic(mdata, omic, rows, layer=layer, normalise=normalise)[0]
    features = most_variable(x if reference is None else x[np.flatnonzero(first | second)], None, omic)
    mdata = writable(mdata, copy, key_added)
    test = moderated_t(*(dense(x[np.flatnonzero(side)]).take(features, axis=1) for side in (first, second)))
    table = pd.DataFrame({"feature": np.asarray(adata.var_names[features], object), "difference": test.difference})
    table = table.assign(t=test.t, p_value=test.p_value, fdr=false_discovery_control(test.p_value))
    table = table.sort_values("t", key=np.abs, ascending=False, ignore_index=True)
    params: dict[str, object] = {
        "omic": omic,
        "key": key,
        "group": str(group),
        "reference": "rest" if reference is None else str(reference),
    }
    params |= {"layer": layer, "normalise": normalise, "patient_key": patient_key}
    mdata.uns[key_added] = record(params, table=table, prior_df=test.prior_df, prior_variance=test.prior_variance)
    return mdata if copy else None
