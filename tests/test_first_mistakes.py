"""Slips that are common at the start get a message that names their cause."""

import mudata as md
import pandas as pd
import pytest

import mubench as mb

TABLE = pd.DataFrame({"symbol": ["GENE1"], "chrom": "chr1", "start": 1001, "end": 5000, "strand": "-"})


@pytest.fixture
def cells():
    return mb.pp.unpair(mb.datasets.simulate_multiome(60))


def test_another_name_for_a_build_lists_the_known_ones(cells):
    with pytest.raises(ValueError, match=r"'GRCh38' is neither .* \['hg38', 'hg19', 'mm10', 'mm39'\]"):
        mb.pp.annotate_genes(cells, "GRCh38")


def test_an_annotation_file_needs_no_suffix(cells, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("GRCh38", index=False)
    mb.pp.annotate_genes(cells, "GRCh38")
    assert cells["rna"].var.loc["GENE1", "start"] == 1000


def test_swapped_modalities_are_named_when_annotating(cells):
    with pytest.raises(ValueError, match="modalities are swapped"):
        mb.pp.annotate_genes(md.MuData({"rna": cells["atac"], "atac": cells["rna"]}), TABLE)


def test_annotated_genes_do_not_pass_for_peaks(cells):
    with pytest.raises(ValueError, match=r"holds genes \('GENE1'.*swapped"):
        mb.tl.unpaired_embed(cells, rna="atac", atac="rna")


def test_loaded_objects_are_not_read(cells):
    with pytest.raises(TypeError, match=r"got AnnData.*MuData\("):
        mb.io.read(cells["rna"], cells["atac"])


def test_a_mudata_does_not_replace_an_h5ad_file(cells, tmp_path):
    cells["rna"].write_h5ad(path := tmp_path / "rna.h5ad")
    with pytest.raises(ValueError, match="named as another format"):
        mb.io.write_h5mu(cells, path)
    assert mb.io.read(path)["rna"].shape == cells["rna"].shape
