"""The main job on data that is sampled and streamed. The limits are lowered so that small data counts as large."""

import hashlib
import os
from dataclasses import replace
from types import SimpleNamespace

import anndata as ad
import mudata as md
import numpy as np
import pytest
import zarr
from anndata.io import sparse_dataset
from scipy.sparse import csc_matrix, csr_matrix
from sklearn.neighbors import NearestNeighbors

import mubench as mb
from mubench._access import modality, stream
from mubench.methods._placing import Placement
from mubench.methods.unpaired._linked.metacells import Metacells

N_CELLS, N_FITTED = 2400, 800


@pytest.fixture(autouse=True, scope="module")
def _lower_limits():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(modality, "PROBED_ABOVE", 500)
        patch.setattr(stream, "_RUN_LENGTH", 16)
        patch.setattr(stream, "_BLOCK_ENTRIES", 50_000)
        yield


@pytest.fixture(scope="module")
def _cells():
    return mb.pp.unpair(mb.datasets.simulate_multiome(N_CELLS, n_genes=300, n_peaks=1500, atac_depth=100, rng=3))


@pytest.fixture
def cells(_cells):
    return _cells.copy()


@pytest.fixture(scope="module")
def stored(_cells, tmp_path_factory):
    folder, mdata = tmp_path_factory.mktemp("stored"), _cells.copy()
    mdata.write(folder / "both.h5mu")
    for name, adata in mdata.mod.items():
        adata.write_h5ad(folder / f"{name}.h5ad", compression="gzip")
        adata.write_zarr(folder / f"{name}.zarr")
    return folder


def main_job(mdata, **options):
    mb.tl.unpaired_embed(mdata, **{"n_fitted": N_FITTED} | options)
    mb.tl.ot_transfer(mdata, "cell_type")
    return mdata


def accuracy(mdata):
    obs = mdata["atac"].obs
    return (obs["cell_type_pred"].to_numpy(str) == obs["cell_type"].to_numpy(str)).mean()


def with_matrices(cells, matrix_of):
    mdata = md.MuData({name: ad.AnnData(matrix_of(name), obs=a.obs, var=a.var) for name, a in cells.mod.items()})
    mdata.uns["genes"] = cells.uns["genes"]
    return mdata


def opened(form, cells, folder):
    if form.startswith("h5mu"):
        return md.read_h5mu(folder / "both.h5mu", backed=form.split()[1])
    if form == "h5ad":
        mdata = md.MuData({name: ad.read_h5ad(folder / f"{name}.h5ad", backed="r") for name in cells.mod})
        mdata.uns["genes"] = cells.uns["genes"]
        return mdata
    if form == "zarr":
        return with_matrices(cells, lambda name: sparse_dataset(zarr.open(folder / f"{name}.zarr", mode="r")["X"]))
    if form == "csc":
        return with_matrices(cells, lambda name: csc_matrix(cells[name].X))
    array = pytest.importorskip("dask.array")
    if form == "dense dask":
        return with_matrices(cells, lambda name: array.from_array(cells[name].X.toarray(), chunks=(700, 200)))
    return with_matrices(
        cells, lambda name: ad.experimental.read_elem_lazy(zarr.open(folder / f"{name}.zarr", mode="r")["X"])
    )


def digests(folder):
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in folder.rglob("*") if path.is_file()}


def assert_same_results(actual, expected):
    for name in ("rna", "atac"):
        np.testing.assert_allclose(actual[name].obsm["X_joint"], expected[name].obsm["X_joint"], atol=1e-4)
    assert actual["atac"].obs["cell_type_pred"].tolist() == expected["atac"].obs["cell_type_pred"].tolist()


@pytest.fixture(scope="module")
def in_memory(_cells):
    return main_job(_cells.copy())


@pytest.mark.parametrize("form", ["h5mu r", "h5mu r+", "h5ad", "zarr", "dask", "dense dask", "csc"])
def test_every_storage_gives_the_in_memory_result_and_is_not_changed(form, cells, stored, in_memory):
    before, mdata = digests(stored), opened(form, cells, stored)
    assert_same_results(main_job(mdata), in_memory)
    for data in (mdata, *mdata.mod.values()):
        data.file.close()
    assert digests(stored) == before


