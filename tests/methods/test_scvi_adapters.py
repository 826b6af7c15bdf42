import sys

import anndata as ad
import mudata as md
import numpy as np
import pytest
from scipy.sparse import csr_matrix

import mubench as mb

SEED = int(np.random.default_rng(0).integers(2**31))


@pytest.fixture
def scvi(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = pytest.importorskip("scvi", reason="needs the scvi extra")
    yield module
    module.settings.seed = None
    assert not list(tmp_path.iterdir())


@pytest.fixture
def tiny():
    mdata = mb.datasets.simulate_multiome(120, n_genes=60, n_peaks=300)
    return md.MuData({name: adata[:, adata.X.sum(axis=0) > 0].copy() for name, adata in mdata.mod.items()})


def directly(scvi, model, data):
    scvi.settings.seed = SEED
    fitted = model(data)
    fitted.train(max_epochs=2)
    return fitted.get_latent_representation()


@pytest.mark.parametrize(
    ("settings", "modality", "find"),
    [
        ("SCVI", "rna", lambda scvi: scvi.model.SCVI),
        ("PeakVI", "atac", lambda scvi: scvi.model.PEAKVI),
        ("PoissonVI", "atac", lambda scvi: scvi.external.POISSONVI),
    ],
)
def test_batch_adapters_equal_scvi_tools(scvi, tiny, settings, modality, find):
    adata, state = tiny[modality], np.random.get_state()[1].copy()  # noqa: NPY002
    ours = adata.copy()
    if settings == "PoissonVI":
        ours.X = 2 * ours.X  # as reads
    mb.tl.batch_embed(ours, "batch", getattr(mb.methods.batch, settings)(max_epochs=2))
    assert np.array_equal(np.random.get_state()[1], state)  # noqa: NPY002
    find(scvi).setup_anndata(adata, batch_key="batch")
    np.testing.assert_allclose(ours.obsm["X_batch"], directly(scvi, find(scvi), adata), atol=1e-5)
    assert len(ours.uns["X_batch"]["details"]["history"]) == 2


def test_multivi_equals_scvi_tools(scvi, tiny):
    mosaic = md.MuData({"rna": tiny["rna"][:80].copy(), "atac": tiny["atac"][40:].copy()})
    mosaic = md.MuData({name: adata[:, adata.X.sum(axis=0) > 0].copy() for name, adata in mosaic.mod.items()})
    mb.tl.mosaic_embed(mosaic, mb.methods.mosaic.MultiVI(max_epochs=2))
    padded = md.MuData(
        {
            name: ad.AnnData(csr_matrix(np.pad(mosaic[name].X.toarray(), (rows, (0, 0)))), var=mosaic[name].var[[]])
            for name, rows in (("rna", (0, 40)), ("atac", (40, 0)))
        }
    )
    padded.obs["measured"] = np.repeat(["1 rna", "3 both", "2 atac"], 40)
    scvi.model.MULTIVI.setup_mudata(padded, batch_key="measured", modalities={"rna_layer": "rna", "atac_layer": "atac"})
    ours = mosaic.obsm["X_mosaic"][mosaic.obs_names.get_indexer(tiny.obs_names)]
    np.testing.assert_allclose(ours, directly(scvi, scvi.model.MULTIVI, padded), atol=1e-5)


def test_a_missing_extra_is_named(tiny, monkeypatch):
    monkeypatch.setitem(sys.modules, "scvi", None)
    assert "peakvi" in mb.methods.available("batch")["name"].tolist()
    with pytest.raises(ImportError, match=r"\[scvi\]"):
        mb.tl.batch_embed(tiny["atac"], "batch", "peakvi")
