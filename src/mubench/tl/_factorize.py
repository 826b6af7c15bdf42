"""Linear factors of several omics, and clusters of the samples."""

from collections.abc import Sequence

import numpy as np
from mudata import MuData

from mubench._access.modality import PerModality
from mubench._access.omics import LOADINGS, METAGENES, N_FEATURES, chosen_omics, read_cohort, sample_rows, store_factors
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, record, writable
from mubench.methods._bulk import check_cluster_count, run_bulk, with_factors
from mubench.methods._registry import MethodLike, resolve


@all_or_nothing
def factorize(
    mdata: MuData,
    method: MethodLike = "mcia",
    *,
    n_factors: int | None = None,
    n_clusters: int | None = None,
    omics: Sequence[str] | None = None,
    layer: PerModality = None,
    normalise: bool = True,
    n_features: int | None = N_FEATURES,
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> MuData | None:
    """Find factors that several omics share, and cluster the samples on them.

    Parameters
    ----------
    mdata
        Two or more omics. Samples are matched by name; one that lacks an omic is dropped, and named in the log.
    method
        A name from `mb.methods.available("bulk")`, or a settings object.
    n_factors
        By default the method's own setting, which is 5 for the linear ones. Small data gets fewer.
    n_clusters
        The number of clusters for a majority vote of 100 runs of k-means. By default the method's own clusters are
        taken (`gaudi`, `intnmf`), and otherwise the number is read from the elbow of the inertia.
    omics
        The modalities to use; by default all.
    layer
        The layer with the values: one name, or a dict by modality.
    normalise
        Take `log2(x + 1)` of skewed abundances, and scale sparse counts to one depth before their logarithm. Other
        values, and all that come from :func:`mubench.pp.prepare_bulk`, are used as they are.
    n_features
        Use at most this many features of each omic, those with the largest standard deviation.
    key_added
        The result's name; by default the method's.
    rng
        A seed or generator.
    copy
        Return a changed copy, and leave `mdata` alone.

    Returns
    -------
    None, or the copy. Writes:

    `mdata.obsm[f"X_{key_added}"]`
        The factors; NaN for dropped samples.
    `mdata.obs[key_added]`, `mdata.obs[f"{key_added}_votes"]`
        The clusters, from `"1"`; and for k-means, the share of the runs that agree.
    `mdata[omic].varm[f"{key_added}_loadings"]`
        Features x factors; 0 for unused features. :func:`mubench.get.drivers` sorts them into a table.
    `mdata.uns[key_added]`
        The parameters, the `dropped` samples, and the method's `details`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_bulk(100)
    >>> mb.tl.factorize(mdata, "mcia", n_factors=2)
    >>> mb.metrics.ari(mdata.obs["cluster"], mdata.obs["mcia"])
    1.0
    """
    chosen = with_factors(resolve(method, "bulk"), n_factors)
    key = chosen.info.name if key_added is None else key_added
    if key in chosen_omics(mdata, None):
        raise ValueError(f"{key!r} is the name of a modality. Pass another `key_added=`.")
    cohort = read_cohort(mdata, omics, layer=layer, normalise=normalise, n_features=n_features)
    check_cluster_count(n_clusters, len(cohort.samples))
    sample_rows(mdata, cohort.samples)
    mdata = writable(mdata, copy, key)
    result = run_bulk(chosen, cohort.data, np.random.default_rng(rng), n_clusters)

    params: dict[str, object] = {"method": chosen.info.name, "settings": chosen.parameters}
    params |= {"n_clusters": n_clusters, "rng": rng}
    params |= {"omics": list(cohort.features), "layer": layer, "normalise": normalise, "n_features": n_features}
    entry = record(params, dropped=mdata.obs_names.difference(cohort.samples), details=result.details)
    store_factors(mdata, key, cohort, result, METAGENES if chosen.info.name == "gaudi" else LOADINGS)
    mdata.uns[key] = entry
    return mdata if copy else None
