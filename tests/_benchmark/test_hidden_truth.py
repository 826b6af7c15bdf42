"""Methods that try to cheat with all that they are handed."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import issparse

import mubench as mb
from mubench.methods import Activity, Embedding, Transfer, register


def everything_in(value):
    """Every array reachable from a value, with those that it is a view of."""
    if dataclasses.is_dataclass(value):
        yield from (array for item in vars(value).values() for array in everything_in(item))
    elif issparse(value):
        yield value.indptr
    elif isinstance(value, pd.DataFrame):
        yield from (np.asarray(column) for _, column in value.reset_index().items())
    elif isinstance(value, pd.Index | np.ndarray):
        yield np.asarray(value)
        yield from everything_in(getattr(value, "base", None))
    else:
        assert value is None or isinstance(value, str | int | slice), f"unexamined: {type(value)}"


@pytest.fixture
def handed(small):
    """What a linking, a supervised and a plain embedding and a transfer get from cells that are sorted by type."""
    seen = {}

    @register("activity", "probe")
    def linking(data, rng):
        seen["linking"] = data
        return Activity(data.atac.values[:, :50], data.rna_genes().index[:50])

    for name, needs in {"plain": ["activity"], "supervised": ["activity", "labels"]}.items():

        @register("unpaired", name, needs=needs)
        def embedding(data, rng, name=name):
            seen[name], seen["rng"] = data, rng
            return Embedding(
                *(np.random.default_rng(1).normal(size=(side.n_cells, 3)) for side in (data.rna, data.atac))
            )

    @register("transfer", "probe", needs=["assays"])
    def transfer(data, rng):
        seen["transfer"] = data
        return Transfer(np.eye(data.n_classes)[np.resize(data.labels, len(data.query))])

    mdata = small[np.argsort(small["rna"].obs["cell_type"].to_numpy(str), kind="stable")].copy()
    mdata["atac"].obs["cell_type"] = mdata["atac"].obs["cell_type"].astype(str).replace("type_2", "ATAC only")
    grid = {"linkings": ["probe", "stored"], "embeddings": ["plain", "supervised"], "transfers": "probe"}
    mb.tl.gene_activity(mdata)
    mb.tl.benchmark(mdata, **grid, label_key="cell_type", batch_key="batch", metrics=["foscttm", "accuracy"])
    assert mb.get.benchmark(mdata)["status"].eq("ok").all()
    return mdata, seen


def former_rows(mdata, name, assay):
    rows = {row.tobytes(): number for number, row in enumerate(mdata[name].X.toarray().astype(np.float32))}
    return np.array([rows[row.tobytes()] for row in assay.values.toarray()])


def test_order_tells_nothing(handed):
    mdata, seen = handed
    table = mb.get.benchmark(mdata).query("not control")
    # Equal rows got equal coordinates, and the reference's labels in their order.
    assert table.query("metric == 'foscttm'")["value"].between(0.42, 0.58).all()
    assert table.query("metric == 'accuracy'")["value"].max() < 0.4
    rna, atac = (former_rows(mdata, name, getattr(seen["plain"], name)) for name in ("rna", "atac"))
    assert max(abs(np.corrcoef([rna, atac, np.arange(200)])[np.triu_indices(3, 1)])) < 0.25


def test_neither_the_generator_nor_its_seed_replays_the_shuffle(handed):
    mdata, seen = handed
    orders = [former_rows(mdata, name, getattr(seen["plain"], name)) for name in ("rna", "atac")]
    generators = [seen["rng"], *seen["rng"].spawn(4), *map(np.random.default_rng, range(3))]
    guesses = [generator.permutation(200) for generator in generators for _ in range(4)]
    assert max((guess == order).mean() for guess in guesses for order in orders) < 0.05


def test_no_array_holds_names_former_rows_or_target_labels(handed):
    mdata, seen = handed
    rows = former_rows(mdata, "atac", seen["plain"].atac)
    types = mdata["atac"].obs["cell_type"].to_numpy(str)[rows]
    secrets = {*mdata.obs_names, *types}
    for step in ("linking", "plain", "supervised", "transfer"):
        for array in everything_in(seen[step]):
            if array.dtype.kind in "OU":
                assert not secrets & set(array.ravel())
            elif array.shape == (200,) and array.dtype.kind == "i":
                assert mb.metrics.ari(types, array) < 0.1
                assert abs(np.corrcoef(rows, array)[0, 1]) < 0.3
    assert seen["plain"].labels is None
    assert set(seen["supervised"].labels) == set(seen["transfer"].labels) == {0, 1, 2, 3}
    assert seen["transfer"].n_classes == 4


def test_a_stored_activity_is_shuffled_with_its_cells(handed):
    mdata, seen = handed
    data, stored = seen["plain"], mb.get.activity(mdata)
    rows = former_rows(mdata, "atac", data.atac)
    np.testing.assert_array_equal(data.activity.values.toarray(), stored[rows, data.activity.features].X.toarray())


@pytest.mark.parametrize("batch_key", ["cell_type", {"atac": "cell_type"}, "pair_id"])
def test_the_truth_cannot_be_passed_as_batches(small, batch_key):
    with pytest.raises(ValueError, match="by which they are scored"):
        mb.tl.benchmark(mb.pp.unpair(small), label_key="cell_type", batch_key=batch_key)
