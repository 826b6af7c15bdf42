"""The default embedding, guided by known pairs."""

from dataclasses import dataclass

import numpy as np

from mubench._math.dense import unit_rows
from mubench.methods._embedding import Embedding
from mubench.methods._mosaic import MosaicData
from mubench.methods._registry import register
from mubench.methods.unpaired import linked_ot
from mubench.methods.unpaired._linked.problem import Anchors

_PENALTY = 3  # rows have length 1, so a direction is corrected only as far as several pairs agree on it


@register(
    "mosaic",
    "linked_ot",
    needs=["linking", "pairs"],
    linking="decay",
    use_when="The default: peak-gene links do the work where pairs are few, and the pairs correct them.",
    citation="mubench",
)
@dataclass(frozen=True, kw_only=True)
class LinkedOT(linked_ot.LinkedOT):
    """:class:`mubench.methods.unpaired.LinkedOT`, with the same settings, for which some partners are known.

    The pairs correct the alignment that the links give, and in the refinement each is held to its partner. A ridge
    regression on the gaps that remain between partners then moves every ATAC profile.
    """

    def __call__(self, data: MosaicData, rng: np.random.Generator) -> Embedding:  # type: ignore[override]
        anchors = Anchors(*data.pairs.T)
        fit = super().__call__(data.profiles, rng, anchors)
        features = np.column_stack([fit.atac, np.ones(len(fit.atac))])
        known, gaps = features[anchors.atac], fit.rna[anchors.rna] - fit.atac[anchors.atac]
        closing = np.linalg.solve(known.T @ known + _PENALTY * np.eye(known.shape[1]), known.T @ gaps)
        return Embedding(fit.rna, unit_rows(fit.atac + features @ closing), fit.details)
