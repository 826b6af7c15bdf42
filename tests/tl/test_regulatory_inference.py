import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cosine

import mubench as mb
from mubench._access.store import record

GENES, PEAKS = [f"g{i}" for i in range(300)], [f"p{i}" for i in range(300)]


def model(seed):
    """Peak i is a candidate for gene i. The first 20 go with their genes, the next 20 against, the rest neither."""
    genes, peaks = np.random.default_rng(seed).normal(size=(2, 300, 24))
    peaks[:20] += 3 * genes[:20]
    peaks[20:40] -= 3 * genes[20:40]
    edges = pd.DataFrame({"peak": PEAKS, "gene": GENES, "weight": 1.0})
    return record(
        {}, details={"genes": pd.DataFrame(genes, GENES), "peaks": pd.DataFrame(peaks, PEAKS), "edges": edges}
    )


@pytest.fixture
def mdata():
    sides = {"rna": GENES, "atac": PEAKS}
    mdata = md.MuData({side: ad.AnnData(np.ones((2, 300)), var=pd.DataFrame(index=v)) for side, v in sides.items()})
    mdata.uns.update({"X_joint": model(0), "X_again": model(1)})
    return mdata


def infer(mdata, *keys, **options):
    mb.tl.regulatory_inference(mdata, *keys, **options)
    return mdata.uns["regulatory_inference"]["links"]


@pytest.mark.parametrize(("alternative", "planted"), [("two-sided", (0, 40)), ("greater", (0, 20)), ("less", (20, 40))])
def test_planted_links_are_found_and_the_rest_is_calibrated(mdata, alternative, planted):
    links = infer(mdata, alternative=alternative)
    found = set(np.flatnonzero(links["fdr"] < 0.05))
    assert found >= set(range(*planted))
    assert len(found - set(range(*planted))) <= 4
    assert links["pvalue"][40:].mean() == pytest.approx(0.5, abs=0.06)
    assert links["pvalue"].min() > 0


def test_scores_of_several_runs_are_averaged(mdata):
    links = infer(mdata, ["X_joint", "X_again"], candidates=pd.DataFrame({"peak": ["p7", "p1"], "gene": ["g2", "g1"]}))
    runs = [mdata.uns[key]["details"] for key in ("X_joint", "X_again")]
    expected = np.mean([1 - cosine(run["peaks"].loc["p7"], run["genes"].loc["g2"]) for run in runs])
    assert links["score"][0] == pytest.approx(expected)


def test_removed_features_are_left_out(mdata):
    sliced = md.MuData({"rna": mdata["rna"][:, ::-2].copy(), "atac": mdata["atac"]})
    sliced.uns = mdata.uns
    whole = infer(mdata)
    np.testing.assert_allclose(infer(sliced)["score"], whole["score"][1::2])


def test_bad_input_is_refused(mdata):
    mdata.uns["X_cca"] = record({}, details={})
    for options, message in [
        ({"use_rep": "X_cca"}, "no feature embeddings"),
        ({"use_rep": "X_none"}, "no result"),
        ({"use_rep": []}, "names no embedding"),
        ({"alternative": "up"}, "alternative"),
        ({"candidates": pd.DataFrame({"peak": ["p1"]})}, "columns 'peak' and 'gene'"),
        ({"candidates": pd.DataFrame({"peak": ["p1"], "gene": ["CD4"]})}, "'CD4'"),
    ]:
        with pytest.raises(ValueError, match=message):
            mb.tl.regulatory_inference(mdata, **options)
    assert "regulatory_inference" not in mdata.uns
