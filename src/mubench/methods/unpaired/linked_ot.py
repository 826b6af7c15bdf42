"""The default embedding."""

from dataclasses import dataclass

import numpy as np

from mubench._math.sparse import column_counts
from mubench.methods._assay import Assay
from mubench.methods._embedding import Embedding, UnpairedData
from mubench.methods._registry import register
from mubench.methods.unpaired._linked.recipe import fit


@register("unpaired", "linked_ot", needs=["linking"], linking="decay", use_when="The default.", citation="mubench")
@dataclass(frozen=True, kw_only=True)
class LinkedOT:
    """Align each modality's own axes through peak-gene links, then refine by transport."""

    n_comps: int = 20
    n_genes: int = 3000

    def __call__(self, data: UnpairedData, rng: np.random.Generator) -> Embedding:
        genes = data.rna.variable_features(self.n_genes)
        rna = data.rna.take_features(genes)
        if data.activity is None:
            links = data.graph[:, genes]
            linked = np.flatnonzero(column_counts(links))
            activity = Assay.of("activity", data.atac.counts() @ links[:, linked], rna.features[linked])
        else:
            activity = data.activity.take_features(np.flatnonzero(data.activity.features.isin(rna.features)))
        expression = rna.log_normalised(None)
        shared = expression[:, rna.features.get_indexer(activity.features)]
        return Embedding(
            *fit(expression, shared, activity.log_normalised(None), data.atac.counts(), data.atac.depth, data.sign, rng)
        )
