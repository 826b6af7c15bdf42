"""The jobs that compare results with the truth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from mubench import metrics
from mubench._benchmark.jobs import Arrays
from mubench._benchmark.table import compute_scores
from mubench._benchmark.unpaired.problem import Truth
from mubench._benchmark.unpaired.steps import Linking, linked
from mubench._math.neighbors import Neighbors, nearest
from mubench.methods._embedding import UnpairedData
from mubench.metrics import _sampling
from mubench.metrics._catalogue import CATALOGUE
from mubench.metrics._checks import UndefinedMetricError, share_of
from mubench.metrics._pairs import PartnerRanks, partner_ranks
from mubench.metrics._sampling import mean_of, mean_over_subsets, subsets
from mubench.metrics._separation import bclisi_change, mean_bclisi, mean_over_types
from mubench.metrics._trajectory import correlations


@dataclass(frozen=True)
class _Embedded:
    """An embedding with the truth, and what several of its metrics share."""

    rna: np.ndarray
    atac: np.ndarray
    truth: Truth
    seed: int

    @cached_property
    def pooled(self) -> np.ndarray:
        return np.vstack([self.rna, self.atac])

    @cached_property
    def sides(self) -> np.ndarray:
        return np.repeat([0, 1], [len(self.rna), len(self.atac)])

    @cached_property
    def types(self) -> np.ndarray:
        return _missing_as_nan(self.truth.types)

    @cached_property
    def is_large(self) -> bool:
        return len(self.truth.types) > _sampling.MOST_EXACT

    @cached_property
    def is_collapsed(self) -> bool:
        return not np.ptp(self.pooled, axis=0).any()

    @cached_property
    def neighbors(self) -> Neighbors | None:
        return None if self.is_large else metrics.neighbors(self.pooled)

    @cached_property
    def parts(self) -> list["_Embedded"]:
        """Subsets of the cells, with the root, in which partners stay together."""
        leaders = np.arange(len(self.truth.types))
        leaders[self.partners[1]] = self.partners[0]
        units, parts = np.unique(leaders), []
        for rows in subsets(2 * self.truth.types[units] + self.sides[units], self.seed, len(leaders) / len(units)):
            drawn = units[rows] if self.truth.root is None else np.append(units[rows], self.truth.root)
            rna, atac = map(np.flatnonzero, np.split(np.isin(leaders, drawn), [len(self.rna)]))
            parts.append(_Embedded(self.rna[rna], self.atac[atac], self.truth.take_cells(rna, atac), self.seed))
        return parts

    @cached_property
    def partners(self) -> tuple[np.ndarray, np.ndarray]:
        """The pairs' rows among the pooled cells."""
        rna, atac = self.truth.pairs()
        return rna, len(self.rna) + atac

    @cached_property
    def paired(self) -> tuple[np.ndarray, np.ndarray]:
        return self.pooled[self.partners[0]], self.pooled[self.partners[1]]

    @cached_property
    def ranks(self) -> PartnerRanks:
        return partner_ranks(*self.paired, rng=self.seed)

    @cached_property
    def pseudotime_correlations(self) -> tuple[float, float]:
        times = metrics.pseudotime(self.pooled, self.truth.root or 0, neighbors=self.neighbors)
        return correlations(times[self.partners[0]], times[self.partners[1]])

    def neighborhood_overlap(self) -> float:
        if 2 * len(self.paired[0]) < len(self.pooled) or self.neighbors is None:
            return metrics.neighborhood_overlap(*self.paired, rng=self.seed)
        order = np.concatenate(self.partners)
        renumbered = Neighbors(np.argsort(order)[self.neighbors.indices[order]], self.neighbors.distances[order])
        return metrics.neighborhood_overlap(*self.paired, neighbors=renumbered)

    def branch_f1(self) -> float:
        """The ATAC cells start from the one nearest to the root."""
        root, branches = self.truth.root or 0, np.split(_missing_as_nan(self.truth.branches), [len(self.rna)])
        roots = root, int(nearest(self.rna[[root]], self.atac, k=1).indices[0, 0])
        sides = [side for side in zip((self.rna, self.atac), branches, roots, strict=True) if (side[1] >= 0).any()]
        return float(np.mean([metrics.branch_f1(*side, rng=self.seed) for side in sides]))

    def score(self, name: str) -> float:
        if CATALOGUE[name].group == "mixing" and self.is_collapsed:
            raise UndefinedMetricError("The embedding is collapsed: all cells lie at one point.")
        if self.is_large and name in _OF_GRAPHS:
            return mean_over_subsets([part.score(name) for part in self.parts], len(self.parts[0].pooled))
        return _OF_EMBEDDING[name](self)


