import gzip

import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix, issparse
from scipy.stats import ks_2samp, spearmanr
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import mubench as mb

simulate = mb.datasets.simulate_multiome


def logs(adata):
    counts = adata.X.toarray()
    return np.log1p(counts / counts.sum(axis=1, keepdims=True) * 1000)


def components(adata, n=15):
    return PCA(n, random_state=0).fit_transform(logs(adata))


def accuracy(adata, key):
    return cross_val_score(KNeighborsClassifier(), components(adata), adata.obs[key].to_numpy(str), cv=3).mean()


def coordinates(adata):
    return adata.var_names.str.extract(r"(?P<chrom>.+):(?P<start>\d+)-(?P<end>\d+)").astype({"start": int, "end": int})


def test_counts_are_sparse_whole_and_of_the_depth_asked_for():
    mdata = simulate(400, rna_depth=900, atac_depth=300)
    for adata, depth in (mdata["rna"], 900), (mdata["atac"], 300):
        assert issparse(adata.X) and adata.X.dtype.kind == "i" and adata.X.has_canonical_format
        assert np.median(adata.X.sum(axis=1).A1) == pytest.approx(depth, rel=0.1)
        assert adata.obs.equals(mdata.obs[["cell_type", "batch"]])


def test_counts_are_overdispersed_within_a_type():
    counts = simulate(500, n_types=1, n_batches=1)["rna"].X.toarray()
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    common = counts.mean(axis=0) > 1
    assert ((counts - expected)[:, common] ** 2 / expected[:, common]).mean() > 1.5  # Poisson gives 1


def test_both_modalities_show_the_types(paired):
    assert min(accuracy(adata, "cell_type") for adata in paired.mod.values()) > 0.85


def test_both_modalities_share_the_variation_within_a_type():
    mdata = simulate(400, n_types=1, n_batches=1)
    rna, atac = components(mdata["rna"]), components(mdata["atac"])
    assert np.corrcoef(cross_val_predict(KNeighborsRegressor(), atac, rna[:, 0], cv=3), rna[:, 0])[0, 1] > 0.7


def test_the_batch_effect_has_the_size_asked_for():
    for name in "rna", "atac":
        assert accuracy(simulate(300, batch_effect=0)[name], "batch") < 0.62
        assert accuracy(simulate(300, batch_effect=1)[name], "batch") > 0.98


def test_proportions_by_batch():
    obs = simulate(200, n_types=3, proportions=[[1, 1, 0], [2, 1, 1]]).obs
    assert pd.crosstab(obs["batch"], obs["cell_type"]).to_numpy().tolist() == [[50, 50, 0], [50, 25, 25]]


