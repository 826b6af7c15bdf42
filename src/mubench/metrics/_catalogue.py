"""What the benchmark's tables, rankings and plots know about each score."""

from dataclasses import dataclass

import pandas as pd

NEEDS = {
    "pairs": "the true pairs",
    "labels": "cell types",
    "target_labels": "the true types of the ATAC cells",
    "absent_types": "a type that the reference lacks",
    "matrices": "the modalities' matrices",
    "batches": "two or more batches (`batch_key=`)",
    "classes": "known classes (`label_key=`)",
    "survival": "survival (`time_key=`, `event_key=`)",
    "annotations": "clinical columns (`annotations=`)",
    "root": "a root cell (`root=`)",
    "branches": "the true branches (`branch_key=`)",
    "lineage": "the expected lineage (`lineage=`)",
}


@dataclass(frozen=True)
class Group:
    """An aspect of quality: the step that it judges, and whether it counts towards the overall score."""

    title: str
    step: str
    overall: bool = True


GROUPS = {
    "pairing": Group("Pairing", "embedding"),
    "mixing": Group("Mixing", "embedding"),
    "conservation": Group("Conservation", "embedding"),
    "biology": Group("scIB biology", "embedding"),
    "batch": Group("scIB batch", "embedding"),
    "total": Group("scIB", "embedding", overall=False),
    "trajectory": Group("Trajectory", "embedding"),
    "subgroups": Group("Known classes", "embedding"),
    "survival": Group("Survival", "embedding"),
    "clinical": Group("Annotations", "embedding"),
    "labels": Group("Label transfer", "transfer"),
    "novelty": Group("Unknown types", "transfer", overall=False),
    "activity": Group("Gene activity", "linking", overall=False),
}


@dataclass(frozen=True)
class MetricInfo:
    """A score as it appears in a table.

    Attributes
    ----------
    name, title
        Its name in the `metric` column, and in figures.
    group
        A key of `GROUPS`.
    needs
        Keys of `NEEDS`.
    higher_is_better
        Its direction. A score for which lower is better lies within 0 to 1.
    scheme
        The published aggregation that uses it: `"ranks"`, `"means"`, `"scib"` or none.
    """

    name: str
    title: str
    group: str
    needs: tuple[str, ...] = ()
    higher_is_better: bool = True
    scheme: str = ""


_PAIRS, _LABELS, _TARGET = ("pairs",), ("labels",), ("target_labels",)
_BATCHES, _TYPES_IN_BATCHES = ("batches",), ("labels", "batches")

