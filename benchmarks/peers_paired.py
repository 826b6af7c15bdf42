"""SnapATAC2 and Scanorama on arrays from a folder. `paired.py` and `batch.py` run this in the peers' own Python.

uv venv --python 3.13 peers && uv pip install --python peers snapatac2 scanorama
export MUBENCH_PEER_PYTHON=$PWD/peers/bin/python
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix, issparse, load_npz, save_npz


def run_peer(job, *arrays):
    """The peer's result, and the wall and CPU seconds of its second call; None without MUBENCH_PEER_PYTHON."""
    if not (python := os.environ.get("MUBENCH_PEER_PYTHON")):
        return None
    with tempfile.TemporaryDirectory() as folder:
        for number, array in enumerate(arrays):
            if issparse(array):
                save_npz(f"{folder}/{number}.npz", csr_matrix(array), compressed=False)
            else:
                np.save(f"{folder}/{number}.npy", array)
        subprocess.run([python, __file__, job, folder], check=True, stdout=subprocess.DEVNULL)
        with np.load(f"{folder}/result.npz") as result:
            return result["cells"], *result["times"].tolist()


def timed(work):
    """The result, the wall seconds and the CPU seconds of `work()`."""
    wall, cpu = time.perf_counter(), time.process_time()
    return work(), time.perf_counter() - wall, time.process_time() - cpu


def against(work, peer):
    """Figures for `report`: our first and second call and, if there is a peer, how many times longer it took."""
    first, (_, wall, cpu) = timed(work)[1], timed(work)
    figures = {"first": first, "second": wall}
    return figures | ({"peer": peer[1], "speedup": peer[1] / wall, "cpu_speedup": peer[2] / cpu} if peer else {})


def spectral(counts):
    import anndata
    import snapatac2

    return lambda: snapatac2.tl.spectral(anndata.AnnData(counts), features=None, inplace=False)[1]


def mnc(x, batches):
    import snapatac2

    return lambda: snapatac2.pp.mnc_correct(
        x.astype(float), batch=batches.astype(str).tolist(), inplace=False, n_jobs=1
    )


def scanorama(values, batches):
    import scanorama

    members = [np.flatnonzero(batches == batch) for batch in np.unique(batches)]
    genes = [[str(gene) for gene in range(values.shape[1])]] * len(members)
    back = np.argsort(np.concatenate(members))
    return lambda: np.vstack(scanorama.integrate([values[rows] for rows in members], genes, verbose=0)[0])[back]


if __name__ == "__main__":
    folder = Path(sys.argv[2])
    inputs = [load_npz(path) if path.suffix == ".npz" else np.load(path) for path in sorted(folder.iterdir())]
    work = {"spectral": spectral, "mnc": mnc, "scanorama": scanorama}[sys.argv[1]](*inputs)
    work()
    cells, *times = timed(work)
    np.savez(folder / "result.npz", cells=cells, times=times)
