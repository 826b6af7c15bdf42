import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest

import mubench as mb


@pytest.fixture
def samples():
    first = pd.DataFrame({"chr1:100-300": [1, 0], "chr1:350-600": [2, 1], "chr2:0-50": [4, 0]}, index=["x", "y"])
    second = pd.DataFrame({"1-250-400": [5], "1-600-700": [6]}, index=["x"])
    return {"a": ad.AnnData(first, pd.DataFrame({"good": True}, first.index)), "b": ad.AnnData(second)}


def test_overlapping_peaks_are_summed_without_fragments(samples, tmp_path):
    mb.pp.merge_peaks(samples).write_h5ad(tmp_path / "merged.h5ad")
    merged = ad.read_h5ad(tmp_path / "merged.h5ad")
    assert list(merged.var_names) == ["chr1:100-600", "chr1:600-700", "chr2:0-50"]
    assert merged.obs["sample"].to_dict() == {"a_x": "a", "a_y": "a", "b_x": "b"}
    assert merged.X.toarray().tolist() == [[3, 0, 4], [1, 0, 0], [5, 6, 0]]


@pytest.mark.parametrize(
    ("count", "expected"),
    [("cut_sites", [[1, 1, 0], [0, 2, 0], [0, 0, 2]]), ("fragments", [[1, 1, 0], [0, 1, 0], [0, 0, 1]])],
)
def test_fragments_fill_in_the_peaks_that_a_sample_lacked(samples, tmp_path, count, expected):
    files = {"a": tmp_path / "a.tsv", "b": tmp_path / "b.tsv"}
    files["a"].write_text("chr1\t590\t610\tx\t3\nchr1\t600\t700\ty\t1\n")
    files["b"].write_text("2\t10\t40\tx\t1\n2\t10\t40\ty\t1\n")
    merged = mb.pp.merge_peaks(samples, files, count=count)
    assert merged.X.toarray().tolist() == expected
    assert mb.pp.merge_peaks(list(samples.values()), list(files.values()), count=count).X.toarray().tolist() == expected
    assert mb.pp.merge_peaks(merged, files, count=count).X.toarray().tolist() == expected
    with pytest.raises(ValueError, match="a file for each"):
        mb.pp.merge_peaks(samples, {"a": files["a"]})


def test_recounting_reproduces_a_real_cell_ranger_matrix(data_dir):
    atac = md.read_h5mu(data_dir / "fragments" / "sceghic_pbmc_100.h5mu")["atac"]
    merged = mb.pp.merge_peaks([atac], [data_dir / "fragments" / "sceghic_pbmc_fragments.tsv.gz"])
    assert (merged[:, atac.var_names].X != atac.X).nnz == 0


def called_apart(atac, n_shared=0):
    halves = [atac[start::2].copy() for start in (0, 1)]
    places = halves[1].var_names.str.extract(r"(.+):(\d+)-(\d+)").to_numpy()
    names = [f"{chrom}:{int(start) + 3}-{int(end) - 3}" for chrom, start, end in places]
    halves[1].var_names = [*atac.var_names[:n_shared], *names[n_shared:]]
    return halves


@pytest.mark.parametrize("join", ["inner", "outer"])
def test_concatenated_samples_are_refused_until_merged(paired, join):
    mb.tl.gene_activity(paired)
    expected, halves = mb.get.activity(paired), called_apart(paired["atac"], n_shared=5)
    paired.mod["atac"] = ad.concat(halves, join=join)
    with pytest.raises(ValueError, match="merge_peaks"):
        mb.tl.gene_activity(paired)
    paired.mod["atac"] = mb.pp.merge_peaks(halves)
    mb.tl.gene_activity(paired)
    assert (
        np.corrcoef(mb.get.activity(paired)[expected.obs_names].X.toarray().ravel(), expected.X.toarray().ravel())[0, 1]
        > 0.95
    )


def test_overlapping_peaks_of_one_run_pass(paired):
    shifted = called_apart(ad.concat([paired["atac"]] * 2, index_unique="-"))[1]
    doubled = ad.AnnData(paired["atac"].X, paired["atac"].obs, shifted.var)
    paired.mod["atac"] = ad.concat([paired["atac"], doubled], axis=1)
    mb.tl.gene_activity(paired)
    assert mb.get.activity(paired).X.nnz
