import mudata as md
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.linalg import subspace_angles

import mubench as mb
from mubench._math.consensus import elbow, kmeans_consensus
from mubench._math.mofa import mofa

LINEAR = ["rgcca", "mcia", "mofa", "intnmf", "jive", "tica"]


def cohort(**omics):
    return md.MuData(
        {
            name: AnnData(pd.DataFrame(x, [f"s{i:03}" for i in range(len(x))], dtype="float32").add_prefix(name))
            for name, x in omics.items()
        }
    )


def planted(seed=0, n=80, widths=(150, 60, 100)):
    rng = np.random.default_rng(seed)
    factors, loadings = rng.normal(size=(n, 3)), [rng.normal(size=(width, 3)) for width in widths]
    omics = {name: factors @ w.T + rng.normal(size=(n, len(w))) for name, w in zip("abc", loadings, strict=False)}
    return omics, factors, loadings


def cosines(a, b):
    return np.cos(subspace_angles(a - a.mean(axis=0), b - b.mean(axis=0)))


@pytest.mark.parametrize("method", LINEAR)
def test_planted_factors_and_loadings_are_recovered(method):
    omics, factors, loadings = planted()
    mdata = cohort(**omics)
    settings = mb.methods.bulk.IntNMF(n_starts=3) if method == "intnmf" else method
    mb.tl.factorize(mdata, settings, n_factors=4 if method == "intnmf" else 3, n_clusters=2)  # one more for the shift
    assert cosines(mdata.obsm[f"X_{method}"], factors).min() > 0.9
    for name, truth in zip("abc", loadings, strict=True):
        assert cosines(mdata[name].varm[f"{method}_loadings"], truth).min() > 0.85


def test_jive_keeps_one_omics_batch_out_of_the_factors():
    omics, factors, _ = planted()
    rng = np.random.default_rng(1)
    omics["a"] += np.outer(batch := rng.choice([-1.5, 1.5], 80), rng.normal(size=150))
    mb.tl.factorize(mdata := cohort(**omics), "jive", n_factors=3, n_clusters=2)
    assert cosines(mdata.obsm["X_jive"], factors).min() > 0.95
    assert cosines(mdata.obsm["X_jive"], batch[:, None]).max() < 0.35
    own = mdata.uns["jive"]["details"]["individual_variance"]
    assert own["a"] > 3 * own["c"]


def test_rgcca_of_two_omics_is_the_svd_of_their_correlations():
    omics, _, _ = planted(widths=(150, 20))
    mb.tl.factorize(mdata := cohort(**omics), "rgcca", n_factors=1, n_clusters=2)
    u, _, vt = np.linalg.svd(np.corrcoef(omics["a"].T, omics["b"].T)[:150, 150:])
    assert abs(mdata["a"].varm["rgcca_loadings"][:, 0] @ u[:, 0]) == pytest.approx(1, abs=1e-3)
    assert abs(mdata["b"].varm["rgcca_loadings"][:, 0] @ vt[0]) == pytest.approx(1, abs=1e-3)


def test_mofa_agrees_with_mofapy2_and_finds_where_a_factor_is_active():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(80, 2)) * [2, 1]
    omics = {"a": z @ rng.normal(size=(2, 60)), "b": z[:, :1] @ rng.normal(size=(1, 50))}
    omics = {name: x + rng.normal(size=x.shape) * rng.uniform(0.5, 2, x.shape[1]) for name, x in omics.items()}
    mb.tl.factorize(mdata := cohort(**omics), "mofa", n_factors=2, n_clusters=2)
    peer = mofa(list(omics.values()), 2, rng, sparse_loadings=False, convergence="medium")
    assert cosines(mdata.obsm["X_mofa"], peer.factors).min() > 0.999
    explained = np.array(list(mdata.uns["mofa"]["details"]["variance_explained"].values()))
    np.testing.assert_allclose(explained, peer.explained, atol=0.02)
    assert explained[1, 1] < 0.01 < 0.1 < explained[0, 1]
    mb.tl.factorize(mdata, mb.methods.bulk.MOFA(n_factors=2, sparse_loadings=True), n_clusters=2)
    assert cosines(mdata.obsm["X_mofa"], z).min() > 0.95


@pytest.mark.parametrize(
    ("method", "published", "least"),
    [("rgcca", "RGCCA", 0.9999), ("mcia", "MCIA", 0.9999), ("intnmf", "intNMF", 0.999), ("tica", "tICA", 0.9999)],
)
def test_factors_span_those_that_r_gave_on_cell_lines(data_dir, method, published, least):
    mdata = mb.pp.prepare_bulk(md.read_h5mu(data_dir / "bulk/gaudi_sccat_celllines.h5mu"), log=["rna"], n_features=5000)
    mb.tl.factorize(mdata, method, n_factors=2, n_clusters=None if method == "intnmf" else 2)
    assert cosines(mdata.obsm[f"X_{method}"], mdata.obsm[f"X_published_{published}"]).min() > least


@pytest.mark.parametrize("method", LINEAR)
def test_sizes_adapt_to_a_tiny_cohort(method):
    omics, _, _ = planted(n=7, widths=(3, 30))
    settings = mb.methods.bulk.IntNMF(n_starts=2) if method == "intnmf" else method
    mb.tl.factorize(mdata := cohort(**omics), settings, n_factors=10, n_clusters=2)
    assert 1 <= mdata.obsm[f"X_{method}"].shape[1] <= 6
    assert all(np.isfinite(mdata[name].varm[f"{method}_loadings"]).all() for name in "ab")


def test_consensus_mends_poor_starts_and_shows_doubt():
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(6), 15)
    x = 12 * np.eye(6)[truth] + rng.normal(size=(90, 6))
    clusters, votes = kmeans_consensus(x, 6, rng)
    assert mb.metrics.ari(truth, clusters) == 1
    assert mb.metrics.kmeans_jaccard(x, truth, n_runs=30) < 0.95
    assert votes.mean() > 0.95 > kmeans_consensus(rng.normal(size=(90, 6)), 6, rng)[1].mean()
    assert elbow(x, rng) == 6


def test_a_users_method_joins_and_its_result_is_checked(monkeypatch):
    from mubench.methods import _registry

    monkeypatch.setattr(_registry, "_methods", dict(_registry._methods))
    mb.methods.register("bulk", "first")(lambda data, rng: mb.methods.Factors(data.omics["a"][:, :2]))
    mb.methods.register("bulk", "short")(lambda data, rng: mb.methods.Factors(np.ones((3, 2))))
    mb.tl.factorize(mdata := cohort(**planted()[0]), "first", n_clusters=2)
    np.testing.assert_array_equal(mdata.obsm["X_first"], mdata["a"].X[:, :2])
    with pytest.raises(ValueError, match="finite factors for 80"):
        mb.tl.factorize(mdata, "short")
    assert "short" not in mdata.uns
