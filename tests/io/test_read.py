import gzip

import h5py
import mudata as md
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.sparse import csc_matrix

import mubench as mb

BARCODES = ["AAAC-1", "AAAG-1", "AAAT-1"]
GENES = [("G1", "TBCE", "Gene Expression"), ("G2", "TBCE", "Gene Expression"), ("G3", "NA", "Gene Expression")]
PEAKS = [(name, name, "Peaks") for name in ("chr1:100-600", "chr2:5-90")]
GENE_COUNTS = np.array([[1, 0, 2], [0, 3, 0], [4, 0, 0]])  # features x cells, as Cell Ranger has it
PEAK_COUNTS = np.array([[0, 2, 0], [6, 0, 1]])
RUNS = {
    "rna": (GENES, GENE_COUNTS),
    "atac": (PEAKS, PEAK_COUNTS),
    "arc": (GENES + PEAKS, np.vstack([GENE_COUNTS, PEAK_COUNTS])),
}


def write_h5(path, run):
    features, counts = RUNS[run]
    matrix = csc_matrix(counts, dtype=np.int32)
    with h5py.File(path, "w") as file:
        group = file.create_group("matrix")
        group.update(data=matrix.data, indices=matrix.indices.astype(np.int64), indptr=matrix.indptr.astype(np.int64))
        group.update(shape=np.array(matrix.shape, np.int32), barcodes=np.array(BARCODES, "S"))
        for name, column in zip(("id", "name", "feature_type"), zip(*features, strict=True), strict=True):
            group[f"features/{name}"] = np.array(column, "S")
        group["features/_all_tag_keys"] = np.array(["genome"], "S")
        group["features/genome"] = np.array(["GRCh38"] * len(features), "S")
    return path


def write_folder(folder, run, *, zipped=False, prefix="", legacy=False, resaved=False):
    features, counts = RUNS[run]
    entries = [f"{row + 1} {column + 1} {counts[row, column]}" for row, column in np.argwhere(counts)]
    header = ["%%MatrixMarket matrix coordinate integer general", "%metadata_json: {}"]
    files = {"matrix.mtx": [*header, f"{len(counts)} 3 {len(entries)}", *entries], "barcodes.tsv": BARCODES}
    if run == "atac":
        files["peaks.bed"] = ["# id=run", "chr1\t100\t600", "chr2\t5\t90"]
    elif legacy:
        files["genes.tsv"] = ["\t".join(feature[:2]) for feature in features]
    else:
        files["features.tsv"] = ["\t".join([*feature, *["chr1", "1", "2"] * (run == "arc")]) for feature in features]
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in files.items():
        text = "\n".join(lines) + "\n"
        if resaved and name != "matrix.mtx":
            text = "\ufeff" + text.replace("\n", "\r\n") + "\r\n"
        data = gzip.compress(text.encode()) if zipped else text.encode()
        (folder / f"{prefix}{name}{'.gz' * zipped}").write_bytes(data)
    return folder


def check(mdata, run):
    assert list(mdata.mod) == (["rna", "atac"] if run == "arc" else [run])
    for name, adata in mdata.mod.items():
        assert list(adata.obs_names) == BARCODES
        np.testing.assert_array_equal(adata.X.toarray(), RUNS[name][1].T)
    if "rna" in mdata.mod:
        assert dict(mdata["rna"].var["gene_ids"]) == {"TBCE": "G1", "TBCE-1": "G2", "NA": "G3"}
    if "atac" in mdata.mod:
        assert list(mdata["atac"].var_names) == ["chr1:100-600", "chr2:5-90"]


@pytest.mark.parametrize("run", RUNS)
def test_cell_ranger_h5(run, tmp_path):
    check(mb.io.read(write_h5(tmp_path / "counts.h5", run)), run)


