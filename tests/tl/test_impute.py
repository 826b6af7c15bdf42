import anndata as ad
import mudata as md
import numpy as np
import pytest
import scanpy as sc
from scipy.stats import zscore

import mubench as mb


@pytest.fixture
def tiny():
    rna = ad.AnnData(np.array([[1, 9, 0], [5, 5, 0], [2, 0, 2]]), obsm={"X_joint": np.array([[0.0], [1], [9]])})
    atac = ad.AnnData(np.ones((3, 1)), obsm={"X_joint": np.array([[0.25], [8], [0]])})
    rna.var_names, atac.obs_names = ["A", "B", "C"], ["x", "y", "empty"]
    atac.obs["no_counts"] = [False, False, True]
    return md.MuData({"rna": rna, "atac": atac})


def mean_correlation(estimate, truth):
    x, y = (adata.X.toarray() for adata in (estimate, truth[estimate.obs["pair_id"].to_numpy(str), estimate.var_names]))
    varying = x.any(axis=0) & y.any(axis=0)
    return (zscore(x[:, varying]) * zscore(y[:, varying])).mean()


def log_normalised(adata):
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    return adata


def check_beats_activity(mdata, factor):
    truth = log_normalised(mdata["rna"].copy())
    truth.obs_names = truth.obs["pair_id"].to_numpy(str)
    mb.tl.gene_activity(mdata)
    activity = log_normalised(mb.get.activity(mdata))
    genes = activity.var_names[np.ravel(activity.X.sum(axis=0)) > 0].intersection(truth.var_names)
    mb.tl.unpaired_embed(mdata)
    mb.tl.impute(mdata, genes)
    assert mean_correlation(mb.get.imputed(mdata), truth) > factor * mean_correlation(activity[:, genes], truth) > 0


def test_values_worked_by_hand(tiny):
    mb.tl.impute(tiny, ["C", "A", "C"], k=2, metric="euclidean")
    near, far = np.array([1, np.exp(-2)]) / (1 + np.exp(-2))
    expected = [
        [0, near * np.log1p(1000) + far * np.log1p(5000)],
        [near * np.log1p(5000), np.log1p(5000)],
        [0, 0],
    ]
    imputed = mb.get.imputed(tiny)
    np.testing.assert_allclose(imputed.X.toarray(), expected, rtol=1e-5)
    assert list(imputed.var_names) == ["C", "A"] and list(imputed.obs_names) == ["x", "y", "empty"]


def test_it_beats_gene_activity_on_a_simulation(unpaired):
    check_beats_activity(unpaired, 1.2)


def test_it_beats_gene_activity_on_pbmc(pbmc):
    check_beats_activity(pbmc, 1.5)


def test_a_gene_does_not_depend_on_the_others_and_survives_saving_and_slicing(unpaired, tmp_path):
    mb.tl.unpaired_embed(unpaired)
    everything = mb.get.imputed(mb.tl.impute(unpaired, copy=True))
    mb.tl.impute(unpaired, "GENE3")
    unpaired.write_h5mu(tmp_path / "saved.h5mu")
    saved = md.read_h5mu(tmp_path / "saved.h5mu")
    some = mb.get.imputed(saved[saved.obs_names[::2]].copy())
    assert everything.n_vars == 600 and some.n_obs == 300
    np.testing.assert_allclose(some.X.toarray(), everything[some.obs_names, "GENE3"].X.toarray(), rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"genes": ["A", "b"]}, "lacks 1 .*'b'.*'B'"),
        ({"genes": []}, "No gene"),
        ({"k": 0}, "k="),
        ({"metric": "l1"}, "metric"),
    ],
)
def test_bad_input_is_named_and_stores_nothing(tiny, options, message):
    with pytest.raises(ValueError, match=message):
        mb.tl.impute(tiny, **options)
    with pytest.raises(ValueError, match="mb.tl.impute"):
        mb.get.imputed(tiny)


def test_blocks_of_cells_join_up(unpaired, monkeypatch):
    mb.tl.unpaired_embed(unpaired)
    mb.tl.impute(unpaired, key_added="whole")
    monkeypatch.setattr("mubench.methods._imputation._DONORS_PER_SEARCH", 50 * 170)
    monkeypatch.setattr("mubench.methods._imputation._ENTRIES_PER_BLOCK", 600 * 40)
    mb.tl.impute(unpaired)
    whole, joined = (unpaired["atac"].obsm[key].toarray() for key in ("whole", "imputed"))
    np.testing.assert_allclose(joined, whole, atol=0.01)
