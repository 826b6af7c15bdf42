import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mubench._genome.chromosomes import Chromosomes, reconcile
from mubench._genome.counting import OverlapCounter, tally, tally_by_rows
from mubench._genome.fragments import FragmentBatch
from mubench._genome.intervals import Intervals, merged, overlaps, pairs_within
from mubench._genome.peaks import parse_peaks, peak_table


def draw(rng, n):
    start = rng.integers(0, 200, n)
    return Intervals(start, start + rng.geometric(rng.choice([0.02, 0.5]), n))


def bases(intervals):
    return [set(range(start, end)) for start, end in zip(*intervals, strict=True)]


@pytest.mark.parametrize("seed", range(20))
def test_interval_code_agrees_with_sets_of_bases(seed):
    rng = np.random.default_rng(seed)
    first, second = draw(rng, rng.integers(0, 25)), draw(rng, rng.integers(0, 25))
    apart = {
        (i, j): min(abs(x - y) for x in a for y in b)
        for i, a in enumerate(bases(first))
        for j, b in enumerate(bases(second))
    }
    assert sorted(zip(*overlaps(first, second), strict=True)) == [pair for pair, gap in apart.items() if not gap]
    assert sorted(zip(*pairs_within(first, second, 7), strict=True)) == [(*p, d) for p, d in apart.items() if d <= 7]

    joined, holder = merged(first)
    assert (joined.start[1:] >= joined.end[:-1]).all()
    for number, covered in enumerate(bases(joined)):
        assert covered == set().union(*bases(first.take(holder == number)))

    cell, column = rng.integers(0, 3, len(first.start), np.int32), rng.integers(0, 5, len(second.start))
    expected = np.zeros((3, 5))
    for (i, j), gap in apart.items():
        expected[cell[i], column[j]] += not gap
    assert (OverlapCounter(second, column, (3, 5))([FragmentBatch(cell, first)]).toarray() == expected).all()


def test_touching_intervals_are_not_merged():
    assert len(merged(Intervals(np.array([0, 10]), np.array([10, 20])))[0].start) == 2


@pytest.mark.parametrize("buffered", [1, 20, 1000])
def test_tally_adds_up_across_flushes(monkeypatch, buffered):
    monkeypatch.setattr("mubench._genome.counting._BUFFERED", buffered)
    monkeypatch.setattr("mubench._genome.counting._SPOOLED_BYTES", 500)
    hits = np.random.default_rng(0).choice([1, 2, 3, 5, 6], (31, 2, 9))
    expected = np.histogram2d(hits[:, 0].ravel(), hits[:, 1].ravel(), np.arange(9))[0]
    assert (tally(iter(hits), (8, 8)).toarray() == expected).all()
    blocks = [block.toarray() for block in tally_by_rows(iter(hits), (8, 8))]
    assert (np.vstack(blocks) == expected).all()
    assert max(block.sum() for block in blocks) <= buffered + expected.sum(axis=1).max()
    assert tally([], (8, 8)).nnz == next(tally_by_rows([], (8, 8))).nnz == 0


@pytest.mark.parametrize("contig", ["chr1", "1", "NC_000067.7", "chr4_GL456216_random", "scaffold-12", "GRCh38_chr1"])
@pytest.mark.parametrize("form", ["{}:100-600", "{}-100-600", "{}_100_600", "{}.100.600"])
def test_the_last_two_integers_are_start_and_end(contig, form):
    assert parse_peaks(pd.Index([form.format(contig)])).iloc[0].tolist() == [contig, 100, 600]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.from_regex(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,12}[A-Za-z0-9]", fullmatch=True),
    st.integers(0, 10**10),
    st.integers(1, 10**6),
    st.sampled_from([":-", "--", "__"]),
)
def test_any_written_peak_is_read_back(contig, start, width, marks):
    name = f"{contig}{marks[0]}{start}{marks[1]}{start + width}"
    assert parse_peaks(pd.Index([name])).loc[name].tolist() == [contig, start, start + width]


@pytest.mark.parametrize(
    "name", ["chr1:1.2e+08-120000500", "chr1-99500-1e+05", "peak_7", "chr1:600-100", "chr1:-5-600", ""]
)
def test_unreadable_peak_names_are_shown(name):
    with pytest.raises(ValueError, match="peak names") as error:
        parse_peaks(pd.Index(["chr1:1-2", name]))
    assert repr(name) in str(error.value)


def test_coordinates_may_be_in_var_only():
    var = pd.DataFrame({"seqnames": [1, 2], "chromStart": [5.0, 7.0], "chromEnd": ["9", "20"]}, index=["a", "b"])
    assert peak_table(var).to_numpy().tolist() == [["1", 5, 9], ["2", 7, 20]]


def test_a_common_scaffold_does_not_hide_unmatched_chromosomes():
    genes, peaks = (parse_peaks(pd.Index([f"{name}:1-9"] * 99 + ["KI270728.1:1-9"])) for name in ("NC_1.11", "chr1"))
    with pytest.raises(ValueError, match="'chr1'.*'NC_1.11'"):
        reconcile(genes, peaks, None)
    assert list(reconcile(genes, peaks, {"NC_1.11": "1"})[1]["chrom"]) == list(genes["chrom"])


def test_chromosomes_are_known_under_other_names():
    chromosomes = Chromosomes.of(["chr1", "chrM", "1", "X"], {"GRCh38_chrX": "chrX"})
    assert list(chromosomes.names) == ["chr1", "chrM", "X"]
    assert chromosomes.codes(["1", "MT", "Chr1", "GRCh38_chrX", "chr11"]).tolist() == [0, 1, 0, 2, -1]
