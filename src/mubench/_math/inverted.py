"""Approximate Euclidean neighbours from Faiss's inverted file: a query visits only the clusters nearest to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import numpy as np
import sklearn  # noqa: F401  # on macOS it lets a second OpenMP runtime load, and Faiss brings one

# isort: split
import faiss

from mubench._math.blocks import map_blocks, row_blocks

_TRAINING_ROWS = 32  # for each cluster
_BLOCK = 2048


class InvertedFile:
    """An index of float32 rows. Its answers are the same on any number of cores."""

    def __init__(self, reference: np.ndarray) -> None:
        n_clusters = int(2 * np.sqrt(len(reference)))
        self.cluster_size = len(reference) / n_clusters
        self._width = -(-reference.shape[1] // 8) * 8  # what Faiss's vector instructions need
        self._unit = np.float32(max(reference.max(), -reference.min(), 1e-30) / 1000)  # half floats have little range
        self._index = cast("faiss.IndexIVF", faiss.index_factory(self._width, f"IVF{n_clusters},SQfp16"))
        self._index.cp.niter, self._index.cp.min_points_per_centroid = 4, 1
        training = np.random.default_rng(0).permutation(len(reference))[: _TRAINING_ROWS * n_clusters]
        with _one_thread():
            self._index.train(self._prepared(reference[training]))
            for rows in row_blocks(len(reference), 1, 2**16):
                self._index.add(self._prepared(reference[rows]))

    def search(self, query: np.ndarray, k: int, n_visits: int) -> np.ndarray:
        """The `k` nearest rows in each query's `n_visits` nearest clusters, filled up with -1."""
        options = faiss.SearchParametersIVF()
        options.nprobe = n_visits
        options.max_codes = int(4 * n_visits * self.cluster_size)  # copies of one row make a cluster of any size
        with _one_thread():
            return self._index.search(self._prepared(query), k, params=options)[1]

    def visiting_order(self, query: np.ndarray) -> np.ndarray:
        """Queries by their nearest cluster. In this order they find their clusters in the processor's cache."""

        def assign(rows: slice) -> np.ndarray:
            with _one_thread():
                return self._index.quantizer.search(self._prepared(query[rows]), 1)[1][:, 0]

        return np.argsort(np.concatenate(map_blocks(assign, row_blocks(len(query), 1, _BLOCK))), kind="stable")

    def _prepared(self, rows: np.ndarray) -> np.ndarray:
        padded = np.zeros((len(rows), self._width), np.float32)
        np.divide(rows, self._unit, out=padded[:, : rows.shape[1]])
        return padded


@contextmanager
def _one_thread() -> Iterator[None]:
    """Keep Faiss in the calling thread. OpenMP's own threads hang after a fork, and crash beside PyTorch on macOS."""
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)