def test_the_cells_are_sampled_and_nearly_as_accurate_as_when_all_are_fitted(cells, in_memory):
    whole = main_job(cells, n_fitted=None)
    assert whole.uns["X_joint"]["fitted_cells"].tolist() == [N_CELLS] * 2
    assert in_memory.uns["X_joint"]["fitted_cells"].tolist() == [N_FITTED] * 2
    assert accuracy(in_memory) > max(accuracy(whole) - 0.03, 0.9)


@pytest.mark.parametrize("options", [{}, {"linking": "signac"}, {"use_rep": {"rna": "own"}}], ids=str)
def test_the_map_puts_a_copy_of_a_fitted_cell_where_the_fit_put_that_cell(cells, monkeypatch, options):
    """Without refinement no cell votes for itself, so the map repeats the fit as far as the SVD has converged."""
    cells["rna"].obsm["own"] = np.log1p(cells["rna"].X.toarray()) @ np.random.default_rng(0).normal(size=(300, 40))
    first = np.arange(N_FITTED)
    twice = md.MuData(
        {name: ad.concat([a[first]] * 2, index_unique="-", merge="same") for name, a in cells.mod.items()}
    )
    twice.uns["genes"] = cells.uns["genes"]
    monkeypatch.setattr(stream.AssayStream, "draw", lambda *_: first)
    positions, place = [], Placement.place
    monkeypatch.setattr(
        Placement,
        "place",
        lambda self, *rest: place(replace(self, finish=lambda x: positions.append(x) or x), *rest),
    )
    mb.tl.unpaired_embed(twice, mb.methods.unpaired.LinkedOT(refine_rounds=0), n_fitted=N_FITTED, **options)
    assert len(positions) == 2
    for side in positions:
        assert (side[N_FITTED:] - side[:N_FITTED]).std() < 0.03 * side.std()


def test_strong_batches_are_removed_from_cells_that_were_not_fitted():
    mdata = mb.datasets.simulate_multiome(N_CELLS, n_genes=300, n_peaks=1500, n_batches=3, batch_effect=1)
    shares = []
    for n_fitted in (None, N_FITTED):
        assert accuracy(main_job(mdata, batch_key="batch", n_fitted=n_fitted)) > 0.95
        for adata in mdata.mod.values():
            batches = adata.obs["batch"].cat.codes.to_numpy()
            shares.append(
                (batches[NearestNeighbors().fit(adata.obsm["X_joint"]).kneighbors()[1]] == batches[:, None]).mean()
            )
    assert max(shares[2:]) < min(max(shares[:2]) + 0.02, 0.8)  # of neighbours in the same batch; 1 if uncorrected


def test_empty_cells_are_flagged_whether_drawn_or_not(cells):
    empty = np.arange(N_CELLS) % 100 == 0
    cells["atac"].X = csr_matrix(cells["atac"].X.multiply(~empty[:, None]))
    main_job(cells)
    assert cells["atac"].obs["no_counts"].tolist() == empty.tolist()
    assert (~cells["atac"].obsm["X_joint"].any(axis=1)).tolist() == empty.tolist()
    assert set(cells["atac"].obs["cell_type_pred"][empty]) == {"unknown"}


def test_counts_are_recovered_block_by_block(cells, in_memory):
    counts = cells["rna"].X.astype(np.float32)
    cells["rna"].X = csr_matrix(counts.multiply(1e4 / counts.sum(axis=1))).log1p()
    assert_same_results(main_job(cells), in_memory)


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "NaN or infinity in 1 cells"), (-1, "mixes scales"), (0.7, "mixes scales")]
)
def test_a_bad_cell_that_the_first_look_misses_is_found_before_fitting(cells, value, message, monkeypatch):
    monkeypatch.delattr(mb.methods.unpaired.LinkedOT, "__call__")
    counts = cells["atac"].X = cells["atac"].X.astype(np.float32)
    counts.data[counts.indptr[100]] = value
    with pytest.raises(ValueError, match=message):
        main_job(cells)
    assert "X_joint" not in cells["rna"].obsm


def test_raw_counts_among_log_values_are_not_taken_for_logarithms(cells):
    counts = cells["rna"].X.toarray().astype(np.float32)
    values = np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))
    values[100:103] = counts[100:103]
    cells["rna"].X = csr_matrix(values)
    for method in ("linked_ot", "cca"):
        with pytest.raises(ValueError, match=f"mixes scales.*{cells['rna'].obs_names[100]}"):
            mb.tl.unpaired_embed(cells, method)


