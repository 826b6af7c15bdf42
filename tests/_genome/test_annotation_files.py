import gzip
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from mubench._genome.annotation import read_annotation

GENES = [
    ["Aa", "G1", "chr1", 100, 900, "+", "protein_coding"],
    ["B b", "G2", "chr2", 5000, 7000, "-", "lncRNA"],
]
EXONS = [[0, 100, 200], [0, 150, 400], [0, 700, 900], [1, 5000, 7000]]
GTF = """\
##description: two genes
chr1\t.\tgene\t101\t900\t.\t+\t.\tgene_id "G1"; gene_type "protein_coding"; gene_name "Aa";
chr1\t.\texon\t101\t200\t.\t+\t.\tgene_id "G1"; transcript_id "T1"; gene_type "protein_coding"; gene_name "Aa";
chr1\t.\texon\t151\t400\t.\t+\t.\ttranscript_id "T2"; havana_gene_id "H"; gene_id "G1"; gene_name "Aa";
chr1\t.\texon\t701\t900\t.\t+\t.\tgene_id "G1"; transcript_id "T1"; gene_name "Aa";
chr2\t.\tgene\t5001\t7000\t.\t-\t.\tgene_id "G2"; gene_biotype "lncRNA"; gene_name "B b"
chr2\t.\texon\t5001\t7000\t.\t-\t.\tgene_id G2; transcript_id T3; gene_biotype "lncRNA"; gene_name "B b";
"""
ENSEMBL_GFF3 = """\
##gff-version 3
chr1\t.\tchromosome\t1\t9000\t.\t.\t.\tID=chromosome:1;Name=1
chr1\t.\tbiological_region\t5\t9\t.\t+\t.\tlogic_name=cpg
###
chr1\t.\tgene\t101\t900\t.\t+\t.\tID=gene:G1;Name=Aa;biotype=protein_coding;gene_id=G1
chr1\t.\tmRNA\t101\t900\t.\t+\t.\tID=transcript:T1;Parent=gene:G1;Name=Aa-201;biotype=retained_intron
chr1\t.\texon\t101\t200\t.\t+\t.\tParent=transcript:T1;Name=E1
chr1\t.\texon\t151\t400\t.\t+\t.\tParent=transcript:T2;Name=E2
chr1\t.\tmRNA\t151\t400\t.\t+\t.\tID=transcript:T2;Parent=gene:G1
chr1\t.\texon\t701\t900\t.\t+\t.\tParent=transcript:T1
chr2\t.\tlnc_RNA\t5001\t7000\t.\t-\t.\tID=transcript:T3;Parent=gene:G2;Name=B-201
chr2\t.\texon\t5001\t7000\t.\t-\t.\tParent=transcript:T3
chr2\t.\tncRNA_gene\t5001\t7000\t.\t-\t.\tID=gene:G2;Name=B%20b;biotype=lncRNA
##FASTA
>chr1
ACGT
"""
CSV = """\
symbol,gene_id,chrom,start,end,strand,biotype
Aa,G1,chr1,101,900,+,protein_coding
B b,G2,chr2,5001,7000,-,lncRNA
"""
BIOMART = """\
Gene stable ID\tGene name\tChromosome/scaffold name\tGene start (bp)\tGene end (bp)\tStrand\tGene type
G1\tAa\tchr1\t101\t400\t1\tprotein_coding
G1\tAa\tchr1\t151\t900\t1\tprotein_coding
G2\tB b\tchr2\t5001\t7000\t-1\tlncRNA
"""
RESAVED = {
    "plain": str.encode,
    "gzip": lambda text: gzip.compress(text.encode()),
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "empty rows": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "no last line break": lambda text: text.rstrip().encode(),
}


