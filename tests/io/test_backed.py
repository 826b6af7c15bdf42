"""Opening and saving without loading the matrices."""

import tracemalloc

import anndata as ad
import h5py
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import mubench as mb
from mubench._access.on_disk import copy_leaving_on_disk, matrices_on_disk

COUNTS = np.arange(12, dtype=np.float32).reshape(4, 3) % 5
PLACES = {"mod/rna/X", "mod/rna/layers/counts", "mod/rna/raw/X", "mod/atac/layers/counts"}


@pytest.fixture
def mdata():
    obs = pd.DataFrame({"kind": pd.Categorical(list("xyxy"))}, index=list("abcd"))
    rna = ad.AnnData(sparse.csr_matrix(2 * COUNTS), obs, pd.DataFrame(index=["A", "B", "C"]))
    rna.raw = rna.copy()
    rna = rna[:, :2].copy()
    rna.X, rna.layers["counts"], rna.obsm["X_pca"] = COUNTS[:, :2] / 2, sparse.csc_matrix(COUNTS[:, :2]), COUNTS
    peaks = pd.DataFrame(index=[f"chr1:{n}00-{n}50" for n in (1, 2, 3)])
    atac = ad.AnnData(None, pd.DataFrame(index=list("efgh")), peaks, layers={"counts": sparse.csr_matrix(COUNTS)})
    data = md.MuData({"rna": rna, "atac": atac})
    data.obs["mine"], data.uns["note"], data.obsp["near"] = np.arange(8), "kept", sparse.eye(8, format="csr")
    return data


def check(data, whole=True):
    assert list(data.mod) == ["rna", "atac"]
    rna, atac = data["rna"], data["atac"]
    np.testing.assert_array_equal(rna.X, COUNTS[:, :2] / 2)
    np.testing.assert_array_equal(rna.layers["counts"].toarray(), COUNTS[:, :2])
    np.testing.assert_array_equal(rna.raw.X.toarray(), 2 * COUNTS)
    np.testing.assert_array_equal(rna.obsm["X_pca"], COUNTS)
    np.testing.assert_array_equal(atac.layers["counts"].toarray(), COUNTS)
    assert (atac.X, list(rna.raw.var_names), list(rna.obs["kind"])) == (None, ["A", "B", "C"], list("xyxy"))
    if whole:
        assert (list(data.obs["mine"]), data.uns["note"], data.obsp["near"].nnz) == (list(range(8)), "kept", 8)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.filterwarnings("ignore:Writing zarr v2", "ignore:Consolidated metadata", "ignore:.*autosharding")
@pytest.mark.parametrize(("form", "compression"), [("h5mu", None), ("h5mu", "gzip"), ("h5ad", None), ("zarr", None)])
def test_results_are_saved_with_everything_and_the_input_stays(mdata, tmp_path, monkeypatch, form, compression):
    monkeypatch.setattr("mubench.io._backed._COPIED_AT_ONCE", 3)
    (folder := tmp_path / "in").mkdir()
    for name, data in mdata.mod.items() if form == "h5ad" else [("cells", mdata)]:
        getattr(data, f"write_{form}")(folder / f"{name}.{form}")
    before = contents(folder)
    opened = mb.io.read(*folder.iterdir(), backed=True)
    assert set(matrices_on_disk(opened)) == PLACES
    copy = copy_leaving_on_disk(opened)
    copy["rna"].obsm["X_pca"][:] = 0
    copy["rna"].obs.iloc[0, 0] = "y"
    assert set(matrices_on_disk(copy)) == PLACES
    opened["atac"].obs["result"] = 1.5
    mb.io.write_h5mu(opened, tmp_path / "out.h5mu", compression=compression)
    check(again := md.read_h5mu(tmp_path / "out.h5mu"), whole=form != "h5ad")
    assert list(again["atac"].obs["result"]) == [1.5] * 4
    assert contents(folder) == before
    np.testing.assert_array_equal(opened["atac"].layers["counts"][1:3].toarray(), COUNTS[1:3])
    with h5py.File(tmp_path / "out.h5mu") as file:
        assert file["mod/rna/raw/X/data"].compression == compression


