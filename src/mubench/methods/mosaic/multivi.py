"""MultiVI, through scvi-tools."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from mudata import MuData
from scipy.sparse import csr_array

from mubench._math.dense import group_sums
from mubench.methods._embedding import Embedding
from mubench.methods._mosaic import MosaicData
from mubench.methods._registry import register
from mubench.methods._scvi import PeakSettings, common_features, container, load_scvi, trained


@register(
    "mosaic",
    "multivi",
    needs=["pairs", "counts"],
    extra="scvi",
    use_when="There are thousands of paired cells, and time or a GPU.",
    departs="The model and its defaults are those of scvi-tools.",
    citation="Ashuach et al. 2023, doi:10.1038/s41592-023-01909-9",
)
@dataclass(frozen=True, kw_only=True)
class MultiVI(PeakSettings):
    """An encoder for each modality, whose posteriors are averaged, and drawn together on the paired cells.

    Attributes
    ----------
    n_comps, width
        Of the embedding and the hidden layers. By default, scvi-tools derives them from the number of features.
    min_share
        Keep the features detected in this share of the cells, and at least the 1,000 most detected.
    learning_rate, max_epochs
        Of the training, which also stops early.
    """

    def __call__(self, data: MosaicData, rng: np.random.Generator) -> Embedding:
        model, sides = load_scvi().model.MULTIVI, (data.profiles.rna, data.profiles.atac)
        rows, n_cells = data.cell_rows()
        measured, samples, modalities = np.zeros(n_cells, int), np.zeros(n_cells, int), {}
        for bit, name, assay, cells in zip((1, 2), ("rna", "atac"), sides, rows, strict=True):
            measured[cells] += bit
            if assay.batches is not None:
                samples *= assay.batches.max() + 2  # each modality numbers its batches for itself
                samples[cells] += assay.batches + 1
            modalities[name] = container(
                csr_array(group_sums(common_features(assay.counts(), self.min_share), cells, n_cells))
            )
            modalities[name].var_names = name + modalities[name].var_names
        mdata = MuData(modalities)
        mdata.obs["measured"], mdata.obs["sample"] = measured.astype(str), samples.astype(str)

        def build() -> Any:
            model.setup_mudata(
                mdata,
                batch_key="measured",  # which is what the adversary tries to tell
                categorical_covariate_keys=["sample"] if samples.any() else None,
                modalities={"rna_layer": "rna", "atac_layer": "atac"},
            )
            return model(mdata, **self._sizes())

        result = trained(build, rng, **self._training())
        return Embedding(result.cells[rows[0]], result.cells[rows[1]], result.details)
