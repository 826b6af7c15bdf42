"""The default embedding, guided by known pairs."""

from dataclasses import dataclass

import numpy as np

from mubench.methods._embedding import Embedding
from mubench.methods._mosaic import MosaicData
from mubench.methods._registry import register
from mubench.methods.unpaired import linked_ot
from mubench.methods.unpaired._linked.problem import Anchors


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

    The pairs correct the alignment that the links give, and in the refinement each is held to its partner.
    """

    def __call__(self, data: MosaicData, rng: np.random.Generator) -> Embedding:  # type: ignore[override]
        return super().__call__(data.profiles, rng, Anchors(*data.pairs.T))