@pytest.fixture
def read(tmp_path):
    def from_bytes(content, name="genes.txt", **options):
        (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_annotation(path, **options)

    return from_bytes


def exons_of(annotation):
    return sorted(annotation.exons[["gene", "start", "end"]].to_numpy().tolist())


@pytest.mark.parametrize("resave", RESAVED)
@pytest.mark.parametrize("text", [GTF, ENSEMBL_GFF3, CSV, BIOMART], ids=["gtf", "gff3", "csv", "biomart"])
def test_every_form_gives_the_same_genes(read, text, resave):
    annotation = read(RESAVED[resave](text))
    assert annotation.genes.to_numpy().tolist() == GENES
    if "exon" in text:
        assert exons_of(annotation) == EXONS
        assert sorted(annotation.exons.groupby("transcript").size()) == [1, 1, 2]


@pytest.mark.parametrize(
    "text",
    [
        CSV.replace(",", ";"),
        CSV.replace(",", " | ").replace(" | ", "|"),
        CSV.replace(",", ", "),
        "My genes,,\n\n" + CSV + ",,,,,,\n",
        "#" + CSV.upper().split("\n")[0] + CSV[CSV.index("\n") :],
        re.sub(r"[^,\n]+", r'"\g<0>"', CSV),
        re.sub(r"(?m)^.*\tgene\t.*\n", "", GTF),
        GTF + "\t" * 8 + "\n",
    ],
)
def test_separators_titles_quotes_and_missing_gene_rows(read, text):
    assert read(text).genes.to_numpy().tolist() == GENES


def test_a_gene_may_cross_blocks_and_lines_may_be_in_any_order(read, monkeypatch):
    monkeypatch.setattr("mubench._genome.text.LONGEST_LINE", 150)
    monkeypatch.setattr("mubench._genome.text._PIECES_PER_BLOCK", 1)
    lines = GTF.splitlines(keepends=True)[1:]
    for seed in range(5):
        annotation = read("".join(np.random.default_rng(seed).permutation(lines)))
        assert sorted(annotation.genes.to_numpy().tolist()) == GENES
        assert annotation.exons["transcript"].nunique() == 3


def test_genes_without_names_keep_their_ids(read):
    genes = read(re.sub(r' gene_name "[^"]*";?', "", GTF)).genes
    assert genes[["symbol", "gene_id"]].to_numpy().tolist() == [["", "G1"], ["", "G2"]]


def test_an_exon_with_two_parents_is_in_both_transcripts(read):
    exons = read(ENSEMBL_GFF3.replace("Parent=transcript:T1\n", "Parent=transcript:T1,transcript:T2\n")).exons
    assert sorted(exons.groupby("transcript")["start"].agg(sorted)) == [[100, 700], [150, 700], [5000]]


def test_bed_and_ucsc_tables_count_from_zero(read):
    bed = read("track name=x\nchr1\t100\t900\tAa\t0\t+\t100\t900\t0\t2\t100,200,\t0,600,\n")
    ucsc = read(
        "#bin\tname\tchrom\tstrand\ttxStart\ttxEnd\texonStarts\texonEnds\tname2\n0\tNM_1\tchr1\t+\t100\t900\t100,700,\t200,900,\tAa\n"
    )
    for annotation in (bed, ucsc):
        assert annotation.genes.to_numpy().tolist() == [["Aa", "", "chr1", 100, 900, "+", ""]]
        assert exons_of(annotation) == [[0, 100, 200], [0, 700, 900]]
    assert read(CSV, zero_based=True).genes["start"].tolist() == [101, 5001]


def test_without_ids_only_nearby_records_are_one_gene():
    table = pd.DataFrame({"chrom": 1, "start": [1, 501, 9_000_001], "end": [100, 900, 9_000_100], "strand": -1})
    genes = read_annotation(table.set_axis(["Y_RNA"] * 3)).genes
    assert genes[["start", "end", "strand"]].to_numpy().tolist() == [[0, 900, "-"], [9_000_000, 9_000_100, "-"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace("strand", "other"), "no strand"),
        (re.sub(r"\t[+-]\t", "\t.\t", GTF), "no strand"),
        ("chr1\t100\t900\tAa\n", "no strand"),
        (CSV.replace("+", "up"), "'up'"),
        (CSV.replace("5001", "5.0E+03"), r"5\.0E\+03"),
        (CSV.replace("5001", "5.001"), r"5\.001"),
        (CSV.replace("101", "0"), "zero_based=True"),
        (CSV.replace("5001,7000", "7000,5001"), "end before they start"),
        (GTF[:-4], "truncated"),
        (gzip.compress(GTF.encode())[:-30], "truncated"),
        ("", "no GTF"),
        (CSV.encode("utf-16"), "UTF-8"),
    ],
)
def test_faults_name_the_file_and_the_cause(read, content, message):
    with pytest.raises(ValueError, match=rf"(?s)(?=.*genes\.txt).*{message}"):
        read(content)


def test_an_endless_line_is_refused_without_reading_on(read):
    content = gzip.compress(GTF.encode()) + gzip.compress(b"x" * 10**7) * 100
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="over 1 MB"):
            read(content)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["ensembl.gtf", "gencode.gff3", "gencode_human.gtf.gz"])
def test_real_excerpts_agree_with_a_plain_reader(data_dir, name):
    path = data_dir / "genes" / name
    genes, exons = [], []
    for row in pd.read_csv(path, sep="\t", comment="#", header=None, dtype={0: str}).to_numpy():
        pairs = (item.strip().replace("=", " ").split(" ", 1) for item in row[8].split(";") if item.strip())
        about = {key: value.strip('"') for key, value in pairs}
        if row[2] == "gene":
            biotype = about.get("gene_type", about.get("gene_biotype"))
            genes.append([about["gene_name"], about["gene_id"], row[0], row[3] - 1, row[4], row[6], biotype])
        if row[2] == "exon":
            exons.append((about["gene_id"], about["transcript_id"], row[3] - 1, row[4]))
    ours = read_annotation(path)
    assert ours.genes.to_numpy().tolist() == genes

    def transcripts(table):
        groups = table.groupby(["gene", "transcript"])
        return sorted((gene, part[["start", "end"]].to_numpy().tolist()) for (gene, _), part in groups)

    named = ours.exons.assign(gene=ours.genes["gene_id"].to_numpy()[ours.exons["gene"]])
    assert transcripts(named) == transcripts(pd.DataFrame(exons, columns=["gene", "transcript", "start", "end"]))
