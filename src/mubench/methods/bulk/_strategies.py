"""GAUDI's way of combining the omics' UMAPs, and the others with which its authors compared it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add, mul, sub
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from mubench._math.graph import fuzzy_graph
from mubench._math.layout import layout, principal_start, umap
from mubench._math.neighbors import nearest
from mubench._math.svd import truncated_svd


@dataclass
class Layouts:
    """The pieces from which the strategies are made, each computed at most once.

    `first` and `final` are the keywords of `umap` for each omic's embedding, and for the result.
    """

    omics: Sequence[np.ndarray]
    first: dict[str, Any]
    final: dict[str, Any]
    rng: np.random.Generator

    def of(self, *parts: np.ndarray) -> np.ndarray:
        """The final UMAP of these columns side by side."""
        return umap(np.hstack(parts), rng=self.rng, **self.final)

    @cached_property
    def embeddings(self) -> list[np.ndarray]:
        """Each omic's intermediate UMAP."""
        return [umap(x, rng=self.rng, **self.first) for x in self.omics]

    @cached_property
    def single(self) -> list[np.ndarray]:
        """Each omic's final UMAP, without the others."""
        return [self.of(x) for x in self.omics]

    @cached_property
    def concatenated(self) -> np.ndarray:
        """GAUDI's layout."""
        return self.of(*self.embeddings)

    @cached_property
    def basis(self) -> np.ndarray:
        """The one matrix from which all embeddings are best rebuilt.

        This is where gradient descent from a small start ends: the singular values split evenly between the factors.
        """
        u, s, _ = truncated_svd(np.hstack(self.embeddings), self.first["n_dims"], self.rng)
        return u * np.sqrt(s)

    @cached_property
    def shared(self) -> np.ndarray:
        """The layout of that matrix."""
        return self.of(self.basis)

    def of_graphs(self, combine: Callable[[csr_array, csr_array], csr_array]) -> np.ndarray:
        """The layout of the omics' neighbour graphs, combined edge by edge."""
        graphs = [fuzzy_graph(nearest(x, k=self.first["n_neighbors"] - 1)) for x in self.omics]
        start = principal_start(np.hstack(self.embeddings), self.final["n_dims"], self.rng)
        shape = {name: self.final[name] for name in ("min_dist", "spread")}
        return layout(csr_array(reduce(combine, graphs)), start, self.rng, **shape)


PUBLISHED: dict[str, Callable[[Layouts], np.ndarray]] = {
    "intersection": lambda it: reduce(mul, it.single),
    "union": lambda it: reduce(add, it.single),
    "subtraction": lambda it: reduce(sub, it.single),
    "raw_concatenation": lambda it: it.of(*it.omics),
    "concatenation": lambda it: it.concatenated,
    "shared": lambda it: it.shared,
    "subtraction_joint": lambda it: it.concatenated - it.shared,
    "intersection_joint": lambda it: it.concatenated * it.shared,
    "union_joint": lambda it: it.concatenated + it.shared,
    "concatenation_joint": lambda it: it.of(*it.embeddings, it.basis),
}

STRATEGIES = PUBLISHED | {
    "graph_intersection": lambda it: it.of_graphs(mul),
    "graph_union": lambda it: it.of_graphs(lambda a, b: a + b - a * b),
    "graph_difference": lambda it: it.of_graphs(lambda a, b: a - a * b),
}
