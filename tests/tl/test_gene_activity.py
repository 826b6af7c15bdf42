import gzip
import os
import re
import struct
import zlib

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

import mubench as mb
from mubench._access.linking import read_linking_data
from mubench._access.modality import read_assay
from mubench._genome.text import file_parts, line_blocks

GENES = pd.DataFrame(
    {"symbol": ["P", "M"], "chrom": ["1", "MT"], "start": 5001, "end": 6000, "strand": ["+", "-"]},
)
LINES = [
    "chr1\t3500\t3600\tAAAACCCC-1\t7",
    "chr1\t5500\t5600\tAAAACCCC-1\t1",
    "chr1\t5500\t5600\tTTTTTTTT-1\t1",
    "chr1\t7000\t7100\tGGGGTTTT-1\t1",
    "chrM\t7000\t7100\tGGGGTTTT-1\t3",
    "KI270728.1\t5500\t5600\tGGGGTTTT-1\t1",
]
TEXT = "\n".join(LINES) + "\n"
COUNTS = [[2, 0], [0, 1]]


def cells(names=("AAAACCCC-1", "GGGGTTTT-1"), n_peaks=1, **obs):
    rna = ad.AnnData(np.ones((2, 2)), var=pd.DataFrame(index=GENES["symbol"].tolist()))
    values = csr_matrix(np.ones((len(names), n_peaks)))
    peaks = [f"chr1:{start}-{start + 100}" for start in 5000 + 1000 * np.arange(n_peaks)]
    atac = ad.AnnData(values, pd.DataFrame(obs, index=list(names)), pd.DataFrame(index=peaks))
    mdata = md.MuData({"rna": rna, "atac": atac})
    mb.pp.annotate_genes(mdata, GENES)
    return mdata


def bgzf(*texts):
    blocks = []
    for text in map(str.encode, texts):
        body = zlib.compress(text, wbits=-15)
        head = bytes.fromhex("1f8b08040000000000ff060042430200") + struct.pack("<H", len(body) + 25)
        blocks.append(head + body + struct.pack("<II", zlib.crc32(text), len(text)))
    return b"".join(blocks)


