"""Train scOMM's network. JAX is needed here alone: the result is a plain stack of affine maps."""

from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from scipy.sparse import csr_array

from mubench._nn.batches import SparseRows
from mubench._nn.layers import init_norm, linear, normalise
from mubench._nn.likelihoods import categorical
from mubench._nn.training import Step, Trainer

_EPSILON = 1e-3
_LARGEST_NORM = 2
_VALIDATION_SHARE = 0.1
_FEWEST_STEPS = 300  # a small reference would else stop before it has learnt anything
_MOST_CELLS_FOR_STATISTICS = 5000


def train(
    settings: Any,
    values: csr_array,
    gain: np.ndarray,
    shift: np.ndarray,
    labels: np.ndarray,
    n_classes: int,
    rng: np.random.Generator,
) -> tuple[list[tuple[np.ndarray, np.ndarray]], pd.DataFrame]:
    """Fit to the z-scores `values * gain + shift`. Gives each layer's weight and bias, and the loss history."""
    widths = [values.shape[1], *settings.hidden, n_classes]
    params = [init_norm(n_in) | {"dense": _glorot(rng, n_in, n_out)} for n_in, n_out in pairwise(widths)]
    per_epoch = np.ceil(len(labels) * (1 - _VALIDATION_SHARE) / settings.batch_size)
    fewest = int(np.ceil(_FEWEST_STEPS / per_epoch))
    epochs = settings.max_epochs or max(30, 3 * fewest)
    trainer = _trainer(settings, int(per_epoch) if settings.decay_after else 0, min(fewest / epochs, 1))
    data = SparseRows.of(values), gain, shift, labels.astype(np.int32)
    fit = trainer.fit(params, data, [len(labels)], epochs, rng)
    some = values[np.sort(rng.permutation(len(labels))[:_MOST_CELLS_FOR_STATISTICS])]
    return _folded(fit.params, some.toarray() * gain + shift), fit.history


def _trainer(settings: Any, steps_per_epoch: int, warm_up: float) -> Trainer:
    def loss(params: Any, data: Any, step: Step) -> dict[str, jax.Array]:
        (values, gain, shift, labels), (rows,) = data, step.rows
        x = values[rows] * gain + shift
        for depth, layer in enumerate(params):
            x = step.noise.dropout(jax.nn.relu(x), settings.dropout) if depth else x
            x = linear(layer["dense"], normalise(layer, x, epsilon=_EPSILON))
        terms = {"classification": -categorical(labels[rows], x).mean()}
        if settings.l1 or settings.l2:
            weights = jnp.concatenate([layer["dense"]["weight"].ravel() for layer in params[:-1]])
            terms["penalty"] = settings.l1 * jnp.abs(weights).sum() + settings.l2 * (weights**2).sum()
        return terms

    rate = settings.learning_rate
    if steps_per_epoch:
        begin = (settings.decay_after - 1) * steps_per_epoch
        rate = optax.exponential_decay(rate, steps_per_epoch, np.exp(-0.1), begin, staircase=True)
    return Trainer(
        "scomm",
        loss,
        optax.adam(rate),
        batch_size=settings.batch_size,
        held_out=_VALIDATION_SHARE,
        patience=settings.patience,
        warm_up=warm_up,
        constrain=limit_norms,
    )


def limit_norms(params: Any) -> Any:
    """Shorten each hidden unit's incoming weights to a length of at most 2."""

    def limited(dense: Any) -> Any:
        lengths = jnp.sqrt((dense["weight"] ** 2).sum(axis=0))
        return dense | {"weight": dense["weight"] * (_LARGEST_NORM / jnp.maximum(lengths, _LARGEST_NORM))}

    return [*(layer | {"dense": limited(layer["dense"])} for layer in params[:-1]), params[-1]]


def _glorot(rng: np.random.Generator, n_in: int, n_out: int) -> dict[str, np.ndarray]:
    weight = rng.uniform(-1, 1, (n_in, n_out)) * np.sqrt(6 / (n_in + n_out))
    return {"weight": weight.astype(np.float32), "bias": np.zeros(n_out, np.float32)}


def _folded(params: Any, x: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Merge each normalisation, with the statistics of the training cells `x`, into the affine map after it."""
    layers: list[Any] = []
    for layer in params:
        gain = layer["gain"] / np.sqrt(x.var(axis=0) + np.float32(_EPSILON))
        weight = layer["dense"]["weight"]
        layers.append((weight * gain[:, None], linear(layer["dense"], layer["bias"] - x.mean(axis=0) * gain)))
        x = np.maximum(x @ layers[-1][0] + layers[-1][1], 0)
    return layers
