"""Time the annotation reader on the real GENCODE excerpts, repeated to full size, beside a reader in plain pandas.

python benchmarks/annotation.py [--lines 100000 3000000]
"""

import argparse
import tempfile
import time
from pathlib import Path

import pandas as pd
from harness import DATA, report, seconds
from xopen import xopen

from mubench._genome.annotation import read_annotation


def repeat(excerpt, path, n_lines):
    """Write copies of an excerpt, each with ids and names of its own."""
    with xopen(excerpt, "rb", threads=0) as file:
        lines = [line for line in file if not line.startswith(b"#")]
    text = b"".join(lines)
    with xopen(path, "wb", threads=0) as file:
        for copy in range(-(-n_lines // len(lines))):
            named = text.replace(b'gene_name "', b'gene_name "%d' % copy).replace(b"gene_name=", b"gene_name=%d" % copy)
            file.write(named.replace(b"ENSG00000", b"ENSG%05d" % copy).replace(b"ENST00000", b"ENST%05d" % copy))


def with_pandas(path):
    table = pd.read_csv(path, sep="\t", header=None, usecols=[0, 2, 3, 4, 6, 8])
    for kind, keys in (("gene", ["gene_id", "gene_name", "gene_type"]), ("exon", ["gene_id", "transcript_id"])):
        for key in keys:
            table[8][table[2] == kind].str.extract(f'{key}[ =]"?([^";]+)')


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, nargs="+", default=[100_000, 3_000_000])
    for n_lines in parser.parse_args().lines:
        for excerpt, name in (("gencode_human.gtf.gz", "genes.gtf.gz"), ("gencode.gff3", "genes.gff3.gz")):
            with tempfile.TemporaryDirectory() as folder:
                repeat(DATA / "genes" / excerpt, path := Path(folder) / name, n_lines)
                cpu = time.process_time()
                first, second = (seconds(lambda path=path: read_annotation(path)) for _ in range(2))
                times = {"first": first, "second": second, "mean_cpu": (time.process_time() - cpu) / 2}
                report(f"{name}, {n_lines:,} lines", **times, pandas=seconds(lambda path=path: with_pandas(path)))