def test_a_seed_repeats_on_any_number_of_threads_and_another_keeps_only_the_features(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    first = simulate(1000)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    again, other = simulate(1000), simulate(1000, rng=1)
    for name in first.mod:
        assert (first[name].X != again[name].X).nnz == 0
        assert first[name].var.equals(other[name].var)
    profiles = [pd.DataFrame(logs(m["rna"])).groupby(m.obs["cell_type"].to_numpy()).mean() for m in (first, other)]
    assert abs(np.corrcoef([(each - each.mean()).to_numpy().ravel() for each in profiles])[0, 1]) < 0.1


def test_peaks_pile_up_at_start_sites_on_both_strands_and_never_overlap(paired):
    genes, peaks = paired["rna"].var, coordinates(paired["atac"])
    assert (peaks["start"] >= peaks.groupby("chrom")["end"].shift(fill_value=0)).all()

    def covered(chrom, site):
        return ((peaks["chrom"] == chrom) & (peaks["start"] <= site) & (site < peaks["end"])).any()

    for strand, first, last in ("+", "start", "end"), ("-", "end", "start"):
        own = genes[genes["strand"] == strand].iloc[:80]
        assert np.mean(list(map(covered, own["chrom"], own[first]))) > 0.7
        assert np.mean(list(map(covered, own["chrom"], own[last]))) < 0.15


def test_linked_peaks_follow_their_gene_and_other_near_peaks_are_like_far_ones():
    mdata = simulate(2000, n_genes=300, n_peaks=1500, atac_depth=1500)
    rna, atac, links = mdata["rna"], mdata["atac"], mdata.uns["true_links"]
    correlation = np.corrcoef(logs(atac).T, logs(rna).T)[: atac.n_vars, atac.n_vars :]
    true = np.zeros(correlation.shape, bool)
    true[atac.var_names.get_indexer(links["peak"]), rna.var_names.get_indexer(links["gene"])] = True
    peaks = coordinates(atac)
    sites = np.where(rna.var["strand"] == "+", rna.var["start"], rna.var["end"]).astype(int)
    same = peaks["chrom"].to_numpy(str)[:, None] == rna.var["chrom"].to_numpy(str)
    near = same & (abs(peaks["start"].to_numpy()[:, None] - sites) < 100_000)
    assert near[true].all()
    assert np.median(correlation[true]) > np.quantile(correlation[~same], 0.9)
    assert ks_2samp(correlation[near & ~true], correlation[~same]).statistic < 0.04


@pytest.mark.parametrize("n_types", [3, 7])
def test_a_trajectory_forks_halfway_and_shows_in_both_modalities(n_types):
    mdata = simulate(500, n_types=n_types, trajectory=True)
    ranges = mdata.obs.groupby("branch", observed=True)["pseudotime"].agg(["min", "max"])
    np.testing.assert_allclose(ranges.loc[["trunk", "A", "B"]], [[0, 0.5], [0.5, 1], [0.5, 1]], atol=0.03)
    for adata in mdata.mod.values():
        guess = cross_val_predict(KNeighborsRegressor(), components(adata), adata.obs["pseudotime"], cv=3)
        assert spearmanr(guess, adata.obs["pseudotime"]).statistic > 0.9
        assert accuracy(adata, "branch") > 0.8


def test_the_truth_survives_unpairing_and_saving(tmp_path):
    mdata = simulate(60, trajectory=True)
    mb.io.write_h5mu(mb.pp.unpair(mdata), tmp_path / "cells.h5mu")
    again = md.read_h5mu(tmp_path / "cells.h5mu")
    assert again.uns["true_links"].astype(str).equals(mdata.uns["true_links"].astype(str))
    obs = again["atac"].obs
    assert obs["pseudotime"].tolist() == mdata.obs.loc[obs["pair_id"], "pseudotime"].tolist()


def test_writing_in_blocks_gives_the_same_counts(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    options = {"n_genes": 50, "n_peaks": 200, "rna_depth": 20_000}  # deep cells make for many blocks
    backed, expected = simulate(250, path=tmp_path / "cells.h5mu", **options), simulate(250, **options)
    assert backed.isbacked and len(backed.uns["true_links"]) == len(expected.uns["true_links"])
    for name, adata in expected.mod.items():
        assert (backed[name].X[:] != adata.X).nnz == 0
    assert [path.name for path in tmp_path.iterdir()] == ["cells.h5mu"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_cells": 0}, "n_cells"),
        ({"n_genes": 2.5}, "n_genes"),
        ({"atac_depth": np.nan}, "atac_depth"),
        ({"proportions": [1, 2]}, "each of the 6 types"),
        ({"n_types": 2, "proportions": [0, 0]}, "not all zero"),
        ({"n_types": 2, "trajectory": True}, "3 or more"),
    ],
)
def test_impossible_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        simulate(**options)


@pytest.mark.parametrize(("n_cells", "n_genes", "n_peaks"), [(1, 1, 1), (3, 2, 900), (20, 700, 5)])
def test_odd_sizes(n_cells, n_genes, n_peaks):
    mdata = simulate(n_cells, n_genes=n_genes, n_peaks=n_peaks)
    assert (mdata["rna"].shape, mdata["atac"].shape) == ((n_cells, n_genes), (n_cells, n_peaks))
    assert mdata["atac"].var_names.is_unique


def test_counting_the_fragments_gives_the_peak_matrix(tmp_path):
    mdata = mb.pp.unpair(simulate(30, n_genes=160, n_peaks=300))
    mb.datasets.write_fragments(mdata, tmp_path / "fragments.tsv.gz", background=0.4)
    names = ["chrom", "start", "end", "barcode", "reads"]
    fragments, peaks = pd.read_table(tmp_path / "fragments.tsv.gz", names=names), coordinates(mdata["atac"])
    rows, columns = np.nonzero(
        (fragments["chrom"].to_numpy(str)[:, None] == peaks["chrom"].to_numpy(str))
        & (fragments["start"].to_numpy()[:, None] < peaks["end"].to_numpy())
        & (fragments["end"].to_numpy()[:, None] > peaks["start"].to_numpy())
    )
    cells = mdata["atac"].obs_names.get_indexer(fragments["barcode"])
    assert (csr_matrix((np.ones(len(rows)), (cells[rows], columns)), mdata["atac"].shape) != mdata["atac"].X).nnz == 0
    assert len(rows) / len(fragments) == pytest.approx(0.6, abs=0.01)
    assert fragments.groupby("chrom")["start"].is_monotonic_increasing.all()


def test_the_gtf_counts_from_one_and_passes_the_genome_check(paired, tmp_path):
    mb.datasets.write_gtf(paired, tmp_path / "genes.gtf.gz")
    expected = paired["rna"].var.copy()
    with gzip.open(tmp_path / "genes.gtf.gz", "rt") as file:
        assert file.readline().split("\t")[3:5] == [str(expected["start"].iloc[0] + 1), str(expected["end"].iloc[0])]
    paired["rna"].var = expected[[]]
    mb.pp.annotate_genes(paired, tmp_path / "genes.gtf.gz", check_build=True)
    pd.testing.assert_frame_equal(paired["rna"].var.astype(str), expected.astype(str))
