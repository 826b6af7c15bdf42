"""GLUE's networks and loss. Wherever there is one of something per modality, RNA comes first."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import block_array, csr_array, eye_array

from mubench._math.sparse import column_moments, row_sums
from mubench._nn.batches import SparseRows
from mubench._nn.layers import gaussian_head, hidden, init_hidden, init_linear, linear, reverse_gradient
from mubench._nn.likelihoods import CountTable, bernoulli, negative_binomial_kernel, normal_kl, softplus
from mubench._nn.noise import Noise
from mubench._nn.training import Step

_EDGES_A_STEP = 512
_NEGATIVES = 32
_MOST_EXACT_FEATURES = 4096
_SAMPLED_FEATURES = 1024
_SAMPLED_COUNTS = 64
_DROPOUT = 0.2
_KL_WEIGHT = 1.5  # switches off dimensions that one modality barely supports, which the other could not match
_LARGEST_DIVISOR = 2000  # over all of its peaks, a sparse ATAC likelihood would be drowned by the adversary
_FIRST_BLUR, _LAST_BLUR = 1.5, 0.5  # with no blur left, the discriminator can win for good


class Modality(NamedTuple):
    """What the encoder reads, and the counts that the decoder explains. Features are drawn by their mean counts."""

    reduced: np.ndarray
    counts: SparseRows
    table: CountTable
    log_depth: np.ndarray
    batches: np.ndarray
    feature_urn: np.ndarray
    feature_chances: np.ndarray

    @classmethod
    def of(
        cls, reduced: np.ndarray, counts: csr_array, batches: np.ndarray | None, rng: np.random.Generator
    ) -> "Modality":
        """Prepare one modality."""
        batches = np.zeros(len(reduced), np.int32) if batches is None else batches.astype(np.int32)
        log_depth = np.log(np.maximum(row_sums(counts), 1e-3)).astype(np.float32)
        means = column_moments(counts)[0] + 0.1 / len(reduced)
        chances = (means / means.sum()).astype(np.float32)
        table = CountTable.of(counts, batches)
        return cls(reduced, SparseRows.of(counts), table, log_depth, batches, _urn(means, rng), chances)


class Guidance(NamedTuple):
    """The graph on genes and then peaks, with reverse edges and loops.

    The urns hold edges in proportion to their weights, and vertices in proportion to their weighted degrees.
    """

    sources: np.ndarray
    targets: np.ndarray
    signs: np.ndarray
    messages: np.ndarray
    edge_urn: np.ndarray
    vertex_urn: np.ndarray

    @classmethod
    def of(cls, links: csr_array, sign: int, rng: np.random.Generator) -> "Guidance":
        """From the peaks x genes weights."""
        between = block_array([[None, links.T], [links, None]], format="csr") / links.data.max()
        edges = (between + eye_array(between.shape[0])).tocoo()
        degrees = between.sum(axis=1, dtype=np.float64)
        signs = np.where(edges.row == edges.col, 1, sign).astype(np.float32)
        messages = (signs * edges.data / np.sqrt(1 + degrees[edges.row])).astype(np.float32)
        urns = _urn(edges.data, rng), _urn(degrees, rng)
        return cls(edges.col.astype(np.int32), edges.row.astype(np.int32), signs, messages, *urns)


class Problem(NamedTuple):
    """The data of one phase. `burn_in` is the share of it over which the discriminator's noise fades."""

    modalities: list[Modality]
    guidance: Guidance
    cell_weights: list[np.ndarray]
    burn_in: float


def init_model(modalities: list[Modality], vertices: np.ndarray, width: int, rng: np.random.Generator) -> Any:
    """Starting parameters, around these vectors of the graph's vertices. Decoders start at the features' means."""
    n_comps, sides = vertices.shape[1], []
    for modality in modalities:
        zeros = np.zeros((modality.batches.max() + 1, modality.counts.n_columns), np.float32)
        sides.append(
            {
                "encoder": init_hidden(rng, [modality.reduced.shape[1], width, width]),
                "head": init_linear(rng, width, 2 * n_comps),
                "scale": zeros,
                "bias": zeros + np.log(modality.feature_chances),
                "log_theta": zeros,
            }
        )
    return {
        "sides": sides,
        "vertices": vertices,
        "vertex_head": {"weight": np.eye(n_comps, dtype=np.float32) / 2, "bias": np.zeros(n_comps, np.float32)},
        "discriminator": init_hidden(rng, [n_comps, width, width], norm=False),
        "verdict": init_linear(rng, width, 1),
    }


@jax.jit
def embed(params: Any, problem: Problem) -> tuple[list[jax.Array], jax.Array]:
    """All cells' posterior means, and the features' embeddings as the count decoders see them."""
    sides = zip(params["sides"], problem.modalities, strict=True)
    features = _convolve(params["vertices"], problem.guidance) @ params["vertex_head"]["weight"]
    return [_encode_cells(side, modality.reduced)[0] for side, modality in sides], features


