"""Preranked GSEA against decoupler, and its p-values with and without a planted set."""

import numpy as np
import pandas as pd
import pytest

from mubench.metrics._enrichment import enrichment_scores, gsea


def ranking(n_sets, seed=0):
    rng = np.random.default_rng(seed)
    scores = pd.Series(rng.normal(size=1000), [f"g{n}" for n in range(1000)])
    return scores, {f"s{n}": rng.choice(scores.index, rng.integers(10, 40), replace=False) for n in range(n_sets)}, rng


def test_the_running_sum_by_hand():
    # Hits rise by 3/4 and 1/4, and each of three misses falls by 1/3.
    found = enrichment_scores(np.array([3.0, 2, 1, 1, 3]), np.array([[0, 2], [2, 4]]))
    assert found == pytest.approx([3 / 4, -3 / 4])


def test_scores_agree_with_decoupler():
    decoupler = pytest.importorskip("decoupler")
    scores, sets, rng = ranking(20)
    links = pd.DataFrame([(name, gene) for name, genes in sets.items() for gene in genes], columns=["source", "target"])
    theirs = decoupler.mt.gsea(scores.to_frame("one").T, links, times=3000)[0].iloc[0]
    ours = gsea(scores, sets, (10, 500), 3000, rng).set_index("gene_set")["nes"]
    np.testing.assert_allclose(ours[theirs.index], theirs, rtol=0.04)


@pytest.mark.parametrize("n_sets", [50, 400])
def test_one_enriched_set_is_found_among_many(n_sets):
    scores, sets, rng = ranking(n_sets)
    scores[sets["s0"]] += 3
    table = gsea(scores, sets, (10, 500), 1000, rng)
    assert table["gene_set"].iloc[0] == "s0"
    assert table["fdr"].iloc[0] < 0.02


@pytest.mark.parametrize("signed", [True, False])
def test_random_sets_have_uniform_p_values(signed):
    scores, sets, rng = ranking(1000)
    table = gsea(scores if signed else scores.abs(), sets, (10, 500), 1000, rng)
    assert [(table["p_value"] <= cut).mean() for cut in (0.05, 0.5)] == pytest.approx([0.05, 0.5], rel=0.35)
    assert (table["fdr"] < 0.05).sum() <= 1
