"""Judge an integration without labels or pairs."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mubench._math.blocks import serial_blas
from mubench._math.dense import inverse_root
from mubench._math.neighbors import nearest
from mubench.methods._embedding import UnpairedData
from mubench.methods.unpaired._linked.align import Alignment, align
from mubench.methods.unpaired._linked.evidence import held_out_evidence
from mubench.methods.unpaired._linked.panel import panel_scores
from mubench.methods.unpaired._linked.problem import pose
from mubench.methods.unpaired.linked_ot import LinkedOT

VERDICTS = ("failed", "doubtful", "good")


class Check(NamedTuple):
    """A score's two limits, under which the verdict is `"failed"` and `"doubtful"`, and the top of its scale."""

    title: str
    limits: tuple[float, float]
    top: float
    meaning: str


CHECKS = {
    "score": Check(
        "Signal per cell",
        (0.08, 0.18),
        1,
        "the two halves of the genome hardly agree on where an ATAC cell belongs. The cells may be too shallow or "
        "too alike: filter shallow cells, or keep more peaks",
    ),
    "link_z": Check(
        "Held-out genes",
        (3, 5),
        15,
        "held-out genes hardly follow their own peaks more than any others. Check that both modalities come from "
        "one tissue, and that the peak names belong to their columns",
    ),
    "gene_z": Check(
        "Held-out genes",
        (2, 3),
        15,
        "held-out genes hardly follow their own predictions more than any others. Check that the reference is of the "
        "same tissue, and that the gene names belong to their columns",
    ),
    "direction": Check(
        "Sign of the links",
        (0.8, 0.9),
        2,
        "the cells would match better if signal meant the opposite for expression. Check `repressive=`",
    ),
    "agreement": Check(
        "Embedding follows links",
        (0.2, 0.5),
        1,
        "the embedding does not put cells beside the RNA cells that their linked features point to. Try another method",
    ),
}


@serial_blas()
def diagnosis_scores(
    data: UnpairedData, rna: np.ndarray, atac: np.ndarray, rng: np.random.Generator
) -> dict[str, float]:
    """The scores of `CHECKS` for linked data without empty cells, and its embedding."""
    if data.same_genes:
        return panel_scores(rna, atac, LinkedOT()(data, rng))
    problem = pose(data, rng, n_comps=LinkedOT.n_comps, n_genes=LinkedOT.n_genes)
    weights = problem.even_weights()
    start = align(problem, weights)
    return held_out_evidence(problem, start, weights) | {"agreement": _agreement(start, rna, atac)}


def judge(scores: Mapping[str, float]) -> tuple[str, list[str]]:
    """The worst verdict of these scores, and a reason for each that falls short."""
    grades = {name: sum(value >= limit for limit in CHECKS[name].limits) for name, value in scores.items()}
    reasons = [
        f"The score {CHECKS[name].title!r} is {scores[name]:z.2f}, under {CHECKS[name].limits[grade]}: "
        f"{CHECKS[name].meaning}."
        for name, grade in grades.items()
        if grade < 2
    ]
    return VERDICTS[min(grades.values())], reasons


def standard_errors(scores: Mapping[str, float], n_cells: int) -> dict[str, float]:
    """The errors of the correlations among the scores, over so many sampled cells of a modality."""
    return {name: (1 - scores[name] ** 2) / n_cells**0.5 for name in ("score", "agreement") if name in scores}


def _agreement(start: Alignment, rna: np.ndarray, atac: np.ndarray) -> float:
    """The correlation between ATAC cells' RNA neighbours in the embedding and what their linked peaks say."""
    by_links = start.denoised.sum(axis=0)
    covariance = by_links.T @ by_links
    neighbors = nearest(atac, rna, k=10, metric="cosine").indices
    by_embedding = sum(start.rna_components[column] for column in neighbors.T) @ covariance @ inverse_root(covariance)
    by_embedding -= by_embedding.mean(axis=0)
    return float(np.vdot(by_embedding, by_links) / (np.linalg.norm(by_embedding) * np.linalg.norm(by_links) + 1e-30))
