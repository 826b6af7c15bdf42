"""Group aggregation via UMAP data integration."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mubench._extras import import_extra
from mubench._log import examples, progress, warn
from mubench._math.neighbors import nearest
from mubench._math.svd import as_operator, truncated_svd
from mubench.methods._bulk import NOISE, BulkData, Factors
from mubench.methods._registry import register
from mubench.methods._settings import check_between, check_whole
from mubench.methods.bulk._metagenes import forest_importances, levelled, shap_importances
from mubench.methods.bulk._strategies import STRATEGIES, Layouts
from mubench.metrics._silhouette import silhouette

_MOST_EXACT = 4096  # samples whose neighbours are sought among all features, and that HDBSCAN sees at once
_N_PCS = 20
_CONSENSUS_RUNS = 10


@register(
    "bulk",
    "gaudi",
    extra="bulk",
    use_when="You look for subgroups, and do not know how many. It also runs on paired single cells.",
    departs="A split's least gain is a share of the axis's variance and not 50, which leaves small cohorts without "
    "importances; trees split on 16 quantiles. Clusters have at least 5 samples, not 2, and neighbourhoods shrink in "
    "cohorts under 60. UMAP starts from principal components. Constant features are dropped, not constant samples.",
    citation="Castellano-Escuder et al. 2025, doi:10.1038/s41467-025-60822-1",
)
@dataclass(frozen=True, kw_only=True)
class GAUDI:
    """A UMAP of the omics' UMAPs, clustered by density and explained by boosted trees.

    The settings are described in :func:`mubench.tl.gaudi`.
    """

    n_factors: int = 2
    n_components: int = 4
    n_neighbors: int = 15
    min_dist: float = 0.01
    min_cluster_size: int | None = None
    reassign_noise: bool = False
    consensus: bool = False
    strategy: str = "concatenation"
    importance: Literal["shap", "forest"] | None = "shap"
    gamma: float | None = None
    combined_metagenes: bool = False

    def __post_init__(self) -> None:
        check_whole(self, n_factors=1, n_components=1, n_neighbors=3)
        check_between(self, min_dist=(0, 1), **({} if self.gamma is None else {"gamma": (0, np.inf)}))
        if self.min_cluster_size is not None:
            check_whole(self, min_cluster_size=2)
        if self.strategy not in STRATEGIES:
            raise ValueError(f"`strategy` must be one of {list(STRATEGIES)}, not {self.strategy!r}.")
        if self.importance not in ("shap", "forest", None):
            raise ValueError(f"`importance` must be 'shap', 'forest' or None, not {self.importance!r}.")

    def __call__(self, data: BulkData, rng: np.random.Generator) -> Factors:
        if self.importance == "shap":
            import_extra("xgboost", "bulk")
        runs = progress(range(_CONSENSUS_RUNS), "Consensus") if self.consensus else range(1)
        layouts = [STRATEGIES[self.strategy](self.layouts(data, rng)) for _ in runs]
        factors = layouts[0]
        if self.consensus:
            best = max(layouts, key=lambda layout: mean_silhouette(layout, self.cluster(layout, rng), rng))
            factors = np.median([_aligned(layout, best) for layout in layouts], axis=0)
        clusters = self.cluster(factors, rng)
        if (clusters == NOISE).all():
            warn("GAUDI found no clusters: every sample is noise. A smaller `min_cluster_size` may find some.")
        details = {"silhouette": mean_silhouette(factors, clusters, rng)}
        if self.importance is None:
            return Factors(factors, clusters=clusters, details=details)
        metagenes = {name: self._explain(x, factors, rng) for name, x in data.omics.items()}
        if blank := [name for name, values in metagenes.items() if not values.any(axis=0).all()]:
            warn(f"No feature of {examples(blank)} explains enough of a factor to count. Lower `gamma`.")
        combined = data.by_omic(self._explain(levelled(data), factors, rng)) if self.combined_metagenes else {}
        return Factors(factors, metagenes, clusters, combined=combined, details=details)

    def layouts(self, data: BulkData, rng: np.random.Generator, **final: float) -> Layouts:
        """The UMAPs of one run. `final` overrides settings of the last one."""
        if (self.min_cluster_size or 0) > data.n_samples:
            raise ValueError(f"`min_cluster_size` is {self.min_cluster_size}, with only {data.n_samples} samples.")
        omics = [
            _principal_components(x, rng) if name in data.single_cells or len(x) > _MOST_EXACT else x
            for name, x in data.omics.items()
        ]
        both = {"n_neighbors": min(self.n_neighbors, max(data.n_samples // 4, 4)), "min_dist": self.min_dist}
        last = both | {"n_dims": self.n_factors, "spread": 1} | final
        return Layouts(omics, both | {"n_dims": self.n_components}, last, rng)

    def cluster(self, factors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """HDBSCAN's clusters, from 1 for the largest. Of many samples it sees some, whose neighbours follow them."""
        from sklearn.cluster import HDBSCAN

        seen = _at_most(len(factors), rng)
        size = self.min_cluster_size or max(len(factors) * 3 // 100, min(5, len(factors) // 4), 2)
        found = HDBSCAN(min_cluster_size=max(size * len(seen) // len(factors), 2), copy=True).fit_predict(factors[seen])
        order = np.argsort(np.argsort(-np.bincount(found[found >= 0]), kind="stable"))
        clusters = np.append(order + 1, NOISE)[found]
        if len(seen) < len(factors):
            clusters = clusters[nearest(factors, factors[seen], k=1).indices[:, 0]]
        if self.reassign_noise and (noise := clusters == NOISE).any() and not noise.all():
            clusters[noise] = clusters[~noise][nearest(factors[noise, :2], factors[~noise, :2], k=1).indices[:, 0]]
        return clusters

    def _explain(self, x: np.ndarray, factors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.importance == "forest":
            return forest_importances(x, factors, rng)
        return shap_importances(x, factors, self.gamma, rng)


def mean_silhouette(factors: np.ndarray, clusters: np.ndarray, rng: np.random.Generator) -> float:
    """The mean silhouette on the first two factors; 0 for a single cluster."""
    seen = _at_most(len(factors), rng)
    return float(silhouette(factors[seen, :2], clusters[seen]).mean()) if len(np.unique(clusters[seen])) > 1 else 0.0


def _at_most(n_samples: int, rng: np.random.Generator) -> np.ndarray:
    return np.arange(n_samples) if n_samples <= _MOST_EXACT else rng.choice(n_samples, _MOST_EXACT, replace=False)


def _principal_components(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    u, s, _ = truncated_svd(as_operator(x, x.mean(axis=0)), _N_PCS, rng)
    return u * s.astype(np.float32)


def _aligned(layout: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The Procrustes fit of a layout to the reference, in the reference's units so that `gamma` keeps its meaning."""
    from scipy.spatial import procrustes

    return procrustes(reference, layout)[1] * np.linalg.norm(reference - reference.mean(axis=0))
