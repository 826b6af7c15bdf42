import logging

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

import mubench as mb
from mubench._genome.annotation import read_annotation
from mubench._genome.build import check_start_sites
from mubench._genome.chromosomes import reconcile
from mubench._genome.peaks import parse_peaks

TABLE = pd.DataFrame(
    [
        ["TBCE", "ENSG01.4", "chr1", 1001, "+"],
        ["TBCE", "ENSG02.1", "chr1", 2001, "+"],
        ["HLA-A", "ENSG03.2", "chr6", 3001, "-"],
        ["HLA", "ENSG04.2", "chr6", 4001, "-"],
        ["NKX2", "ENSG05.2", "chr6", 5001, "-"],
        ["NKX2-1", "ENSG06.2", "chr6", 6001, "-"],
        ["CD99", "ENSG07.9_PAR_Y", "chrY", 7001, "+"],
        ["CD99", "ENSG07.9", "chrX", 8001, "+"],
    ],
    columns=["symbol", "gene_id", "chrom", "start", "strand"],
).assign(end=lambda table: table["start"] + 499)


def modality(names, n_cells=2, **var):
    return ad.AnnData(csr_matrix(np.ones((n_cells, len(names)))), var=pd.DataFrame(var, index=names))


def starts(names, **var):
    mdata = md.MuData({"rna": modality(names, **var)})
    mb.pp.annotate_genes(mdata, TABLE)
    assert list(mdata["rna"].var_names) == names
    return mdata["rna"].var["start"].fillna(-1).tolist()


def test_exact_names_come_before_cut_suffixes():
    names = ["TBCE", "TBCE-1", "HLA-A", "NKX2-1", "CD99", "NOVEL", "HLA.1", "HLA"]
    assert starts(names) == [1000, 2000, 3000, 6000, 8000, -1, 4000, 4000]
    assert starts(["TBCE", "TBCE.1"]) == [1000, 2000]


def test_ids_come_before_names_whatever_their_version():
    assert starts(["ENSG02", "ENSG03.7", "ENSG07"]) == [2000, 3000, 8000]
    assert starts(["TBCE", "TBCE-1", "OLD"], gene_ids=["ENSG02", "ENSG01", "ENSG06"]) == [2000, 1000, 6000]
    assert starts(["X1", "X2"], gene_symbols=["HLA-A", None]) == [3000, -1]


@pytest.mark.parametrize("suffix", ["h5mu", "zarr"])
def test_the_annotation_survives_saving_slicing_and_renaming(tmp_path, suffix):
    atac = modality(["GRCh38_chr6:3000-3100", "GRCh38_chr6:6000-6100"])
    mdata = md.MuData({"rna": modality(["HLA-A", "NKX2-1", "NOVEL"]), "atac": atac})
    mb.pp.annotate_genes(mdata, TABLE, chromosomes={"GRCh38_chr6": "6"})
    assert mdata["rna"].var.loc["HLA-A", ["chrom", "start", "end", "strand"]].tolist() == ["chr6", 3000, 3500, "-"]
    getattr(mdata, f"write_{suffix}")(tmp_path / f"saved.{suffix}")
    back = getattr(md, f"read_{suffix}")(tmp_path / f"saved.{suffix}")
    back.mod["rna"] = back["rna"][:, ["NKX2-1"]].copy()
    back["rna"].var_names = ["ENSG06"]
    mb.tl.feature_graph(back)
    assert mb.get.feature_graph(back).to_numpy().tolist() == [["GRCh38_chr6:6000-6100", "ENSG06", 1]]


def test_a_new_mudata_of_annotated_modalities_still_links():
    mdata = md.MuData({"rna": modality(["NOVEL", "HLA-A"]), "atac": modality(["6:3000-3100"])})
    with pytest.raises(ValueError, match="annotate_genes"):
        mb.tl.gene_activity(mdata)
    mb.pp.annotate_genes(mdata, TABLE)
    mdata = md.MuData(dict(mdata.mod))
    mb.tl.gene_activity(mdata)
    assert mb.get.activity(mdata).to_df().to_dict("list") == {"HLA-A": [1, 1]}


@pytest.mark.parametrize(
    ("genes", "peak", "message"),
    [(["Tbce"], "chr1:1-9", "'Tbce'.*'TBCE'"), (["TBCE"], "GRCh38_chr1:1-9", "'GRCh38_chr1'.*'chr1'.*chromosomes=")],
)
def test_nothing_in_common_shows_both_sides_and_changes_nothing(genes, peak, message):
    mdata = md.MuData({"rna": modality(genes), "atac": modality([peak])})
    with pytest.raises(ValueError, match=message):
        mb.pp.annotate_genes(mdata, TABLE)
    assert not mdata.uns
    assert mdata["rna"].var.empty