CATALOGUE = {
    info.name: info
    for info in [
        MetricInfo("foscttm", "FOSCTTM", "pairing", _PAIRS, higher_is_better=False),
        MetricInfo("mnn_share", "Mutual neighbours", "pairing", _PAIRS, scheme="ranks"),
        MetricInfo("contrastive_similarity", "Contrastive similarity", "pairing", _PAIRS, scheme="ranks"),
        MetricInfo("neighborhood_overlap", "Neighbourhood overlap", "mixing", _PAIRS, scheme="means"),
        MetricInfo("graph_connectivity", "Graph connectivity", "mixing", _TARGET, scheme="means"),
        MetricInfo("alignment_score", "Alignment score", "mixing", scheme="means"),
        MetricInfo("modality_silhouette", "Modality silhouette", "mixing", _TARGET, scheme="means"),
        MetricInfo("gini_rna", "Gini, RNA", "mixing", higher_is_better=False),
        MetricInfo("gini_atac", "Gini, ATAC", "mixing", higher_is_better=False),
        MetricInfo("silhouette_rna", "Silhouette, RNA", "conservation", _LABELS, scheme="ranks"),
        MetricInfo("silhouette_atac", "Silhouette, ATAC", "conservation", _TARGET, scheme="ranks"),
        MetricInfo("pooled_silhouette", "Silhouette, pooled", "conservation", _LABELS, scheme="means"),
        MetricInfo("mean_average_precision", "Average precision", "conservation", _LABELS, scheme="means"),
        MetricInfo("cluster_nmi", "Cluster NMI", "conservation", _LABELS, scheme="means"),
        MetricInfo("bclisi", "b-cLISI", "conservation", _LABELS),
        MetricInfo("mahalanobis_separability", "Separability", "conservation", _LABELS),
        MetricInfo("average_deviation", "b-cLISI, change", "conservation", ("labels", "matrices")),
        MetricInfo("neighbor_conservation", "Neighbour conservation", "conservation", ("matrices",)),
        MetricInfo("kmeans_nmi", "k-means NMI", "biology", _LABELS, scheme="scib"),
        MetricInfo("kmeans_ari", "k-means ARI", "biology", _LABELS, scheme="scib"),
        MetricInfo("label_silhouette", "Label silhouette", "biology", _LABELS, scheme="scib"),
        MetricInfo("isolated_labels", "Isolated labels", "biology", _TYPES_IN_BATCHES, scheme="scib"),
        MetricInfo("clisi", "cLISI", "biology", _LABELS, scheme="scib"),
        MetricInfo("ilisi", "iLISI", "batch", _BATCHES, scheme="scib"),
        MetricInfo("bras", "BRAS", "batch", _TYPES_IN_BATCHES, scheme="scib"),
        MetricInfo("batch_silhouette", "Batch silhouette", "batch", _TYPES_IN_BATCHES),
        MetricInfo("kbet", "kBET", "batch", _TYPES_IN_BATCHES, scheme="scib"),
        MetricInfo("strong_connectivity", "Connectivity of types", "batch", _TYPES_IN_BATCHES, scheme="scib"),
        MetricInfo("pcr_comparison", "PCR comparison", "batch", ("batches", "matrices"), scheme="scib"),
        MetricInfo("scib_total", "scIB total", "total", _TYPES_IN_BATCHES),
        MetricInfo("pseudotime_spearman", "Pseudotime, Spearman", "trajectory", ("pairs", "root")),
        MetricInfo("pseudotime_pearson", "Pseudotime, Pearson", "trajectory", ("pairs", "root")),
        MetricInfo("branch_f1", "Branch F1", "trajectory", ("root", "branches")),
        MetricInfo("lineage_recovery", "Lineage recovery", "trajectory", ("labels", "lineage")),
        MetricInfo("cluster_ari", "ARI of clusters", "subgroups", ("classes",)),
        MetricInfo("purity", "Purity", "subgroups", ("classes",)),
        MetricInfo("composite", "Composite", "subgroups", ("classes",)),
        MetricInfo("jaccard", "Jaccard", "subgroups", ("classes",)),
        MetricInfo("c_index", "C-index", "subgroups", ("classes",), higher_is_better=False),
        MetricInfo("log_rank", "Log-rank, -log10 p", "survival", ("survival",)),
        MetricInfo("cox", "Cox, -log10 p", "survival", ("survival",)),
        MetricInfo("cox_factors", "Prognostic factors", "survival", ("survival",)),
        MetricInfo("selectivity", "Selectivity", "clinical", ("annotations",)),
        MetricInfo("n_associated", "Annotations linked", "clinical", ("annotations",)),
        MetricInfo("accuracy", "Accuracy", "labels", _TARGET),
        MetricInfo("balanced_accuracy", "Balanced accuracy", "labels", _TARGET),
        MetricInfo("nmi", "NMI", "labels", _TARGET, scheme="ranks"),
        MetricInfo("label_consistency", "Label consistency", "labels", _TARGET, scheme="ranks"),
        MetricInfo("ari", "ARI", "labels", _TARGET),
        MetricInfo("unknown_recall", "Absent types flagged", "novelty", ("absent_types",)),
        MetricInfo("false_unknown", "Known types flagged", "novelty", ("absent_types",), higher_is_better=False),
        MetricInfo("activity_correlation", "Correlation", "activity", _PAIRS),
        MetricInfo("neighborhood_consistency", "Neighbourhood consistency", "activity", _PAIRS),
        MetricInfo("activity_silhouette", "Silhouette, activity", "activity", _TARGET),
    ]
}


def available() -> pd.DataFrame:
    """List the scores that :func:`mubench.tl.benchmark` and :func:`mubench.tl.evaluate` report.

    Returns
    -------
    A row per score: `name`, `title`, `group`, `needs`, `higher_is_better`, and the published `scheme` that uses it.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.available().set_index("name").loc["foscttm", "needs"]
    ('pairs',)
    """
    return pd.DataFrame([vars(info) for info in CATALOGUE.values()])
