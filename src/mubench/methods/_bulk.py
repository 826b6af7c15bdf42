"""What a bulk method takes and returns, and how one is run."""

from dataclasses import dataclass, field, fields, is_dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from mubench._math.consensus import elbow, kmeans_consensus
from mubench.methods._registry import Method

NOISE = 0
"""The cluster of the samples that belong to none."""


@dataclass(frozen=True)
class BulkData:
    """The same samples in every omic, without their names or annotations. Never change the arrays in place.

    Attributes
    ----------
    omics
        By name, samples x features: dense, finite float32, without constant features.
    single_cells
        The names of the omics that are mostly zeros, so that distances over all features are mostly noise.
    """

    omics: dict[str, np.ndarray]
    single_cells: tuple[str, ...] = ()

    @property
    def n_samples(self) -> int:
        """The number of rows."""
        return len(next(iter(self.omics.values())))

    def most_factors(self, wanted: int) -> int:
        """`wanted`, or as many factors as the samples and features allow."""
        return min(wanted, self.n_samples - 1, sum(x.shape[1] for x in self.omics.values()))

    def by_omic(self, stacked: np.ndarray) -> dict[str, np.ndarray]:
        """Cut an array that has a row for each feature of all omics."""
        ends = np.cumsum([x.shape[1] for x in self.omics.values()])
        return dict(zip(self.omics, np.split(stacked, ends[:-1]), strict=True))

    def take_samples(self, positions: np.ndarray) -> "BulkData":
        """Keep these rows, in this order."""
        return replace(self, omics={name: x[positions] for name, x in self.omics.items()})


@dataclass(frozen=True)
class Factors:
    """A bulk method's result.

    Attributes
    ----------
    factors
        Samples x factors.
    loadings
        By omic, features x factors.
    clusters
        The method's own clusters, numbered from 1, with 0 for noise. Without them, k-means is run on the factors.
    votes
        For k-means, the share of the runs that agree with each sample's cluster.
    combined
        Like `loadings`, from one model of all omics.
    details
        Arrays, numbers and strings for `uns`.
    """

    factors: np.ndarray
    loadings: dict[str, np.ndarray] = field(default_factory=dict)
    clusters: np.ndarray | None = None
    votes: np.ndarray | None = None
    combined: dict[str, np.ndarray] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)


def with_factors(method: Method, n_factors: int | None) -> Method:
    """The method with its setting `n_factors` changed, if a number is given."""
    settings: Any = method.settings
    if n_factors is None:
        return method
    if not is_dataclass(settings) or "n_factors" not in [setting.name for setting in fields(settings)]:
        raise ValueError(f"{method.info.name!r} has no setting `n_factors`. Leave it out.")
    return Method(method.info, replace(settings, n_factors=n_factors))  # type: ignore[type-var,arg-type]


def check_cluster_count(n_clusters: int | None, n_samples: int) -> None:
    """Refuse a number of clusters that the samples cannot form."""
    if n_clusters is not None and not (isinstance(n_clusters, Integral) and 1 <= n_clusters <= n_samples):
        raise ValueError(f"`n_clusters=` must be a whole number from 1 to {n_samples}, not {n_clusters!r}.")


def run_bulk(method: Method, data: BulkData, rng: np.random.Generator, n_clusters: int | None = None) -> Factors:
    """Run a method and check its result. Given `n_clusters`, or without clusters of its own, add those of k-means."""
    method.check_size(data.n_samples)
    result, name = method(data, rng), method.info.name
    if not isinstance(result, Factors):
        raise TypeError(f"{name!r} must return `mb.methods.Factors`, not {type(result).__name__}.")
    factors = np.asarray(result.factors, np.float32)
    if factors.ndim != 2 or len(factors) != data.n_samples or not factors.size or not np.isfinite(factors).all():
        raise ValueError(f"{name!r} must return finite factors for {data.n_samples} samples; got {factors.shape}.")
    for omic, loadings in result.loadings.items():
        if omic not in data.omics or loadings.shape != (data.omics[omic].shape[1], factors.shape[1]):
            raise ValueError(f"The loadings of {name!r} for {omic!r} are not features x factors: {loadings.shape}.")
    if result.clusters is not None and n_clusters is None:
        clusters = np.asarray(result.clusters)
        if clusters.shape != (data.n_samples,) or clusters.dtype.kind not in "iu" or clusters.min() < 0:
            raise ValueError(f"The clusters of {name!r} must be a number from 1 for each sample, or 0 for noise.")
        return replace(result, factors=factors, clusters=clusters)
    clusters, votes = kmeans_consensus(factors, n_clusters or elbow(factors, rng), rng)
    return replace(result, factors=factors, clusters=clusters + 1, votes=votes)
