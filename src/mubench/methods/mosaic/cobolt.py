"""Cobolt: a topic model with a product-of-experts posterior."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.sparse import csr_array

from mubench._math.sparse import column_moments, matmul, with_data
from mubench._nn.batches import SparseRows
from mubench._nn.layers import gaussian_head, hidden, init_hidden, init_linear
from mubench._nn.likelihoods import normal_kl
from mubench._nn.training import Step, Trainer
from mubench.methods._embedding import Embedding
from mubench.methods._mosaic import MosaicData
from mubench.methods._profiles import Profiles
from mubench.methods._registry import register
from mubench.methods._settings import check_settings
from mubench.methods.unpaired._neural import planned_epochs

_STEPS = 600
_WARM_UP = 0.3
_WIDTHS = (128, 64)
_SLOPE = 0.01

Posterior = tuple[Any, Any]


class _Side(NamedTuple):
    counts: SparseRows
    datasets: np.ndarray
    paired: np.ndarray


@register(
    "mosaic",
    "cobolt",
    needs=["pairs", "counts"],
    use_when="There are many paired cells, and you want topics.",
    departs="Each step visits the three subsets of modalities at once, and there are fewer steps. Offsets start at the "
    "features' frequencies. Ridge regression, not boosting, carries unpaired cells to the joint posterior.",
    citation="Gong, Zhou and Purdom 2021, doi:10.1186/s13059-021-02556-z",
)
@dataclass(frozen=True, kw_only=True)
class Cobolt:
    """Both modalities' counts as multinomial draws from a cell's topics, inferred by one expert per modality.

    The paired and the unpaired cells of each batch are a data set, with scales and offsets of its own.

    Attributes
    ----------
    n_comps
        The number of topics.
    n_genes, n_peaks
        The most variable genes and the most open peaks to use.
    learning_rate, batch_size
        Of Adam; cells for each subset of modalities.
    max_epochs
        Passes over the cells. By default, this follows from their number.
    """

    n_comps: int = 10
    n_genes: int = 2500
    n_peaks: int = 10_000
    learning_rate: float = 5e-3
    batch_size: int = 128
    max_epochs: int | None = None

    def __post_init__(self) -> None:
        check_settings(self)
        if self.n_comps < 2:
            raise ValueError(f"`n_comps` must be at least 2 topics, not {self.n_comps}.")

    def __call__(self, data: MosaicData, rng: np.random.Generator) -> Embedding:
        modalities = Profiles(data.profiles.rna, "rna"), Profiles(data.profiles.atac, "atac")
        assays = [modality.selected(self.n_genes, self.n_peaks).assay for modality in modalities]
        sides, start = [], []
        for assay, has_partner, rows in zip(assays, data.is_paired(), data.pairs.T, strict=True):
            codes = has_partner + (0 if assay.batches is None else 2 * assay.batches)
            datasets = np.unique(codes, return_inverse=True)[1].astype(np.int32)
            sides.append(_Side(SparseRows.of(assay.counts()), datasets, rows.astype(np.int32)))
            start.append(self._init(assay.values, datasets.max() + 1, rng))
        n_cells = [assays[0].n_cells, assays[1].n_cells, len(data.pairs)]
        trainer = Trainer("cobolt", self._loss, optax.adam(self.learning_rate), self.batch_size, cooldown=0.3)
        fit = trainer.fit(start, sides, n_cells, planned_epochs(trainer, n_cells, _STEPS, self.max_epochs), rng)

        experts = [
            jax.device_get(jax.jit(_expert)(own, matmul(_logged(assay.values), own["encoder"][0]["weight"])))
            for own, assay in zip(fit.params, assays, strict=True)
        ]
        on_pairs = [(mean[rows], spread[rows]) for (mean, spread), rows in zip(experts, data.pairs.T, strict=True)]
        joint, placed = self._product(*on_pairs)[0], []
        for expert, rows in zip(experts, data.pairs.T, strict=True):
            cells = _regressed(self._product(expert)[0], rows, joint)
            cells[rows] = joint
            placed.append(cells - cells.mean(axis=1, keepdims=True))
        return Embedding(placed[0], placed[1], {"history": fit.history})

    @property
    def _prior_variance(self) -> float:
        """Of the Laplace approximation to a Dirichlet of total concentration 50."""
        return (self.n_comps - 1) / 50

    def _product(self, *experts: Posterior) -> Posterior:
        precision = 1 / self._prior_variance + sum(deviation**-2 for _, deviation in experts)
        return sum(mean / deviation**2 for mean, deviation in experts) / precision, precision**-0.5

    def _init(self, counts: csr_array, n_datasets: int, rng: np.random.Generator) -> dict[str, Any]:
        zeros = np.zeros((n_datasets, counts.shape[1]), np.float32)
        return {
            "encoder": init_hidden(rng, [counts.shape[1], *_WIDTHS]),
            "head": init_linear(rng, _WIDTHS[-1], 2 * self.n_comps),
            "topics": init_linear(rng, self.n_comps, counts.shape[1])["weight"],
            "scale": zeros,
            "offset": zeros + np.log(column_moments(counts)[0] + 0.1 / counts.shape[0]).astype(np.float32),
        }

    def _loss(self, params: Any, sides: list[_Side], step: Step) -> dict[str, Any]:
        *alone, pairs = step.rows
        rows = [jnp.concatenate([own, side.paired[pairs]]) for own, side in zip(alone, sides, strict=True)]
        counts = [side.counts[cells] for side, cells in zip(sides, rows, strict=True)]
        experts = [
            _expert(own, jnp.log1p(x) @ own["encoder"][0]["weight"]) for own, x in zip(params, counts, strict=True)
        ]
        singles = [self._product((mean[: -len(pairs)], spread[: -len(pairs)])) for mean, spread in experts]
        joint = self._product(*((mean[-len(pairs) :], spread[-len(pairs) :]) for mean, spread in experts))
        # Each subset counts in proportion to its cells, as when every epoch visits them all once.
        sizes = np.array([*(len(side.datasets) for side in sides), len(sides[0].paired)], np.float32)
        weights = [
            jnp.full(len(cells), share / len(cells))
            for cells, share in zip(step.rows, sizes / sizes.sum(), strict=True)
        ]
        divergence = sum(
            weight @ normal_kl(*posterior, 0.0, self._prior_variance**0.5)
            for weight, posterior in zip(weights, [*singles, joint], strict=True)
        )
        terms, shared = {"kl": jnp.minimum(step.progress / _WARM_UP, 1) * divergence}, step.noise.gaussian(*joint)
        for m, name in enumerate(("rna", "atac")):
            topics = jax.nn.softmax(jnp.concatenate([step.noise.gaussian(*singles[m]), shared]))
            datasets = jax.nn.one_hot(sides[m].datasets[rows[m]], len(params[m]["offset"]))
            logits = (topics @ params[m]["topics"]) * (1 + datasets @ params[m]["scale"]) + datasets @ params[m][
                "offset"
            ]
            likelihood = (counts[m] * logits).sum(axis=1) - counts[m].sum(axis=1) * jax.nn.logsumexp(logits, axis=1)
            terms[name] = -jnp.concatenate([weights[m], weights[2]]) @ likelihood
        return terms


def _logged(counts: csr_array) -> csr_array:
    return with_data(counts, np.log1p(counts.data))


def _expert(own: Any, projected: jax.Array) -> Posterior:
    return gaussian_head(own["head"], hidden(own["encoder"], projected, slope=_SLOPE, projected=True))


def _regressed(single: np.ndarray, paired: np.ndarray, joint: np.ndarray) -> np.ndarray:
    """Every cell's joint posterior mean, as predicted from its single one by a fit on the paired cells."""
    centred = single - single[paired].mean(axis=0)
    known = centred[paired].astype(np.float64)
    penalty = (known.var(axis=0).mean() + 1e-12) * np.eye(known.shape[1])
    return centred @ np.linalg.solve(known.T @ known + penalty, known.T @ joint) + joint.mean(axis=0)
