"""PoissonVI, through scvi-tools."""

from dataclasses import dataclass

import numpy as np

from mubench._log import logger
from mubench._math.sparse import with_data
from mubench.methods._cell_embedding import CellData, CellEmbedding
from mubench.methods._registry import register
from mubench.methods._scvi import PeakSettings, common_features, corrected, load_scvi

_FEWEST_CELLS = 100  # scvi-tools samples so many to check that they hold fragments


@register(
    "batch",
    "poissonvi",
    needs=["counts"],
    extra="scvi",
    use_when="ATAC counts that are not binarised, when there is time or a GPU.",
    departs="The model and its defaults are those of scvi-tools.",
    citation="Martens et al. 2024, doi:10.1038/s41592-023-02112-6",
)
@dataclass(frozen=True, kw_only=True)
class PoissonVI(PeakSettings):
    """A variational autoencoder of fragment counts, with a Poisson decoder that is told the batch.

    Attributes
    ----------
    n_comps, width
        Of the embedding and the hidden layers. By default, scvi-tools derives them from the number of features.
    min_share
        Keep the features detected in this share of the cells, and at least the 1,000 most detected.
    learning_rate, max_epochs
        Of the training, which also stops early.
    reads
        Whether the matrix counts reads, two to a fragment. By default it does if 2 is more common in it than 1.
    """

    reads: bool | None = None

    def __call__(self, data: CellData, rng: np.random.Generator) -> CellEmbedding:
        model, counts = load_scvi().external.POISSONVI, common_features(data.only.assay.counts(), self.min_share)
        if (n_cells := np.count_nonzero(np.diff(counts.indptr))) < _FEWEST_CELLS:
            raise ValueError(f"PoissonVI needs {_FEWEST_CELLS} cells with counts; there are {n_cells}. Use 'harmony'.")
        if (counts.data == 2).sum() > (counts.data == 1).sum() if self.reads is None else self.reads:
            logger.info("%r counts reads, so it is halved to fragments", data.only.assay.name)
            counts = with_data(counts, np.ceil(counts.data / 2))
        return corrected(model, counts, data.batches, rng, self._sizes(), **self._training())
