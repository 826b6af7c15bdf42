"""What summed counts say about assays: the sources of their variance, and each one's tree of types."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from mubench._log import logger
from mubench._math.pseudobulk import group_totals, log_cpm, tmm_factors
from mubench.methods._labelled import Labelled
from mubench.metrics._checks import UndefinedMetricError
from mubench.metrics._trees import entanglement, untangled
from mubench.metrics._variance import variance_shares

_LEAST_COUNTS_FOR_TREE = 10


def partition_variance(libraries: Sequence[tuple[str, Labelled]], n_classes: int, min_cells: int) -> pd.DataFrame:
    """Each gene's shares of variance, over a balanced part of the design."""
    assays = list(dict.fromkeys(cells.name for _, cells in libraries))
    by_key = {(cells.name, donor): cells for donor, cells in libraries}
    donors = [d for d in dict.fromkeys(donor for donor, _ in libraries) if all((a, d) in by_key for a in assays)]
    if len(donors) < 2:
        raise UndefinedMetricError(
            f"Variance partitioning needs two donors that every assay measured, and there are {len(donors)}. "
            "Name their column with `donor_key=`."
        )
    sizes = np.array([[np.bincount(by_key[a, d].types, minlength=n_classes) for d in donors] for a in assays])
    types, complete = _balanced(sizes.min(axis=0) >= min_cells)
    if len(types) < 2:
        raise UndefinedMetricError(f"No two donors have {min_cells} cells of the same two types in every assay.")
    logger.info("Variance is partitioned over %d types and %d donors", len(types), len(complete))
    sums = np.array([[_sums(by_key[a, donors[d]], n_classes)[types] for d in complete] for a in assays]).swapaxes(1, 2)
    seen = sums.any(axis=(0, 1, 2))
    shares = variance_shares(log_cpm(sums, sums.sum(axis=3))[..., seen])
    shares.insert(0, "gene", libraries[0][1].assay.features[seen])
    return shares


def compare_trees(assays: Sequence[Labelled], classes: np.ndarray, min_cells: int) -> dict[str, pd.DataFrame]:
    """For each two assays, the `entanglement` of their trees of the types that both have, and the untangled `trees`."""
    sums = {cells.name: _sums(cells, len(classes)) for cells in assays}
    enough = {cells.name: np.bincount(cells.types, minlength=len(classes)) >= min_cells for cells in assays}
    scores: list[tuple] = []
    nodes: list[tuple] = []
    for pair in combinations(sums, 2):
        types = np.flatnonzero(np.all([enough[name] & sums[name].any(axis=1) for name in pair], axis=0))
        if len(types) < 3:
            scores.append((*pair, len(types), np.nan, f"Fewer than three types have {min_cells} cells in both."))
            continue
        trees = untangled(_tree(sums[pair[0]][types]), _tree(sums[pair[1]][types]))
        scores.append((*pair, len(types), entanglement(*trees, untangle=False), ""))
        for name, tree in zip(pair, trees, strict=True):
            nodes += [(*pair, name, leaf, -1.0, -1.0, 0.0, 1.0) for leaf in classes[types]]
            nodes += [(*pair, name, "", *split) for split in tree]
    return {
        "entanglement": pd.DataFrame(scores, columns=["first", "second", "n_types", "value", "reason"]),
        "trees": pd.DataFrame(
            nodes, columns=["first", "second", "assay", "cell_type", "left", "right", "height", "size"]
        ),
    }


def _balanced(present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From donors x types, the types and donors of the largest full table found by dropping the rarest types."""
    order = np.argsort(-present.sum(axis=0), kind="stable")
    n_donors = np.logical_and.accumulate(present[:, order], axis=1).sum(axis=0)
    n_types = np.arange(1, len(order) + 1)
    area = n_donors * n_types * ((n_donors > 1) & (n_types > 1))
    types = np.sort(order[: len(area) - area[::-1].argmax()]) if area.any() else order[:0]
    return types, np.flatnonzero(present[:, types].all(axis=1))


def _sums(cells: Labelled, n_classes: int) -> np.ndarray:
    return group_totals(cells.assay.values, cells.types, n_classes)


def _tree(sums: np.ndarray) -> np.ndarray:
    from scipy.cluster.hierarchy import linkage

    sizes = sums.sum(axis=1)
    # Enough counts in some type, had it a library of the median size.
    kept = (sums * (np.median(sizes) / sizes)[:, None] >= _LEAST_COUNTS_FOR_TREE).any(axis=0)
    counts = sums[:, kept] if sums[:, kept].any(axis=1).all() else sums
    return linkage(log_cpm(counts, counts.sum(axis=1) * tmm_factors(counts)), "complete")
