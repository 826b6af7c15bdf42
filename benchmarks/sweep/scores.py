"""The functions of `metrics`. Where the peer starts from a neighbour list, both sides get one."""

import numpy as np
import pandas as pd

import mubench as mb
from sweep import peers
from sweep.case import LARGE, Input, case
from sweep.inputs import LABEL, N_TYPES, atlas, detected, heritability, paired, points
from sweep.peers import library

X, Y, BOTH, LABELS, SIDES, GUESSES = (points[key] for key in ("x", "y", "both", "labels", "sides", "guesses"))
SKLEARN, SCIB = "scikit-learn", "scib-metrics"


@Input
def found(size):
    return mb.metrics.neighbors(points(size)["both"])


@Input
def genes(size):
    mdata = paired(size)[: size.cells // 2].copy()
    mb.tl.gene_activity(mdata)
    activity = mb.get.activity(mdata)
    return {"rna": mdata["rna"][:, activity.var_names].X.copy(), "activity": activity.X, LABEL: activity.obs[LABEL]}


@Input
def branching(size):
    obs = mb.datasets.simulate_multiome(size.cells // 2, n_genes=20, n_peaks=50, trajectory=True, rng=size.seed).obs
    rng, time = np.random.default_rng(size.seed), obs["pseudotime"].to_numpy()
    state = np.column_stack([np.minimum(time, 0.5), *((time - 0.5) * (obs["branch"] == name) for name in "AB")])
    x, y = np.float32(state @ rng.normal(size=(3, 30)) + 0.05 * rng.normal(size=(2, len(obs), 30)))
    return {"x": x, "y": y, "branch": obs["branch"].to_numpy(str), "root": int(time.argmin())}


@Input
def summaries(size):
    """Results whose sizes follow those of the other inputs."""
    from scipy.cluster.hierarchy import linkage

    rng, mdata = np.random.default_rng(size.seed), atlas(size)
    markers = mb.get.markers(mdata)
    trees = {name: linkage(rng.normal(size=(size.cells // 200, 5))) for name in ("tree", "other_tree")}
    return trees | {
        "markers": markers,
        "tested": mb.get.atlas_table(mdata, "markers", "types"),
        "known": markers.groupby(LABEL, observed=True)["feature"].agg(list).to_dict(),
        "importance": pd.Series(rng.gamma(2, 4, size.genes), mdata["rna"].var_names),
        "pseudobulk": rng.normal(size=(3, N_TYPES, size.cells // 300, size.genes)),
        "significant": rng.random((size.cells // 100, 10)) < 0.2,
    }


def metric(name, *arguments, **options):
    return case(f"metrics.{name}", *arguments, **options)


def in_sklearn(name, theirs, **options):
    return metric(name, LABELS, GUESSES).beside(SKLEARN, library(f"sklearn.metrics.{theirs}", **options))


CASES = [
    metric("available"),
    in_sklearn("accuracy", "accuracy_score"),
    in_sklearn("balanced_accuracy", "balanced_accuracy_score"),
    in_sklearn("ari", "adjusted_rand_score"),
    in_sklearn("nmi", "normalized_mutual_info_score", average_method="max"),
    in_sklearn("class_scores", "precision_recall_fscore_support"),
    *(metric(name, LABELS, GUESSES) for name in ("label_consistency", "purity", "jaccard", "composite")),
    metric("class_auc", LABELS, points["proba"], points["classes"]).beside(SKLEARN, peers.class_auc),
    metric("silhouette", BOTH, LABELS)
    .beside(SKLEARN, library("sklearn.metrics.silhouette_samples"))
    .beside(SCIB, library("scib_metrics.utils.silhouette_samples")),
    metric("pooled_silhouette", BOTH, LABELS).beside(SCIB, library("scib_metrics.silhouette_label")),
    metric("modality_silhouette", BOTH, LABELS, SIDES).beside(SCIB, library("scib_metrics.silhouette_batch")),
    metric("neighbors", BOTH).beside(SKLEARN, peers.nearest),
    metric("graph_connectivity", BOTH, LABELS, neighbors=found).beside(SCIB, peers.connectivity, found, LABELS),
    metric("cluster_nmi", BOTH, LABELS, neighbors=found, resolutions=np.arange(1, 11) / 5).beside(
        SCIB, peers.cluster_nmi, found, LABELS
    ),
    metric("scib", BOTH, LABELS, SIDES, before=points["swapped"]).slow(LARGE),
    metric("kmeans_jaccard", BOTH, LABELS, n_runs=20).beside(SKLEARN, peers.kmeans_runs, BOTH, LABELS, 20),
    *(metric(name, BOTH, LABELS) for name in ("type_silhouette", "c_index", "mean_average_precision")),
    *(metric(name, BOTH, LABELS) for name in ("bclisi", "type_bclisi", "type_separation", "mahalanobis_separation")),
    metric("alignment_score", BOTH, SIDES),
    metric("neighbor_conservation", BOTH, points["swapped"]),
    metric("foscttm", X, Y).beside(SKLEARN, peers.foscttm),
    *(metric(name, X, Y) for name in ("contrastive_similarity", "mnn_share", "neighborhood_overlap", "neighbor_use")),
    *(metric(name, points["counts"]) for name in ("gini", "lorenz_curve")),
    metric("type_means", points["scores"], LABELS),
    metric("average_deviation", points["scores"], points["other_scores"], LABELS),
    metric("activity_correlation", genes["rna"], genes["activity"]).wide(),
    metric("neighborhood_consistency", genes["rna"], genes["activity"]).wide(),
    metric("activity_silhouette", genes["activity"], genes[LABEL]).wide().beside("scanpy", peers.activity_silhouette),
    metric("pseudotime", branching["x"], branching["root"]).beside("scanpy", peers.pseudotime),
    metric("pseudotime_correlation", branching["x"], branching["y"], branching["root"]),
    metric("branch_f1", branching["x"], branching["branch"], branching["root"]),
    metric("lineage_recovery", branching["x"], branching["branch"], [("trunk", "A"), ("trunk", "B")]),
    metric("detection_score", summaries["markers"], summaries["tested"]),
    metric("marker_detection_rate", summaries["known"], summaries["importance"]),
    metric("entanglement", summaries["tree"], summaries["other_tree"]),
    metric("variance_shares", summaries["pseudobulk"]),
    metric("selectivity", summaries["significant"]),
    metric("marker_sharing", detected),
    metric("compare_enrichment", heritability),
]
