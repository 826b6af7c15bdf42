"""Time gene activity from a simulated fragment file, beside SnapATAC2 if a Python that has it is given.

python benchmarks/fragments.py [--fragments 1000000 20000000] [--snapatac2 /path/to/python]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import in_new_process, report

N_CELLS, N_GENES, N_CHROMOSOMES, LENGTH = 5000, 20_000, 20, 150_000_000
SNAPATAC2 = f"""
import sys, time, snapatac2 as snap
start = time.perf_counter()
sizes = {{f"chr{{n}}": {LENGTH} + 10**6 for n in range(1, {N_CHROMOSOMES} + 1)}}
data = snap.pp.import_fragments(sys.argv[1] + "/fragments.tsv.gz", sizes, sorted_by_barcode=False, min_num_fragments=0)
snap.pp.make_gene_matrix(data, sys.argv[1] + "/genes.gtf")
print(f"SnapATAC2: seconds {{time.perf_counter() - start:.3g}}")
"""


def simulate(folder, n_fragments):
    """A sorted file in which 40% of the fragments are at start sites, and a GTF."""
    import pyarrow as pa
    from pyarrow import csv
    from xopen import xopen

    rng = np.random.default_rng(0)
    barcodes = ["".join(letters) + "-1" for letters in rng.choice(list("ACGT"), (N_CELLS, 16))]
    (folder / "barcodes.txt").write_text("\n".join(barcodes))
    size, options = (
        n_fragments // N_CHROMOSOMES,
        csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none"),
    )
    with xopen(folder / "fragments.tsv.gz", "wb", threads=0) as file, (folder / "genes.gtf").open("w") as gtf:
        for chrom in (f"chr{number + 1}" for number in range(N_CHROMOSOMES)):
            low = np.sort(rng.integers(10_000, LENGTH, N_GENES // N_CHROMOSOMES))
            high, minus = (
                low + rng.lognormal(10.2, 1.1, len(low)).clip(500, 450_000).astype(int),
                rng.random(len(low)) < 0.5,
            )
            for number, (start, end, strand) in enumerate(zip(low, high, np.where(minus, "-", "+"), strict=True)):
                about = 'gene_id "{0}"; transcript_id "{0}.1"; gene_name "{0}";'.format(f"{chrom}g{number}")
                gtf.write(f"{chrom}\t.\ttranscript\t{start}\t{end}\t.\t{strand}\t.\t{about}\n")
            at_sites = rng.choice(np.where(minus, high, low), size) + rng.integers(-500, 500, size)
            start = np.sort(np.where(rng.random(size) < 0.4, at_sites, rng.integers(0, LENGTH, size)))
            cells = pa.array(barcodes).take(rng.integers(0, N_CELLS, size))
            columns = [
                pa.repeat(chrom, size),
                start,
                start + rng.integers(30, 600, size),
                cells,
                rng.integers(1, 5, size),
            ]
            csv.write_csv(pa.table(columns, names=list("abcde")), file, options)


def measure(folder, method):
    import anndata as ad
    import mudata as md

    import mubench as mb

    cells = pd.DataFrame(index=(folder / "barcodes.txt").read_text().split())
    rna = ad.AnnData(np.ones((1, 1)), var=pd.DataFrame(index=["chr1g0"]))
    atac = ad.AnnData(np.ones((N_CELLS, 1)), cells, pd.DataFrame(index=["chr1:100-600"]))
    mdata = md.MuData({"rna": rna, "atac": atac})
    mb.pp.annotate_genes(mdata, folder / "genes.gtf")
    for call in ("first", "second"):
        mdata["atac"].obsm.clear()
        start, cpu = time.perf_counter(), time.process_time()
        mb.tl.gene_activity(mdata, method, fragments=folder / "fragments.tsv.gz")
        times = {"seconds": time.perf_counter() - start, "cpu_seconds": time.process_time() - cpu}
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        report(f"  {method}, {call} call", **times, GB=memory, entries=mdata["atac"].obsm["gene_activity"].nnz)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fragments", type=int, nargs="+", default=[1_000_000, 20_000_000])
    parser.add_argument("--methods", nargs="+", default=["signac", "liger", "archr"])
    parser.add_argument("--snapatac2")
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        measure(arguments.measure, *arguments.methods)
        sys.exit()
    for n_fragments in arguments.fragments:
        with tempfile.TemporaryDirectory() as name:
            print(f"{n_fragments:,} fragments", flush=True)
            simulate(Path(name), n_fragments)
            for method in arguments.methods:
                in_new_process("-W", "ignore", __file__, "--measure", name, "--methods", method)
            if arguments.snapatac2:
                subprocess.run([arguments.snapatac2, "-c", SNAPATAC2, name], check=True)
