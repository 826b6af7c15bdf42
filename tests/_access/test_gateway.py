"""Matrices, names and labels as users bring them give the clean form's result, or a clear error."""

import logging

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import mubench as mb
from mubench._access.labels import encode_labels, read_pairs
from mubench._access.modality import read_matrix

COUNTS = np.random.default_rng(0).poisson(0.6, (40, 60))


def normalised(counts, total=1e4):
    counts = counts.toarray() if sparse.issparse(counts) else counts
    return (counts / counts.sum(1, keepdims=True) * total).astype(np.float32)


def with_wide_indices(counts):
    matrix = sparse.csr_matrix(counts)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def with_stored_zeros_unsorted(counts):
    columns = np.tile(np.arange(counts.shape[1])[::-1], len(counts))
    return sparse.csr_matrix((counts[:, ::-1].ravel().astype(np.float32), columns, np.arange(41) * 60))


@pytest.mark.parametrize(
    "form",
    [
        sparse.csr_matrix,
        sparse.csc_matrix,
        sparse.csr_array,
        sparse.csc_array,
        with_wide_indices,
        with_stored_zeros_unsorted,
        lambda counts: counts.astype(np.uint8),
        lambda counts: counts.astype(np.float16),
        lambda counts: np.asfortranarray(counts, dtype=float),
        normalised,
        lambda counts: np.log1p(normalised(counts)),
        lambda counts: np.log2(1 + normalised(counts, 1e6)),
    ],
)
def test_every_form_reads_as_the_counts_and_is_left_alone(form):
    adata = ad.AnnData(form(COUNTS))
    before = (adata.X.data if sparse.issparse(adata.X) else adata.X).copy()
    assay = read_matrix(adata, "rna")
    np.testing.assert_array_equal(assay.counts().toarray(), COUNTS)
    assert assay.values.nnz == np.count_nonzero(COUNTS)
    np.testing.assert_array_equal(adata.X.data if sparse.issparse(adata.X) else adata.X, before)


def test_scaled_values_give_way_to_a_counts_layer_or_raw(caplog):
    scaled = (COUNTS - COUNTS.mean(0)).astype(np.float32)
    with caplog.at_level(logging.INFO, "mubench"):
        assay = read_matrix(ad.AnnData(scaled, layers={"counts": COUNTS}), "rna")
    np.testing.assert_array_equal(assay.counts().toarray(), COUNTS)
    assert "layers['counts']" in caplog.text

    adata = ad.AnnData(np.log1p(normalised(COUNTS)))
    adata.raw = adata.copy()
    adata.X = scaled
    np.testing.assert_array_equal(read_matrix(adata[:, ::-1].copy(), "rna").counts().toarray(), COUNTS[:, ::-1])

    with pytest.raises(ValueError, match="negative.*layer="):
        read_matrix(ad.AnnData(scaled), "rna").log_normalised()


def test_values_without_counts_behind_them_are_not_normalised_twice():
    tpm = normalised(COUNTS / np.random.default_rng(0).uniform(0.5, 5, 60), 1e6)
    expected = np.log1p(tpm / 100)
    for values in (tpm, expected):
        assay = read_matrix(ad.AnnData(values), "rna")
        np.testing.assert_allclose(assay.log_normalised().toarray(), expected, rtol=1e-4)
        with pytest.raises(ValueError, match="layer="):
            assay.counts()


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300])
def test_values_that_are_not_finite_name_their_cell(value):
    values = COUNTS.astype(float)
    values[7, 3] = value
    with pytest.raises(ValueError, match=r"NaN or infinity in 1 cells \('7'\)"):
        read_matrix(ad.AnnData(values), "rna")


def test_samples_joined_on_no_common_peak_are_sent_to_merge_peaks():
    with pytest.raises(ValueError, match="merge_peaks"):
        read_matrix(ad.AnnData(np.zeros((5, 0))), "atac")


@pytest.mark.parametrize(
    ("column", "codes", "classes"),
    [
        (pd.Series(["b", None, "a", "unknown", "Unknown", "nan", ""]), [1, -1, 0, -1, -1, -1, -1], ["a", "b"]),
        (pd.Series([2, np.nan, 1]), [1, -1, 0], ["1", "2"]),
        (pd.Series([2, None, 1], dtype="Int64"), [1, -1, 0], ["1", "2"]),
        (pd.Series(pd.Categorical(["γδ T", "a/b"], ["unused", "γδ T", "a/b"])), [1, 0], ["a/b", "γδ T"]),
    ],
)
def test_labels(column, codes, classes):
    labels = encode_labels(column)
    assert (labels.codes.tolist(), labels.classes.tolist()) == (codes, classes)


def test_measurements_are_no_labels():
    with pytest.raises(ValueError, match="measurements"):
        encode_labels(pd.Series([0.25, 1.0], name="score"))


def test_a_few_shared_barcodes_are_no_pairing():
    def pairs(n_shared, paired=None):
        names = [f"c{i}" for i in range(20)], [f"c{i}" for i in range(20 - n_shared, 40 - n_shared)][::-1]
        sides = {
            key: ad.AnnData(np.ones((20, 1)), obs=pd.DataFrame(index=n), var=pd.DataFrame(index=[key]))
            for key, n in zip("ab", names, strict=True)
        }
        return read_pairs(md.MuData(sides), ("a", "b"), paired)

    assert pairs(17) is None
    assert pairs(20, paired=False) is None
    assert len(pairs(18)[0]) == 18
    assert [rows.tolist() for rows in pairs(2, paired=True)] == [[18, 19], [19, 18]]
    with pytest.raises(ValueError, match="nothing in common"):
        pairs(0, paired=True)


def log_normalise_keeping_counts(mdata):
    for adata in mdata.mod.values():
        adata.layers["counts"] = adata.X.copy()
        adata.X = np.log1p(normalised(adata.X))


def ensembl_peak_names(mdata):
    mdata["atac"].var = pd.DataFrame(index=mdata["atac"].var_names.str.removeprefix("chr").str.replace(":", "-"))


def equal_cell_names(mdata):
    mdata["atac"].obs_names = mdata["rna"].obs_names


def repeated_cell_names(mdata):
    mdata["atac"].obs_names = [f"cell{i // 2}" for i in range(mdata["atac"].n_obs)]


def column_major(mdata):
    for adata in mdata.mod.values():
        adata.X = adata.X.tocsc()


def missing_labels(mdata):
    obs = mdata["rna"].obs
    obs["cell_type"] = obs["cell_type"].mask(np.arange(len(obs)) % 7 == 0)


@pytest.mark.filterwarnings("ignore:.*names.*(unique|[Dd]uplicate)", "ignore:Duplicated")
@pytest.mark.parametrize(
    "change",
    [
        log_normalise_keeping_counts,
        ensembl_peak_names,
        equal_cell_names,
        repeated_cell_names,
        column_major,
        missing_labels,
    ],
)
def test_pbmc_stays_accurate(pbmc, change):
    change(pbmc)
    mdata = md.MuData(dict(pbmc.mod))
    mdata.uns = pbmc.uns
    mb.tl.unpaired_embed(mdata)
    mb.tl.ot_transfer(mdata, "cell_type")
    obs = mdata["atac"].obs
    assert (obs["cell_type_pred"].to_numpy(str) == obs["cell_type"].to_numpy(str)).mean() >= 0.87
