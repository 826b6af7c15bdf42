import numpy as np
import pytest

import mubench as mb


@pytest.fixture(scope="module")
def cells():
    rng = np.random.default_rng(0)
    types, batches = np.repeat(list("abc"), 60), np.r_[np.arange(120) % 2, np.zeros(60, int)]
    mixed = (np.repeat(4 * np.eye(3, 5), 60, axis=0) + rng.normal(size=(180, 5))).astype(np.float32)
    return mixed, mixed + np.float32(3) * batches[:, None].astype(np.float32), types, batches


def test_every_score_equals_scib_metrics(cells):
    import scib_metrics as library
    from sklearn.neighbors import NearestNeighbors

    x, before, types, batches = cells
    distances, indices = NearestNeighbors(n_neighbors=90).fit(x).kneighbors(x)
    lists = library.nearest_neighbors.NeighborsResults(indices, distances.astype(np.float32))
    clustering = library.nmi_ari_cluster_labels_kmeans(x, types)
    biology = {
        "kmeans_nmi": clustering["nmi"],
        "kmeans_ari": clustering["ari"],
        "label_silhouette": library.silhouette_label(x, types),
        "isolated_labels": library.isolated_labels(x, types, batches),
        "clisi": library.clisi_knn(lists, types),
    }
    batch = {
        "ilisi": library.ilisi_knn(lists, batches),
        "bras": library.bras(x, types, batches),
        "kbet": library.kbet_per_label(lists.subset_neighbors(50), batches, types),
        "strong_connectivity": library.graph_connectivity(lists.subset_neighbors(15), types),
        "pcr_comparison": library.pcr_comparison(before, x, batches, categorical=True),
    }
    total = 0.6 * np.mean(list(biology.values())) + 0.4 * np.mean(list(batch.values()))
    expected = biology | batch | {"batch_silhouette": library.silhouette_batch(x, types, batches), "scib_total": total}
    assert mb.metrics.scib(x, types, batches, before=before).to_dict() == pytest.approx(expected, abs=1e-3)


def test_what_the_input_does_not_define_is_nan(cells):
    x, _, types, batches = cells
    assert mb.metrics.scib(x, types, None).dropna().index.tolist() == [
        "kmeans_nmi",
        "kmeans_ari",
        "label_silhouette",
        "clisi",
    ]
    assert mb.metrics.scib(x, None, batches).dropna().index.tolist() == ["ilisi"]
    assert mb.metrics.scib(x, types, types, metrics=["bras", "kbet"]).isna().all()
    assert mb.metrics.scib(0 * x, types, batches).isna().all()


def test_unlabelled_cells_are_not_scored(cells):
    x, _, types, batches = cells
    some, names = np.where(np.arange(180) < 20, None, types), ["label_silhouette", "strong_connectivity"]
    expected = mb.metrics.scib(x[20:], types[20:], batches[20:], metrics=names)
    assert mb.metrics.scib(x, some, batches, metrics=names).equals(expected)
