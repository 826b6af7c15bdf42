"""Feed damaged annotations, fragment files and peak names to the parsers. Each must give a result or a clear error.

python benchmarks/fuzz_parsers.py [--cases 5000] [--seed 0]
"""

import argparse
import collections
import gzip
import logging
import random
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from mubench._genome.annotation import read_annotation
from mubench._genome.chromosomes import Chromosomes
from mubench._genome.fragments import Fragments, Sample
from mubench._genome.gene_names import match_genes, name_genes
from mubench._genome.peaks import parse_peaks
from mubench._genome.transcripts import transcripts_of

ANNOTATIONS = [
    b'#!x\n1\t.\tgene\t11\t90\t.\t+\t.\tgene_id "G1"; gene_name "A";\n'
    b'1\t.\texon\t11\t40\t.\t+\t.\tgene_id "G1"; transcript_id "T1";\n'
    b'2\t.\texon\t5\t9\t.\t-\t.\tgene_id "G2.1"; transcript_id "T2"; gene_type "lncRNA";\n',
    b"##gff-version 3\n1\t.\tgene\t11\t90\t.\t+\t.\tID=gene:G1;Name=A%20\n"
    b"1\t.\tmRNA\t11\t90\t.\t+\t.\tID=T1;Parent=gene:G1\n1\t.\texon\t11\t40\t.\t+\t.\tParent=T1,T2\n##FASTA\n>1\nAC\n",
    b"symbol,gene_id,chrom,start,end,strand\nA,G1,chr1,11,90,1\nB,G2,chrX,5,9,-1\n",
    b"name2\tchrom\tstrand\ttxStart\ttxEnd\texonStarts\texonEnds\nA\tchr1\t+\t10\t90\t10,50,\t40,90,\n",
    b"chr1\t10\t90\tA\t0\t+\t10\t90\t0\t2\t30,40,\t0,40,\nchr2\t4\t9\tB\t0\t-\t4\t9\t0\t1\t5\t0\n",
]
FRAGMENTS = b"# run\nchr1\t10\t90\tAAAC-1\t1\nchr1\t20\t70\tGGGT-1\t2\nchrM\t5\t9\tAAAC-1\t1\n"
PEAKS = [b"chr1:100-600", b"chr4_GL456216_random_100_600", b"scaffold-12-100-600"]
TOKENS = [*(bytes([byte]) for byte in b'\t\n\r ,;="#-.:_%0\0\xff'), b"9" * 20, b"1e+05", b"NA", "\u0663\u00e9".encode()]


def damage(content, rng):
    for _ in range(rng.choice([1, 1, 2, 5])):
        start = rng.randrange(len(content) + 1)
        end = rng.choice([start, start + 1, start + rng.randrange(40), len(content)])
        content = content[:start] + rng.choice([b"", rng.choice(TOKENS), content[start:end] * 2]) + content[end:]
    return content


def annotation(path):
    found = read_annotation(path)
    names = pd.Index(["A", "A-1", "G2"])
    genes, exons = name_genes(found, names, match_genes(found.genes, pd.DataFrame(index=names)))
    spans = transcripts_of(genes, exons).spans
    return genes.index.is_unique and (genes["start"] >= 0).all() and (spans.end > spans.start).all()


def fragments(path):
    sample = Sample(path, np.arange(2), [np.array(["AAAC-1", "GGGT-1"], dtype=object)], np.ones(2))
    batches = list(Fragments([sample], Chromosomes.of(["1"])).batches())
    return all((spans.end > spans.start).all() and set(cell) <= {0, 1} for cell, spans in batches)


def peaks(path):
    table = parse_peaks(pd.Index([path.read_bytes().decode(errors="replace")]))
    return (table["end"] > table["start"]).all()


def outcome(parse, path):
    """A clear error is a ValueError that one of our own `raise` statements made."""
    try:
        return "result" if parse(path) else "FAULT: an invalid result"
    except Exception as error:  # noqa: BLE001
        last = traceback.extract_tb(error.__traceback__)[-1]
        is_ours = type(error) is ValueError and "_genome" in last.filename and last.line.startswith("raise")
        return "clear error" if is_ours else f"FAULT: {error!r:.150} in {Path(last.filename).name}:{last.lineno}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable()
    rng, outcomes = random.Random(arguments.seed), collections.Counter()
    targets = [
        *((annotation, text) for text in ANNOTATIONS),
        (fragments, FRAGMENTS),
        *((peaks, name) for name in PEAKS),
    ]
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(arguments.cases):
            parse, clean = rng.choice(targets)
            content = damage(gzip.compress(clean, mtime=0) if rng.random() < 0.1 else clean, rng)
            (path := Path(folder) / "input").write_bytes(content)
            result = outcome(parse, path)
            if result.startswith("FAULT") and result not in outcomes:
                print(result, content, sep="\n  ")
            outcomes[result] += 1
    print({result: count for result, count in outcomes.items() if not result.startswith("FAULT")})
    sys.exit(any(result.startswith("FAULT") for result in outcomes))
