import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import mubench as mb

ODD = r"$\bad{$"  # matplotlib fails on this unless it is escaped


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def rna(paired):
    adata = paired["rna"].copy()
    adata.obs["cell_type"] = adata.obs["cell_type"].cat.rename_categories({"type_1": ODD})
    adata.obs["assay"] = np.where(np.arange(adata.n_obs) % 2, ODD, "_other")
    return adata


def drawn(result):
    result.figure.draw_without_rendering()
    return result


@pytest.mark.parametrize("kind", ["tiles", "dots", "bars"])
def test_a_missing_score_is_a_dash(kind):
    scores = pd.DataFrame({ODD: [0.9, np.nan], "n_cells": 5, "reason": ""}, ["a", ODD])
    assert [text.get_text() for text in drawn(mb.pl.type_scores(scores, kind)).texts].count("–") == 1


def test_power_figures_show_the_stored_values(rna):
    mb.tl.assay_power(rna, "cell_type", "assay", donor_key="batch", min_cells=5)
    assert len(drawn(mb.pl.assay_winners(rna)).patches) == mb.get.atlas_table(rna, "assay_power")["wins"].sum()
    medians = [line.get_ydata()[0] for line in mb.pl.variance_partition(rna).lines]
    np.testing.assert_allclose(medians, 100 * mb.get.atlas_table(rna, "assay_power", "variance").iloc[:, 1:].median())
    left, middle, right = drawn(mb.pl.tanglegram(rna)).axes
    for line in middle.lines:
        start, end = line.get_ydata()
        assert left.get_yticklabels()[start].get_text() == right.get_yticklabels()[end].get_text()
    assert len(middle.lines) == len(mb.pl.reproducibility(rna).axes) == 6


def test_composition_and_flows(rna):
    bars = drawn(mb.pl.composition(rna, "cell_type", "assay", normalize=False)).patches
    assert sorted(bar.get_width() for bar in bars) == sorted(
        rna.obs.groupby(["assay", "cell_type"], observed=True).size()
    )
    assert len(drawn(mb.pl.alluvial(rna, ["assay", "batch", "cell_type"])).collections) == 4 + 12


def test_upset_counts_intersections():
    bars = drawn(mb.pl.marker_upset({ODD: "ABCDE", "y": "ABCF", "z": "DE"})).axes[0].patches
    assert [bar.get_height() for bar in bars] == [3, 2, 1]


def test_scatter_matches_series_by_name():
    ax = drawn(mb.pl.score_scatter(pd.Series({"a": 1, "b": 2, "c": 3}), pd.Series({"b": 5, "a": 2}), [ODD] * 3)).axes[0]
    assert ax.collections[0].get_offsets().tolist() == [[1, 2], [2, 5]]
    assert ax.child_axes[1].get_legend().get_texts()[0].get_text().endswith("(+2)")


def test_heritability_stars_and_tests_use_common_types():
    results = pd.DataFrame(
        {"set": [*"aaaabbb"], "cell_type": [ODD, *"yzw", ODD, *"yz"], "enrichment": [1, 2, 3, 99, 4, 5, 6]}
    )
    results = results.assign(enrichment_error=1, pvalue=[0.04, 1, 1, 1e-5, 1, 1, np.nan])
    assert [text.get_text() for text in drawn(mb.pl.heritability(results)).texts].count("*") == 1
    assert mb.pl.heritability_sets(results).texts[0].get_text() == "p = 0.1"
    with pytest.raises(ValueError, match="one trait"):
        mb.pl.heritability(pd.concat([results, results]))
