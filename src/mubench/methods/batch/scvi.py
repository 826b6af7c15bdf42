"""scVI, through scvi-tools."""

from dataclasses import dataclass

import numpy as np

from mubench.methods._cell_embedding import CellData, CellEmbedding
from mubench.methods._registry import register
from mubench.methods._scvi import corrected, load_scvi
from mubench.methods._settings import check_whole


@register(
    "batch",
    "scvi",
    needs=["counts"],
    extra="scvi",
    use_when="RNA atlases with strong effects of the protocol, when there is time or a GPU.",
    departs="The model and its defaults are those of scvi-tools.",
    citation="Lopez et al. 2018, doi:10.1038/s41592-018-0229-2",
)
@dataclass(frozen=True, kw_only=True)
class SCVI:
    """A variational autoencoder whose zero-inflated negative binomial decoder is told the batch.

    Attributes
    ----------
    n_comps
        The embedding's dimensions.
    n_genes
        The number of variable genes.
    width, n_layers
        Of the hidden layers.
    max_epochs
        Passes over the cells. By default, scvi-tools derives this from their number.
    """

    n_comps: int = 10
    n_genes: int = 2000
    width: int = 128
    n_layers: int = 1
    max_epochs: int | None = None

    def __post_init__(self) -> None:
        check_whole(self, n_comps=1, n_genes=1, width=1, n_layers=1)
        if self.max_epochs is not None:
            check_whole(self, max_epochs=1)

    def __call__(self, data: CellData, rng: np.random.Generator) -> CellEmbedding:
        model, counts = load_scvi().model.SCVI, data.only.selected(self.n_genes, None).assay.counts()
        sizes = {"n_latent": self.n_comps, "n_hidden": self.width, "n_layers": self.n_layers}
        return corrected(model, counts, data.batches, rng, sizes, max_epochs=self.max_epochs)
