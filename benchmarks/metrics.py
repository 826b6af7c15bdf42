"""Time the metrics beside scikit-learn and scib-metrics.

python benchmarks/metrics.py [CELLS ...]

Graph metrics are timed from a ready neighbour list, and the search apart. The clustering gets the peer's ten
resolutions. Values differ where definitions do: scib-metrics asks for strongly connected parts of a directed graph.
"""

import sys
from functools import partial

import numpy as np
import scib_metrics
from harness import report, seconds
from scib_metrics.nearest_neighbors import NeighborsResults
from sklearn.metrics import silhouette_samples
from sklearn.neighbors import NearestNeighbors

from mubench import metrics

N_DIMS, N_TYPES = 30, 19


def compare(task, ours, **peers):
    values = {}

    def timed(name, work):
        return seconds(lambda: values.update({name: work()}))

    first, second = timed("ours", ours), timed("ours", ours)
    figures = {"first call": first, "second call": second}
    for name, peer in peers.items():
        best = min(timed(name, peer), timed(name, peer))
        figures |= {name: best, f"speed-up over {name}": best / second}
    report(task, **figures, **{f"value ({name})": float(v) for name, v in values.items() if np.isscalar(v)})


def run(n_cells):
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, N_TYPES + 1)
    labels, sides = (
        np.tile(rng.choice(N_TYPES, n_cells // 2, p=shares / shares.sum()), 2),
        np.repeat([0, 1], n_cells // 2),
    )
    x = (rng.normal(size=(N_TYPES, N_DIMS))[labels] + rng.normal(size=(len(labels), N_DIMS))).astype(np.float32)
    shared = metrics.neighbors(x)
    with_self = np.column_stack([np.arange(len(x)), shared.indices[:, :14]])
    distances = np.column_stack([np.zeros(len(x), np.float32), shared.distances[:, :14]])
    resolutions = [step / 5 for step in range(1, 11)]
    print(f"{len(x):,} cells x {N_DIMS}")

    compare(
        "silhouette",
        lambda: metrics.pooled_silhouette(x, labels),
        sklearn=lambda: (silhouette_samples(x, labels).mean() + 1) / 2,
        scib=lambda: scib_metrics.silhouette_label(x, labels),
    )
    compare(
        "modality silhouette",
        lambda: metrics.modality_silhouette(x, labels, sides),
        scib=lambda: scib_metrics.silhouette_batch(x, labels, sides),
    )
    compare(
        "neighbours",
        lambda: metrics.neighbors(x),
        sklearn=lambda: NearestNeighbors().fit(x).kneighbors(None, shared.indices.shape[1]),
    )
    compare(
        "graph connectivity",
        lambda: metrics.graph_connectivity(x, labels, neighbors=shared),
        scib=lambda: scib_metrics.graph_connectivity(NeighborsResults(with_self, distances), labels),
    )
    compare(
        "cluster NMI",
        lambda: metrics.cluster_nmi(x, labels, resolutions=resolutions, neighbors=shared),
        scib=lambda: scib_metrics.nmi_ari_cluster_labels_leiden(NeighborsResults(with_self, distances), labels)["nmi"],
    )
    for metric in (metrics.foscttm, metrics.contrastive_similarity):
        compare(metric.__name__, partial(metric, *np.split(x, 2)))
    compare("C-index", lambda: metrics.c_index(x, labels))


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or (1900, 19_000)):
        run(size)