@pytest.mark.parametrize("storage", [{}, {"shuffle": True}, {"shuffle": True, "fletcher32": True}])
@pytest.mark.parametrize("probes", [False, True])
def test_compressed_h5_agrees_with_scanpy(tmp_path, storage, probes):
    import scanpy

    matrix = csc_matrix(np.random.default_rng(0).choice([0, 1, 300, 70_000], (400, 30)), dtype=np.int32)
    arrays = {"data": matrix.data, "indices": matrix.indices.astype(np.int64), "indptr": matrix.indptr}
    arrays |= {
        "shape": matrix.shape,
        "barcodes": np.arange(30).astype("S"),
        "features/_all_tag_keys": np.array([b"genome"]),
    }
    arrays |= {f"features/{key}": np.char.add(key.encode(), np.arange(400).astype("S")) for key in ("id", "name")}
    arrays |= {"features/feature_type": np.full(400, b"Gene Expression"), "features/genome": np.full(400, b"mm10")}
    if probes:
        arrays |= {"features/gene_id": np.full(400, b"G"), "features/kept": np.ones(400, bool)}
        arrays |= {"filtered_barcodes": np.arange(30) % 2, "features/target_sets/panel": [1, 2]}
    with h5py.File(path := tmp_path / "counts.h5", "w") as file:
        for key, array in arrays.items():
            chunks = (min(len(array), 1001),)
            file.create_dataset(f"matrix/{key}", data=array, compression="gzip", chunks=chunks, **storage)
        place = file["matrix/data"].id.get_chunk_info(3).byte_offset
    ours, theirs = mb.io.read(path)["rna"], scanpy.read_10x_h5(path)
    assert ours.X.dtype == theirs.X.dtype and (matrix.T != ours.X).nnz == 0
    pd.testing.assert_frame_equal(ours.obs, theirs.obs)
    pd.testing.assert_frame_equal(ours.var, theirs.var)
    with path.open("r+b") as file:
        file.seek(place + 100)
        file.write(b"damage")
    with pytest.raises(ValueError, match="Cannot read .*counts.h5"):
        mb.io.read(path)


def test_cell_ranger_2_h5(tmp_path):
    with h5py.File(write_h5(tmp_path / "counts.h5", "rna"), "r+") as file:
        file.move("matrix/features/id", "matrix/genes")
        file.move("matrix/features/name", "matrix/gene_names")
        file.move("matrix", "GRCh38")
    check(mb.io.read(tmp_path / "counts.h5"), "rna")


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("form", [{}, {"zipped": True}, {"prefix": "GSM1_", "zipped": True}, {"resaved": True}])
def test_cell_ranger_folder(run, form, tmp_path):
    check(mb.io.read(write_folder(tmp_path, run, **form)), run)


def test_old_cell_ranger_folder(tmp_path):
    check(mb.io.read(write_folder(tmp_path, "rna", legacy=True)), "rna")


def test_a_run_folder_gives_its_filtered_matrix_and_a_raw_one_warns(tmp_path):
    write_folder(tmp_path / "outs" / "filtered_peak_bc_matrix", "atac")
    raw = write_folder(tmp_path / "outs" / "raw_feature_bc_matrix", "rna")
    check(mb.io.read(tmp_path), "atac")
    with pytest.warns(UserWarning, match="empty droplets"):
        mb.io.read(raw)


def test_files_are_combined_in_any_order_and_one_modality_can_be_picked(tmp_path):
    rna, atac, arc = (write_h5(tmp_path / f"{run}.h5", run) for run in RUNS)
    check(mb.io.read(atac, rna), "arc")
    check(mb.io.read(rna=rna, atac=arc), "arc")
    with pytest.raises(ValueError, match="so does an earlier file"):
        mb.io.read(rna, arc)
    with pytest.raises(ValueError, match="swapped"):
        mb.io.read(rna=atac, atac=rna)


