"""Each rule against a case worked out by hand. Coordinates here are 0-based and half-open."""

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

import mubench as mb
from mubench._access.linking import stored_linking
from mubench._access.modality import read_assay
from mubench._math.glasso import graphical_lasso
from mubench.methods.activity import ArchR, Cicero, Maestro
from mubench.methods.activity._coaccessibility import distance_penalty, smallest_penalty
from mubench.methods.graph import GLUE

# A and B overlap from 14,000 to 15,000. Their promoters are 8,000-10,000 and 20,000-22,000.
A, B = ["A", "chr1", 10_000, 15_000, "+", "protein_coding"], ["B", "chr1", 14_000, 20_000, "-", "protein_coding"]
LONG, LINC = ["LONG", "chr2", 0, 500_000, "+", "protein_coding"], ["LINC", "chr3", 5000, 6000, "+", "lncRNA"]
SPANS = [
    ("chr1", 7900, 8000),  # ends just before A's promoter
    ("chr1", 7901, 8001),  # one base in it
    ("chr1", 9950, 10_050),  # across A's start site
    ("chr1", 14_400, 14_600),  # in both bodies
    ("chr1", 12_500, 12_600),  # in A, and where B's promoter would be on the wrong strand
    ("chr1", 21_999, 22_099),  # one base in B's promoter
    ("chr1", 22_000, 22_100),  # starts just after it
    ("chr2", 100, 200),
    ("chr3", 5100, 5200),
]


def case(genes, spans, values=None, columns=("biotype",)):
    """By default one cell for each peak, with a count of 1 in it."""
    table = pd.DataFrame(genes, columns=["symbol", "chrom", "start", "end", "strand", *columns])
    rna = ad.AnnData(np.ones((1, table["symbol"].nunique())), var=pd.DataFrame(index=table["symbol"].unique()))
    var = pd.DataFrame(index=["{}:{}-{}".format(*span) for span in spans])
    atac = ad.AnnData(csr_matrix(np.eye(len(spans)) if values is None else values), var=var)
    mdata = md.MuData({"rna": rna, "atac": atac})
    mb.pp.annotate_genes(mdata, table, zero_based=True)
    return mdata


def scores(mdata, method, **options):
    mb.tl.gene_activity(mdata, method, **options)
    return mb.get.activity(mdata).to_df()


def edges(mdata, method):
    mb.tl.feature_graph(mdata, method)
    graph = mb.get.feature_graph(mdata)
    keys = zip(mdata["atac"].var_names.get_indexer(graph["peak"]), graph["gene"], strict=True)
    return dict(zip(keys, graph["weight"], strict=True))


@pytest.fixture(params=["peaks", "fragments"])
def source(request, tmp_path):
    path = tmp_path / "fragments.tsv"
    path.write_text("".join("{}\t{}\t{}\t{}\t9\n".format(*span, cell) for cell, span in enumerate(SPANS)))
    return path if request.param == "fragments" else None


def test_signac(source):
    assert scores(case([A, B, LONG, LINC], SPANS), "signac", fragments=source).to_dict("list") == {
        "A": [0, 1, 1, 1, 1, 0, 0, 0, 0],
        "B": [0, 0, 0, 1, 0, 1, 0, 0, 0],
    }


def test_liger(source):
    assert scores(case([A, B, LONG, LINC], SPANS), "liger", fragments=source).to_dict("list") == {
        "A": [0, 1, 2, 1, 1, 0, 0, 0, 0],
        "B": [0, 0, 0, 1, 0, 1, 0, 0, 0],
        "LONG": [0, 0, 0, 0, 0, 0, 0, 1, 0],
        "LINC": [0, 0, 0, 0, 0, 0, 0, 0, 1],
    }


def test_graphs():
    mdata = case([A, B, LONG, LINC], SPANS)
    coding = dict.fromkeys([(1, "A"), (2, "A"), (3, "A"), (4, "A"), (3, "B"), (5, "B"), (7, "LONG")], 1)
    assert edges(mdata, "scdart") == coding
    assert edges(mdata, "glue") == coding | {(8, "LINC"): 1}
    assert set(edges(mdata, GLUE(region="promoter"))) == {(1, "A"), (2, "A"), (5, "B")}
    assert set(edges(mdata, GLUE(region="body"))) == {(2, "A"), (3, "A"), (4, "A"), (3, "B"), (7, "LONG"), (8, "LINC")}

    mdata = case([A, B], [("chr1", start, start + 100) for start in (24_999, 264_999, 265_000, 1_010_000)])
    assert edges(mdata, GLUE(extend_range=3000)) == pytest.approx({(0, "B"): 4**-0.75})
    gaps = {(0, "A"): 10_000, (0, "B"): 3000, (1, "A"): 250_000, (1, "B"): 243_000, (2, "B"): 243_001}
    assert edges(mdata, "decay") == pytest.approx({edge: np.exp(-gap / 50_000) for edge, gap in gaps.items()})
    gaps = {(0, "A"): 14_999, (1, "A"): 254_999, (2, "A"): 255_000}
    gaps |= {(0, "B"): 5000, (1, "B"): 245_000, (2, "B"): 245_001, (3, "B"): 990_001}
    assert edges(mdata, "coupled_nmf") == pytest.approx({edge: np.exp(-gap / 200_000) for edge, gap in gaps.items()})


