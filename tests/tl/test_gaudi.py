import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

import mubench as mb
from mubench.methods.bulk._metagenes import shap_importances
from mubench.methods.bulk._strategies import STRATEGIES


@pytest.fixture
def cohort():
    return mb.datasets.simulate_bulk(60, n_features=(60, 40, 40))


def ari(mdata, truth="cluster"):
    return mb.metrics.ari(mdata.obs[truth], mdata.obs["gaudi"])


@pytest.mark.parametrize("n_samples", [20, 60])
def test_a_small_cohort_gets_its_clusters_and_true_drivers(n_samples):
    mb.tl.gaudi(mdata := mb.datasets.simulate_bulk(n_samples))
    assert ari(mdata) == 1
    for omic in mdata.mod.values():
        importances, differs = omic.varm["gaudi_metagenes"], np.ptp(omic.varm["shifted"].astype(int), axis=1) > 0
        assert importances.any(axis=0).all()
        assert importances[differs].sum() > 0.8 * importances.sum()


def test_importances_are_mean_absolute_shap_values():
    x = np.column_stack([np.tile([0.0, 1], 100), np.repeat([0.0, 1], 100), np.arange(200) % 7])
    found = shap_importances(x, (x @ [6, 2, 0])[:, None], None, np.random.default_rng(0))
    np.testing.assert_allclose(found[:, 0], [3, 1, 0], atol=0.15)


def test_blank_importances_are_a_warning(cohort):
    with pytest.warns(UserWarning, match="Lower `gamma`"):
        mb.tl.gaudi(cohort, gamma=1e9)


def test_options(cohort):
    mb.tl.gaudi(cohort, consensus=True, combined_metagenes=True, n_factors=3)
    assert ari(cohort) == 1 and cohort.obsm["X_gaudi"].shape == (60, 3)
    assert set(mb.get.drivers(cohort, combined=True)["factor"]) == {1, 2, 3}
    mb.tl.gaudi(cohort, importance="forest")
    np.testing.assert_allclose(cohort["protein"].varm["gaudi_metagenes"].sum(axis=0), 1, atol=1e-4)
    assert "gaudi_combined_metagenes" not in cohort["protein"].varm


def test_noise_takes_the_nearest_cluster_in_place():
    rng = np.random.default_rng(0)
    points = np.vstack([[[-60, 0]], rng.normal(size=(20, 2)), rng.normal(12, 1, (12, 2)), [[70, 70]]])
    assert mb.methods.bulk.GAUDI().cluster(points, rng).tolist() == [0] + [1] * 20 + [2] * 12 + [0]
    assert mb.methods.bulk.GAUDI(reassign_noise=True).cluster(points, rng).tolist() == [1] * 21 + [2] * 13


def test_order_storage_and_constant_features_change_nothing(cohort):
    first = mb.tl.gaudi(cohort, copy=True)
    assert "gaudi" not in cohort.obs
    other = md.MuData({name: omic[::-1].copy() for name, omic in cohort.mod.items()})
    other["protein"].X = csr_matrix(other["protein"].X)
    mb.tl.gaudi(other)
    np.testing.assert_array_equal(other.obsm["X_gaudi"][::-1], first.obsm["X_gaudi"])
    cohort["protein"].X[:, 0] = 3
    mb.tl.factorize(cohort, "rgcca", n_clusters=3)
    assert not cohort["protein"].varm["rgcca_loadings"][0].any()


def test_samples_that_lack_an_omic_are_named_and_left_blank(cohort, caplog):
    mdata = md.MuData({**cohort.mod, "protein": cohort["protein"][2:].copy()})
    mb.tl.gaudi(mdata, importance=None)
    assert "lack 'protein': 'patient1', 'patient2'" in caplog.text
    assert list(mdata.obs_names[mdata.obs["gaudi"].isna()]) == list(mdata.uns["gaudi"]["dropped"])
    assert np.isnan(mdata.obsm["X_gaudi"]).any(axis=1).sum() == 2


def test_counts_are_logged_once(cohort):
    cohort["expression"].X = np.round(2 ** (cohort["expression"].X + 5))
    logged = cohort.copy()
    logged["expression"].X = np.log2(logged["expression"].X + 1)
    found = [
        mb.tl.factorize(mdata, n_factors=2, n_clusters=3, copy=True).obsm["X_mcia"]
        for mdata in (cohort, logged, mb.pp.prepare_bulk(cohort), mb.pp.prepare_bulk(cohort, log=False))
    ]
    np.testing.assert_allclose(found[1:3], [found[0]] * 2, atol=1e-3)
    assert not np.allclose(found[3], found[0], atol=0.05)


def test_bad_input_is_refused(cohort):
    for options, message in [
        ({"omics": ["protein"]}, "at least two"),
        ({"omics": ["rna"]}, "no omic 'rna'"),
        ({"strategy": "sum"}, "concatenation"),
        ({"min_cluster_size": 99}, "only 60"),
        ({"key_added": "protein"}, "modality"),
    ]:
        with pytest.raises(ValueError, match=message):
            mb.tl.gaudi(cohort, **options)
    cohort["protein"].X[0, 3] = np.nan
    with pytest.raises(ValueError, match="PROT4.*prepare_bulk"):
        mb.tl.gaudi(cohort)
    cohort["protein"].obs_names = ["twin"] * 2 + list(cohort.obs_names[2:])
    with pytest.raises(ValueError, match="'twin'.*twice"):
        mb.tl.gaudi(cohort)
    assert "gaudi" not in cohort.uns


def test_strategies_are_what_their_names_say(cohort):
    mb.tl.gaudi_strategies(cohort, list(STRATEGIES), label_key="cluster")
    entry = cohort.uns["gaudi_strategies"]
    at = {name: rows[["x", "y"]].to_numpy() for name, rows in entry["layouts"].groupby("strategy")}
    np.testing.assert_allclose(at["union_joint"], at["concatenation"] + at["shared"], rtol=1e-5)
    np.testing.assert_allclose(at["intersection_joint"], at["concatenation"] * at["shared"], rtol=1e-5)
    assert entry["scores"].set_index("strategy").loc[["concatenation", "graph_union"], "purity"].min() == 1
    assert mb.pl.gaudi_strategies(cohort).axes[4].get_xlabel().startswith("purity 1.00")


def test_paired_single_cells(paired):
    mb.tl.gaudi(paired, n_features=1000, reassign_noise=True, importance=None)
    assert mb.metrics.ari(paired["rna"].obs["cell_type"], paired.obs["gaudi"]) > 0.5


def test_published_simulation(data_dir):
    mb.tl.gaudi(mdata := md.read_h5mu(data_dir / "bulk/gaudi_intersim_15clusters.h5mu"), importance=None)
    assert ari(mdata) >= 0.98


def test_published_cell_lines(data_dir):
    mdata = mb.pp.prepare_bulk(md.read_h5mu(data_dir / "bulk/gaudi_sccat_celllines.h5mu"), log=["rna"], n_features=5000)
    mb.tl.gaudi(mdata, n_components=2, min_cluster_size=10, importance=None)
    assert mb.metrics.purity(mdata.obs["cell_type"], mdata.obs["gaudi"]) >= 0.97
    published = pd.read_csv(data_dir / "bulk/gaudi_cindex.csv").query("dataset == 'single_cell'")
    ours = [mb.metrics.c_index(mdata.obsm[f"X_published_{it}"], mdata.obs["cell_type"]) for it in published["method"]]
    np.testing.assert_allclose(ours, published["c_index"], atol=1e-6)
