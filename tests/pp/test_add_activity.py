import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest

import mubench as mb
from mubench._access.unpaired import add_linking, read_unpaired
from mubench.methods._registry import resolve

RNG = np.random.default_rng(0)
CELLS, GENES = [f"cell{n}" for n in range(30)], [f"gene{n}" for n in range(40)]
COUNTS = pd.DataFrame(RNG.poisson(1, (30, 40)), CELLS, GENES)
SCORES = COUNTS * RNG.uniform(0.5, 20, COUNTS.shape)


def log_normalised(frame):
    return np.log1p(1e4 * frame.div(frame.sum(axis=1), axis=0))


@pytest.fixture
def mdata():
    """Neither annotated nor with coordinates, and with the genes in another order."""
    rna = ad.AnnData(COUNTS[GENES[::-1]].set_axis([f"r{n}" for n in range(30)]))
    return md.MuData({"rna": rna, "atac": ad.AnnData(COUNTS.add_prefix("peak"))})


def as_embeddings_see_it(mdata):
    data = add_linking(mdata, read_unpaired(mdata, "rna", "atac"), resolve("cca", "unpaired").info, None, None)[0]
    return pd.DataFrame(data.activity.log_normalised().toarray(), CELLS, data.activity.features)


@pytest.mark.parametrize("form", [ad.AnnData, pd.DataFrame, lambda frame: frame.T, "obsm"])
@pytest.mark.parametrize("logged", [False, True])
@pytest.mark.parametrize("values", [COUNTS, SCORES], ids=["counts", "scores"])
def test_a_ready_matrix_is_aligned_and_normalised_once(mdata, tmp_path, values, logged, form):
    given = log_normalised(values) if logged else values
    if form == "obsm":
        mdata["atac"].obsm["gene_activity"] = given
    else:
        mb.pp.add_activity(mdata, form(pd.concat([given[::-1], given[:2].set_axis(["other", "cells"])])))
    if form is ad.AnnData:
        mdata.write_h5mu(tmp_path / "saved.h5mu")
        mdata = md.read_h5mu(tmp_path / "saved.h5mu")
    np.testing.assert_allclose(as_embeddings_see_it(mdata)[GENES], log_normalised(values), rtol=1e-5)


def test_small_linear_scores_can_be_declared(mdata):
    mb.pp.add_activity(mdata, SCORES / 100, is_log=False)
    np.testing.assert_allclose(as_embeddings_see_it(mdata)[GENES], log_normalised(SCORES), rtol=1e-5)


def test_symbols_are_matched_to_an_rna_modality_with_ids(mdata):
    mdata["rna"].var["gene_symbols"] = mdata["rna"].var_names
    mdata["rna"].var_names = [f"ENSG{n}" for n in range(40)]
    mb.pp.add_activity(mdata, COUNTS)
    assert (mb.get.activity(mdata).to_df()["ENSG0"] == COUNTS["gene39"]).all()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (COUNTS.rename(index=lambda name: f"s1#{name}"), "'cell0'.*'s1#cell0'.*barcode_key="),
        (COUNTS[1:], "1 of 30 ATAC cells"),
        (COUNTS.add_prefix("x"), "nothing in common"),
        (SCORES - 1, "negative"),
        (SCORES.where(SCORES < 5), "NaN"),
    ],
)
def test_what_does_not_fit_is_refused(mdata, given, message):
    with pytest.raises(ValueError, match=message):
        mb.pp.add_activity(mdata, given)
    assert not mdata["atac"].obsm


def test_a_matrix_without_gene_names_is_refused(mdata):
    mdata["atac"].obsm["gene_activity"] = COUNTS.to_numpy()
    with pytest.raises(ValueError, match="no gene names"):
        mb.get.activity(mdata)