def test_a_graph_follows_sliced_features(tmp_path):
    mdata = case([A, B], SPANS)
    mb.tl.feature_graph(mdata)
    mdata.write_h5mu(tmp_path / "saved.h5mu")
    mdata = md.read_h5mu(tmp_path / "saved.h5mu")
    mdata.mod["rna"], mdata.mod["atac"] = mdata["rna"][:, ["B"]].copy(), mdata["atac"][:, [5, 2]].copy()
    assert mb.get.feature_graph(mdata).to_numpy().tolist() == [["chr1:21999-22099", "B", 1]]
    stored = stored_linking(mdata, "graph", "rna", read_assay(mdata, "atac"))
    assert (stored.weights.toarray().tolist(), list(stored.genes)) == ([[1], [0]], ["B"])
    mdata["atac"].var_names = ["chr1:21999-22099", "chr1:15000-15100"]
    assert stored_linking(mdata, "graph", "rna", read_assay(mdata, "atac")) is None


def test_maestro():
    transcripts = [[*A[:5], "10000,14500", "10500,15000"], [*B[:5], "14000,18500", "15000,20000"]]
    midpoints = np.array([9000, 10_200, 12_500, 14_200, 14_700, 21_000, 160_001])
    mdata = case(transcripts, [("chr1", at - 50, at + 50) for at in midpoints], columns=["exonStarts", "exonEnds"])
    a, b = (2 ** (-np.abs(midpoints - site) / 10_000) for site in (10_000, 19_999))
    a[-1] = 0  # beyond 15 half-lives
    np.testing.assert_allclose(scores(mdata, Maestro(model="simple")).T, [a, b], rtol=1e-6)
    # A's promoter; A's exon; A's intron, unclaimed; B's exon in A's intron; exons of both; B's promoter; far away.
    enhanced = [[a[0], 1, a[2], 0, 1, 0, 0], [0, 0, b[2], 1 / 2.5, 1 / 2.5, b[5], b[6]]]
    np.testing.assert_allclose(scores(mdata, "maestro").T, enhanced, rtol=1e-6)


@pytest.mark.parametrize(("values", "expected"), [([[3, 1]], 3 + 1 / 4), ([[1, 5]], 1 / 4 + 5)])
def test_maestro_keeps_the_transcript_with_the_most_signal(values, expected):
    transcripts = [["A", "chr1", start, 40_000, "+", str(start), "40000"] for start in (10_000, 30_000)]
    mdata = case(transcripts, [("chr1", 9950, 10_050), ("chr1", 29_950, 30_050)], values, ["exonStarts", "exonEnds"])
    assert scores(mdata, Maestro(model="simple"))["A"].item() == pytest.approx(expected)


def test_archr(tmp_path):
    # Regions: A 5,000-15,000 and B 14,000-25,000, which overlap; C 45,000-65,000.
    # Windows: A up to 16,000; B 13,000-44,500; C 25,500-165,000.
    genes = [A, B, ["C", "chr1", 50_000, 65_000, "+", ""], ["Y", "chrY", 1000, 2000, "+", ""]]
    mdata = case(genes, [("chr1", 14_100, 14_200), ("chr1", 30_100, 30_200)], [[6, 2]])
    spans = [(14_100, 14_200)] * 3 + [(30_100, 30_600), (12_600, 12_700), (164_900, 165_100)]
    path = tmp_path / "fragments.tsv"
    path.write_text("".join(f"chr1\t{start}\t{end}\t0\n" for start, end in spans) + "chrY\t1500\t1600\t0\n")
    boost = 1 + 4 / np.array([10_000, 11_000, 20_000]) / (1 / 10_000 - 1 / 20_000)

    def weight(*gaps):
        return sum(np.exp(-gap / 5000) + np.exp(-1) for gap in gaps)

    def check(method, raw, **options):
        result = scores(mdata, method, **options)
        assert list(result) == ["A", "B", "C"]
        np.testing.assert_allclose(result.iloc[0], 1e4 * boost * raw / (boost @ raw), atol=2e-3)

    capped = 4 * weight(0)
    raw = [capped + 2 * weight(0), capped + weight(5000, 5500), weight(14_500, 14_000, 99_500)]
    check("archr", raw, fragments=path)
    check("archr", [capped, capped + 2 * weight(5000), 2 * weight(14_500)])
    check(ArchR(blacklist=("1:14400-14410",)), [0, weight(5000), weight(14_500)])


