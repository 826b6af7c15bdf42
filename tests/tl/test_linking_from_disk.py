"""Linking and QC give the same results in blocks from disk as in memory."""

import numpy as np
import pandas as pd
import pytest

import mubench as mb
from mubench._access.modality import open_assay
from mubench._access.stream import AssayStream
from mubench._access.streamed_linking import open_linking_data


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, mdata = tmp_path_factory.mktemp("saved"), mb.datasets.simulate_multiome(120)
    mdata["rna"].var["symbol"] = ["MT-CO1", "RPL3", *mdata["rna"].var_names[2:]]
    mb.io.write_h5mu(mdata, folder / "cells.h5mu")
    mb.datasets.write_fragments(mdata, folder / "fragments.tsv")
    mb.datasets.write_gtf(mdata, folder / "genes.gtf")
    return folder


@pytest.fixture
def as_if_large(monkeypatch):
    def start(may_load=False):
        for module in ("_access.stream", "_access.modality", "pp._annotate_genes"):
            monkeypatch.setattr(f"mubench.{module}.PROBED_ABOVE", 50, raising=False)
        monkeypatch.setattr("mubench._access.stream._RUN_LENGTH", 2)
        monkeypatch.setattr("mubench._access.stream._BLOCK_ENTRIES", 20_000)
        if not may_load:
            monkeypatch.setattr(AssayStream, "load", lambda _: pytest.fail("the matrix was loaded"))

    return start


def results(mdata, folder):
    mb.pp.annotate_genes(mdata, folder / "genes.gtf")
    for method, fragments in [
        ("signac", None),
        ("archr", None),
        ("archr", folder / "fragments.tsv"),
        ("maestro", None),
    ]:
        mb.tl.gene_activity(mdata, method, fragments=fragments)
        yield mb.get.activity(mdata).to_df()
    yield pd.DataFrame(mdata["atac"].uns["gene_activity"]["basis"]["cells"])
    mb.tl.feature_graph(mdata)
    yield mb.get.feature_graph(mdata)
    mb.pp.rna_qc(mdata)
    mb.pp.atac_qc(mdata, folder / "fragments.tsv")
    yield from (adata.obs for adata in mdata.mod.values())


@pytest.mark.parametrize("form", ["h5mu", "dask"])
def test_blocks_give_the_same_results(saved, as_if_large, monkeypatch, form):
    monkeypatch.setattr("mubench._genome.build._MOST_PEAKS", 1000)
    expected = list(results(mb.io.read(saved / "cells.h5mu"), saved))
    mdata = mb.io.read(saved / "cells.h5mu", backed=form == "h5mu")
    if form == "dask":
        for adata in mdata.mod.values():
            adata.X = pytest.importorskip("dask.array").from_array(adata.X, chunks=(50, -1), asarray=False)
    as_if_large()
    for found, wanted in zip(results(mdata, saved), expected, strict=True):
        pd.testing.assert_frame_equal(found, wanted, check_exact=True)


def test_a_method_that_asks_for_the_matrix_gets_all_cells(saved, as_if_large):
    as_if_large(may_load=True)
    mdata = mb.io.read(saved / "cells.h5mu", backed=True)
    data = open_linking_data(mdata, "rna", open_assay(mdata, "atac"))
    assert "atac" not in vars(data)
    assert (data.take_cells(np.array([119])).peak_signal() != mdata["atac"].X[119:]).nnz == 0
