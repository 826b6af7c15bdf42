import matplotlib.pyplot as plt
import mudata as md
import pandas as pd
import pytest

import mubench as mb
from mubench._cli import main


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["gaudi", *arguments])
    return stop.value.code


@pytest.fixture
def cohort(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mdata = mb.datasets.simulate_bulk(60, n_features=(80, 40, 40), hazard_ratio=20)
    rna = mdata["expression"].to_df().add_prefix("=$x^$<b>")
    rna.iloc[0, 0] = None
    rna.T.to_csv("rna.csv", sep=";", decimal=",")
    mdata["methylation"].to_df()[1:].to_csv("m.tsv", sep="\t")
    clinical = mdata.obs.rename(columns={"time": "OS_DAYS", "event": "vital_status", "cluster": "<i>$a^$"})
    pd.concat([clinical, clinical[:20]]).to_excel("clinic.xlsx")
    return mdata


def test_tables_in_and_report_out(cohort, tmp_path, capsys):
    assert run("rna.csv", "meth=m.tsv", "--clinical", "clinic.xlsx", "--annotation", "<i>$a^$") == 0
    clusters = pd.read_csv("gaudi/gaudi_clusters.csv", index_col=0)
    assert mb.metrics.ari(cohort.obs["cluster"], clusters["cluster"][cohort.obs_names]) == 1
    assert pd.read_csv("gaudi/gaudi_importances.csv").query("omic == 'rna'")["feature"].str.startswith("'=").all()
    survival = md.read_h5mu("gaudi/gaudi.h5mu").uns["gaudi_survival"]
    assert len(survival["patients"]) == 59 and survival["p_value"] < 0.05
    page = (tmp_path / "gaudi/gaudi.html").read_text(encoding="utf-8")
    assert "<i>" not in page and "&lt;i&gt;$a^$" in page and "Dropped: patient1." in page
    assert page.index("allowing for their choice") < page.index("unadjusted log-rank")
    assert run("rna.csv", "m.tsv") == 1
    assert "--overwrite" in capsys.readouterr().err


def test_a_wrong_column_stops_before_any_output(cohort, tmp_path, capsys):
    assert run("rna.csv", "m.tsv", "--clinical", "clinic.xlsx", "--time-key", "days") == 1
    assert "no column 'days'" in capsys.readouterr().err
    assert not list(tmp_path.glob("gaudi/*"))


def test_plots_show_the_stored_values(cohort):
    mb.tl.factorize(cohort, n_factors=2, n_clusters=3)
    mb.tl.survival(cohort, "mcia", n_permutations=99)
    mb.tl.cox(cohort, "mcia")
    mb.tl.differential_expression(cohort, "protein", "mcia", group=1)
    assert (mb.pl.factors(cohort, "mcia").collections[0].get_offsets() == cohort.obsm["X_mcia"]).all()
    widths = [bar.get_width() for bar in mb.pl.importances(cohort, "mcia", factor=2).patches]
    assert widths == mb.get.drivers(cohort, "mcia", top=5).query("factor == 2")["value"].tolist()
    assert "permutation p ≤ 0.01" in mb.pl.kaplan_meier(cohort, "mcia_survival").get_title()
    heights = mb.pl.cox(cohort).collections[0].get_offsets()[:, 1]
    assert list(10**-heights) == pytest.approx(list(cohort.uns["mcia_cox"]["table"]["bonferroni"]))
    assert sum(len(dots.get_offsets()) for dots in mb.pl.volcano(cohort, "mcia_de").collections) == 40
    plt.close("all")
