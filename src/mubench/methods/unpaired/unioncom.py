"""UnionCom: match cells by their geodesic distances, then embed them with the matches held together."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components, dijkstra

from mubench._math.blocks import row_blocks
from mubench._math.dense import softmax_rows
from mubench._math.graph import neighbor_matrix
from mubench._math.neighbors import nearest
from mubench._nn.layers import hidden, init_hidden, init_linear, linear
from mubench._nn.likelihoods import relative_entropy, squared_distances
from mubench._nn.training import Step, Trainer
from mubench.methods._embedding import Embedding, UnpairedData
from mubench.methods._registry import register
from mubench.methods._settings import check_settings
from mubench.methods.unpaired._neural import own_geometries

_RANK = 32
_STEP_SIZE = 0.01
_CONSTRAINT_WEIGHT = 10
_WIDTH = 64


@register(
    "unpaired",
    "unioncom",
    use_when="No features are shared, and the cells' shape has no symmetry. Types can swap: check the result.",
    departs="A random sample of landmark cells is matched, on geodesic matrices of rank 32 and equal norm; the "
    "networks, which are shallower, are trained on those and applied to all cells. Inputs are centred components, "
    "not features scaled from 0 to 1.",
    citation="Cao, Bai, Hong and Wan 2020, doi:10.1093/bioinformatics/btaa443",
)
@dataclass(frozen=True, kw_only=True)
class UnionCom:
    """Pair cells so that geodesic distances agree up to scale, and learn a t-SNE map that joins the pairs.

    Attributes
    ----------
    n_comps
        The embedding's dimensions.
    n_reduced
        The components to which each modality is reduced first.
    n_landmarks
        The cells of each modality that are matched. Time grows with its square.
    matching_steps
        Of the primal-dual solver.
    perplexity
        Of the t-SNE affinities among landmarks.
    learning_rate, batch_size
        Of RMSprop; pairs in a step.
    max_epochs
        Passes over the pairs.
    """

    n_comps: int = 32
    n_reduced: int = 30
    n_landmarks: int = 500
    matching_steps: int = 2000
    perplexity: float = 30.0
    learning_rate: float = 1e-3
    batch_size: int = 100
    max_epochs: int = 100

    def __post_init__(self) -> None:
        check_settings(self)

    def __call__(self, data: UnpairedData, rng: np.random.Generator) -> Embedding:
        spaces = own_geometries(data, self.n_reduced, rng)
        n_pairs = min(max(self.n_landmarks, 2), *map(len, spaces))
        landmarks = [rng.permutation(len(x))[:n_pairs] for x in spaces]
        distances = [geodesics(x, chosen) for x, chosen in zip(spaces, landmarks, strict=True)]
        plan = jax.jit(_matching)(*map(_low_rank, distances), self.matching_steps)
        pairs = linear_sum_assignment(np.asarray(plan), maximize=True)
        sides = [
            (x[chosen[order]], tsne_affinities(between[order][:, order], self.perplexity))
            for x, chosen, between, order in zip(spaces, landmarks, distances, pairs, strict=True)
        ]
        start = {
            "own": [init_hidden(rng, [x.shape[1], _WIDTH, _WIDTH]) for x in spaces],
            "shared": init_hidden(rng, [_WIDTH, _WIDTH]),
            "head": init_linear(rng, _WIDTH, self.n_comps),
        }
        trainer = Trainer("unioncom", _loss, optax.rmsprop(self.learning_rate, 0.99), self.batch_size, cooldown=0.3)
        fit = trainer.fit(start, sides, [n_pairs], self.max_epochs, rng)
        rna, atac = jax.device_get(jax.jit(_encode)(fit.params, spaces))
        return Embedding(rna, atac, {"history": fit.history})


def geodesics(x: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Shortest paths between landmarks, through the sparsest neighbour graph of all cells that is connected."""
    found = nearest(x, k=41)
    for k in range(5, 42, 2):
        graph = neighbor_matrix(found.indices[:, :k], found.distances[:, :k] + 1e-9, len(x))
        if connected_components(graph, directed=False)[0] == 1:
            break
    blocks = row_blocks(len(landmarks), len(x), 2**23)
    paths = np.vstack([dijkstra(graph, directed=False, indices=landmarks[rows])[:, landmarks] for rows in blocks])
    return np.where(np.isinf(paths), 2 * paths[np.isfinite(paths)].max(), paths)