def loss(params: Any, problem: Problem, step: Step, *, graph_weight: float, align_weight: float) -> dict[str, Any]:
    """Each modality's negative evidence bound, the graph's loss, and the discriminator's, which encoders oppose."""
    vertices, head = _convolve(params["vertices"], problem.guidance), params["vertex_head"]
    terms, means = {"graph": 2 * graph_weight * _edge_loss(vertices, head, problem.guidance, step.noise)}, []
    own_vertices = jnp.split(vertices, [problem.modalities[0].counts.n_columns])
    for name, side, modality, own, rows in zip(
        ("rna", "atac"), params["sides"], problem.modalities, own_vertices, step.rows, strict=True
    ):
        mean, deviation = _encode_cells(side, modality.reduced[rows], step.noise)
        # The features' linear map is cheaper to apply to the batch of cells.
        cells = step.noise.gaussian(mean, deviation) @ head["weight"].T
        if len(own) <= _MOST_EXACT_FEATURES:
            likelihood = _exact_likelihood(side, modality, rows, cells, own)
        else:
            likelihood = _sampled_likelihood(side, modality, rows, cells, own, step.noise)
        likelihood += modality.table.gamma_terms(side["log_theta"])
        terms[name] = (_KL_WEIGHT * normal_kl(mean, deviation).mean() - likelihood) / min(len(own), _LARGEST_DIVISOR)
        means.append(mean)
    return terms | {"discriminator": align_weight * _discriminator_loss(params, problem, means, step)}


def _encode_cells(side: Any, reduced: Any, noise: Noise | None = None) -> tuple[jax.Array, jax.Array]:
    """The cells' posterior means and deviations."""
    return gaussian_head(side["head"], hidden(side["encoder"], reduced, noise, dropout=_DROPOUT))


def _convolve(vertices: jax.Array, guidance: Guidance) -> jax.Array:
    sent = guidance.messages[:, None] * vertices[guidance.sources]
    return jax.ops.segment_sum(sent, guidance.targets, len(vertices), indices_are_sorted=True)


def _decoder(side: Any, batches: jax.Array, columns: Any = slice(None)) -> list[jax.Array]:
    """The scale, bias and log of theta, for these cells and features."""
    arrays = [jax.nn.softplus(side["scale"][:, columns]), side["bias"][:, columns], side["log_theta"][:, columns]]
    return arrays if len(arrays[0]) == 1 else [jax.nn.one_hot(batches, len(array)) @ array for array in arrays]


def _exact_likelihood(
    side: Any, modality: Modality, rows: jax.Array, cells: jax.Array, features: jax.Array
) -> jax.Array:
    scale, bias, log_theta = _decoder(side, modality.batches[rows])
    log_mean = jax.nn.log_softmax(scale * (cells @ features.T) + bias) + modality.log_depth[rows, None]
    return negative_binomial_kernel(modality.counts[rows], log_mean, log_theta).sum() / len(rows)


def _sampled_likelihood(
    side: Any, modality: Modality, rows: jax.Array, cells: jax.Array, features: jax.Array, noise: Noise
) -> jax.Array:
    """An estimate at a fixed cost, from a sample of all features and a sample of each cell's non-zero counts."""
    batches, drawn = modality.batches[rows], noise.choice(modality.feature_urn, (_SAMPLED_FEATURES,))
    scale, bias, log_theta = _decoder(side, batches, drawn)
    logits, stands_for = scale * (cells @ features[drawn].T) + bias, 1 / (len(drawn) * modality.feature_chances[drawn])
    offset = modality.log_depth[rows, None] - jax.nn.logsumexp(logits + jnp.log(stands_for), axis=1, keepdims=True)
    as_if_zero = (stands_for * negative_binomial_kernel(0, logits + offset, log_theta)).sum()

    columns, counts = modality.counts.sample(rows, _SAMPLED_COUNTS, noise.uniform(rows.shape))
    scale, bias, log_theta = (side[name][batches[:, None], columns] for name in ("scale", "bias", "log_theta"))
    log_mean = jax.nn.softplus(scale) * (cells[:, None] * features[columns]).sum(axis=2) + bias + offset
    return (as_if_zero - (counts * softplus(log_theta - log_mean)).sum()) / len(rows)


def _edge_loss(vertices: jax.Array, head: Any, guidance: Guidance, noise: Noise) -> jax.Array:
    edges = noise.choice(guidance.edge_urn, (max(_EDGES_A_STEP, len(vertices) // 16),))
    drawn = [guidance.sources[edges], guidance.targets[edges], noise.choice(guidance.vertex_urn, (_NEGATIVES,))]
    sources, targets, others = jnp.split(linear(head, vertices[jnp.concatenate(drawn)]), [len(edges), 2 * len(edges)])
    sources *= guidance.signs[edges, None]
    return -(bernoulli(1, (sources * targets).sum(axis=1)).mean() + bernoulli(0, sources @ others.T).mean()) / 2


def _urn(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Positions, each repeated in proportion to its weight."""
    size = max(8 * len(weights), 2**16)
    marks = np.cumsum(weights, dtype=np.float64)
    return np.searchsorted(marks, (np.arange(size) + rng.random()) / size * marks[-1]).astype(np.int32)


def _discriminator_loss(params: Any, problem: Problem, means: list[jax.Array], step: Step) -> Any:
    pooled = jnp.concatenate(means)
    blur = jnp.maximum(_FIRST_BLUR * (1 - step.progress / problem.burn_in), _LAST_BLUR)
    seen = step.noise.gaussian(reverse_gradient(pooled), blur * jax.lax.stop_gradient(pooled.std(axis=0)))
    logits = linear(params["verdict"], hidden(params["discriminator"], seen, step.noise, dropout=_DROPOUT))[:, 0]
    sides = zip(jnp.split(logits, [len(means[0])]), problem.cell_weights, step.rows, strict=True)
    return (
        -sum((weights[rows] * bernoulli(is_atac, own)).mean() for is_atac, (own, weights, rows) in enumerate(sides)) / 2
    )