def test_h5ad_files_are_told_apart_by_their_names_and_keep_everything(paired, tmp_path):
    paired["rna"].layers["counts"] = paired["rna"].X.copy()
    for name, adata in paired.mod.items():
        adata.write_h5ad(tmp_path / f"{name}.h5ad")
    mdata = mb.io.read(tmp_path / "atac.h5ad", tmp_path / "rna.h5ad")
    assert (mdata["rna"].layers["counts"] != paired["rna"].X).nnz == 0
    assert mdata["atac"].obs["cell_type"].tolist() == paired["atac"].obs["cell_type"].tolist()
    with pytest.raises(ValueError, match="swapped"):
        mb.io.read(rna=tmp_path / "atac.h5ad")


def test_an_h5ad_with_feature_types_is_split(tmp_path):
    adata = AnnData(np.arange(8.0).reshape(2, 4), var={"feature_types": ["GEX", "ATAC", "GEX", "CRISPR Guide"]})
    adata.write_h5ad(tmp_path / "all.h5ad")
    values = {name: part.X.tolist() for name, part in mb.io.read(tmp_path / "all.h5ad").mod.items()}
    assert values == {"rna": [[0, 2], [4, 6]], "atac": [[1], [5]], "crispr_guide": [[3], [7]]}


def test_a_modality_taken_from_an_h5mu_keeps_the_labels_that_the_mudata_held(paired, tmp_path):
    paired.obs["mine"] = np.arange(paired.n_obs)
    md.write_h5mu(tmp_path / "cells.h5mu", paired)
    assert "true_links" in mb.io.read(tmp_path / "cells.h5mu").uns
    assert mb.io.read(rna=tmp_path / "cells.h5mu")["rna"].obs["mine"].tolist() == list(range(paired.n_obs))


@pytest.mark.parametrize("name", ["cut.h5", "cut.h5ad", "cut.h5mu", "cut.rds"])
def test_a_damaged_file_is_named(name, tmp_path):
    path = write_h5(tmp_path / name, "arc")
    path.write_bytes(path.read_bytes()[:1500])
    with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
        mb.io.read(path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "barcodes.tsv").unlink(), "no barcodes.tsv"),
        (lambda folder: (folder / "barcodes.tsv").write_text("AAAC-1\n"), "3 cells, but .* 1 barcodes"),
        (lambda folder: (folder / "matrix.mtx").write_text((folder / "matrix.mtx").read_text()[:-6]), "matrix.mtx"),
        (lambda folder: (folder / "matrix.mtx").unlink(), "holds no `matrix.mtx`"),
        (lambda folder: write_folder(folder, "rna", prefix="other_"), "several matrices"),
    ],
)
def test_a_damaged_folder_is_named(damage, message, tmp_path):
    damage(write_folder(tmp_path, "rna"))
    with pytest.raises(ValueError, match=message) as error:
        mb.io.read(tmp_path)
    assert str(tmp_path) in str(error.value)


def test_a_cut_gzipped_matrix_is_named(tmp_path):
    path = write_folder(tmp_path, "rna", zipped=True) / "matrix.mtx.gz"
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(ValueError, match="Cannot read .*matrix.mtx.gz"):
        mb.io.read(tmp_path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.h5"):
        mb.io.read(tmp_path / "absent.h5")


def test_every_real_feature_name_is_classed_rightly(data_dir, tmp_path):
    original = md.read_h5mu(data_dir / "rna_atac" / "pbmc10k_40_allfeatures.h5mu")
    for name, adata in original.mod.items():
        AnnData(adata.X, var=adata.var[[]]).write_h5ad(tmp_path / f"{name}.h5ad")
    mdata = mb.io.read(*tmp_path.iterdir())
    assert (mdata["rna"].n_vars, mdata["atac"].n_vars) == (36_601, 108_377)


@pytest.mark.filterwarnings("ignore:Writing zarr v2")
def test_what_was_read_from_h5mu_can_be_written_to_zarr(tmp_path):
    mb.io.write_h5mu(mb.datasets.simulate_bulk(20, n_features=(10, 10, 10)), tmp_path / "cohort.h5mu")
    mb.io.read(tmp_path / "cohort.h5mu").write_zarr(tmp_path / "cohort.zarr")
    assert mb.io.read(tmp_path / "cohort.zarr").shape == (20, 30)