@pytest.mark.parametrize("opener", ["ours", "mudata", "anndata"])
def test_saving_loads_no_matrix_and_never_replaces_its_file(tmp_path, opener):
    counts = sparse.csr_matrix(np.ones((1000, 2000), np.float32))
    data = ad.AnnData(counts) if opener == "anndata" else md.MuData({"rna": ad.AnnData(counts)})
    data.write(path := tmp_path / ("in.h5ad" if opener == "anndata" else "in.h5mu"))
    before = path.read_bytes()
    tracemalloc.start()
    opened = {
        "ours": lambda: mb.io.read(path, backed=True),
        "mudata": lambda: md.read_h5mu(path, backed="r"),
        "anndata": lambda: md.MuData({"rna": ad.read_h5ad(path, backed="r")}),
    }[opener]()
    mb.io.write_h5mu(opened, tmp_path / "out.h5mu")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < counts.data.nbytes / 2
    (link := tmp_path / "link.h5mu").symlink_to(path)
    with pytest.raises(ValueError, match="holds this object's counts"):
        mb.io.write_h5mu(opened, link)
    assert path.read_bytes() == before
    assert (counts != md.read_h5mu(tmp_path / "out.h5mu")["rna"].X).nnz == 0
    assert opened["rna"].X[:2].sum() == 4000


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
@pytest.mark.parametrize("reader", [mb.io.read, md.read_h5mu])
def test_a_slice_of_an_object_on_disk_is_saved(mdata, tmp_path, reader):
    mdata["atac"].X = COUNTS
    mdata.write(tmp_path / "in.h5mu")
    mb.io.write_h5mu(reader(tmp_path / "in.h5mu", backed=True)[["b", "c", "h"]], tmp_path / "out.h5mu")
    again = md.read_h5mu(tmp_path / "out.h5mu")
    np.testing.assert_array_equal(again["rna"].raw.X.toarray(), 2 * COUNTS[1:3])
    np.testing.assert_array_equal(again["atac"].layers["counts"].toarray(), COUNTS[3:])


def test_rows_keep_their_annotations_when_modalities_interleave(mdata, tmp_path):
    mdata["atac"].obs_names = list("dxay")
    mixed = md.MuData(dict(mdata.mod))
    mixed.obs["name"], mixed.obsm["code"] = list(mixed.obs_names), np.c_[list(map(ord, mixed.obs_names))]
    mixed.write(tmp_path / "in.h5mu")
    mb.io.write_h5mu(mb.io.read(tmp_path / "in.h5mu", backed=True), tmp_path / "out.h5mu")
    again = md.read_h5mu(tmp_path / "out.h5mu")
    assert list(again.obs_names) == list(again.obs["name"]) == list(map(chr, again.obsm["code"][:, 0]))
    assert again.n_obs == 6


def test_dask_arrays_are_saved(mdata, tmp_path):
    array = pytest.importorskip("dask.array")
    mdata["atac"].layers["counts"] = array.from_array(sparse.csr_matrix(COUNTS), chunks=(2, 3), asarray=False)
    mb.io.write_h5mu(mdata, tmp_path / "out.h5mu")
    check(md.read_h5mu(tmp_path / "out.h5mu"))


def test_a_matrix_of_several_modalities_is_loaded_and_split(tmp_path):
    var = pd.DataFrame({"feature_types": ["GEX", "ATAC", "GEX"]}, index=list("ABC"))
    ad.AnnData(sparse.csr_matrix(COUNTS), var=var).write_h5ad(tmp_path / "all.h5ad")
    opened = mb.io.read(tmp_path / "all.h5ad", backed=True)
    np.testing.assert_array_equal(opened["rna"].X.toarray(), COUNTS[:, [0, 2]])


@pytest.mark.parametrize("name", ["cut.h5ad", "cut.h5mu", "empty.zarr"])
def test_damaged_input_is_named(tmp_path, name):
    (tmp_path / name).mkdir() if "zarr" in name else (tmp_path / name).write_bytes(b"\x89HDF\r\n")
    with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
        mb.io.read(tmp_path / name, backed=True)
