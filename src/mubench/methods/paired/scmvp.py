"""scMVP: a multi-view autoencoder with a Gaussian-mixture prior."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
import optax
from scipy.sparse import csr_array

from mubench._math.cluster import leiden
from mubench._math.graph import fuzzy_graph
from mubench._math.harmony import harmonise
from mubench._math.neighbors import nearest
from mubench._math.sparse import matmul, with_data
from mubench._nn.training import Trainer, join_histories
from mubench.methods._cell_embedding import CellData, CellEmbedding
from mubench.methods._registry import register
from mubench.methods._settings import check_settings
from mubench.methods.paired import _scmvp_model as model
from mubench.methods.unpaired._neural import planned_epochs

_PRETRAINING_STEPS, _JOINT_STEPS = 150, 250


@register(
    "paired",
    "scmvp",
    needs=["counts"],
    use_when="You want a neural embedding with tight clusters, led by the RNA.",
    departs="The mixture's divergence is the correct one, and the term that rewards collapse is off. Leiden starts the "
    "mixture, the decoders are pre-trained too, and extra zeros are per peak. Proteins take the RNA's branch. Batches "
    "are merged by Harmony afterwards.",
    citation="Li et al. 2022, doi:10.1186/s13059-021-02595-6",
)
@dataclass(frozen=True, kw_only=True)
class ScMVP:
    """Gated and attention encoders into one posterior under a mixture, kept consistent with its own reconstructions.

    Attributes
    ----------
    n_comps
        The embedding's dimensions.
    n_genes, n_peaks
        The most variable genes and the most open peaks to use.
    entropy_weight
        Of the term that draws all cells into one component of the mixture; 50 in the published code.
    learning_rate, batch_size
        Of Adam.
    max_epochs
        Passes over the cells, in pre-training and again jointly. By default, this follows from their number.
    """

    n_comps: int = 10
    n_genes: int = 2500
    n_peaks: int = 10_000
    entropy_weight: float = 0
    learning_rate: float = 5e-3
    batch_size: int = 64
    max_epochs: int | None = None

    def __post_init__(self) -> None:
        check_settings(self)

    def __call__(self, data: CellData, rng: np.random.Generator) -> CellEmbedding:
        ordered = sorted(data.modalities, key=lambda modality: modality.kind != "rna")  # the first sets the mixture
        sides = [(m.selected(self.n_genes, self.n_peaks).assay.counts(), m.kind == "atac") for m in ordered]
        modalities = [model.Modality.of(*side) for side in sides]
        logged = [with_data(counts, np.log1p(counts.data)) for counts, _ in sides]

        def fit(loss: Any, params: Any, steps: int) -> Any:
            trainer = Trainer("scmvp", loss, optax.adam(self.learning_rate, eps=0.01), self.batch_size, cooldown=0.3)
            n_cells = [logged[0].shape[0]]
            return trainer.fit(
                params, modalities, n_cells, planned_epochs(trainer, n_cells, steps, self.max_epochs), rng
            )

        vaes, apart = fit(
            model.single_losses, [model.init_vae(*side, self.n_comps, rng) for side in sides], _PRETRAINING_STEPS
        )
        means = np.asarray(jax.jit(model.single_posterior)(vaes[0], _products(vaes[0]["encoder"], logged[0]))[0])
        clusters = leiden(fuzzy_graph(nearest(means, k=29)), [1.0], rng)[0]
        loss = partial(model.joint_loss, entropy_weight=self.entropy_weight)
        params, together = fit(loss, model.init_joint(vaes, means, clusters, rng), _JOINT_STEPS)
        cells = np.asarray(jax.jit(model.joint_posterior)(params, list(map(_products, params["encoders"], logged)))[0])
        history = join_histories(pretraining=apart, joint=together)
        return CellEmbedding(harmonise(cells, [data.batches], rng), {"history": history})


def _products(encoder: Any, logged: csr_array) -> list[np.ndarray]:
    return [matmul(logged, weight) for weight in model.first_weights(encoder)]