def tsne_affinities(distances: np.ndarray, perplexity: float) -> np.ndarray:
    """Symmetric Gaussian affinities, with each cell's bandwidth bisected to the perplexity."""
    squared = (distances / (distances.max() + 1e-20)) ** 2
    np.fill_diagonal(squared, np.inf)
    wanted = np.log(min(perplexity, len(distances) / 3))
    low, high = np.full((len(distances), 1), -5.0), np.full((len(distances), 1), 25.0)
    for _ in range(20):
        middle = (low + high) / 2
        conditional = softmax_rows(-squared * np.exp(middle))
        too_wide = -(conditional * np.log(conditional)).sum(axis=1, keepdims=True) > wanted
        low, high = np.where(too_wide, middle, low), np.where(too_wide, high, middle)
    return (conditional + conditional.T).astype(np.float32)


def _low_rank(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The leading eigenpairs, at the norm for which the fit and the constraints weigh about the same."""
    values, vectors = np.linalg.eigh(distances)
    leading = np.argsort(-np.abs(values))[:_RANK]
    factor = np.sqrt(len(values)) / (np.linalg.norm(values) + 1e-20)
    return (factor * values[leading]).astype(np.float32), vectors[:, leading].astype(np.float32)


def _matching(left: Any, right: Any, steps: int) -> jax.Array:
    """Minimise `|a Kx - F Ky F'|` over the scale `a` and over `F >= 0` with rows of sum 1 and columns of at most 1."""
    (x_values, x_vectors), (y_values, y_vectors) = left, right
    adam = optax.scale_by_adam()

    def advance(_: Any, carried: Any) -> Any:
        plan, state, slack, row_prices, column_prices, size = carried
        moved = plan @ y_vectors
        overlap = x_vectors.T @ moved
        fit = (moved * y_values) @ (moved.T @ moved) - size * (x_vectors * x_values) @ overlap
        row_excess, column_excess = plan.sum(axis=1) - 1, plan.sum(axis=0) + slack - 1
        column_pressure = column_prices + _CONSTRAINT_WEIGHT * column_excess
        row_pressure = row_prices + _CONSTRAINT_WEIGHT * row_excess
        direction, state = adam.update(
            4 * (fit * y_values) @ y_vectors.T + row_pressure[:, None] + column_pressure, state
        )
        return (
            plan - _STEP_SIZE * jnp.minimum(direction, plan),
            state,
            slack - _STEP_SIZE * jnp.minimum(column_pressure, slack),
            row_prices + _STEP_SIZE * row_excess,
            column_prices + _STEP_SIZE * column_excess,
            x_values @ overlap**2 @ y_values / (x_values @ x_values + 1e-20),
        )

    plan, zeros = jnp.zeros((len(x_vectors), len(y_vectors))), jnp.zeros(len(x_vectors))
    return jax.lax.fori_loop(0, steps, advance, (plan, adam.init(plan), zeros, zeros, zeros, jnp.float32(1)))[0]


def _encode(params: Any, cells: list[Any]) -> list[jax.Array]:
    return [
        linear(params["head"], hidden([*own, *params["shared"]], x, slope=0.1))
        for own, x in zip(params["own"], cells, strict=True)
    ]


def _loss(params: Any, sides: Any, step: Step) -> dict[str, Any]:
    (rows,) = step.rows
    latent, others = _encode(params, [x[rows] for x, _ in sides]), 1 - jnp.eye(len(rows))
    neighbourhoods = sum(
        relative_entropy(affinities[rows][:, rows] * others, others / (1 + squared_distances(z, z)))
        for z, (_, affinities) in zip(latent, sides, strict=True)
    )
    return {"neighbourhoods": neighbourhoods, "pairs": ((latent[0] - latent[1]) ** 2).mean()}
