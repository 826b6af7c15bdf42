import anndata as ad
import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import mubench as mb
from mubench._access.cells import read_single

CLASSICAL = ["harmony", "mnc", "scanorama"]


def vote(x, labels):
    folds = KFold(5, shuffle=True, random_state=0)
    return cross_val_score(KNeighborsClassifier(15, algorithm="brute"), x, np.asarray(labels, str), cv=folds).mean()


def share_of_neighbours_alike(x, labels):
    labels = np.asarray(labels, str)
    return (labels[NearestNeighbors(n_neighbors=15, algorithm="brute").fit(x).kneighbors()[1]] == labels[:, None]).mean(
        1
    )


def uncorrected(adata):
    return read_single(adata, None).only.reduced(30, np.random.default_rng(0))


@pytest.fixture(scope="module")
def batched():
    return mb.datasets.simulate_multiome(900, n_batches=3, batch_effect=0.5)


@pytest.mark.parametrize("method", CLASSICAL)
@pytest.mark.parametrize("modality", ["rna", "atac"])
def test_a_planted_effect_is_removed(batched, modality, method):
    adata = mb.tl.batch_embed(batched, "batch", method, modality=modality, copy=True)[modality]
    assert "X_batch" not in batched[modality].obsm
    assert vote(adata.obsm["X_batch"], adata.obs["batch"]) < vote(uncorrected(adata), adata.obs["batch"]) - 0.25
    assert vote(adata.obsm["X_batch"], adata.obs["cell_type"]) > 0.85


def test_harmony_merges_three_chemistries(data_dir):
    adata = ad.read_h5ad(data_dir / "batches" / "pbmc_3chemistries.h5ad")
    mb.tl.batch_embed(adata, "batch")
    assert vote(adata.obsm["X_batch"], adata.obs["cell_type"]) >= 0.85
    assert vote(adata.obsm["X_batch"], adata.obs["batch"]) <= 0.6


@pytest.mark.parametrize("method", CLASSICAL)
def test_protocols_mix_and_absent_lines_stay_apart(data_dir, method):
    adata = ad.read_h5ad(data_dir / "batches" / "mixology_3protocols.h5ad")
    mb.tl.batch_embed(adata, "batch", method)
    cells, obs = adata.obsm["X_batch"], adata.obs
    small = (obs["batch"] != "10x_5cl").to_numpy()
    before, after = (share_of_neighbours_alike(x, obs["batch"])[small].mean() for x in (uncorrected(adata), cells))
    assert after < before - 0.1
    lacking = obs["batch"].isin(["celseq2", "dropseq"]).to_numpy()
    guesses = KNeighborsClassifier(15).fit(cells[~lacking], obs["cell_type"][~lacking]).predict(cells[lacking])
    assert np.isin(guesses, ["A549", "H838"]).mean() < 0.01
    assert share_of_neighbours_alike(cells, obs["cell_type"])[obs["cell_type"].isin(["A549", "H838"])].mean() > 0.97


def test_harmony_equals_harmonypy(batched):
    from harmonypy import run_harmony

    adata = ad.AnnData(obs=batched["rna"].obs[["batch"]], obsm={"X_pca": uncorrected(batched["rna"])})
    mb.tl.batch_embed(adata, "batch", use_rep="X_pca")
    seed = int(np.random.default_rng(0).integers(2**31))
    direct = run_harmony(
        adata.obsm["X_pca"], adata.obs, "batch", epsilon_harmony=1e-4, random_state=seed, verbose=False
    )
    np.testing.assert_allclose(adata.obsm["X_batch"], direct.Z_corr, atol=1e-3)


def test_mnc_meets_in_proportion_to_the_batches_sizes():
    corners = np.repeat(10 * np.eye(3), 30, axis=0)
    x, members = np.vstack([corners, corners[::3] + 1]), [np.arange(90), np.arange(90, 120)]
    merged = mb.methods.batch.MNC(n_clusters=3, k=1).correct(x, members, np.random.default_rng(0))
    np.testing.assert_allclose(merged, np.vstack([corners, corners[::3]]) + 0.25, atol=1e-5)


def test_scanorama_leaves_a_batch_without_matches_alone():
    rng = np.random.default_rng(0)
    angles = np.r_[np.linspace(0, 3, 200), np.linspace(0, 3, 190)]
    shared = np.column_stack([np.cos(angles), np.sin(angles), np.repeat([0, 0.2], [200, 190]), 0 * angles])
    x = np.vstack([shared, [0.3, 0, 0, 1] + 0.001 * rng.normal(size=(100, 4))])
    adata = ad.AnnData(obs={"batch": np.repeat(list("abc"), [200, 190, 100])}, obsm={"own": x})
    with pytest.warns(UserWarning, match="remain in 2 groups"):
        mb.tl.batch_embed(adata, "batch", mb.methods.batch.Scanorama(min_overlap=0.4, k=5), use_rep="own")
    moved = np.abs(adata.obsm["X_batch"] - x / np.linalg.norm(x, axis=1, keepdims=True)).max(axis=1) > 1e-5
    assert moved.tolist() == [False] * 200 + [True] * 190 + [False] * 100


@pytest.mark.parametrize("method", CLASSICAL)
def test_tiny_batches_and_empty_cells(batched, method, tmp_path):
    adata = batched["rna"][:40].copy()
    adata.obs["batch"] = ["a"] * 36 + ["b"] * 3 + ["c"]
    adata.X = csr_matrix(adata.X.multiply(np.arange(40)[:, None] > 0))
    mb.tl.batch_embed(adata, "batch", method)
    assert adata.obsm["X_batch"].any(axis=1).tolist() == (~adata.obs["no_counts"]).tolist() == [False] + [True] * 39
    adata.write_h5ad(tmp_path / "saved.h5ad")


def test_bad_input_is_refused(batched):
    adata = batched["rna"].copy()
    adata.obs["one"], adata.obs["gaps"] = "a", adata.obs["batch"].where(np.arange(adata.n_obs) > 0)
    for key, message in (("one", "single batch"), ("gaps", "no value"), ("nowhere", "no column")):
        with pytest.raises(ValueError, match=message):
            mb.tl.batch_embed(adata, key)
    with pytest.raises(ValueError, match="modality="):
        mb.tl.batch_embed(batched, "batch")
    assert "X_batch" not in adata.obsm