@pytest.fixture
def file(tmp_path):
    def write(content=TEXT, name="fragments.txt"):
        (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def counts(mdata, fragments, **options):
    mb.tl.gene_activity(mdata, fragments=fragments, **options)
    return mb.get.activity(mdata).X.toarray().tolist()


FORMS = {
    "plain": TEXT,
    "gzip": gzip.compress(TEXT.encode()),
    "bgzf": bgzf(TEXT[:50], TEXT[50:], ""),
    "unsorted": "\n".join(LINES[::-1]),
    "comments": "# id=run\n#\n" + TEXT.replace("chrM", "# next\nchrM"),
    "headings": "chrom\tstart\tend\tbarcode\tcount\n" + TEXT,
    "four columns, crlf": "".join(line[:-2] + "\r\n" for line in LINES),
    "six columns": TEXT.replace("\n", "\t+\n"),
    "bom, empty rows": ("\n" + TEXT.replace("\n", "\n\n") + "\t\t\t\t\n").encode("utf-8-sig"),
    "commas": TEXT.replace("\t", ", "),
    "quotes": re.sub(r"[^\t\n]+", r'"\g<0>"', TEXT),
    "ensembl": TEXT.replace("chrM", "MT").replace("chr", ""),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_file_gives_the_same_counts(file, form):
    assert counts(cells(), file(FORMS[form])) == COUNTS


def test_lines_may_cross_blocks(file, monkeypatch):
    mdata = cells()
    monkeypatch.setattr("mubench._genome.text.LONGEST_LINE", 45)
    monkeypatch.setattr("mubench._genome.text._PIECES_PER_BLOCK", 1)
    assert counts(mdata, file("# header\n" * 20 + TEXT * 9)) == [[18, 0], [0, 9]]


@pytest.mark.parametrize("ending", ["\n", ""])
@pytest.mark.parametrize("block", [1, 7, len(LINES[0]) + 1, 100])
@pytest.mark.parametrize("part", [20, 90, 300])
def test_the_parts_of_a_file_hold_each_line_once(file, monkeypatch, part, block, ending):
    monkeypatch.setattr("mubench._genome.text._PART", part)
    monkeypatch.setattr("mubench._genome.text.LONGEST_LINE", 45)
    monkeypatch.setattr("mubench._genome.text._PIECES_PER_BLOCK", 1)
    text = (TEXT * 3).rstrip() + ending
    path = file(bgzf(*(text[start : start + block] for start in range(0, len(text), block)), ""))
    assert len(parts := file_parts(path)) > 1
    blocks = [lines.decode() for part in parts for lines in line_blocks(path, part) if lines]
    assert "".join(blocks) == text
    assert all(lines.endswith("\n") for lines in blocks[:-1])
    assert file_parts(file(gzip.compress(text.encode(), 0))) == [None]


def test_workers_give_the_same_results_although_one_is_killed(paired, file, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("mubench._genome.text._PART", 20_000)
    mdata = paired[:40].copy()
    mdata["atac"].obs["run"] = ["a", "b"] * 20
    mb.datasets.write_fragments(mdata, tmp_path / "whole.tsv")
    text = "chrom\tstart\tend\tbarcode\tcount\n" + (tmp_path / "whole.tsv").read_text()
    blocks = [text[start : start + 30_000] for start in range(0, len(text), 30_000)]
    files = {"a": file(bgzf(*blocks, ""), "a.tsv.gz"), "b": file(gzip.compress(text.encode(), 1), "b.tsv.gz")}
    assert len(file_parts(files["a"])) > 5

    def results():
        for method in ("signac", "archr"):
            mb.tl.gene_activity(mdata, method, fragments=files)
            yield mb.get.activity(mdata).to_df()
        yield mb.pp.atac_qc(mdata, files, copy=True)["atac"].obs
        yield mb.pp.merge_peaks(mdata["atac"], files, sample_key="run").to_df()

    class Killer(distributed.WorkerPlugin):
        n_started = 0

        def transition(self, key, start, finish, **_):
            self.n_started += finish == "executing"
            if self.n_started == 3:
                try:
                    (tmp_path / "killed").touch(exist_ok=False)
                except FileExistsError:
                    return
                os.kill(os.getpid(), 9)

    here = list(results())
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        client.register_plugin(Killer())
        for mine, theirs in zip(here, results(), strict=True):
            pd.testing.assert_frame_equal(mine, theirs, check_exact=True)
        assert (tmp_path / "killed").exists()
        with pytest.raises(ValueError, match=r"Only 0 of 2 cells have fragments in .*a\.tsv\.gz"):
            counts(cells(), files["a"])


FAULTS = {
    "cut gzip": (gzip.compress(TEXT.encode() * 50)[:-20], "truncated"),
    "bgzf cut between blocks": (bgzf(TEXT), "truncated"),
    "cut text": (TEXT[:-20], "truncated"),
    "cut barcode": ("".join(line[:-2] + "\n" for line in LINES)[:-4], "truncated"),
    "empty": ("# only a header\n", "no fragments"),
    "bedpe": ("chr1\t100\t150\tchr1\t300\t350\tAAAACCCC-1\t60\t+\t-\n", "BEDPE"),
    "three columns": ("chr1\t100\t200\n", "no fragment file"),
    "backwards": (TEXT.replace("3500\t3600", "3600\t3500"), "chr1:3600-3500"),
    "other barcodes": (TEXT.replace("-1", "-2"), "'AAAACCCC-1'.*'AAAACCCC-2'"),
    "other chromosomes": (TEXT.replace("chr", "GRCh38_chr"), "'GRCh38_chr1'.*chromosomes="),
    "long line": (TEXT + "x" * 1_000_001 + "\n" + TEXT, "over 1 MB"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_name_the_file_and_leave_nothing(file, fault):
    mdata, (content, message) = cells(), FAULTS[fault]
    with pytest.raises(ValueError, match=rf"fragments\.txt.*{message}"):
        counts(mdata, file(content))
    assert not mdata["atac"].obsm
    assert "gene_activity" not in mdata.uns


def test_another_runs_file_is_refused_although_it_has_the_barcodes(file):
    with pytest.raises(ValueError, match="another sample"):
        counts(cells(n_peaks=200), file(TEXT + f"{LINES[2]}\n" * 1000))


def test_cells_that_the_file_lacks_are_reported(file):
    with pytest.warns(UserWarning, match="1 of 2 cells.*'CCCCCCCC-1'"):
        assert counts(cells(["AAAACCCC-1", "CCCCCCCC-1"]), file()) == [[2, 0], [0, 0]]


@pytest.mark.parametrize(
    ("names", "obs", "options"),
    [
        (["s1_AAAACCCC-1", "s1_b_AAAACCCC-1", "s1_GGGGTTTT-1"], {}, {}),
        (["s1#AAAACCCC-1", "s1_b#AAAACCCC-1", "s1#GGGGTTTT-1"], {}, {}),
        (["AAAACCCC-1-s1", "AAAACCCC-1-s1_b", "GGGGTTTT-1-s1"], {}, {}),
        (["AAAACCCC-1", "AAAACCCC-2", "GGGGTTTT-1"], {"run": ["s1", "s1_b", "s1"]}, {}),
        (
            ["x", "y", "z"],
            {"run": ["s1", "s1_b", "s1"], "other": ["s1_b", "s1", "s1"], "bc": ["AAAACCCC-1"] * 2 + ["GGGGTTTT-1"]},
            {"sample_key": "run", "barcode_key": "bc"},
        ),
    ],
)
def test_each_sample_is_counted_from_its_own_file(file, names, obs, options):
    files = {"s1": file(), "s1_b": file(TEXT * 3, "second.txt")}
    assert counts(cells(names, **obs), files, **options) == [[2, 0], [6, 0], [0, 1]]


def test_unclear_samples_are_refused(file):
    files = {"a": file(), "b": file()}
    with pytest.raises(ValueError, match="sample_key="):
        counts(cells(), files)
    with pytest.raises(ValueError, match="could say which sample"):
        counts(cells(one=["a", "b"], two=["b", "a"]), files)
    with pytest.raises(ValueError, match="'c' have no fragment file"):
        counts(cells(run=["a", "c"]), files, sample_key="run")
    with pytest.raises(ValueError, match="Barcodes repeat"):
        counts(cells(bc=["AAAACCCC-1"] * 2), file(), barcode_key="bc")


def test_fragments_follow_their_cells_and_show_no_names(file):
    mdata = cells()
    data = read_linking_data(mdata, "rna", read_assay(mdata, "atac"), fragments=file())
    swapped = data.take_cells(np.array([1, 0]))
    assert mb.methods.activity.Signac()(swapped, None).values.toarray().tolist() == COUNTS[::-1]
    assert mb.methods.activity.Signac()(swapped.take_cells(np.array([0])), None).values.toarray().tolist() == [[0, 1]]
    assert swapped.fragments.digest() != data.fragments.digest()
    public = repr([swapped, *(getattr(swapped.fragments, name) for name in dir(swapped.fragments) if name[0] != "_")])
    assert "AAAACCCC" not in public
    assert "fragments.txt" not in public


def test_unused_fragments_are_reported(file):
    with pytest.warns(UserWarning, match="fragments were not used"):
        mb.tl.gene_activity(cells(), "maestro", fragments=file())


@pytest.mark.parametrize("suffix", ["h5mu", "zarr"])
def test_activity_survives_saving_and_slicing(file, tmp_path, suffix):
    mdata = mb.tl.gene_activity(cells(), fragments=file(), copy=True)
    getattr(mdata, f"write_{suffix}")(tmp_path / f"saved.{suffix}")
    back = getattr(md, f"read_{suffix}")(tmp_path / f"saved.{suffix}")
    sliced = md.MuData({"rna": back["rna"][:, ["M"]].copy(), "atac": back["atac"][["GGGGTTTT-1"]].copy()})
    assert mb.get.activity(sliced).to_df().to_dict("index") == {"GGGGTTTT-1": {"P": 0, "M": 1}}


def test_real_fragments_give_a_direct_overlap_count(data_dir):
    mdata = md.read_h5mu(data_dir / "fragments" / "muon_pbmc_1000.h5mu")
    genes, path = data_dir / "genes" / "genes_hg38.tsv.gz", data_dir / "fragments" / "muon_pbmc_fragments.tsv.gz"
    mb.pp.annotate_genes(mdata, genes)
    mb.tl.gene_activity(mdata, fragments=path)
    activity = mb.get.activity(mdata)
    lines = pd.read_csv(path, sep="\t", names=["chrom", "start", "end", "cell", "reads"], dtype={"chrom": "category"})
    table = pd.read_csv(genes, sep="\t").query("symbol in @mdata.var_names and symbol in @activity.var_names")
    assert len(table) > 30
    assert set(table["strand"]) == {"+", "-"}
    for gene in table.itertuples():
        low, high = (gene.start - 2001, gene.end) if gene.strand == "+" else (gene.start - 1, gene.end + 2000)
        hit = lines["cell"][(lines["chrom"] == gene.chrom) & (lines["start"] < high) & (lines["end"] > low)]
        expected = hit.value_counts().reindex(activity.obs_names, fill_value=0)
        assert (activity[:, gene.symbol].X.toarray().ravel() == expected).all()


def test_a_real_header_is_skipped(data_dir):
    path = data_dir / "fragments" / "signac_fragments_header.tsv.gz"
    lines = pd.read_csv(path, sep="\t", comment="#", header=None)
    mdata = cells(lines[3].unique())
    data = read_linking_data(mdata, "rna", read_assay(mdata, "atac"), fragments=path)
    assert sum(len(batch.cell) for batch in data.fragments.batches()) == len(lines)
