"""Time gene activity from a simulated fragment file, beside SnapATAC2 if a Python that has it is given.

python benchmarks/fragments.py [--fragments 1000000 20000000 200000000] [--cells 5000] [--workers 2] [--folder DIR]
    [--shuffled] [--snapatac2 /path/to/python]

Each method runs in a new process. A file takes 15 bytes a fragment; with `--folder` it is kept, and used again.
"""

import argparse
import resource
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
from harness import in_new_process, report

N_GENES, N_CHROMOSOMES, LENGTH = 20_000, 20, 150_000_000
SNAPATAC2 = f"""
import sys, time, snapatac2 as snap
start = time.perf_counter()
sizes = {{f"chr{{n}}": {LENGTH} + 10**6 for n in range(1, {N_CHROMOSOMES} + 1)}}
data = snap.pp.import_fragments(sys.argv[1] + "/fragments.tsv.gz", sizes, sorted_by_barcode=False, min_num_fragments=0)
snap.pp.make_gene_matrix(data, sys.argv[1] + "/genes.gtf")
print(f"SnapATAC2: seconds {{time.perf_counter() - start:.3g}}")
"""


def bgzf_block(text):
    from isal import isal_zlib

    body = isal_zlib.compress(text, 1, wbits=-15) if len(text) else b"\x03\x00"
    head = bytes.fromhex("1f8b08040000000000ff060042430200") + struct.pack("<H", len(body) + 25)
    return head + body + struct.pack("<II", isal_zlib.crc32(text), len(text))


def simulate(folder, n_fragments, n_cells, shuffled):
    """A BGZF file, sorted unless `shuffled`, in which 40% of the fragments are at start sites; and a GTF."""
    import pyarrow as pa
    from pyarrow import csv

    from mubench._math.workers import in_threads

    rng = np.random.default_rng(0)
    letters = rng.choice(np.frombuffer(b"ACGT", np.uint8), (n_cells, 17)).view("S17").ravel()
    barcodes = pa.array([barcode.decode() + "-1" for barcode in np.unique(letters)])
    (folder / "barcodes.txt").write_text("\n".join(barcodes.to_pylist()))
    chroms, shape = [f"chr{number + 1}" for number in range(N_CHROMOSOMES)], (N_CHROMOSOMES, N_GENES // N_CHROMOSOMES)
    low = np.sort(rng.integers(10_000, LENGTH, shape))
    high, minus = low + rng.lognormal(10.2, 1.1, shape).clip(500, 450_000).astype(int), rng.random(shape) < 0.5
    with (folder / "genes.gtf").open("w") as gtf:
        for place in np.ndindex(shape):
            chrom, strand = chroms[place[0]], "-" if minus[place] else "+"
            about = 'gene_id "{0}"; transcript_id "{0}.1"; gene_name "{0}";'.format(f"{chrom}g{place[1]}")
            gtf.write(f"{chrom}\t.\ttranscript\t{low[place]}\t{high[place]}\t.\t{strand}\t.\t{about}\n")
    sites = np.where(minus, high, low)

    def places():
        size = n_fragments // N_CHROMOSOMES
        for number in range(N_CHROMOSOMES):
            chrom = rng.integers(N_CHROMOSOMES, size=size) if shuffled else np.full(size, number)
            start, near = rng.integers(0, LENGTH, size, np.int32), int(0.4 * size)
            start[:near] = sites[chrom[:near], rng.integers(shape[1], size=near)] + rng.integers(-500, 500, near)
            rng.shuffle(start) if shuffled else start.sort()
            for first in range(0, size, 500_000):
                yield chrom[first : first + 500_000], start[first : first + 500_000], rng.spawn(1)[0]

    def compressed(item):
        chrom, start, rng = item
        end, cell = start + rng.integers(30, 600, len(start)), rng.integers(len(barcodes), size=len(start))
        columns = [pa.array(chroms).take(chrom), start, end, barcodes.take(cell), rng.integers(1, 5, len(start))]
        options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none", batch_size=2**14)
        csv.write_csv(pa.table(columns, names=list("abcde")), sink := pa.BufferOutputStream(), options)
        text = memoryview(sink.getvalue())
        return b"".join(bgzf_block(text[first : first + 0xFF00]) for first in range(0, len(text), 0xFF00))

    with (folder / "fragments.tsv.gz").open("wb") as file:
        file.writelines(in_threads(compressed, places()))
        file.write(bgzf_block(b""))


def peak_memory():
    """In GB. Unlike `getrusage` on Linux, this leaves out the peak of the parent process."""
    if not (status := Path("/proc/self/status")).exists():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9
    return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def measure(folder, method, n_workers, n_calls):
    import anndata as ad
    import mudata as md

    import mubench as mb

    cells = pd.DataFrame(index=(folder / "barcodes.txt").read_text().split())
    rna = ad.AnnData(np.ones((1, 1)), var=pd.DataFrame(index=["chr1g0"]))
    atac = ad.AnnData(np.ones((len(cells), 1)), cells, pd.DataFrame(index=["chr1:100-600"]))
    mdata = md.MuData({"rna": rna, "atac": atac})
    mb.pp.annotate_genes(mdata, folder / "genes.gtf")
    with ExitStack() as stack:
        if n_workers:
            from distributed import Client

            options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
            stack.enter_context(Client(n_workers=n_workers, **options))
        for call in ("first", "second")[:n_calls]:
            mdata["atac"].obsm.clear()
            start, cpu = time.perf_counter(), time.process_time()
            mb.tl.gene_activity(mdata, method, fragments=folder / "fragments.tsv.gz")
            times = {"seconds": time.perf_counter() - start, "cpu_seconds": time.process_time() - cpu}
            result = 8 * mdata["atac"].obsm["gene_activity"].nnz / 1e9
            report(f"  {method}, {call} call", **times, GB=peak_memory(), result_GB=result)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fragments", type=int, nargs="+", default=[1_000_000, 20_000_000])
    parser.add_argument("--cells", type=int, default=5000)
    parser.add_argument("--methods", nargs="*", default=["signac", "liger", "archr"])
    parser.add_argument("--workers", type=int, default=0, help="of a local Dask cluster, whose use is not counted")
    parser.add_argument("--calls", type=int, choices=[1, 2], default=2)
    parser.add_argument("--shuffled", action="store_true")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--snapatac2")
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        measure(arguments.measure, *arguments.methods, arguments.workers, arguments.calls)
        sys.exit()
    for n_fragments in arguments.fragments:
        with tempfile.TemporaryDirectory() as name:
            folder = (arguments.folder or Path(name)) / f"{n_fragments}-{arguments.cells}-{arguments.shuffled}"
            print(f"{n_fragments:,} fragments", flush=True)
            if not (folder / "fragments.tsv.gz").exists():
                folder.mkdir(parents=True, exist_ok=True)
                simulate(folder, n_fragments, arguments.cells, arguments.shuffled)
            for method in arguments.methods:
                options = ["--methods", method, "--workers", arguments.workers, "--calls", arguments.calls]
                in_new_process("-W", "ignore", __file__, "--measure", folder, *options)
            if arguments.snapatac2:
                subprocess.run([arguments.snapatac2, "-c", SNAPATAC2, folder], check=True)
