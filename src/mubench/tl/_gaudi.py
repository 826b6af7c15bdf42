"""Subgroups of samples from several omics, and the features behind them."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from mudata import MuData

from mubench._access.labels import encode_labels
from mubench._access.modality import PerModality
from mubench._access.omics import N_FEATURES, read_cohort
from mubench._access.patients import sample_column
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, record, writable
from mubench._log import progress
from mubench.methods._bulk import NOISE
from mubench.methods.bulk._strategies import PUBLISHED, STRATEGIES
from mubench.methods.bulk.gaudi import GAUDI, mean_silhouette
from mubench.metrics._clusters import purity
from mubench.tl._factorize import factorize


@all_or_nothing
def gaudi(
    mdata: MuData,
    *,
    n_factors: int = 2,
    n_components: int = 4,
    n_neighbors: int = 15,
    min_dist: float = 0.01,
    min_cluster_size: int | None = None,
    reassign_noise: bool = False,
    consensus: bool = False,
    strategy: str = "concatenation",
    importance: Literal["shap", "forest"] | None = "shap",
    gamma: float | None = None,
    combined_metagenes: bool = False,
    omics: Sequence[str] | None = None,
    layer: PerModality = None,
    normalise: bool = True,
    n_features: int | None = N_FEATURES,
    key_added: str = "gaudi",
    rng: Seed = 0,
    copy: bool = False,
) -> MuData | None:
    """Lay out the samples by a UMAP of each omic's UMAP, cluster them by density, and find what explains the axes.

    Parameters
    ----------
    mdata
        Two or more omics of the same samples or cells, as for :func:`factorize`.
    n_factors, n_components
        The dimensions of the result, and of each omic's own UMAP.
    n_neighbors, min_dist
        Of every UMAP. A neighbourhood is never more than a quarter of the samples.
    min_cluster_size
        HDBSCAN's; by default 3% of the samples, and at least 5 from 20 samples on.
    reassign_noise
        Give each sample of no cluster that of its nearest clustered sample.
    consensus
        Take the median of 10 layouts, each aligned to the one with the best silhouette.
    strategy
        How the omics are combined; see :func:`gaudi_strategies`.
    importance
        `"shap"`: mean absolute TreeSHAP values of boosted trees. `"forest"`: a random forest's impurity. None: skip.
    gamma
        The least gain of a split, in squared UMAP units. By default 0.3% of the axis's sum of squares; published: 50.
    combined_metagenes
        Also fit one model to all omics' features, after ComBat has levelled the omics.
    omics, layer, normalise, n_features, rng, copy
        As in :func:`factorize`.
    key_added
        The result's name.

    Returns
    -------
    None, or the copy. Writes:

    `mdata.obsm["X_gaudi"]`
        The layout; NaN for samples that lack an omic.
    `mdata.obs["gaudi"]`
        The clusters, from `"1"` for the largest; `"0"` is noise.
    `mdata[omic].varm["gaudi_metagenes"]`, `mdata[omic].varm["gaudi_combined_metagenes"]`
        Features x factors: unsigned importances, mostly 0. :func:`mubench.get.drivers` sorts them into a table.
    `mdata.uns["gaudi"]`
        The parameters, the `dropped` samples, and in `details` the mean silhouette.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_bulk(100)
    >>> mb.tl.gaudi(mdata)
    >>> mb.metrics.ari(mdata.obs["cluster"], mdata.obs["gaudi"])
    1.0
    """
    method = GAUDI(
        n_factors=n_factors,
        n_components=n_components,
        n_neighbors=n_neighbors,
        min_dist=min_dist,
        min_cluster_size=min_cluster_size,
        reassign_noise=reassign_noise,
        consensus=consensus,
        strategy=strategy,
        importance=importance,
        gamma=gamma,
        combined_metagenes=combined_metagenes,
    )
    return factorize(
        mdata,
        method,
        omics=omics,
        layer=layer,
        normalise=normalise,
        n_features=n_features,
        key_added=key_added,
        rng=rng,
        copy=copy,
    )


@all_or_nothing
def gaudi_strategies(
    mdata: MuData,
    strategies: Sequence[str] | None = None,
    *,
    label_key: str | None = None,
    min_cluster_size: int = 10,
    omics: Sequence[str] | None = None,
    layer: PerModality = None,
    normalise: bool = True,
    n_features: int | None = N_FEATURES,
    key_added: str = "gaudi_strategies",
    rng: Seed = 0,
    copy: bool = False,
) -> MuData | None:
    """Compare ways of combining the omics, under the settings with which GAUDI's authors chose theirs.

    Parameters
    ----------
    mdata
        As for :func:`gaudi`.
    strategies
        By default the published ten: `"concatenation"` (GAUDI), `"raw_concatenation"`, `"shared"`,
        `"concatenation_joint"`, and `"intersection"`, `"union"` and `"subtraction"`, each also with `"_joint"`. The
        last six are arithmetic on coordinates, and so depend on arbitrary rotations; `"graph_intersection"`,
        `"graph_union"` and `"graph_difference"` combine the neighbour graphs instead.
    label_key
        The column of known classes, for the purity.
    min_cluster_size
        HDBSCAN's.
    omics, layer, normalise, n_features, rng, copy
        As in :func:`factorize`.
    key_added
        The result's key in `uns`.

    Returns
    -------
    None, or the copy. Writes `mdata.uns[key_added]`: `scores`, with each strategy's clusters, share of noise, and its
    silhouette and purity without the noise; and `layouts`, with each sample's place and cluster in each.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_bulk(100)
    >>> mb.tl.gaudi_strategies(mdata, label_key="cluster")
    >>> len(mdata.uns["gaudi_strategies"]["scores"])
    10
    """
    names = list(PUBLISHED) if strategies is None else [strategies] if isinstance(strategies, str) else strategies
    methods = {name: GAUDI(n_components=10, min_cluster_size=min_cluster_size, strategy=name) for name in names}
    if not methods:
        raise ValueError(f"Name at least one of the strategies {list(STRATEGIES)}.")
    cohort = read_cohort(mdata, omics, layer=layer, normalise=normalise, n_features=n_features)
    labels = None if label_key is None else encode_labels(sample_column(mdata, label_key)[cohort.samples]).codes
    mdata, generator = writable(mdata, copy, key_added), np.random.default_rng(rng)
    pieces = methods[names[0]].layouts(cohort.data, generator, n_neighbors=10, min_dist=0.1, spread=2)
    scores, layouts = [], []
    for name, method in progress(methods.items(), "Strategies"):
        layout = STRATEGIES[name](pieces)
        clusters = method.cluster(layout, generator)
        kept = clusters != NOISE
        row = {"strategy": name, "n_clusters": len(np.unique(clusters[kept])), "noise": 1 - kept.mean()}
        row["silhouette"] = mean_silhouette(layout[kept], clusters[kept], generator)
        if labels is not None:
            scored = kept & (labels >= 0)
            row["purity"] = purity(labels[scored], clusters[scored]) if scored.any() else np.nan
        scores.append(row)
        columns = {"sample": cohort.samples, "x": layout[:, 0], "y": layout[:, 1], "cluster": clusters}
        layouts.append(pd.DataFrame({"strategy": name, **columns}))
    params = {"label_key": label_key, "min_cluster_size": min_cluster_size, "omics": list(cohort.features), "rng": rng}
    mdata.uns[key_added] = record(params, scores=pd.DataFrame(scores), layouts=pd.concat(layouts, ignore_index=True))
    return mdata if copy else None