def test_indices_outside_the_matrix_are_refused(cells):
    cells["atac"].X.indices += 1
    with pytest.raises(ValueError, match="outside its 1500 columns"):
        main_job(cells)


def test_filtered_dask_arrays_and_copies_of_backed_slices_agree(cells, stored):
    def filtered(form):
        mdata = opened(form, cells, stored)
        sides = {name: adata[np.arange(N_CELLS) % 5 > 0] for name, adata in mdata.mod.items()}
        return md.MuData(sides, uns={"genes": cells.uns["genes"]})

    lazy, backed = main_job(filtered("dask").copy()), filtered("h5ad")
    assert hasattr(lazy["atac"].X, "compute")
    with pytest.raises(ValueError, match="copy=True"):
        main_job(backed)
    loaded = mb.tl.unpaired_embed(backed, n_fitted=N_FITTED, copy=True)
    np.testing.assert_allclose(loaded["atac"].obsm["X_joint"], lazy["atac"].obsm["X_joint"], atol=1e-4)


def test_a_missing_annotation_is_noticed_before_any_pass(cells, monkeypatch):
    del cells.uns["genes"]
    cells["rna"].var = cells["rna"].var[[]]
    monkeypatch.delattr(stream.AssayStream, "map")
    with pytest.raises(ValueError, match="annotate_genes"):
        main_job(cells)


def test_only_blocks_are_read_from_a_file(cells, stored, monkeypatch):
    mdata, sizes = opened("zarr", cells, stored), []
    kind = type(mdata["atac"].X)
    read = kind.__getitem__
    monkeypatch.setattr(kind, "to_memory", None)
    monkeypatch.setattr(kind, "__getitem__", lambda *key: sizes.append((block := read(*key)).nnz) or block)
    main_job(mdata)
    assert 0 < max(sizes) < 1.2 * stream._BLOCK_ENTRIES < cells["atac"].X.nnz / 2


def test_a_method_that_needs_all_counts_refuses_what_memory_cannot_hold(cells, stored, monkeypatch):
    import psutil

    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=1000))
    mdata = opened("zarr", cells, stored)
    with pytest.raises(ValueError, match="reads all of X of 'rna'"):
        mb.tl.unpaired_embed(mdata, "cca")
    assert accuracy(main_job(mdata)) > 0.9


@pytest.mark.parametrize(("method", "n_fitted"), [("cca", 1000), ("linked_ot", 10), ("linked_ot", 0.5)])
def test_a_sample_size_that_cannot_be_used_is_refused(cells, method, n_fitted):
    with pytest.raises(ValueError, match="n_fitted"):
        mb.tl.unpaired_embed(cells, method, n_fitted=n_fitted)


def test_a_query_on_disk_is_mapped_onto_a_reference_on_disk(cells, stored):
    mdata, query = main_job(opened("zarr", cells, stored)), opened("zarr", cells, stored)["atac"]
    mb.tl.map_query(mdata, query, label_key="cell_type")
    assert (query.obs["cell_type_pred"].to_numpy(str) == query.obs["cell_type"].to_numpy(str)).mean() > 0.9


def test_workers_read_the_blocks_and_one_may_be_lost(cells, stored, in_memory, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster),
    ):
        mdata, died = opened("h5mu r", cells, stored), tmp_path / "died"

        def depths(block, rows):
            if rows.start and not died.exists():
                died.touch()
                os._exit(1)
            return os.getpid(), block.depth

        readers, found = zip(*modality.open_assay(mdata, "atac").map(depths), strict=True)
        assert died.exists()
        assert os.getpid() not in readers
        np.testing.assert_array_equal(np.concatenate(found), np.ravel(cells["atac"].X.sum(axis=1)))
        for data in (mdata, opened("dask", cells, stored)):
            assert_same_results(main_job(data), in_memory)
        mdata.file.close()


def test_a_rare_type_gets_metacells_of_its_own():
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(20_000, 28)) * np.repeat([1, 0.1], [10, 18])
    rare = np.arange(20_000) < 20
    cells[rare, -1] += 5  # an axis that the first clustering does not see
    plain = Metacells.of(cells, np.ones(20_000), 100, rng)

    def purity(metacells):
        return metacells.means(rare[:, None].astype(float))[metacells.members[rare]].mean()

    assert purity(plain) < 0.05
    assert purity(plain.with_outliers_apart(cells, rng)) > 0.8
