import anndata as ad
import numpy as np
import pandas as pd
import pytest

import mubench as mb
from mubench._genome.fragments import FragmentBatch
from mubench._genome.intervals import Intervals
from mubench._genome.quality import fragment_quality, pile_up


@pytest.fixture
def rna():
    rows = {
        "good": [5, 10, 85, 0],
        "immune": [15, 10, 70, 5],
        "shallow": [25, 10, 65, 0],
        "rich": [25, 10, 60, 5],
        "tubule": [25, 10, 65, 0],
        "dying": [80, 10, 10, 0],
        "ribosomes": [5, 50, 45, 0],
        "empty": [0, 0, 0, 0],
    }
    adata = ad.AnnData(pd.DataFrame(rows, ["mt-Co1", "Rpl3", "Mtor", "Actb"]).T)
    adata.obs["type"] = ["other", "immune", None, "other", "PT", "other", "other", "other"]
    return adata


def test_rna_rules_by_type(rna):
    rules = {
        "immune": {"max_mito": 10},
        "PT": {"max_mito": 30, "below_genes": 4},
        "*": {"max_mito": 20, "below_genes": 4},
    }
    mb.pp.rna_qc(rna, "type", rules, min_genes=3)
    assert rna.obs["pct_mito"].tolist()[:3] == pytest.approx([5, 15, 25])
    by_type = "mitochondrial for its type"
    assert rna.obs["qc_reason"].tolist() == [
        "pass",
        by_type,
        by_type,
        "pass",
        "pass",
        "mitochondrial",
        "ribosomal",
        "few genes",
    ]
    assert rna.obs_names[rna.obs["qc_pass"]].tolist() == ["good", "rich", "tubule"]


def test_rna_symbols_in_var_doublets_and_no_mitochondrial_genes(rna):
    rna.var["symbol"], rna.var_names = rna.var_names, [f"ENSG{n}" for n in range(4)]
    rna.obs["twin"] = rna.obs_names == "good"
    reasons = mb.pp.rna_qc(rna, min_genes=1, doublet_key="twin", copy=True).obs["qc_reason"]
    assert (reasons["good"], reasons["dying"]) == ("doublet", "mitochondrial")
    del rna.var["symbol"]
    with pytest.warns(UserWarning, match="MT-"):
        mb.pp.rna_qc(rna)
    assert rna.obs["pct_mito"].isna().all()


@pytest.mark.parametrize("rules", [{"typo": {"max_mito": 1}}, {"PT": {"mito": 1}}, {"PT": 30}])
def test_bad_rules_change_nothing(rna, rules):
    with pytest.raises(ValueError, match="rule"):
        mb.pp.rna_qc(rna, "type", rules)
    assert list(rna.obs) == ["type"]


def test_fragment_scores_agree_with_a_pileup():
    rng, sites, minus = np.random.default_rng(0), np.array([5000, 5600, 12_000]), np.array([False, True, True])
    cell, start = rng.integers(3, size=900), rng.integers(3000, 14_000, 900)
    length = rng.choice([50, 146, 147, 293, 294, 600], 900)
    cell[0], start[0], length[0] = 3, 11_900, 200  # no short fragment, and nothing in a flank
    halves = [
        FragmentBatch(cell[part], Intervals(start[part], (start + length)[part]))
        for part in np.split(np.arange(900), 2)
    ]
    found = fragment_quality(pile_up([half], 5, sites, minus) for half in halves)
    cover = np.zeros((4, 16_000))
    for row, first, size in zip(cell, start, length, strict=True):
        cover[row, first : first + size] += 1
    pile = sum(
        cover[:, site - 1000 : site + 1001][:, :: -1 if flip else 1] for site, flip in zip(sites, minus, strict=True)
    )
    flanks = np.c_[pile[:, :100], pile[:, -100:]].mean(axis=1)
    np.testing.assert_allclose(found.coverage, pile.sum(axis=0) / flanks.sum())
    flanks[3] = flanks.mean()
    np.testing.assert_allclose(found.tss_enrichment, [*pile[:, 500:1501].mean(axis=1) / flanks, np.nan])
    ratios = [np.isin(length[cell == n], [147, 293]).sum() / (length[cell == n] < 147).sum() for n in range(3)]
    np.testing.assert_allclose(found.nucleosome_signal, [*ratios, 2, np.nan])


def test_atac_qc_of_a_mudata_and_of_an_anndata(paired, tmp_path):
    small = paired[:60].copy()
    mb.datasets.write_fragments(small, path := tmp_path / "fragments.tsv.gz")
    mb.datasets.write_gtf(small, tmp_path / "genes.gtf")
    with pytest.raises(ValueError, match="genes="):
        mb.pp.atac_qc(small["atac"], path)
    alone = mb.pp.atac_qc(small["atac"], path, tmp_path / "genes.gtf", min_peaks=400, copy=True)
    mb.pp.atac_qc(small, path, min_peaks=400)
    obs = small["atac"].obs
    pd.testing.assert_frame_equal(obs, alone.obs)
    assert (
        obs["n_fragments"].to_dict()
        == pd.read_csv(path, sep="\t", header=None, comment="#")[3].value_counts().to_dict()
    )
    assert obs["qc_pass"].equals(
        (obs["n_peaks"] >= 400) & (obs["tss_enrichment"] >= 2) & (obs["nucleosome_signal"] <= 4)
    )
    assert obs["qc_pass"].nunique() == 2
    mb.io.write_h5mu(small, tmp_path / "cells.h5mu")
    assert len(mb.pl.atac_qc(mb.io.read(tmp_path / "cells.h5mu"), "batch").axes) == 6


@pytest.mark.filterwarnings("ignore:The closest draw")
def test_downsample_draws_each_assay_and_leaves_the_input(paired):
    paired["rna"].layers["counts"] = before = paired["rna"].X.copy()
    smaller = mb.pp.downsample(paired, "cell_type", "batch", n_cells=200, max_counts=500)
    for name, adata in smaller.mod.items():
        assert adata.obs["batch"].value_counts().tolist() == [200, 200]
        original = paired[name][adata.obs_names].X
        np.testing.assert_array_equal(adata.X.sum(axis=1), np.minimum(original.sum(axis=1), 500))
        assert (adata.X - original).max() == 0
    assert "counts" not in smaller["rna"].layers
    assert (before != paired["rna"].X).nnz == 0
