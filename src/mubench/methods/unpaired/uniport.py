"""uniPort: a coupled variational autoencoder whose posteriors are matched by unbalanced transport."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.sparse import csr_array

from mubench._math.sparse import matmul, reciprocal, scale
from mubench._nn.batches import SparseRows
from mubench._nn.layers import gaussian_head, hidden, init_hidden, init_linear, init_norm
from mubench._nn.likelihoods import bernoulli, normal_kl, squared_distances
from mubench._nn.training import Step, Trainer
from mubench.methods._assay import Assay
from mubench.methods._embedding import Embedding, UnpairedData
from mubench.methods._registry import register
from mubench.methods._settings import check_settings
from mubench.methods.unpaired._batches import without_batches
from mubench.methods.unpaired._neural import planned_epochs
from mubench.methods.unpaired._reductions import variable_shared_genes

_STEPS = 800
_RECONSTRUCTION_WEIGHT = 2000
_MARGINAL_EXPONENT = 1 / 1.1


class _Side(NamedTuple):
    shared: SparseRows
    own: SparseRows
    sign: float


@register(
    "unpaired",
    "uniport",
    needs=["activity"],
    use_when="Types' proportions may differ, and gene activity is informative.",
    departs="A narrower encoder, normalised within each modality in training too; far fewer steps at a higher rate. "
    "Shared genes are chosen by their expression, and rare genes are kept.",
    citation="Cao, Gong, Hong and Wan 2022, doi:10.1038/s41467-022-35094-8",
)
@dataclass(frozen=True, kw_only=True)
class UniPort:
    """One encoder of shared genes, decoders of shared and of each modality's own genes, and minibatch transport.

    Attributes
    ----------
    n_comps
        The embedding's dimensions.
    n_genes
        The variable genes among the shared ones, and in each modality.
    width
        Of the encoder's hidden layer.
    specific_weight, transport_weight
        The weights of each modality's own genes, and of the transport cost.
    learning_rate, batch_size
        Of Adam; cells per modality.
    max_epochs
        Passes over the cells. By default, this follows from their number.
    patience
        Stop after this many epochs without a lower loss.
    """

    n_comps: int = 16
    n_genes: int = 2000
    width: int = 128
    specific_weight: float = 0.5
    transport_weight: float = 1.0
    learning_rate: float = 2e-3
    batch_size: int = 128
    max_epochs: int | None = None
    patience: int = 30

    def __post_init__(self) -> None:
        check_settings(self)

    def __call__(self, data: UnpairedData, rng: np.random.Generator) -> Embedding:
        shared = [_unit_range(assay) for assay in variable_shared_genes(data, self.n_genes)]
        own = [
            _unit_range(a.take_features(a.variable_features(self.n_genes))) for a in (data.rna, data.shared_genes()[1])
        ]
        signs, n_cells = (1.0, float(data.sign)), [matrix.shape[0] for matrix in shared]
        start = {
            "encoder": init_hidden(rng, [shared[0].shape[1], self.width]),
            "head": init_linear(rng, self.width, 2 * self.n_comps),
            "shared": init_linear(rng, self.n_comps, shared[0].shape[1])["weight"],
            "own": [init_linear(rng, self.n_comps, matrix.shape[1])["weight"] for matrix in own],
            "outputs": [[_init_output(matrix) for matrix in pair] for pair in zip(shared, own, strict=True)],
        }
        sides = [_Side(SparseRows.of(a), SparseRows.of(b), sign) for a, b, sign in zip(shared, own, signs, strict=True)]
        optimizer = optax.chain(optax.add_decayed_weights(5e-4), optax.adam(self.learning_rate))
        trainer = Trainer("uniport", self._loss, optimizer, self.batch_size, cooldown=0.3, patience=self.patience)
        fit = trainer.fit(start, sides, n_cells, planned_epochs(trainer, n_cells, _STEPS, self.max_epochs), rng)
        rna, atac = (
            np.asarray(jax.jit(_encode)(fit.params, sign * matmul(matrix, fit.params["encoder"][0]["weight"]))[0])
            for matrix, sign in zip(shared, signs, strict=True)
        )
        return Embedding(*without_batches(data, rna, atac, rng), {"history": fit.history})

    def _loss(self, params: Any, sides: list[_Side], step: Step) -> dict[str, Any]:
        terms: dict[str, Any] = {"shared": 0, "specific": 0, "kl": 0}
        posteriors = []
        for side, own_weight, outputs, rows in zip(sides, params["own"], params["outputs"], step.rows, strict=True):
            shared = side.shared[rows]
            mean, deviation = _encode(params, side.sign * (shared @ params["encoder"][0]["weight"]))
            z = step.noise.gaussian(mean, deviation)
            terms["shared"] += _reconstruction(shared, side.sign * z, params["shared"], outputs[0]) / 2
            terms["specific"] += self.specific_weight * _reconstruction(side.own[rows], z, own_weight, outputs[1])
            terms["kl"] += 0.5 * normal_kl(mean, deviation).mean() / 2
            posteriors.append(jnp.hstack([mean, deviation]))
        cost = squared_distances(posteriors[1], jax.lax.stop_gradient(posteriors[0])) + 1e-6
        return terms | {"transport": self.transport_weight * (cost * proximal_plan(jax.lax.stop_gradient(cost))).sum()}


def proximal_plan(cost: jax.Array) -> jax.Array:
    """An unbalanced transport plan between uniform masses, sharpened by ten proximal steps. It runs on the device."""
    (n_rows, n_columns), kernel = cost.shape, jnp.exp(-cost / (0.1 * cost.max()))

    def sharpen(_: Any, carried: Any) -> Any:
        plan, rows = carried
        weighted = plan * kernel

        def rescale(_: Any, scalings: Any) -> Any:
            rows = (n_rows * (weighted @ scalings[1]) + 1e-30) ** -_MARGINAL_EXPONENT
            return rows, (n_columns * (rows @ weighted) + 1e-30) ** -_MARGINAL_EXPONENT

        rows, columns = jax.lax.fori_loop(0, 10, rescale, (rows, 1 / (n_columns * (rows @ weighted) + 1e-30)))
        return rows[:, None] * weighted * columns, rows

    return jax.lax.fori_loop(0, 10, sharpen, (jnp.full_like(cost, 1 / cost.size), jnp.full(n_rows, 1 / n_rows)))[0]


def _unit_range(assay: Assay) -> csr_array:
    values = assay.log_normalised()
    return scale(values, columns=reciprocal(values.max(axis=0).toarray().ravel()))


def _init_output(matrix: csr_array) -> dict[str, Any]:
    """Starting at each gene's mean saves the thousands of steps that Adam would take to get there."""
    mean = np.clip(matrix.mean(axis=0), 1e-4, 1 - 1e-4)
    return init_norm(len(mean)) | {"bias": np.log(mean / (1 - mean)).astype(np.float32)}


def _encode(params: Any, projected: jax.Array) -> tuple[jax.Array, jax.Array]:
    return gaussian_head(params["head"], hidden(params["encoder"], projected, slope=0, projected=True))


def _reconstruction(x: jax.Array, z: jax.Array, weight: jax.Array, output: Any) -> jax.Array:
    # Batch normalisation of a linear map follows from z's covariance, without a pass over cells x genes.
    centred = z - z.mean(axis=0)
    variance = ((centred.T @ centred / len(z)) @ weight * weight).sum(axis=0)
    logits = centred @ (weight * output["gain"] * jax.lax.rsqrt(variance + 1e-5)) + output["bias"]
    return -_RECONSTRUCTION_WEIGHT * bernoulli(x, logits).mean()
