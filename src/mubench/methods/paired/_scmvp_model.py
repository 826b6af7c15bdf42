"""scMVP's networks and losses. Peaks take the attention branch; genes and proteins take the gated one."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array

from mubench._math.sparse import column_moments, row_sums
from mubench._nn.batches import SparseRows
from mubench._nn.layers import gaussian_head, hidden, init_hidden, init_linear, init_norm, linear, normalise
from mubench._nn.likelihoods import CountTable, negative_binomial_kernel, normal_kl, poisson_kernel, softplus
from mubench._nn.noise import Noise
from mubench._nn.training import Step

_WIDTH, _HEADS = 128, 8
_GATE_RANK = 16
_DROPOUT = 0.1
_MOST_ATTENDING = 4096  # cells at a time, each of which has 2,048 weights


class Modality(NamedTuple):
    """One modality's counts. Peaks have no `table`, which only a negative binomial needs."""

    counts: SparseRows
    log_depth: np.ndarray
    table: CountTable | None

    @classmethod
    def of(cls, counts: csr_array, is_peaks: bool) -> "Modality":
        """Prepare it for training."""
        log_depth = np.log(np.maximum(row_sums(counts), 1e-3)).astype(np.float32)
        return cls(SparseRows.of(counts), log_depth, None if is_peaks else CountTable.of(counts))


def init_vae(counts: csr_array, is_peaks: bool, n_comps: int, rng: np.random.Generator) -> dict[str, Any]:
    """One modality's encoder, posterior head and decoder, which starts at the features' mean counts."""
    n_features = counts.shape[1]
    encoder: dict[str, Any] = {"hidden": init_hidden(rng, [n_features, _WIDTH])}
    decoder: dict[str, Any] = {
        "hidden": init_hidden(rng, [n_comps, _WIDTH]),
        "aux": init_linear(rng, n_comps, n_features),
    }
    decoder |= {"head": init_linear(rng, _WIDTH, n_features), "shape": np.zeros(n_features, np.float32)}
    decoder["aux" if is_peaks else "head"]["bias"] = np.log(column_moments(counts)[0] + 0.1 / counts.shape[0]).astype(
        "f4"
    )
    if is_peaks:
        encoder["attention"], decoder["attention"] = (init_linear(rng, _WIDTH, 3 * _WIDTH) for _ in range(2))
    else:
        encoder["gate"] = [init_linear(rng, n_features, _GATE_RANK), init_linear(rng, _GATE_RANK, _WIDTH)]
    return {"encoder": encoder, "head": init_linear(rng, _WIDTH, 2 * n_comps), "decoder": decoder}


