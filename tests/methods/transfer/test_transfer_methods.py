import logging
import tracemalloc

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import mubench as mb
from mubench._access.transfer_assays import transfer_assays
from mubench.methods import TransferData
from mubench.methods._registry import resolve
from mubench.methods.transfer import KNN, OT, Anchors, FigR, FusedGW, Leiden

METHODS = [KNN(), OT(), FusedGW(), Anchors(), FigR(), Leiden()]
NAMES = ["knn", "ot", "fused_gw", "anchors", "figr", "leiden"]
each_method = pytest.mark.parametrize("method", METHODS, ids=NAMES)


def blobs(reference_sizes, query_sizes, spread=1.0, n_dims=10, seed=0):
    """Transfer data with a cluster per type, and the query's true types."""
    rng = np.random.default_rng(seed)
    centres = 8 * np.eye(len(reference_sizes), n_dims)
    labels, truth = (rng.permutation(np.repeat(np.arange(len(s)), s)) for s in (reference_sizes, query_sizes))
    reference, query = (np.float32(centres[t] + spread * rng.normal(size=(len(t), n_dims))) for t in (labels, truth))
    return TransferData(reference, query, labels, len(centres)), truth


def run(method, data):
    proba = method(data, np.random.default_rng(0)).proba
    np.testing.assert_allclose(proba.sum(axis=1), 1, atol=1e-5)
    assert proba.shape == (len(data.query), data.n_classes) and proba.min() >= 0
    return proba


def accuracy(mdata):
    obs = mdata["atac"].obs
    return (obs["cell_type_best"].astype(str) == obs["cell_type"].astype(str)).mean()


@each_method
@pytest.mark.parametrize("factors", [(10, 10), (4, 12), (12, 4), (2, 2)], ids=str)
def test_planted_types_are_recovered_and_a_seed_repeats(method, factors):
    data, truth = blobs(*(factor * np.array([9, 6, 5]) for factor in factors))
    proba = run(method, data)
    assert (proba.argmax(axis=1) == truth).mean() > 0.95
    np.testing.assert_array_equal(run(method, data), proba)


@each_method
@pytest.mark.parametrize("case", ["one cell each", "one query", "one voter", "one axis", "collapsed", "far apart"])
def test_degenerate_embeddings_give_probabilities(method, case):
    data = blobs([30, 30], [30, 30])[0]
    x, y, labels = data.reference, data.query, data.labels
    x, y = {
        "one cell each": (x[:1], y[:1]),
        "one query": (x, y[:1]),
        "one voter": (x[:1], y),
        "one axis": (x[:, :1], y[:, :1]),
        "collapsed": (0 * x, 0 * y),
        "far apart": (x, y - 100),
    }[case]
    assert not run(method, TransferData(x, y, labels[: len(x)], 3))[:, 2].any()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("matrix", ["none", "zeros", "unannotated"])
