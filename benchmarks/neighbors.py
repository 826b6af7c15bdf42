"""The neighbour search: `recall` against exact search, and `speed [cells ...]` beside scikit-learn and pynndescent."""

import sys
from functools import partial
from unittest.mock import patch

import mudata as md
import numpy as np
from harness import CORTEX, DATA, load, report, seconds

import mubench as mb
from mubench._math import neighbors
from mubench._math.neighbors import nearest

N_CHECKED = 1000


def simulated(n_cells, *, noise=0.25, shift=0.0, rng=0):
    """56 columns: 20 types, one of them 0.1% of the cells, each varying along 8 axes of its own; and the types."""
    fixed, generator, decay = np.random.default_rng(0), np.random.default_rng([1, rng]), np.arange(1, 57) ** -0.5
    centres, axes = 3 * decay * fixed.normal(size=(20, 56)), 0.6 * decay * fixed.normal(size=(20, 8, 56))
    types = generator.choice(20, n_cells, p=np.append(0.999 * fixed.dirichlet(np.full(19, 2)), 0.001))
    cells = generator.standard_normal((n_cells, 56), np.float32) * np.float32(noise)
    for code, centre in enumerate(centres + shift * 0.2 * fixed.normal(size=56)):
        rows = np.flatnonzero(types == code)
        cells[rows] += centre + generator.normal(size=(len(rows), 8)) * decay[:8] @ axes[code]
    return cells, types


def share_found(indices, truth):
    return float(np.mean([np.isin(true, found).mean() for true, found in zip(truth, indices, strict=False)]))


def report_recall(name, query, reference, k):
    rows = np.random.default_rng(0).choice(len(query), N_CHECKED, replace=False)
    found = nearest(query, reference, k=k, metric="cosine")
    truth = nearest(query[rows], reference, k=k, metric="cosine", exact=True)
    farther = np.sqrt(found.distances[rows]).sum() / np.sqrt(truth.distances).sum() - 1
    report(name, k=k, recall=share_found(found.indices[rows], truth.indices), percent_farther=float(100 * farther))


def recall():
    cortex, pbmc = load(CORTEX), md.read_h5mu(DATA / "rna_atac" / "pbmc10k_embeddings.h5mu")
    mb.tl.unpaired_embed(cortex)
    real = {"cortex, ATAC to RNA": (cortex["atac"].obsm["X_joint"], cortex["rna"].obsm["X_joint"])}
    real |= {f"PBMC, {name} reduction": (np.asarray(side.X),) * 2 for name, side in pbmc.mod.items()}
    with patch.object(neighbors, "MOST_EXACT_ROWS", 0):  # these are small enough to be searched exactly
        for name, sides in real.items():
            for k in (15, 90):
                report_recall(name, *sides, k)
    for n_cells in (100_000, 1_000_000):
        for name, noise in (("simulated", 0.25), ("simulated, mostly noise", 1)):
            query, reference = simulated(6000, noise=noise, shift=1, rng=1)[0], simulated(n_cells, noise=noise)[0]
            for k in (15, 90):
                report_recall(f"{name}, {n_cells:,} cells", query, reference, k)


def speed(*sizes):
    from pynndescent import PyNNDescentTransformer
    from sklearn.neighbors import NearestNeighbors

    def descent(cells):  # with the settings of scanpy.pp.neighbors
        n_trees, n_iters = min(64, 5 + round(len(cells) ** 0.5 / 20)), max(5, round(np.log2(len(cells))))
        graph = PyNNDescentTransformer(14, n_trees=n_trees, n_iters=n_iters, random_state=0).fit_transform(cells)
        return graph.indices.reshape(len(cells), -1)

    searches = {
        "mubench": lambda cells: nearest(cells, k=14).indices,
        "scikit-learn": lambda cells: NearestNeighbors(n_neighbors=14).fit(cells).kneighbors(return_distance=False),
        "pynndescent": descent,
    }
    for search in searches.values():
        search(simulated(21_000)[0])  # loads and compiles
    for n_cells in map(int, sizes or (3000, 10_000, 30_000, 100_000, 300_000)):
        cells = simulated(n_cells)[0]
        truth = nearest(cells[:N_CHECKED], cells, k=15).indices[:, 1:]
        for name, search in searches.items():
            if name != "scikit-learn" or n_cells <= 100_000:
                found = []
                elapsed = seconds(partial(lambda search, x, out: out.append(search(x)), search, cells, found))
                report(f"{name}, {n_cells:,} cells", seconds=elapsed, recall=share_found(found[0], truth))


if __name__ == "__main__":
    {"recall": recall, "speed": speed}[sys.argv[1]](*sys.argv[2:])