def init_joint(vaes: list[Any], means: np.ndarray, clusters: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
    """The joint model, from the trained single ones. The first one's `clusters` of posterior `means` set the prior."""
    members, n_comps = [means[clusters == cluster] for cluster in np.unique(clusters)], means.shape[1]
    merge = np.tile(np.eye(n_comps, dtype=np.float32), (len(vaes), 1)) / len(vaes)
    return {
        "vaes": vaes,
        "encoders": [vae["encoder"] for vae in vaes],
        "joint": init_linear(rng, _WIDTH * len(vaes), _WIDTH) | init_norm(_WIDTH),
        "head": init_linear(rng, _WIDTH, 2 * n_comps),
        "merge": {"weight": merge, "bias": np.zeros(n_comps, np.float32)},
        "gates": [init_linear(rng, len(members), _WIDTH) for _ in vaes],
        "prior": {
            "logits": np.log([len(cells) for cells in members], dtype=np.float32),
            "means": np.array([cells.mean(axis=0) for cells in members]),
            "log_deviations": np.log([cells.var(axis=0) + 0.1 for cells in members], dtype=np.float32) / 2,
        },
    }


def first_weights(encoder: Any) -> list[Any]:
    """The matrices by which an encoder multiplies the logged counts; the rest of it sees only the products."""
    return [encoder["hidden"][0]["weight"], *([encoder["gate"][0]["weight"]] if "gate" in encoder else [])]


def single_posterior(vae: Any, products: list[Any], noise: Noise | None = None) -> tuple[jax.Array, jax.Array]:
    """One modality's posterior mean and deviation."""
    return gaussian_head(vae["head"], _encode(vae["encoder"], products, noise))


def joint_posterior(params: Any, products: list[Any], noise: Noise | None = None) -> tuple[jax.Array, jax.Array]:
    """The joint posterior's mean and deviation, from each modality's products."""
    states = [_encode(encoder, own, noise) for encoder, own in zip(params["encoders"], products, strict=True)]
    merged = normalise(params["joint"], jnp.hstack(states) @ params["joint"]["weight"], axis=1)
    return gaussian_head(params["head"], merged)


def single_losses(vaes: list[Any], modalities: list[Modality], step: Step) -> dict[str, Any]:
    """The negative evidence bounds of the modalities' own autoencoders, which share nothing but the batch."""
    terms: dict[str, Any] = {"reconstruction": 0, "kl": 0}
    for vae, modality in zip(vaes, modalities, strict=True):
        x = modality.counts[step.rows[0]]
        posterior = single_posterior(vae, _products(vae["encoder"], jnp.log1p(x)), step.noise)
        log_mean = _decode(vae["decoder"], step.noise.gaussian(*posterior), 1, modality.log_depth[step.rows[0]])
        terms["reconstruction"] -= _likelihood(vae["decoder"], modality, x, log_mean)
        terms["kl"] += normal_kl(*posterior).mean()
    return terms


def joint_loss(params: Any, modalities: list[Modality], step: Step, *, entropy_weight: float) -> dict[str, Any]:
    """Reconstruction, the divergence from the mixture, and consistency with the single and re-encoded posteriors."""
    (rows,), noise, prior = step.rows, step.noise, params["prior"]
    counts = [modality.counts[rows] for modality in modalities]
    logged = [jnp.log1p(x) for x in counts]
    joint = joint_posterior(params, list(map(_products, params["encoders"], logged)), noise)
    z = noise.gaussian(*joint)
    log_gamma = _log_responsibilities(prior, z)
    gamma, reconstruction, rebuilt = jnp.exp(log_gamma), jnp.float32(0), []
    for vae, gate, modality, x in zip(params["vaes"], params["gates"], modalities, counts, strict=True):
        log_mean = _decode(vae["decoder"], z, 2 * jax.nn.sigmoid(linear(gate, gamma)), modality.log_depth[rows])
        mean, is_peaks = jnp.exp(log_mean), modality.table is None
        misfit = jnp.where(x > 0, jnp.abs(x - mean) / 2, 0.05 * is_peaks * mean).sum() / len(x)
        reconstruction += (0.1 if is_peaks else 3) * (misfit - _likelihood(vae["decoder"], modality, x, log_mean))
        rebuilt.append(jnp.log1p(mean))
    merged, again = _merged(params, logged, noise), _merged(params, rebuilt, noise)
    to_components = normal_kl(joint[0][:, None], joint[1][:, None], prior["means"], jnp.exp(prior["log_deviations"]))
    soft, soft_again = jax.nn.softmax(gamma), jax.nn.softmax(jnp.exp(_log_responsibilities(prior, again[0])))
    agreement = -(soft_again * jnp.log(soft) + (1 - soft_again) * jnp.log(1 + 1e-6 - soft)).mean()
    usage = gamma.mean(axis=0)
    sharpness = -(gamma**2).sum(axis=1).mean() - usage @ jnp.log(usage + 1e-12)
    return {
        "reconstruction": reconstruction,
        "kl": (gamma * (to_components + log_gamma - jax.nn.log_softmax(prior["logits"]))).sum(axis=1).mean(),
        "consistency": 0.1 * (normal_kl(*joint, *merged) + normal_kl(*merged, *again)).mean(),
        "clusters": (agreement + entropy_weight * sharpness) / 2,
    }


def _products(encoder: Any, logged: jax.Array) -> list[jax.Array]:
    return [logged @ weight for weight in first_weights(encoder)]


def _encode(encoder: Any, products: list[Any], noise: Noise | None) -> jax.Array:
    state = hidden(encoder["hidden"], products[0], noise, slope=0, dropout=_DROPOUT, projected=True)
    if "attention" in encoder:
        return _attend(encoder["attention"], state)
    return state * jax.nn.sigmoid(linear(encoder["gate"][1], products[1] + encoder["gate"][0]["bias"]))


def _attend(layer: Any, state: jax.Array) -> jax.Array:
    """Attention among the scalars within each head."""

    def of_cell(own: jax.Array) -> jax.Array:
        queries, keys, values = linear(layer, own).reshape(3, _HEADS, -1)
        weights = jax.nn.softmax(queries[..., None] * keys[..., None, :])
        return (weights * values[..., None, :]).sum(axis=-1).ravel()

    return jax.lax.map(of_cell, state, batch_size=_MOST_ATTENDING)


def _decode(decoder: Any, z: jax.Array, gate: Any, log_depth: jax.Array) -> jax.Array:
    """The log of the mean counts: the depth, times a softmax and a sigmoid."""
    state = hidden(decoder["hidden"], z, slope=0)
    state = _attend(decoder["attention"], state) if "attention" in decoder else state
    head, aux = linear(decoder["head"], state * gate), linear(decoder["aux"], z)
    shares, switches = (aux, head) if "attention" in decoder else (head, aux)
    return log_depth[:, None] + jax.nn.log_softmax(shares) - softplus(-switches)


def _likelihood(decoder: Any, modality: Modality, x: jax.Array, log_mean: jax.Array) -> jax.Array:
    """The mean over cells. `shape` is the log of a gene's theta, or the logit of a peak's extra zeros."""
    shape = decoder["shape"]
    if modality.table is not None:
        return negative_binomial_kernel(x, log_mean, shape).sum() / len(x) + modality.table.gamma_terms(shape)
    poisson = poisson_kernel(x, log_mean)
    return (poisson + jnp.where(x > 0, 0, softplus(shape - poisson))).sum() / len(x) - softplus(shape).sum()


def _merged(params: Any, logged: list[jax.Array], noise: Noise) -> tuple[jax.Array, jax.Array]:
    singles = [
        single_posterior(vae, _products(vae["encoder"], x), noise)
        for vae, x in zip(params["vaes"], logged, strict=True)
    ]
    means, deviations = (jnp.hstack(parts) for parts in zip(*singles, strict=True))
    return linear(params["merge"], means), jnp.exp(jnp.clip(linear(params["merge"], jnp.log(deviations)), -5, 5))


def _log_responsibilities(prior: Any, z: jax.Array) -> jax.Array:
    gaps = (z[:, None] - prior["means"]) * jnp.exp(-prior["log_deviations"])
    return jax.nn.log_softmax(prior["logits"] - (gaps**2 / 2 + prior["log_deviations"]).sum(axis=-1))
