import matplotlib.pyplot as plt
import numpy as np
import pytest

import mubench as mb
from mubench.methods import _registry


@pytest.fixture
def cohort():
    return mb.datasets.simulate_bulk(90, n_features=(80, 40, 40), hazard_ratio=20)


def test_methods_beat_the_control_on_the_shared_table_and_plots(cohort, tmp_path):
    options = {"label_key": "cluster", "annotations": ["cluster"], "keep_embeddings": True}
    mb.tl.benchmark(cohort, task="bulk", embeddings=["gaudi", "mcia"], n_clusters=3, **options)
    table = mb.get.benchmark(cohort)
    assert table["status"].eq("ok").all()
    values = table.pivot(index="embedding", columns="metric", values="value")
    assert (
        values.loc["gaudi", "cluster_ari"]
        == values.loc["gaudi", "jaccard"]
        == 1
        > 10 * values.loc["random", "cluster_ari"]
    )
    assert values.loc["gaudi", "log_rank"] > 3
    kept = mb.metrics.c_index(cohort.obsm["X_benchmark_mcia"][:, :2], cohort.obs["cluster"])
    assert values.loc["mcia", "c_index"] == pytest.approx(kept, abs=1e-6)
    assert mb.get.ranking(cohort).index[-1] == "random"
    assert max(bar.get_height() for bar in mb.pl.composite(cohort).patches) == 1
    assert len(mb.pl.jaccard(cohort).collections) == len(mb.pl.selectivity(cohort).collections) == 3
    assert mb.pl.benchmark_heatmap(cohort).get_yticklabels()
    mb.io.write_benchmark_report(cohort, tmp_path / "a.html")
    cohort.write_h5mu(tmp_path / "a.h5mu")
    plt.close("all")


def test_a_method_gets_nothing_from_the_labels(cohort, monkeypatch):
    monkeypatch.setattr(_registry, "_methods", dict(_registry._methods))
    mb.methods.register("bulk", "order")(lambda data, rng: mb.methods.Factors(np.arange(90.0)[:, None]))
    cohort.obs["sorted"] = cohort.obs_names.argsort().argsort() // 45
    found = []
    for labels in ("cluster", "sorted"):
        mb.tl.benchmark(
            cohort, task="bulk", embeddings=["order"], label_key=labels, metrics=["cluster_ari", "log_rank"]
        )
        found.append(mb.get.benchmark(cohort).query("embedding == 'order'").set_index("metric")["value"])
    assert found[0]["log_rank"] == found[1]["log_rank"]
    assert found[1]["cluster_ari"] < 0.1