def test_cicero():
    # Promoter peaks of A, of B and of both at once; a distal peak that follows A's; and one that follows nothing.
    genes = [A, B, ["C", "chr1", 30_000, 40_000, "+", ""], ["D", "chr1", 18_000, 30_100, "-", ""]]
    starts = (9900, 19_900, 29_950, 60_000, 90_000)
    x = np.array([[a, b, c, a, e] for a in (0, 1) for b in (0, 1) for c in (0, 1) for e in (0, 1)])
    mdata = case(genes, [("chr1", start, start + 200) for start in starts], 3 * x)
    raw = np.column_stack([x[:, 0] + x[:, 3], x[:, 1], x[:, 2], x[:, 2]])
    # The covariance of the two is 4/15, so their score is 1 - 15/4 x penalty x 0.947.
    np.testing.assert_allclose(scores(mdata, Cicero(group_size=1, penalty=0.2, normalise=False)), raw)
    np.testing.assert_allclose(scores(mdata, Cicero(group_size=1, penalty=0.22, normalise=False))["A"], x[:, 0])

    active = raw.any(axis=1)
    depth = np.log(x[active].sum(axis=1))
    fitted = np.polyval(np.polyfit(depth, np.log(raw[active].sum(axis=1)), 1), depth)
    spread = np.expm1(raw[active] / (fitted / fitted.mean())[:, None])
    result = scores(mdata, Cicero(group_size=1, penalty=0.2)).to_numpy()
    np.testing.assert_allclose(result[active], spread / spread.sum(axis=1, keepdims=True), rtol=1e-4)
    assert not result[~active].any()


def test_cicero_finds_by_grouping_what_single_cells_hide():
    rng = np.random.default_rng(0)
    kind, programme = rng.integers(0, 4, 800), np.r_[0, 0, 1, 2, 3, np.arange(200) % 4]
    x = rng.random((800, 205)) < np.where(kind[:, None] == programme, 0.25, 0.01)
    spans = [("chr1", start, start + 200) for start in (9900, 60_000, 90_000, 200_000, 400_000)]
    mdata = case([A], spans + [("chr2", 10**6 * n, 10**6 * n + 200) for n in range(200)], x)
    np.testing.assert_allclose(scores(mdata, Cicero(normalise=False))["A"], x[:, :2].sum(axis=1))
    np.testing.assert_allclose(scores(mdata, Cicero(group_size=1, normalise=False))["A"], x[:, 0])


@pytest.fixture
def window():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 3)) @ rng.normal(size=(3, 12)) + rng.normal(size=(60, 12))
    midpoints = np.sort(rng.integers(0, 500_000, 12))
    return np.cov(x.T), np.abs(midpoints[:, None] - midpoints)


def test_the_lasso_matches_scikit_learn_on_equal_penalties(window):
    from sklearn.covariance import graphical_lasso as theirs

    covariance, precision = theirs(window[0], 0.4, tol=1e-9, enet_tol=1e-11, max_iter=1000)
    estimate, linked = graphical_lasso(window[0], np.full((12, 12), 0.4))
    np.testing.assert_allclose(estimate, covariance, atol=1e-3)
    assert (linked == (precision != 0)).all()


def test_the_lasso_matches_admm_on_distance_penalties(window):
    covariance, penalty = window[0], 0.5 * distance_penalty(window[1] / 30)
    sparse = dual = np.zeros((12, 12))
    for _ in range(3000):
        values, vectors = np.linalg.eigh(sparse - dual - covariance)
        dense = vectors * (values + np.sqrt(values**2 + 4)) / 2 @ vectors.T
        sparse = np.sign(dense + dual) * np.maximum(np.abs(dense + dual) - penalty, 0)
        dual = dual + dense - sparse
    estimate, linked = graphical_lasso(covariance, penalty)
    np.testing.assert_allclose(estimate, np.linalg.inv(sparse), atol=1e-3)
    assert (linked == (sparse != 0)).all()


def test_the_chosen_penalty_is_where_far_links_become_rare(window):
    covariance, distances = window
    factor = smallest_penalty(covariance, distances)
    below, at = (graphical_lasso(covariance, f * distance_penalty(distances))[1] for f in (factor - 1e-3, factor))
    assert at[distances > 250_000].mean() <= 0.05 < below[distances > 250_000].mean()


def test_bad_settings_and_normalised_peaks_are_refused():
    with pytest.raises(ValueError, match="half_life"):
        Maestro(half_life=0)
    with pytest.raises(ValueError, match="layer="):
        scores(case([A], SPANS, np.random.default_rng(0).random((5, 9))), "signac")
    with pytest.raises(ValueError, match="links no gene"):
        scores(case([A], [("chr1", 900_000, 900_100)]), "signac")
