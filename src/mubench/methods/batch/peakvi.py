"""PeakVI, through scvi-tools."""

from dataclasses import dataclass

import numpy as np

from mubench.methods._cell_embedding import CellData, CellEmbedding
from mubench.methods._registry import register
from mubench.methods._scvi import PeakSettings, common_features, corrected, load_scvi


@register(
    "batch",
    "peakvi",
    needs=["counts"],
    extra="scvi",
    use_when="ATAC whose peaks are binarised already, when there is time or a GPU.",
    departs="The model and its defaults are those of scvi-tools.",
    citation="Ashuach et al. 2022, doi:10.1016/j.crmeth.2022.100182",
)
@dataclass(frozen=True, kw_only=True)
class PeakVI(PeakSettings):
    """A variational autoencoder of whether a peak is seen: its openness, times a factor of the cell and of the peak.

    Attributes
    ----------
    n_comps, width
        Of the embedding and the hidden layers. By default, scvi-tools derives them from the number of features.
    min_share
        Keep the features detected in this share of the cells, and at least the 1,000 most detected.
    learning_rate, max_epochs
        Of the training, which also stops early.
    """

    def __call__(self, data: CellData, rng: np.random.Generator) -> CellEmbedding:
        model, counts = load_scvi().model.PEAKVI, common_features(data.only.assay.counts(), self.min_share)
        return corrected(model, counts, data.batches, rng, self._sizes(), **self._training())