_OF_EMBEDDING: dict[str, Callable[[_Embedded], float]] = {
    "foscttm": lambda e: e.ranks.foscttm(),
    "mnn_share": lambda e: e.ranks.mnn_share(),
    "contrastive_similarity": lambda e: metrics.contrastive_similarity(*e.paired, rng=e.seed),
    "neighborhood_overlap": _Embedded.neighborhood_overlap,
    "graph_connectivity": lambda e: metrics.graph_connectivity(e.pooled, e.types, neighbors=e.neighbors),
    "alignment_score": lambda e: metrics.alignment_score(e.pooled, e.sides, neighbors=e.neighbors, rng=e.seed),
    "modality_silhouette": lambda e: metrics.modality_silhouette(e.pooled, e.types, e.sides, rng=e.seed),
    "gini_rna": lambda e: metrics.gini(metrics.neighbor_use(e.rna, e.atac)),
    "gini_atac": lambda e: metrics.gini(metrics.neighbor_use(e.atac, e.rna)),
    "silhouette_rna": lambda e: metrics.type_silhouette(e.rna, e.types[: len(e.rna)], rng=e.seed),
    "silhouette_atac": lambda e: metrics.type_silhouette(e.atac, e.types[len(e.rna) :], rng=e.seed),
    "pooled_silhouette": lambda e: metrics.pooled_silhouette(e.pooled, e.types, rng=e.seed),
    "mean_average_precision": lambda e: metrics.mean_average_precision(
        e.pooled, e.types, neighbors=e.neighbors, rng=e.seed
    ),
    "cluster_nmi": lambda e: metrics.cluster_nmi(e.pooled, e.types, neighbors=e.neighbors, rng=e.seed),
    "bclisi": lambda e: mean_bclisi(e.pooled, e.types, e.neighbors, e.seed),
    "mahalanobis_separability": lambda e: mean_over_types(
        metrics.mahalanobis_separation(e.pooled, e.types).types, "separability"
    ),
    "pseudotime_spearman": lambda e: e.pseudotime_correlations[0],
    "pseudotime_pearson": lambda e: e.pseudotime_correlations[1],
    "branch_f1": _Embedded.branch_f1,
    "lineage_recovery": lambda e: metrics.lineage_recovery(e.pooled, e.types, e.truth.lineage),
}
# These are no means over cells, so a sample of cells cannot be scored against all the others.
_OF_GRAPHS = (
    "graph_connectivity",
    "gini_rna",
    "gini_atac",
    "cluster_nmi",
    "pseudotime_spearman",
    "pseudotime_pearson",
    "branch_f1",
)
_OF_LABELS = ("accuracy", "balanced_accuracy", "nmi", "label_consistency", "ari")

EMBEDDING_METRICS = tuple(_OF_EMBEDDING)
STRUCTURE_METRICS = ("average_deviation", "neighbor_conservation")
TRANSFER_METRICS = (*_OF_LABELS, "unknown_recall", "false_unknown")
ACTIVITY_METRICS = ("activity_correlation", "neighborhood_consistency", "activity_silhouette")


def score_embedding(names: Sequence[str], embedding: Arrays, truth: Truth, seed: int) -> Arrays:
    """The scores of an embedding, with one search among the pooled cells and one pass over the partners."""
    return compute_scores(names, _Embedded(embedding["rna"], embedding["atac"], truth, seed).score)


def score_structure(names: Sequence[str], embedding: Arrays, unintegrated: Arrays, truth: Truth, seed: int) -> Arrays:
    """How much of each modality's own neighbourhoods an embedding keeps, and how their purity changes."""
    k = share_of(len(embedding["rna"]) + len(embedding["atac"]), 0.01)
    before, after = ([arrays[side] for side in ("rna", "atac")] for arrays in (unintegrated, embedding))

    def score(name: str) -> float:
        if name == "average_deviation":
            return bclisi_change(before, after, np.split(_missing_as_nan(truth.types), [truth.n_rna]), seed)
        rng = np.random.default_rng(seed)
        return mean_of([metrics.neighbor_conservation(*pair, k=k, rng=rng) for pair in zip(before, after, strict=True)])

    return compute_scores(names, score)


def score_transfer(names: Sequence[str], result: Arrays, truth: Truth) -> Arrays:
    """The scores of the best guesses, and of the flags for unknown types."""
    labelled = truth.atac_types >= 0
    types, unknown = truth.atac_types[labelled], result["unknown"][labelled]
    best = np.unique(truth.rna_types[truth.rna_types >= 0])[result["best"][labelled]]

    def score(name: str) -> float:
        if name in _OF_LABELS:
            return getattr(metrics, name)(types, best)
        flags = unknown[np.isin(types, truth.rna_types, invert=name == "unknown_recall")]
        if not len(flags):
            raise UndefinedMetricError("The reference has none of the ATAC cells' types.")
        return float(flags.mean())

    return compute_scores(names, score)


def common_genes(data: UnpairedData, *activities: Linking) -> Arrays:
    """The genes that the RNA and all usable activities have, so that every activity is judged on the same."""
    genes = []
    for activity in filter(None, activities):
        try:
            genes.append(np.array(linked(data, activity).shared_genes()[1].features, dtype=str))
        except ValueError:  # too few genes: its pipelines fail with this reason
            continue
    return {"genes": reduce(np.intersect1d, genes, np.array(data.rna.features, dtype=str))}


def score_activity(
    names: Sequence[str], data: UnpairedData, linking: Linking, common: Arrays, truth: Truth, seed: int
) -> Arrays:
    """The scores of a gene activity."""
    expression, activity = (
        side.values[:, side.features.get_indexer(common["genes"].tolist())]
        for side in linked(data, linking).shared_genes()
    )
    rna, atac = truth.pairs()

    def score(name: str) -> float:
        if not len(common["genes"]):
            raise UndefinedMetricError("The activities have no gene in common.")
        if name == "activity_silhouette":
            return metrics.activity_silhouette(activity, _missing_as_nan(truth.atac_types), rng=seed)
        if name == "neighborhood_consistency":
            return metrics.neighborhood_consistency(expression[rna], activity[atac], rng=seed)
        return metrics.activity_correlation(expression[rna], activity[atac])

    return compute_scores(names, score)


def _missing_as_nan(codes: np.ndarray) -> np.ndarray:
    return np.where(codes < 0, np.nan, codes)
