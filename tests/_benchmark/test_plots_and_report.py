import shutil

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import mubench as mb
from mubench._cli import main
from mubench.methods import register

NASTY = ["<b>", "=1+1", "$x^$ & y", "<img src=x onerror=\"document.title='run'\">"]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture
def nasty(small):
    """Types and methods whose names are markup or formulas."""
    for adata in small.mod.values():
        adata.obs["cell_type"] = adata.obs["cell_type"].cat.rename_categories(NASTY)
    for name in NASTY[:3]:
        register("unpaired", name, needs=["activity"], supervised=True)(lambda data, rng: cca(data, rng))

    @register("unpaired", "broken")
    def broken(data, rng):
        raise RuntimeError(NASTY[3])

    return small


def cca(data, rng):
    return mb.methods.unpaired.CCA()(data, rng)


@pytest.fixture(scope="module")
def done(_small):
    options = {"scenarios": {"fewer_cells": [0.5], "missing_type": [1]}, "n_seeds": 2, "keep_embeddings": True}
    options["metrics"] = ["foscttm", "alignment_score", "silhouette_rna", "accuracy", "activity_correlation"]
    return mb.tl.benchmark(_small, embeddings=["cca", "linked_ot"], label_key="cell_type", copy=True, **options)


def texts(items):
    return [item.get_text() for item in items]


def test_the_heatmap_shows_the_ranking_and_the_raw_values(done):
    ax, ranking = mb.pl.benchmark_heatmap(done), mb.get.ranking(done)
    assert [label.rsplit(maxsplit=1)[0] for label in texts(ax.get_yticklabels())] == list(ranking.index)
    column = texts(ax.get_xticklabels()).index("FOSCTTM ↓")
    table = mb.get.benchmark(done).query("metric == 'foscttm' and scenario == 'none'")
    means = table.groupby("pipeline")["value"].mean()[ranking.index]
    assert texts(text for text in ax.texts if text.get_position()[0] == column)[-6:] == [f"{v:.2f}" for v in means]
    shades = ax.images[0].get_array()[:, column]
    assert (shades[means.argmin()], shades[means.argmax()]) == (1, 0)
    assert mb.pl.benchmark_heatmap(done, metric="accuracy").images[0].get_array().shape == (4, 2)
    assert len(mb.pl.benchmark_heatmap(done, top=1).get_yticklabels()) == 3


def test_180_rows_do_not_overlap(done):
    table = mb.get.benchmark(done).query("pipeline == 'signac + cca + ot' and seed == 0 and metric == 'foscttm'")
    many = pd.concat([table.assign(embedding=f"m{i}", pipeline=f"m{i}", value=i / 400) for i in range(180)])
    ax = mb.pl.benchmark_heatmap(many)
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert len(boxes) == 180
    assert all(upper.y0 >= lower.y1 and upper.x0 >= 0 for upper, lower in zip(boxes, boxes[1:], strict=False))
    assert ax.get_yticklabels()[0].get_fontsize() >= 7


def test_curves_and_bubbles_hold_the_tables_numbers(done):
    summary = mb.get.benchmark(done, summary=True).query("metric == 'accuracy'")
    plain = summary.query("scenario == 'none'")
    points = mb.pl.benchmark_tradeoff(done).collections[0].get_offsets()
    np.testing.assert_allclose(np.sort(points, axis=0), np.sort(plain[["seconds", "value"]], axis=0))
    best = mb.get.ranking(done).index[0]
    line = mb.pl.benchmark_scenarios(done, scenario="fewer_cells").lines[0]
    curve = summary[summary["pipeline"] == best].set_index("scenario")["value"]
    np.testing.assert_allclose(line.get_xydata(), [[0.5, curve["fewer_cells"]], [1, curve["none"]]])
    assert len(mb.pl.benchmark_scenarios(done).axes) == 2
    radar = mb.pl.benchmark_radar(done)
    assert texts(radar.get_xticklabels()) == ["Pairing", "Mixing", "Conservation", "Label transfer", "Speed"]
    assert max(line.get_ydata()[0] for line in radar.lines) == 1
    bubbles = mb.pl.benchmark_bubbles(done, by="embedding").collections[-1]
    assert len(bubbles.get_offsets()) == 4 * 4
    assert np.corrcoef(bubbles.get_sizes(), bubbles.get_array())[0, 1] == pytest.approx(1)


