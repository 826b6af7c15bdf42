"""scJoint: one linear map for expression and activity, trained on the RNA cells' types."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from mubench._math.dense import unit_rows, vote
from mubench._math.neighbors import nearest
from mubench._math.sparse import column_moments, matmul, with_data
from mubench._nn.batches import SparseRows
from mubench._nn.layers import init_linear, linear
from mubench._nn.likelihoods import categorical
from mubench._nn.training import Step, Trainer, join_histories
from mubench.methods._embedding import Embedding, UnpairedData
from mubench.methods._registry import register
from mubench.methods._settings import check_settings
from mubench.methods.unpaired._batches import without_batches
from mubench.methods.unpaired._neural import planned_epochs

_STEPS = 300
_VOTERS = 30
_MOST_REFERENCE_CELLS = 20_000
_MATCHED_SHARE = 0.8


class _Side(NamedTuple):
    """The map sees `sign * (values - centre)`. A label of -1 is none."""

    values: SparseRows
    centre: np.ndarray
    sign: float
    labels: np.ndarray


@register(
    "unpaired",
    "scjoint",
    needs=["activity", "labels"],
    use_when="The RNA cells' types are trusted, and only they matter: finer structure is lost.",
    departs="Genes are centred within each modality. The rate falls linearly, over a number of steps that follows "
    "the number of cells.",
    citation="Lin et al. 2022, doi:10.1038/s41587-021-01161-6",
)
@dataclass(frozen=True, kw_only=True)
class ScJoint:
    """A linear map of binarised genes that separates RNA types and pulls ATAC cells towards their best matches.

    A second map is then trained afresh, with the labels that the first gave to the ATAC cells.

    Attributes
    ----------
    n_comps
        The embedding's dimensions.
    centre_weight
        How strongly the second stage pulls the cells of a type together.
    learning_rate, batch_size
        Of gradient descent with momentum; cells per modality.
    max_epochs
        Passes over the cells in each stage. By default, this follows from their number.
    """

    n_comps: int = 64
    centre_weight: float = 1.0
    learning_rate: float = 0.01
    batch_size: int = 256
    max_epochs: int | None = None

    def __post_init__(self) -> None:
        check_settings(self)

    def __call__(self, data: UnpairedData, rng: np.random.Generator) -> Embedding:
        labels, assays = np.asarray(data.labels, np.int32), data.shared_genes()
        if (labels < 0).all():
            raise ValueError("'scjoint' learns from the RNA cells' types, but no cell with counts has one.")
        for assay in assays:
            assay.require("counts", "linear", "log")
        binary = [with_data(assay.values, np.ones(assay.values.nnz)) for assay in assays]
        n_cells, n_classes = [assay.n_cells for assay in assays], int(labels.max()) + 1
        rna, atac = (
            _Side(SparseRows.of(matrix), column_moments(matrix)[0].astype(np.float32), float(sign), known)
            for matrix, sign, known in zip(binary, (1, data.sign), (labels, np.full(n_cells[1], -1)), strict=True)
        )
        trainer = Trainer("scjoint", _loss, optax.sgd(self.learning_rate, 0.9), self.batch_size, cooldown=0.3)
        epochs = planned_epochs(trainer, n_cells, _STEPS, self.max_epochs)
        centres = rng.standard_normal((n_classes, self.n_comps), np.float32)

        def stage(sides: tuple[_Side, _Side], centre_weight: float) -> tuple[list[np.ndarray], Any]:
            start = {
                "map": init_linear(rng, len(assays[0].features), self.n_comps),
                "classifier": init_linear(rng, self.n_comps, n_classes),
            }
            fit = trainer.fit(start, (sides, centres, float(centre_weight)), n_cells, epochs, rng)
            weight, bias = fit.params["map"]["weight"], fit.params["map"]["bias"]
            return [
                unit_rows(side.sign * (matmul(matrix, weight) - side.centre @ weight) + bias)
                for side, matrix in zip(sides, binary, strict=True)
            ], fit.history

        first, first_history = stage((rna, atac), 0)
        voters = rng.permutation(np.flatnonzero(labels >= 0))[:_MOST_REFERENCE_CELLS]
        votes = labels[voters][nearest(first[1], first[0][voters], k=_VOTERS).indices]
        guessed = atac._replace(labels=vote(votes, n_classes).argmax(axis=1))
        final, final_history = stage((rna, guessed), self.centre_weight)
        history = join_histories(rna_labels=first_history, all_labels=final_history)
        return Embedding(*without_batches(data, final[0], final[1], rng), {"history": history})


def _loss(params: Any, data: Any, step: Step) -> dict[str, Any]:
    sides, centres, centre_weight = data
    terms: dict[str, Any] = {"reduction": 0, "labels": 0, "centres": 0}
    directions = []
    for side, rows in zip(sides, step.rows, strict=True):
        z, labels = linear(params["map"], side.sign * (side.values[rows] - side.centre)), side.labels[rows]
        centred = z - z.mean(axis=0)
        covariance = centred.T @ centred / (len(z) - 1)
        terms["reduction"] += jnp.abs(jnp.triu(covariance, 1)).mean() + 1 / jnp.abs(centred).mean() + jnp.abs(z).mean()
        terms["labels"] -= categorical(labels, linear(params["classifier"], z)).sum() / (labels >= 0).sum().clip(1)
        terms["centres"] += centre_weight * (_lengths(z - centres[labels]) * (labels >= 0)).mean() / len(centres)
        directions.append(z / _lengths(z)[:, None])
    best = (directions[1] @ directions[0].T).max(axis=1)
    terms["similarity"] = -jax.lax.top_k(best, max(int(_MATCHED_SHARE * len(best)), 1))[0].mean()
    return terms | {"sparsity": 0.1 * sum(jnp.abs(array).mean() for array in jax.tree.leaves(params))}


def _lengths(x: jax.Array) -> jax.Array:
    return jnp.sqrt((x**2).sum(axis=1) + 1e-12)
