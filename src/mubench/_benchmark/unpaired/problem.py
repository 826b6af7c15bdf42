"""The data that methods get, and the truth that only scoring sees."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from mubench._benchmark.fingerprint import fingerprint
from mubench._log import logger
from mubench._math.cluster import leiden_of_cells
from mubench.methods._assay import Assay
from mubench.methods._embedding import UnpairedData, cells_with_signal
from mubench.methods._linking import Activity, Graph, LinkingData
from mubench.methods.unpaired._reductions import rna_pca

_N_COMPONENTS = 10


@dataclass(frozen=True)
class Truth:
    """What is known of the cells. Each array has the RNA cells' entries and then the ATAC cells'; -1 is unknown.

    Attributes
    ----------
    n_rna
        Where the ATAC cells begin.
    types, branches
        Each cell's type, and its branch of a trajectory.
    pair_ids
        Equal for the two profiles of a cell.
    root
        The RNA cell at which the trajectory starts.
    lineage
        Pairs of types that follow each other.
    type_names
        What the types are called.
    """

    n_rna: int
    types: np.ndarray
    branches: np.ndarray
    pair_ids: np.ndarray
    root: int | None = None
    lineage: tuple[tuple[int, int], ...] = ()
    type_names: tuple[str, ...] = ()

    @property
    def rna_types(self) -> np.ndarray:
        """The reference's types."""
        return self.types[: self.n_rna]

    @property
    def atac_types(self) -> np.ndarray:
        """The target's types."""
        return self.types[self.n_rna :]

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The partners' rows in the two modalities."""
        ids, rna, atac = np.intersect1d(self.pair_ids[: self.n_rna], self.pair_ids[self.n_rna :], return_indices=True)
        return rna[ids >= 0], atac[ids >= 0]

    def known(self) -> set[str]:
        """The needs of metrics that it meets."""
        targets = self.atac_types[self.atac_types >= 0]
        facts = {
            "pairs": len(self.pairs()[0]) > 1,
            "labels": (self.rna_types >= 0).any(),
            "target_labels": len(targets) > 0,
            "absent_types": not np.isin(targets, self.rna_types).all(),
            "root": self.root is not None,
            "branches": (self.branches >= 0).any(),
            "lineage": len(self.lineage) > 0,
        }
        return {need for need, met in facts.items() if met}

    def take_cells(self, rna: np.ndarray, atac: np.ndarray) -> "Truth":
        """Keep these cells of each modality, in this order."""
        rows, roots = np.concatenate([rna, self.n_rna + atac]), np.flatnonzero(rna == self.root)
        root = int(roots[0]) if len(roots) else None
        types, branches, pair_ids = self.types[rows], self.branches[rows], self.pair_ids[rows]
        return replace(self, n_rna=len(rna), types=types, branches=branches, pair_ids=pair_ids, root=root)

    def type_sizes(self) -> pd.DataFrame:
        """Each type's name, and its cells in each modality."""
        sides = {"rna": self.rna_types, "atac": self.atac_types}
        sizes = {name: np.bincount(types[types >= 0], minlength=len(self.type_names)) for name, types in sides.items()}
        return pd.DataFrame({"type": pd.array(self.type_names, dtype=object), **sizes})

    def completed_by_partners(self) -> "Truth":
        """Where the ATAC cells have no types or branches at all, give them those of their partners."""
        rna, atac = self.pairs()
        types, branches = self.types.copy(), self.branches.copy()
        for codes in (types, branches):
            if (codes[self.n_rna :] < 0).all():
                codes[self.n_rna + atac] = codes[rna]
        return replace(self, types=types, branches=branches)


@dataclass(frozen=True)
class Problem:
    """Everything about one data set, in one order of cells.

    Attributes
    ----------
    data
        The matrices, without labels.
    truth
        For scoring. Methods get the reference's types from it, and nothing else.
    features
        For linking methods, if any is to run.
    stored
        The user's own activity or graph, by step.
    """

    data: UnpairedData
    truth: Truth
    features: LinkingData | None = None
    stored: dict[str, Activity | Assay | Graph] = field(default_factory=dict)

    def take_cells(self, rna: np.ndarray, atac: np.ndarray) -> "Problem":
        """Keep these cells of each modality, in this order."""
        data = self.data.take_cells(rna, atac)
        features = None if self.features is None else replace(self.features.take_cells(atac), atac=data.atac)
        stored = {step: it.take_cells(atac) if isinstance(it, Assay) else it for step, it in self.stored.items()}
        return Problem(data, self.truth.take_cells(rna, atac), features, stored)

    def with_atac_counts(self, counts: csr_array) -> "Problem":
        """The same cells with other ATAC counts."""
        atac = replace(Assay.of(self.data.atac.name, counts, self.data.atac.features), batches=self.data.atac.batches)
        features = None if self.features is None else replace(self.features, atac=atac)
        return replace(self, data=replace(self.data, atac=atac), features=features)


def private_generator(problem: Problem, seed: int) -> np.random.Generator:
    """Randomness for shuffling and sampling that a method cannot replay, though it may know the seed.

    It also depends on the matrices in the user's order of cells, which is just what a method lacks.
    """
    return np.random.default_rng(int(fingerprint(seed, problem.data.rna.values, problem.data.atac.values), 16))


def hide(problem: Problem, rng: np.random.Generator) -> tuple[Problem, tuple[np.ndarray, np.ndarray]]:
    """Shuffle each modality's cells, and drop those without counts. Also gives the former rows."""
    rna, atac = (rng.permutation(cells_with_signal(assay)) for assay in (problem.data.rna, problem.data.atac))
    if n_empty := len(problem.truth.types) - len(rna) - len(atac):
        logger.info("%d profiles have no counts; they are neither embedded nor scored", n_empty)
    return problem.take_cells(rna, atac), (rna, atac)


def reference_clusters(rna: Assay | np.ndarray) -> np.ndarray:
    """Types for RNA cells without labels: Leiden at resolution 0.5 on the 20-neighbour graph of 10 PCs.

    `rna` may be the PCs, with empty cells at the origin. The seed is fixed, so that every repeat is scored against the
    same clusters.
    """
    rng = np.random.default_rng(0)
    if isinstance(rna, Assay):
        cells, types = cells_with_signal(rna), np.full(rna.n_cells, -1)
        components = rna_pca(rna.take_cells(cells), _N_COMPONENTS, rng)
    else:
        cells, types = np.flatnonzero(rna[:, :_N_COMPONENTS].any(axis=1)), np.full(len(rna), -1)
        components = rna[cells, :_N_COMPONENTS]
    types[cells] = leiden_of_cells(components, 19, 0.5, rng)
    logger.info("There are no labels, so %d clusters of the RNA stand in for them", types.max() + 1)
    return types
