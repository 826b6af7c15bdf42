"""The scores of batch integration of Luecken et al. 2022, as scib-metrics defines them."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mubench._log import logger
from mubench._math.neighbors import Neighbors, nearest
from mubench.metrics import _sampling
from mubench.metrics._checks import UndefinedMetricError, as_codes, as_points
from mubench.metrics._sampling import Rng, mean_over_subsets, sampling_of, subsets
from mubench.metrics._silhouette import modality_silhouette, silhouette

BIOLOGY = ("kmeans_nmi", "kmeans_ari", "label_silhouette", "isolated_labels", "clisi")
BATCH = ("ilisi", "bras", "kbet", "strong_connectivity", "pcr_comparison")
BIOLOGY_SHARE = 0.6

_LISI_NEIGHBORS, _KBET_NEIGHBORS, _CONNECTIVITY_NEIGHBORS = 90, 50, 15
_FEWEST_FOR_KBET = 10


def scib(
    x: ArrayLike,
    labels: ArrayLike | None,
    batches: ArrayLike | None,
    *,
    before: ArrayLike | None = None,
    metrics: Sequence[str] | None = None,
    exact: bool = False,
    rng: Rng = 0,
) -> pd.Series:
    """The scIB scores of an embedding, from 0 to 1 with higher better; NaN where the input does not define one.

    Biology is `kmeans_nmi`, `kmeans_ari`, `label_silhouette`, `isolated_labels` and `clisi`. Batch correction is
    `ilisi`, `bras`, `kbet`, `strong_connectivity` (scIB's graph connectivity) and `pcr_comparison`. `scib_total` is 0.6
    times the first mean plus 0.4 times the second. `batch_silhouette`, which `bras` has replaced, is not in it.

    Parameters
    ----------
    x
        Cells x dimensions.
    labels, batches
        Each cell's type and batch. Cells whose type is None or NaN count only for `ilisi` and `pcr_comparison`.
    before
        The cells' PCA before integration, for `pcr_comparison`.
    metrics
        Only these scores.
    exact, rng
        Above 50,000 cells, unless `exact`, the scores are means over five subsets that the seed or generator `rng`
        draws. The log then says so, and the result's `attrs["standard_error"]` has their errors.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.scib([0, 0, 5, 5], list("aabb"), [1, 2, 1, 2], metrics=["label_silhouette"]).tolist()
    [1.0]
    """
    names = list(METRICS if metrics is None else metrics)
    if not set(names) <= set(METRICS):
        raise ValueError(f"`metrics=` takes some of {list(METRICS)}; got {names}.")
    embedding = Scib.of(x, labels, batches, before, exact=exact, rng=rng)
    scores = {name: embedding.or_nan(name) for name in names}
    result = pd.Series(scores, dtype=float)
    if embedding.parts:
        errors = {name: sampling_of(score)[0] for name, score in scores.items() if np.isfinite(score)}
        result.attrs["standard_error"] = errors
        message = "The scIB scores are sampled, with standard errors up to %.2g. `exact=True` scores all cells."
        logger.warning(message, max(errors.values(), default=0))
    return result


@dataclass(frozen=True)
class Scib:
    """An embedding with its types and batches, and what several of its scores share. No score is computed twice."""

    points: np.ndarray
    types: np.ndarray
    batches: np.ndarray
    before: np.ndarray | None = None
    parts: Sequence["Scib"] = ()
    _scores: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        x: ArrayLike,
        labels: ArrayLike | None,
        batches: ArrayLike | None,
        before: ArrayLike | None,
        *,
        exact: bool = False,
        rng: Rng = 0,
    ) -> "Scib":
        """Check the arrays. Very many cells are scored by their `parts`."""
        points = as_points(x)
        types = np.full(len(points), -1) if labels is None else as_codes(labels, len(points))
        groups = np.zeros(len(points), int) if batches is None else as_codes(batches, len(points), "batches")
        earlier = None if before is None else as_points(before, "before")
        if groups.min() < 0 or (earlier is not None and len(earlier) != len(points)):
            raise ValueError("Every cell needs a batch in `batches`, and a row in `before`.")
        draws = [] if exact or len(points) <= _sampling.MOST_EXACT else subsets(types, rng)
        parts = [cls(points[it], types[it], groups[it], None if earlier is None else earlier[it]) for it in draws]
        return cls(points, types, groups, earlier, parts)

    def score(self, name: str) -> float:
        """One score, or an `UndefinedMetricError` with the reason."""
        if self.parts:
            return mean_over_subsets([part.score(name) for part in self.parts], len(self.parts[0].points))
        if name not in self._scores:
            if name in (*BATCH, "batch_silhouette", "isolated_labels") and not np.ptp(self.batches):
                raise UndefinedMetricError("There is only one batch.")
            if not np.ptp(self.points, axis=0).any():
                raise UndefinedMetricError("The embedding is collapsed: all cells lie at one point.")
            scored = self if name in ("ilisi", "pcr_comparison", "scib_total") else self._labelled
            if not np.isfinite(value := float(_SCORES[name](scored))):
                raise UndefinedMetricError("It has no value for this embedding.")
            self._scores[name] = value
        return self._scores[name]

    def or_nan(self, name: str) -> float:
        """One score, or NaN."""
        with suppress(UndefinedMetricError):
            return self.score(name)
        return np.nan

    @cached_property
    def _labelled(self) -> "Scib":
        if self.types.max() < 1:
            raise UndefinedMetricError("It needs at least two cell types.")
        known = self.types >= 0
        return self if known.all() else Scib(self.points[known], self.types[known], self.batches[known])

    @cached_property
    def _nearest(self) -> Neighbors:
        return nearest(self.points, k=_LISI_NEIGHBORS - 1, exact=True)

    @cached_property
    def _widths(self) -> np.ndarray:
        return (silhouette(self.points, self.types, exact=True) + 1) / 2

    @cached_property
    def _clustering(self) -> dict[str, float]:
        return _library().nmi_ari_cluster_labels_kmeans(self.points, self.types)

    @cached_property
    def _sizes(self) -> np.ndarray:
        """Types x batches."""
        return pd.crosstab(self.types, self.batches).to_numpy()

    def _neighbors(self, k: int) -> Any:
        """scib-metrics' lists, which start with the cell itself."""
        found, distances = (part[:, : k - 1] for part in self._nearest)
        return _library().nearest_neighbors.NeighborsResults(
            np.column_stack([np.arange(len(found)), found]), np.pad(distances, ((0, 0), (1, 0)))
        )

    def _isolated_labels(self) -> float:
        spread = (self._sizes > 0).sum(axis=1)
        return (np.bincount(self.types, self._widths) / np.bincount(self.types))[spread == spread.min()].mean()

    def _require_mixed_types(self, fewest: int) -> None:
        spread, sizes = (self._sizes > 0).sum(axis=1), self._sizes.sum(axis=1)
        if not ((spread > 1) & (sizes > spread) & (sizes >= fewest)).any():
            raise UndefinedMetricError(f"No type of at least {fewest} cells is in more than one batch.")

    def _bras(self) -> float:
        self._require_mixed_types(3)
        return _library().bras(self.points, self.types, self.batches)

    def _kbet(self) -> float:
        self._require_mixed_types(_FEWEST_FOR_KBET)
        return _library().kbet_per_label(self._neighbors(_KBET_NEIGHBORS), self.batches, self.types)

    def _pcr_comparison(self) -> float:
        if self.before is None:
            raise UndefinedMetricError("It needs the cells before integration.")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "PCR comparison score is negative")  # it is then 0, by definition
            return _library().pcr_comparison(self.before, self.points, self.batches, categorical=True)

    def _total(self) -> float:
        biology, batch = (pd.Series(map(self.or_nan, names), dtype=float).mean() for names in (BIOLOGY, BATCH))
        return BIOLOGY_SHARE * biology + (1 - BIOLOGY_SHARE) * batch


def _library() -> Any:
    return import_module("scib_metrics")


_SCORES: dict[str, Callable[[Scib], float]] = {
    "kmeans_nmi": lambda s: s._clustering["nmi"],
    "kmeans_ari": lambda s: s._clustering["ari"],
    "label_silhouette": lambda s: s._widths.mean(),
    "isolated_labels": Scib._isolated_labels,
    "clisi": lambda s: _library().clisi_knn(s._neighbors(_LISI_NEIGHBORS), s.types),
    "ilisi": lambda s: _library().ilisi_knn(s._neighbors(_LISI_NEIGHBORS), s.batches),
    "bras": Scib._bras,
    "batch_silhouette": lambda s: modality_silhouette(s.points, s.types, s.batches, exact=True),
    "kbet": Scib._kbet,
    "strong_connectivity": lambda s: _library().graph_connectivity(s._neighbors(_CONNECTIVITY_NEIGHBORS), s.types),
    "pcr_comparison": Scib._pcr_comparison,
    "scib_total": Scib._total,
}
METRICS = tuple(_SCORES)
