"""Batch correction of a joint embedding that spares batches whose mixtures of types differ.

Harmony alone takes a difference in mixture for a batch effect, and merges the types. The other modality tells the two
apart: it shows where a batch's cells belong, and which types the batch holds.
"""

from collections.abc import Sequence

import numpy as np

from mubench._log import logger
from mubench._math.cluster import kmeans
from mubench._math.dense import group_sums, unit_rows
from mubench._math.harmony import harmonise
from mubench._math.neighbors import nearest
from mubench._math.sampling import draw_from_each
from mubench.methods._embedding import UnpairedData

Pair = tuple[np.ndarray, np.ndarray]

_ROUNDS, _NEIGHBORS = 3, 15
_MOST_OF_A_BATCH, _MOST_LANDMARKS = 2000, 20_000
_CLUSTERS = 10
_ALIKE, _UNLIKE = 0.25, 0.5  # root mean square relative gaps between a batch's shares of the clusters and everyone's


def without_batches(data: UnpairedData, rna: np.ndarray, atac: np.ndarray, rng: np.random.Generator) -> Pair:
    """Both modalities' coordinates in one space, with the batches merged within each."""
    return all_without_batches(data, (rna, atac), [], rng)[0]


def all_without_batches(
    data: UnpairedData, joint: Pair, others: Sequence[Pair], rng: np.random.Generator
) -> list[Pair]:
    """The `joint` space, and then `others` that the modalities need not share, with the batches merged.

    Each batch is shifted as a whole within the joint space. Harmony then moves it as far as its mixture is typical.
    """
    if data.rna.batches is None and data.atac.batches is None:
        return [joint, *others]
    spaces = [shifted(data, joint, rng), *others]
    merged = [_harmonised(data, pair, rng) for pair in spaces]
    rna_trust, atac_trust = (trust[:, None] for trust in _trust(data, spaces[0], merged[0], rng))
    return [
        (rna + rna_trust * (new_rna - rna), atac + atac_trust * (new_atac - atac))
        for (rna, atac), (new_rna, new_atac) in zip(spaces, merged, strict=True)
    ]


def in_typical_batches(data: UnpairedData, joint: Pair, rng: np.random.Generator) -> list[np.ndarray]:
    """For each modality's cells, whether their batch holds about the same mixture as the whole."""
    joint = shifted(data, joint, rng)
    return [trust > 0.5 for trust in _trust(data, joint, _harmonised(data, joint, rng), rng)]


def shifted(data: UnpairedData, joint: Pair, rng: np.random.Generator) -> Pair:
    """Move the batches until all lie equally far, on average, from their cells' neighbours in the other modality."""
    cells, batches = list(joint), (data.rna.batches, data.atac.batches)
    for side in (0, 1) * _ROUNDS:
        if (codes := batches[side]) is None:
            continue
        sizes, landmarks = np.bincount(codes), cells[1 - side][rng.permutation(len(joint[1 - side]))[:_MOST_LANDMARKS]]
        asked = draw_from_each(codes, np.full(len(sizes), _MOST_OF_A_BATCH), rng)
        found = nearest(cells[side][asked], landmarks, k=_NEIGHBORS, metric="cosine").indices
        gaps = cells[side][asked] - sum(landmarks[column] for column in found.T) / found.shape[1]
        offsets = group_sums(gaps, codes[asked], len(sizes)) / np.clip(sizes, 1, _MOST_OF_A_BATCH)[:, None]
        cells[side] = cells[side] - (offsets - sizes @ offsets / len(codes)).astype(np.float32)[codes]
    return cells[0], cells[1]


def _harmonised(data: UnpairedData, pair: Pair, rng: np.random.Generator) -> Pair:
    return harmonise(pair[0], [data.rna.batches], rng), harmonise(pair[1], [data.atac.batches], rng)


def _trust(data: UnpairedData, joint: Pair, merged: Pair, rng: np.random.Generator) -> list[np.ndarray]:
    """How typical each cell's batch is, judged by the other modality's clusters. Those are found among `merged`."""
    by_cell = [np.ones(len(cells), np.float32) for cells in joint]
    for side, assay in enumerate((data.rna, data.atac)):
        if assay.batches is None:
            continue
        clusters = kmeans(unit_rows(merged[1 - side]), _CLUSTERS, rng)
        centres = group_sums(joint[1 - side], clusters, clusters.max() + 1)
        trust = _typicality(nearest(joint[side], centres, k=1, metric="cosine").indices[:, 0], assay.batches)
        if (trust < 1).any():
            logger.info("%d batches of %r have unusual mixtures, and are merged less", (trust < 1).sum(), assay.name)
        by_cell[side] = trust[assay.batches]
    return by_cell


def _typicality(clusters: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """By batch: 1 if it spreads over the clusters as all cells do, but for chance, and 0 if quite otherwise."""
    clusters, sizes = np.unique(clusters, return_inverse=True)[1], np.maximum(np.bincount(batches), 1)
    counts = np.zeros((len(sizes), clusters.max() + 1))
    np.add.at(counts, (batches, clusters), 1)
    expected = np.outer(sizes, counts.sum(axis=0)) / len(batches)
    beyond_chance = ((counts - expected) ** 2 / expected).sum(axis=1) - (counts.shape[1] - 1)
    return np.interp(np.sqrt(np.maximum(beyond_chance, 0) / sizes), (_ALIKE, _UNLIKE), (1, 0)).astype(np.float32)