def test_a_build_is_fetched_by_name(tmp_path, monkeypatch):
    TABLE.to_csv(tmp_path / "hg38.csv")
    monkeypatch.setattr(mb.datasets, "genes", lambda build: tmp_path / f"{build}.csv")
    annotated = mb.pp.annotate_genes(md.MuData({"rna": modality(["HLA"])}), "hg38", copy=True)
    assert annotated["rna"].var["start"].tolist() == [4000]


def genome(n_peaks, shift):
    """1,200 genes on ten chromosomes, moved by `shift` on all but one; a third of the peaks at unmoved start sites."""
    rng = np.random.default_rng(0)
    chrom, site = rng.integers(0, 10, 1200), rng.integers(10**5, 3 * 10**6, 1200)
    moved = site + shift * (chrom > 0)
    table = pd.DataFrame({"chrom": chrom, "start": moved, "end": moved + 5000, "strand": "+"})
    table["symbol"] = [f"g{number}" for number in range(1200)]
    centres = np.where(np.arange(n_peaks) % 3, rng.integers(10**5, 3 * 10**6, n_peaks), site[:n_peaks])
    peaks = [f"{name}:{centre - 200}-{centre + 200}" for name, centre in zip(chrom, centres, strict=False)]
    return md.MuData({"rna": modality(table["symbol"].tolist()), "atac": modality(peaks)}), table


def test_a_shifted_build_is_refused_unless_the_evidence_is_thin():
    mb.pp.annotate_genes(*genome(1200, 0))
    mb.pp.annotate_genes(*genome(40, 64_000))
    mdata, table = genome(1200, 64_000)
    with pytest.raises(ValueError, match="check_build=False"):
        mb.pp.annotate_genes(mdata, table)
    mb.pp.annotate_genes(mdata, table, check_build=False)
    mb.tl.gene_activity(mdata)


def test_peaks_that_arrive_later_are_checked_too():
    mdata, table = genome(1200, 64_000)
    atac = mdata.mod.pop("atac")
    mb.pp.annotate_genes(mdata, table)
    mdata.mod["atac"] = atac
    with pytest.raises(ValueError, match="another genome build"):
        mb.tl.gene_activity(mdata)


def test_bins_are_judged_by_their_signal():
    mdata, right = genome(1, 0)
    bins = [f"{chrom}:{start}-{start + 250}" for chrom in range(10) for start in range(0, 3 * 10**6, 250)]
    signal = np.random.default_rng(0).random((6, len(bins))) < 0.01
    signal[:, right["chrom"] * 12_000 + right["start"] // 250] = True
    mdata.mod["atac"] = ad.AnnData(csr_matrix(signal), var=pd.DataFrame(index=bins))
    mb.pp.annotate_genes(mdata, right)
    with pytest.raises(ValueError, match="another genome build"):
        mb.pp.annotate_genes(mdata, genome(1, 64_000)[1])


@pytest.mark.parametrize(
    ("name", "build", "message"),
    [
        ("pbmc10k_2000", "hg19", "another genome build"),
        ("pbmc10k_2000", "mm10", "another species"),
        ("snare_adult_cortex", "mm39", "another genome build"),
        ("pairedtag_h3k4me3", "mm39", "another genome build"),
    ],
)
def test_real_wrong_genomes_are_refused(data_dir, name, build, message):
    mdata = md.read_h5mu(data_dir / "rna_atac" / f"{name}.h5mu")
    with pytest.raises(ValueError, match=message):
        mb.pp.annotate_genes(mdata, data_dir / "genes" / f"genes_{build}.tsv.gz")


@pytest.mark.parametrize(("right", "wrong"), [("hg19", "hg38"), ("mm39", "mm10")])
def test_promoters_that_keep_their_place_do_not_hide_a_wrong_build(data_dir, right, wrong):
    genes, others = (read_annotation(data_dir / "genes" / f"genes_{build}.tsv.gz").genes for build in (right, wrong))
    coding = genes[genes["biotype"] == "protein_coding"]
    site = np.where(coding["strand"] == "-", coding["end"], coding["start"])
    peaks = coding.assign(start=site - 250, end=site + 250)
    check_start_sites(*reconcile(genes, peaks, None)[:2])
    with pytest.raises(ValueError, match="another genome build"):
        check_start_sites(*reconcile(others, peaks, None)[:2])


def test_every_name_of_a_real_run_is_read(data_dir, caplog):
    mdata = md.read_h5mu(data_dir / "rna_atac" / "pbmc10k_40_allfeatures.h5mu")
    path = data_dir / "genes" / "genes_hg38.tsv.gz"
    with caplog.at_level(logging.INFO, "mubench"):
        mb.pp.annotate_genes(mdata, path)
    found = mdata["rna"].var["start"].notna()
    assert found[mdata["rna"].var_names.isin(pd.read_csv(path, sep="\t")["symbol"])].all()
    assert f"{found.sum()} of 36601 genes matched" in caplog.text
    assert (parse_peaks(mdata["atac"].var_names).to_numpy() == mdata["atac"].var.to_numpy()).all()