def test_plots_draw_on_given_axes(done):
    for plot in (mb.pl.benchmark_heatmap, mb.pl.benchmark_bubbles, mb.pl.benchmark_tradeoff):
        ax = plt.subplots()[1]
        assert plot(done, ax=ax) is ax
    with pytest.raises(ValueError, match="polar"):
        mb.pl.benchmark_radar(done, ax=ax)


def test_lorenz_and_grid_show_the_kept_embeddings(done):
    x, y = (done[name].obsm["X_benchmark_signac_cca"] for name in ("rna", "atac"))
    curve = mb.pl.lorenz(done, "X_benchmark_signac_cca").lines[0].get_ydata()
    np.testing.assert_array_equal(curve, mb.metrics.lorenz_curve(mb.metrics.neighbor_use(x, y)))
    titles = [ax.get_title() for ax in mb.pl.embedding_grid(done, max_cells=100).axes]
    assert titles[:4] == ["signac + cca", "decay + linked_ot", "random", "unintegrated"]


def test_confusion_by_hand(small):
    obs = small["atac"].obs
    obs["type"] = ["$a$"] * 100 + ["b"] * 90 + [None] * 10
    obs["type_pred"] = ["$a$"] * 75 + ["unknown"] * 25 + ["c"] * 9 + ["b"] * 91
    ax = mb.pl.confusion(small, "type")
    assert texts(ax.get_xticklabels()) == [r"\$a\$", "b", "c", "unknown"]
    assert ax.images[0].get_array().tolist() == [[75, 0, 0, 25], [0, 90, 10, 0]]


def test_names_stay_text_in_figures(nasty):
    options = {"label_key": "cell_type", "metrics": ["accuracy", "foscttm"], "keep_embeddings": True}
    mb.tl.benchmark(nasty, embeddings=[NASTY[2], "broken"], transfers="knn", **options)
    for plot in (mb.pl.benchmark_radar, mb.pl.benchmark_tradeoff, mb.pl.embedding_grid, mb.pl.benchmark_heatmap):
        ax = plot(nasty)
        ax.figure.draw_without_rendering()  # as a formula, the name would not parse
    labels = texts(ax.get_yticklabels())
    assert labels[0].startswith(r"signac + \$x^\$ & y + knn †")
    assert "[failed]" in labels[-1]


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["benchmark", *map(str, arguments)])
    return stop.value.code


@pytest.fixture
def written(nasty, tmp_path, capsys):
    nasty.write(tmp_path / "in.h5mu")
    grid = "--embedding", "<b>,=1+1", "--embedding", "broken", "--transfer", "knn", "--label-key", "cell_type"
    assert run(tmp_path / "in.h5mu", *grid, "--out", tmp_path / "out") == 0
    assert "Use signac + " in capsys.readouterr().out
    return tmp_path / "out"


def test_the_command_writes_a_csv_without_formulas_and_keeps_earlier_output(written, capsys):
    table = pd.read_csv(written / "benchmark.csv")
    assert set(table["embedding"]) == {"<b>", "'=1+1", "broken", "random", "unintegrated"}
    assert table.query("embedding == '<b>' and metric == 'accuracy'")["value"].item() > 0.5
    assert run(written.parent / "in.h5mu", "--out", written) == 1
    assert "exists already" in capsys.readouterr().err
    assert run(written.parent / "in.h5mu", "--embedding", "broken", "--out", written, "--overwrite") == 1
    assert "Every pipeline failed" in capsys.readouterr().err


def test_the_report_in_a_browser(written):
    playwright = pytest.importorskip("playwright.sync_api")
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("chromium is not on PATH")
    flags = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
    address, requests, errors = (written / "benchmark.html").as_uri(), [], []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=[f"--{flag}" for flag in flags.split()])
        page = browser.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(address)
        names = page.locator("#pipeline tbody tr:visible th")
        assert {"signac + <b> + knn †", "signac + =1+1 + knn †"} == set(names.all_inner_texts()[:2])
        assert set(page.locator(".types td:first-child").all_inner_texts()) == set(NASTY)
        assert NASTY[3] in page.locator(".problems").inner_text()
        assert (page.locator("b").count(), page.title()) == (0, "Integration benchmark")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]
        page.locator("#pipeline").get_by_role("button", name="Rank").click()
        assert names.first.inner_text() == "broken + knn [failed]"
        page.fill("#filter", "=1")
        assert names.all_inner_texts() == ["signac + =1+1 + knn †"]
        browser.close()
    assert (requests, errors) == ([address], [])
