import mudata as md
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from lifelines import KaplanMeierFitter
from lifelines.statistics import logrank_test
from scipy import stats

import mubench as mb
from mubench._math.moderated import moderated_t
from mubench._math.survival import LifeTables, extreme_groups_p


@pytest.fixture
def cohort():
    mdata = mb.datasets.simulate_bulk(150, 4, n_features=(60, 200, 20))
    mdata.obsm["X_f"] = np.column_stack([mdata.obs["cluster"].cat.codes, np.random.default_rng(1).normal(size=150)])
    return mdata


def test_medians_and_log_rank_agree_with_lifelines(cohort):
    cohort.obs["time"] = cohort.obs["time"] // 100  # ties
    mb.tl.survival(cohort, "cluster", n_permutations=199)
    entry, groups = cohort.uns["cluster_survival"], dict(list(cohort.obs.groupby("cluster", observed=True)))
    for row in entry["clusters"].itertuples():
        rows = groups[row.cluster]
        assert row.median == KaplanMeierFitter().fit(rows["time"], rows["event"]).median_survival_time_
        assert row.plain_median == rows["time"].median()
    for pair in entry["pairs"].itertuples():
        a, b = groups[pair.first], groups[pair.second]
        assert pair.p_unadjusted == pytest.approx(logrank_test(a["time"], b["time"], a["event"], b["event"]).p_value)
    assert "type4" in entry["worst"] and entry["p_value"] <= 0.02
    assert next(key for key in entry if key.startswith("p_")) == "p_value"


@pytest.mark.parametrize(("median", "event_share"), [("kaplan_meier", 0.7), ("plain", 0.7), ("kaplan_meier", 0.15)])
def test_the_headline_p_is_uniform_on_shuffled_survival(median, event_share):
    rng, groups, honest, naive = np.random.default_rng(0), np.arange(80) % 8, [], []
    for _ in range(200):
        time, event = rng.exponential(size=80), (rng.random(80) < event_share) * 1.0
        honest.append(extreme_groups_p(time, event, groups, median, 99, rng))
        tables = LifeTables.of(time, event, groups[None])
        naive.append(stats.chi2.sf(tables.log_rank(*tables.extremes(median))[0], 1))
    assert stats.kstest(honest, "uniform").pvalue > 0.01
    assert stats.kstest(naive, "uniform").pvalue < 1e-6


def test_published_aml_clusters_count_each_patient_once(data_dir):
    path = data_dir / "bulk/gaudi_tcga_clusters_survival.csv"
    for table in (pd.read_csv(path), mb.io.read_clinical(path)):
        aml = table[table["cancer"] == "aml"]
        entry = mb.tl.survival(aml, "GAUDI", time_key="Survival", event_key="Death", median="plain")
        medians = entry["clusters"].set_index("cluster")["plain_median"]
        assert [*medians[entry["worst"]], *medians[entry["best"]]] == [121, 792]
        assert round(entry["p_unadjusted"], 3) == 0.005 < entry["p_value"]
        assert len(entry["patients"]) == 158


def test_repeated_patients_count_once_or_are_refused(cohort):
    table = cohort.obs.rename_axis("Patient ID").reset_index()
    table["event"] = table["event"].map({1: "1:DECEASED", 0: "Alive"})
    expected = mb.tl.survival(cohort.obs, "cluster", n_permutations=9)["p_all_clusters"]
    twice = pd.concat([table, table[:50]], ignore_index=True)
    assert mb.tl.survival(twice, "cluster", n_permutations=9)["p_all_clusters"] == pytest.approx(expected)
    twice.loc[150, "time"] += 1
    with pytest.raises(ValueError, match="'patient1'.*'time'"):
        mb.tl.survival(twice, "cluster")
    table["Patient ID"] = [f"TCGA-AA-{number // 2:04}-{'01' if number % 2 else '11'}" for number in range(150)]
    used = mb.tl.survival(table, "cluster", n_permutations=9)["patients"].index
    assert len(used) == 75 and used.str.endswith("-01").all()


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [("event", [1, 2] * 75, "unlike '2'"), ("time", [-1, 5] * 75, "from 0"), ("event", 0, "had an event")],
)
def test_bad_outcomes_are_refused(cohort, column, values, message):
    cohort.obs[column] = values
    with pytest.raises(ValueError, match=message):
        mb.tl.survival(cohort, "cluster")


def test_cox_agrees_with_statsmodels_without_the_patients_that_lack_a_time(cohort):
    from statsmodels.duration.hazard_regression import PHReg

    cohort.obs.loc[cohort.obs_names[:10], "time"] = np.nan
    mb.tl.cox(cohort, "f")
    table, obs = cohort.uns["f_cox"]["table"], cohort.obs[10:]
    for row, values in zip(table.itertuples(), stats.zscore(cohort.obsm["X_f"][10:]).T, strict=True):
        peer = PHReg(obs["time"], values[:, None], obs["event"], ties="efron").fit()
        assert (row.hazard_ratio, row.p_value) == pytest.approx((np.exp(peer.params[0]), peer.pvalues[0]), rel=1e-2)
        assert row.bonferroni == min(2 * row.p_value, 1)


