"""MMD-MA: linear maps under which the two modalities have the same distribution."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from mubench._nn.compiling import compiled
from mubench._nn.likelihoods import squared_mmd
from mubench._nn.training import Step, Trainer
from mubench.methods._embedding import Embedding, UnpairedData
from mubench.methods._registry import register
from mubench.methods._settings import check_settings
from mubench.methods.unpaired._neural import own_geometries

_STEPS = 500
_MOST_JUDGED_CELLS = 1000


@register(
    "unpaired",
    "mmd_ma",
    use_when="No features are shared, and the cells' distribution has no symmetry. Types can swap: check the result.",
    departs="The linear kernel is factorised and MMD is estimated on minibatches, at two bandwidths. Inputs are "
    "centred, the distortion is per cell, and the best of several starts from the leading components is kept.",
    citation="Liu, Huang, Singh, Vert and Noble 2019, doi:10.1101/644310",
)
@dataclass(frozen=True, kw_only=True)
class MMDMA:
    """Minimise the maximum mean discrepancy between two projections that keep their modalities' kernels.

    Attributes
    ----------
    n_comps
        The embedding's dimensions.
    n_reduced
        The components to which each modality is reduced first.
    bandwidth
        The variance of the wider Gaussian kernel, for inputs of mean squared length 1. The other has a tenth of it.
    orthogonality_weight, distortion_weight
        The weights of keeping each map orthonormal, and of keeping the products between cells.
    n_starts
        The random orientations that are trained side by side.
    learning_rate, batch_size
        Of Adam; cells per modality.
    max_epochs
        Passes over the cells. By default, those that make 500 steps.
    """

    n_comps: int = 5
    n_reduced: int = 30
    bandwidth: float = 0.5
    orthogonality_weight: float = 0.01
    distortion_weight: float = 0.3
    n_starts: int = 32
    learning_rate: float = 0.02
    batch_size: int = 128
    max_epochs: int | None = None

    def __post_init__(self) -> None:
        check_settings(self)

    def __call__(self, data: UnpairedData, rng: np.random.Generator) -> Embedding:
        spaces = own_geometries(data, self.n_reduced, rng)
        covariances, n_cells = [x.T @ x / len(x) for x in spaces], [len(x) for x in spaces]
        n_comps = min(self.n_comps, *(x.shape[1] for x in spaces))
        start = [
            np.linalg.eigh(covariance)[1][:, ::-1][:, :n_comps]
            @ np.linalg.qr(rng.standard_normal((self.n_starts, n_comps, n_comps), np.float32))[0]
            * rng.choice(np.array([-1, 1], np.float32), (self.n_starts, 1, n_comps))
            for covariance in covariances
        ]
        trainer = Trainer("mmd_ma", self._loss, optax.adam(self.learning_rate), self.batch_size, cooldown=0.7)
        epochs = self.max_epochs or trainer.epochs_for(n_cells, _STEPS)
        fit = trainer.fit(start, (spaces, covariances), n_cells, epochs, rng)
        judged = [rng.permutation(x)[:_MOST_JUDGED_CELLS] for x in spaces]
        losses = np.sum(
            jax.device_get(list(compiled(self._by_start)(fit.params, judged, covariances).values())), axis=0
        )
        rna, atac = (x @ maps[losses.argmin()] for x, maps in zip(spaces, fit.params, strict=True))
        return Embedding(rna, atac, {"history": fit.history, "loss_by_start": losses})

    def _loss(self, params: Any, data: Any, step: Step) -> dict[str, Any]:
        spaces, covariances = data
        cells = [x[rows] for x, rows in zip(spaces, step.rows, strict=True)]
        return {name: values.mean() for name, values in self._by_start(params, cells, covariances).items()}

    def _by_start(self, params: Any, cells: Any, covariances: Any) -> dict[str, Any]:
        def terms(maps: list[jax.Array]) -> dict[str, Any]:
            penalties = [kernel_penalties(*pair) for pair in zip(maps, covariances, strict=True)]
            return {
                "mmd": squared_mmd(cells[0] @ maps[0], cells[1] @ maps[1], (self.bandwidth, self.bandwidth / 10)),
                "orthogonality": self.orthogonality_weight * (penalties[0][0] + penalties[1][0]),
                "distortion": self.distortion_weight * (penalties[0][1] + penalties[1][1]),
            }

        return jax.lax.map(terms, params)


def kernel_penalties(projection: jax.Array, covariance: jax.Array) -> tuple[jax.Array, jax.Array]:
    """`|A'KA - I|` and `|ZZ' - K| / n` for `K = XX'` and `Z = KA`, from `X'A` and `X'X / n` alone."""
    overlap = projection.T @ projection - jnp.eye(projection.shape[1])
    lost = projection @ (projection.T @ covariance) - covariance
    return jnp.sqrt((overlap**2).sum() + 1e-8), jnp.sqrt(jnp.maximum((lost * lost.T).sum(), 0) + 1e-8)
