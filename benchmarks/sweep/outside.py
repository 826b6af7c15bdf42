"""Peers that live in another Python or in R. Each gets arrays through a folder, and times its job alone.

    uv venv --python 3.13 peers && uv pip install --python peers snapatac2 scanorama 'scikit-learn<1.10'
    uv venv --python 3.11 glue && uv pip install --python glue scglue 'torch<2.16' 'pynndescent<0.7'
    export MUBENCH_PEER_PYTHON=$PWD/peers/bin/python MUBENCH_GLUE_PYTHON=$PWD/glue/bin/python
    export MUBENCH_RSCRIPT=$(which Rscript)  # with Seurat

scglue brings muon with pysam, which muon's fragment functions need. SnapATAC2's marker test needs the older
scikit-learn.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

PEERS, GLUE = "MUBENCH_PEER_PYTHON", "MUBENCH_GLUE_PYTHON"


class Absent(Exception):
    """A peer is not installed."""


class Timed(NamedTuple):
    wall: float
    cpu: float
    result: Any = None


def in_python(variable, job, *arrays):
    """Run one of the jobs below in the Python that an environment variable names."""
    from scipy.sparse import csr_matrix, issparse, save_npz

    with tempfile.TemporaryDirectory() as folder:
        for number, array in enumerate(arrays):
            if issparse(array):
                save_npz(f"{folder}/{number}.npz", csr_matrix(array), compressed=False)
            else:
                np.save(f"{folder}/{number}.npy", array)
        _run(variable, "-P", __file__, job.__name__, folder)
        with np.load(f"{folder}/result.npz") as saved:
            return Timed(*saved["times"].tolist(), saved["result"])


def seurat_cca(rna, activity):
    """Seurat's CCA of two cells x genes matrices of counts."""
    from scipy.io import mmwrite

    with tempfile.TemporaryDirectory() as folder:
        for name, counts in ("rna", rna), ("atac", activity):
            mmwrite(Path(folder, f"{name}.mtx"), counts.T)
        _run("MUBENCH_RSCRIPT", Path(__file__).with_name("seurat_cca.R"), folder)
        return Timed(*np.loadtxt(Path(folder, "seconds.txt")).tolist(), np.loadtxt(Path(folder, "cca.txt")))


def _run(variable, *arguments):
    if not (program := os.environ.get(variable)):
        raise Absent(f"{variable} is not set")
    finished = subprocess.run([program, *arguments], capture_output=True, text=True)
    if finished.returncode:
        raise RuntimeError(finished.stderr)


# A job imports and prepares, and returns the work to be timed.


def spectral(counts):
    import anndata
    import snapatac2

    return lambda: snapatac2.tl.spectral(anndata.AnnData(counts), features=None, inplace=False)[1]


def multi_spectral(*views):
    import anndata
    import snapatac2

    return lambda: snapatac2.tl.multi_spectral([anndata.AnnData(view) for view in views], features=None)[1]


def mnc(x, batches):
    import snapatac2

    return lambda: snapatac2.pp.mnc_correct(x.astype(float), batch=batches.tolist(), inplace=False, n_jobs=1)


def peak_markers(counts, types):
    import anndata
    import snapatac2

    adata = anndata.AnnData(counts)
    groups = [(np.flatnonzero(types == name), np.flatnonzero(types != name)) for name in np.unique(types)]
    test = snapatac2.tl.diff_test
    return lambda: [
        len(test(adata, *map(list, pair), direction="positive", min_log_fc=0, min_pct=0.01)) for pair in groups
    ]


def scanorama(values, batches):
    import scanorama

    members = [np.flatnonzero(batches == batch) for batch in np.unique(batches)]
    genes = [[str(gene) for gene in range(values.shape[1])]] * len(members)
    back = np.argsort(np.concatenate(members))
    return lambda: np.vstack(scanorama.integrate([values[rows] for rows in members], genes, verbose=0)[0])[back]


def muon_qc(path, barcodes, chromosomes, sites, n_sites):
    import gzip

    import anndata
    import muon
    import pandas as pd
    import pysam

    text = gzip.decompress(Path(str(path)).read_bytes())
    Path("fragments.tsv").write_bytes(text)
    atac = anndata.AnnData(np.ones((len(barcodes), 1)), pd.DataFrame(index=barcodes))
    muon.atac.tl.locate_fragments(atac, pysam.tabix_index("fragments.tsv", preset="bed"))
    features = pd.DataFrame({"Chromosome": chromosomes, "Start": sites})

    def work():
        muon.atac.tl.nucleosome_signal(atac, n=text.count(b"\n"))
        muon.atac.tl.tss_enrichment(atac, features, n_tss=int(n_sites), random_state=0)
        return atac.obs[["nucleosome_signal", "tss_score"]]

    return work


def glue(rna, atac, genes, peaks, max_epochs):
    """Scglue's tutorial from counts and a ready graph, given as pairs of columns. 0 epochs leaves the number to it."""
    import anndata
    import networkx as nx
    import scanpy as sc
    import scglue

    given = {"rna": anndata.AnnData(rna.astype(np.float32)), "atac": anndata.AnnData(atac.astype(np.float32))}
    for name, adata in given.items():
        adata.obs_names, adata.var_names = name + adata.obs_names, name + adata.var_names
    graph = nx.MultiDiGraph()
    links = [(f"rna{gene}", f"atac{peak}") for gene, peak in zip(genes, peaks, strict=True)]
    loops = [(name, name) for adata in given.values() for name in adata.var_names]
    graph.add_edges_from([*links, *(link[::-1] for link in links), *loops], weight=1.0, sign=1)

    def work():
        rna, atac = (sides := {name: adata.copy() for name, adata in given.items()}).values()
        rna.layers["counts"] = rna.X.copy()
        sc.pp.normalize_total(rna)
        sc.pp.log1p(rna)
        sc.pp.highly_variable_genes(rna, n_top_genes=2000)
        sc.pp.scale(rna)
        sc.tl.pca(rna, n_comps=100)
        scglue.data.lsi(atac, n_components=100, n_iter=15)
        kept = scglue.graph.reachable_vertices(graph, rna.var_names[rna.var["highly_variable"]])
        atac.var["highly_variable"] = atac.var_names.isin(kept)
        scglue.models.configure_dataset(rna, "NB", use_layer="counts", use_rep="X_pca")
        scglue.models.configure_dataset(atac, "NB", use_rep="X_lsi")
        limits = {"max_epochs": int(max_epochs), "align_burnin": 0, "safe_burnin": False} if max_epochs else {}
        model = scglue.models.fit_SCGLUE(sides, graph.subgraph(kept).copy(), fit_kws=limits | {"directory": "glue"})
        return np.vstack([model.encode_data(name, adata) for name, adata in sides.items()])

    return work


if __name__ == "__main__":
    from scipy.sparse import load_npz

    os.chdir(sys.argv[2])
    inputs = [load_npz(path) if path.suffix == ".npz" else np.load(path) for path in sorted(Path().iterdir())]
    work = globals()[sys.argv[1]](*inputs)
    for _ in range(2):
        wall, cpu = time.perf_counter(), time.process_time()
        result = work()
        times = time.perf_counter() - wall, time.process_time() - cpu
        if min(times) > 100:  # what a first call adds no longer matters
            break
    np.savez("result.npz", times=times, result=result)