def test_an_embedding_of_ones_own_is_enough(name, matrix):
    data, truth = blobs([60, 40], [60, 40])
    counts = np.random.default_rng(0).poisson(1 + 3 * (truth[:, None] == np.arange(50) % 2))
    values = {"none": None, "zeros": 0 * counts, "unannotated": counts}[matrix]
    sides = {}
    for side, cells, types in ("rna", data.reference, data.labels), ("atac", data.query, truth):
        obs = pd.DataFrame({"cell_type": types}, index=[f"{side}{i}" for i in range(100)])
        var = pd.DataFrame(index=[f"{side}_feature{i}" for i in range(50)])
        sides[side] = ad.AnnData(values, obs, var, obsm={"mine": cells})
    mdata = md.MuData(sides)
    mb.tl.transfer(mdata, "cell_type", name, use_rep="mine")
    assert accuracy(mdata) > 0.9


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        (FusedGW, {"alpha": 1}),
        (FusedGW, {"epsilon": 0}),
        (FusedGW, {"tau": 1.5}),
        (FusedGW, {"backend": "pot"}),
        (Anchors, {"k_weight": 0}),
        (FigR, {"search_range": 0}),
        (FigR, {"max_multimatch": 0}),
        (Leiden, {"metric": "manhattan"}),
    ],
)
def test_bad_settings_are_named(method, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        method(**settings)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_knn_matches_scikit_learn(metric):
    from sklearn.neighbors import KNeighborsClassifier

    data = blobs([60, 50, 40], [30, 30, 30], spread=5)[0]
    model = KNeighborsClassifier(4, metric=metric).fit(data.reference, data.labels)
    proba = run(KNN(k=4, metric=metric), data)
    np.testing.assert_allclose(proba, model.predict_proba(data.query))
    np.testing.assert_array_equal(proba.argmax(axis=1), model.predict(data.query))  # ties too


def test_only_balanced_transport_imposes_the_proportions_of_the_reference():
    data, truth = blobs([200, 40, 100], [40, 200, 100])
    right = [(run(method, data).argmax(axis=1) == truth).mean() for method in (FusedGW(), FusedGW(tau=0.8), OT())]
    assert right[0] == pytest.approx(1 - 160 / 340, abs=0.05)
    assert min(right[1:]) > 0.98


def test_ot_weakens_a_mislabelled_hub():
    rng = np.random.default_rng(0)
    first, second, query = (np.eye(40)[axis] + 0.15 * rng.normal(size=(100, 40)) for axis in (0, 1, 0))
    second[:3] = np.eye(40)[0]  # nearer to every query cell than any cell of its own type
    data = TransferData(np.float32(np.vstack([first, second])), np.float32(query), np.repeat([0, 1], 100), 2)
    assert run(OT(), data)[:, 1].mean() < 0.5 * run(OT(evenness=0), data)[:, 1].mean()


@pytest.mark.parametrize("tau", [1, 0.9])
def test_fused_gw_gives_the_labels_of_moscot(tau):
    pytest.importorskip("moscot")
    data = blobs([120, 100, 80], [100, 90, 60], spread=4, n_dims=20)[0]
    ours, theirs = (run(FusedGW(tau=tau, backend=backend), data) for backend in ("mubench", "moscot"))
    assert (ours.argmax(axis=1) == theirs.argmax(axis=1)).mean() >= 0.98
    assert (ours == theirs).all(axis=1).mean() >= 0.95
    assert (run(KNN(), data).argmax(axis=1) == theirs.argmax(axis=1)).mean() < 0.9  # or agreement would say nothing


def test_fused_gw_holds_no_plan():
    run(FusedGW(), blobs([20, 20], [20, 20])[0])
    data = blobs([2000, 2000], [2000, 2000], spread=4)[0]
    tracemalloc.start()
    run(FusedGW(epsilon=0.1), data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.7 * 4 * 4000**2


@pytest.mark.parametrize(
    ("method", "n_cells"), [("fused_gw", 50_001), ("figr", 50_001), (FusedGW(backend="moscot"), 10_001)]
)
def test_quadratic_methods_refuse_too_many_cells(method, n_cells):
    rna, atac = (ad.AnnData(obs={"type": ["a"] * n}, obsm={"X_joint": np.ones((n, 2))}) for n in (n_cells, 20))
    with pytest.raises(ValueError, match=f"at most {n_cells - 1:,}"):
        mb.tl.transfer(md.MuData({"rna": rna, "atac": atac}), "type", method)


def test_anchors_match_the_published_steps_written_as_loops():
    data = blobs([50, 40, 30], [40, 40, 30], spread=4)[0]
    n, cells = len(data.reference), np.vstack([data.reference, data.query])
    distances = cdist(cells, cells, "cosine")
    in_reference, in_query = np.argsort(distances[:, :n]), n + np.argsort(distances[:, n:])
    anchors = [(a, b) for a in range(n) for b in in_query[a, :5] if a in in_reference[b, :5]]
    around = [{*in_reference[cell, :30], *in_query[cell, :30]} for cell in range(len(cells))]
    shared = np.array([len(around[a] & around[b]) for a, b in anchors])
    low, high = np.quantile(shared, [0.01, 0.9])
    scores = np.clip((shared - low) / (high - low), 0, 1)
    expected = np.zeros((len(data.query), 3))
    for row, cell in enumerate(data.query):
        reach = {b: np.linalg.norm(cells[b] - cell) for _, b in anchors}
        farthest = sorted(reach.values())[49]
        for (a, b), score in sorted(zip(anchors, scores, strict=True), key=lambda item: reach[item[0][1]])[:50]:
            expected[row, data.labels[a]] += 1 - np.exp(-(1 - reach[b] / farthest) * score / 4)
    np.testing.assert_allclose(run(Anchors(), data), expected / expected.sum(axis=1, keepdims=True), atol=1e-4)


def test_anchors_say_what_they_do_without(caplog):
    with caplog.at_level(logging.INFO, "mubench"):
        run(Anchors(k_filter=200), blobs([120, 100], [120, 100])[0])
    assert "not filtered" in caplog.text and "weighted in the embedding" in caplog.text


def test_gene_activity_filters_out_false_anchors(unpaired):
    mb.tl.gene_activity(unpaired)
    mb.tl.unpaired_embed(unpaired, "cca")
    (reference, labels), (query, truth) = (
        (side.obsm["X_joint"], side.obs["cell_type"].cat.codes.to_numpy(int)) for side in unpaired.mod.values()
    )
    query[:300] = np.roll(query[:300], 1, axis=0)  # half of the cells sit in another's place
    info, rng = resolve("anchors", "transfer").info, np.random.default_rng(0)
    assays = transfer_assays(unpaired, info, "rna", "atac", use_rep="X_joint", layer=None, rng=rng)
    data = TransferData(reference, query, labels, 6, assays)
    right = [(run(Anchors(k_filter=k, k_weight=10), data).argmax(axis=1) == truth).mean() for k in (0, 60)]
    assert right[1] > right[0] + 0.05


def test_figr_gives_each_cell_its_twin_despite_a_shift():
    x = np.float32(np.column_stack([np.arange(200), np.zeros(200)]))
    data = TransferData(x, x + np.float32([0.7, 1]), np.arange(200) % 2, 2)
    assert (run(FigR(max_multimatch=1), data).argmax(axis=1) == data.labels).all()
    assert (run(KNN(k=1), data).argmax(axis=1) == data.labels).mean() < 0.01


def test_leiden_gives_the_shares_of_a_cluster():
    data, truth = blobs([40, 40, 0], [30, 30, 30])
    labels = np.where(data.labels == 1, 1, 0)
    labels[np.flatnonzero(labels == 0)[:10]] = 2
    proba = run(Leiden(resolution=0.3), TransferData(data.reference, data.query, labels, 3))
    np.testing.assert_allclose(np.unique(proba[truth == 0], axis=0), [[0.75, 0, 0.25]])
    np.testing.assert_allclose(np.unique(proba[truth == 1], axis=0), [[0, 1, 0]])
    assert len(np.unique(proba[truth == 2], axis=0)) == 1


def test_cca_with_anchors_labels_pbmc(pbmc):
    mb.tl.unpaired_embed(pbmc, "cca")
    mb.tl.transfer(pbmc, "cell_type", "anchors")
    assert accuracy(pbmc) >= 0.8