def test_association_bins_numbers_and_skips_constants(cohort):
    factor = cohort.obsm["X_f"][:, 1]
    cohort.obs["age"], cohort.obs["sex"], cohort.obs["site"] = factor * 10 + 60, ["f", "m"] * 75, "one"
    mb.tl.clinical_association(cohort, ["age", "sex", "site"], "f", n_bins={"age": 3})
    p = cohort.uns["f_clinical"]["table"].set_index(["factor", "annotation"])["p_value"]
    bins = np.digitize(factor, np.linspace(factor.min(), factor.max(), 4)[1:-1])
    assert p[2, "age"] == pytest.approx(stats.kruskal(*(factor[bins == it] for it in range(3))).pvalue)
    assert p[2, "sex"] == pytest.approx(stats.mannwhitneyu(factor[::2], factor[1::2]).pvalue)
    assert len(p) == 4


def test_moderated_t_finds_the_planted_prior_and_is_calibrated():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6, 20_000)) * np.sqrt(0.25 * 8 / rng.chisquare(8, 20_000))
    test = moderated_t(x[:3], x[3:])
    assert (test.prior_df, test.prior_variance) == pytest.approx((8, 0.25), rel=0.1)
    assert stats.kstest(test.p_value, "uniform").pvalue > 0.01
    alike = moderated_t(np.array([[0.0, 1], [2, 3]]), np.array([[5.0, 1], [7, 3]]))
    assert alike.prior_df == np.inf and alike.difference.tolist() == [-5, 0]


def test_differences_and_their_gene_sets(cohort, tmp_path):
    genes = cohort["expression"]
    flags = genes.varm["shifted"]
    up, down = (genes.var_names[flags[:, a] & ~flags[:, b]] for a, b in ((0, 1), (1, 0)))
    mb.tl.differential_expression(cohort, "expression", "cluster", group="type1", reference="type2")
    table = cohort.uns["cluster_de"]["table"].set_index("feature")
    assert set(table.index[: len(up) + len(down)]) == {*up, *down}
    assert table.loc[up, "difference"].mean() == pytest.approx(2, abs=0.25)
    sets = {"goes up": up, "down": down, "flat": genes.var_names.difference([*up, *down])[:150:3], "tiny": up[:2]}
    (tmp_path / "a.gmt").write_text(
        "".join(f"{name}\tsome words\t" + "\t".join(it) + "\r\n" for name, it in sets.items())
    )
    mb.tl.enrichment(cohort, tmp_path / "a.gmt", "cluster_de", n_permutations=400)
    found = cohort.uns["cluster_de_enrichment"]["table"].set_index("gene_set")
    assert found.loc["goes up", "nes"] > 1.5 and found.loc["down", "nes"] < -1.5
    assert 0 < found.loc["down", "fdr"] < 0.05 < found.loc["flat", "fdr"] and "tiny" not in found.index
    assert mb.pl.enrichment(cohort, "cluster_de_enrichment").get_yticklabels()[-1].get_text().startswith("goes up")
    with pytest.raises(ValueError, match="symbol_key"):
        mb.tl.enrichment(cohort, {"mouse": ["Actb"]}, "cluster_de")
    with pytest.raises(ValueError, match="'type1', 'type2'"):
        mb.tl.differential_expression(cohort, "expression", "cluster", group="other")


def test_cluster_scores_by_hand():
    truth, found = list("aaabbbcc") + [None], [1, 1, 2, 2, 2, 2, 2, 3, 3]
    assert mb.metrics.purity(truth, found) == 6 / 8
    assert mb.metrics.jaccard(truth, found) == pytest.approx([2 / 3, 3 / 5, 1 / 2])
    assert mb.metrics.composite(truth, found) == pytest.approx((0.75 + (4 - 2.75) / (9 - 2.75)) / 2)
    assert [mb.metrics.selectivity(links) for links in (np.eye(3), np.ones((2, 2)), np.zeros((2, 2)))] == [1, 0.5, 0]


def test_simulated_shifts_follow_the_genes():
    mdata = mb.datasets.simulate_bulk(600, (1, 2), effect=3)
    assert mdata.obs["cluster"].value_counts(sort=False).tolist() == [200, 400]
    cpgs, genes, proteins = (pd.DataFrame(it.varm["shifted"], it.var["gene"]) for it in mdata.mod.values())
    assert cpgs.groupby(level=0).any().loc[genes.index].equals(genes)
    assert genes.loc[proteins.index].equals(proteins)
    means = mdata["protein"].to_df().groupby(mdata.obs["cluster"], observed=True).mean().to_numpy()
    np.testing.assert_allclose(means[1] - means[0], 3 * (proteins[1] * 1.0 - proteins[0]), atol=0.5)


def test_preparation_filters_imputes_and_scales():
    rising = np.arange(1.0, 41)
    x = pd.DataFrame({"rising": rising, "twin": rising, "flat": 1.0, "zeros": rising // 13, "gaps": rising})
    x.index = [f"s{number}" for number in x.index]
    x.iloc[0, 1], x.iloc[:13, 4] = np.nan, np.nan
    mdata = md.MuData({"a": AnnData(x)})
    mdata.obs["age"] = rising
    ready = mb.pp.prepare_bulk(mdata, max_zero=0.3, log=True, log_base=np.e)
    assert list(ready.var_names) == ["rising", "twin"] and ready.obs["age"].tolist() == rising.tolist()
    assert ready["a"].X[0] == pytest.approx(np.log1p([1, np.mean(rising[1:11])]))
    np.testing.assert_allclose(mb.pp.prepare_bulk(mdata, scale=True)["a"].X[:, 0], stats.zscore(rising, ddof=1), 1e-5)
    assert np.isnan(mdata["a"].X[0, 1])
