"""The default embedding."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mubench._log import progress
from mubench._math.blocks import serial_blas
from mubench.methods._embedding import Embedding, UnpairedData
from mubench.methods._registry import register
from mubench.methods._settings import check_whole
from mubench.methods.unpaired._linked.align import align
from mubench.methods.unpaired._linked.balance import balance
from mubench.methods.unpaired._linked.batches import spare_unusual_batches
from mubench.methods.unpaired._linked.evidence import held_out_evidence
from mubench.methods.unpaired._linked.fit import Fit
from mubench.methods.unpaired._linked.panel import embed_panel
from mubench.methods.unpaired._linked.problem import Anchors, pose
from mubench.methods.unpaired._linked.refine import refine
from mubench.methods.unpaired._linked.strangers import discount_strangers

_RELIABLE_ENOUGH = 0.15  # below it, refinement finds structure in noise
_RELIABLE_START_WEIGHT = 1.5  # beside the refined part's 1


@register(
    "unpaired",
    "linked_ot",
    needs=["linking"],
    linking="decay",
    use_when="The default: the most accurate here, in seconds, also when the two sides' proportions differ.",
    citation="mubench",
)
@dataclass(frozen=True, kw_only=True)
class LinkedOT:
    """Align each modality's own axes through peak-gene links, then refine by transport to RNA metacells.

    Attributes
    ----------
    n_comps
        The RNA components that span the joint space. The embedding has up to twice as many columns.
    n_genes
        The variable genes from which they are found.
    balance_rounds
        Rounds of weighing cells so that both sides hold the same mixture of types; 0 leaves all weights equal.
    refine_rounds
        Rounds of refinement; 0 keeps the closed-form alignment.
    n_metacells
        The RNA metacells that ATAC cells are transported to.
    """

    n_comps: int = 28
    n_genes: int = 5000
    balance_rounds: int = 3
    refine_rounds: int = 5
    n_metacells: int = 300

    def __post_init__(self) -> None:
        check_whole(self, n_comps=2, n_genes=2, balance_rounds=0, refine_rounds=0, n_metacells=2)

    @serial_blas()
    def __call__(self, data: UnpairedData, rng: np.random.Generator, anchors: Anchors | None = None) -> Embedding:
        if data.same_genes:
            return embed_panel(data, rng, n_comps=self.n_comps, n_genes=self.n_genes, rounds=self.balance_rounds)
        with progress(None, "linked_ot", total=4) as steps:
            problem = pose(data, rng, n_comps=self.n_comps, n_genes=self.n_genes, anchors=anchors)
            steps.update()
            weights = problem.even_weights()
            problem, start = spare_unusual_batches(data, problem, align(problem, weights), rng)
            details: dict[str, Any] = {"evidence": held_out_evidence(problem, start, weights)}
            steps.update()
            if start.reliability < _RELIABLE_ENOUGH and anchors is None:
                return Fit(data.rna, problem, start, None).embedding(details)
            for _ in range(self.balance_rounds):
                if (balanced := balance(start, rng)) is None:
                    break
                weights, start = balanced, align(problem, balanced)
            if self.balance_rounds:
                start, weights = discount_strangers(problem, start, weights, rng)
            steps.update()
            if not self.refine_rounds:
                return Fit(data.rna, problem, start, None).embedding(details)
            refined = refine(problem, start, weights, rng, n_metacells=self.n_metacells, rounds=self.refine_rounds)
            trust = _RELIABLE_START_WEIGHT * max(start.reliability, _RELIABLE_ENOUGH) ** 2
            return Fit(data.rna, problem, start, refined, trust).embedding(details)
