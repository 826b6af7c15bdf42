"""SIMBA: cells, genes and peaks embedded as the nodes of one graph."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.sparse import csr_array

from mubench._math.cluster import kmeans
from mubench._math.dense import unit_rows
from mubench._math.graph import neighbor_matrix
from mubench._math.lsi import tfidf
from mubench._math.neighbors import nearest
from mubench._math.sparse import column_counts, with_data
from mubench._math.svd import truncated_svd
from mubench._nn.batches import SparseRows
from mubench._nn.training import Step, Trainer
from mubench.methods._assay import Assay
from mubench.methods._embedding import Embedding, UnpairedData
from mubench.methods._registry import register
from mubench.methods._settings import check_settings
from mubench.methods.unpaired._batches import without_batches
from mubench.methods.unpaired._reductions import cca, standardised, variable_shared_genes

_STEPS = 300
_FEWEST_EPOCHS = 15
_NEGATIVES = 100
_LEVELS = 5
_PENALTY = 0.013 * 2_725_781 / 1000  # the published weight decay, times the edges, over the edges in a batch


class _Side(NamedTuple):
    """One modality's edges to its features and to the other's cells, and the chances of being drawn as a negative."""

    features: SparseRows
    partners: SparseRows
    feature_chances: np.ndarray
    cell_chances: np.ndarray


@register(
    "unpaired",
    "simba",
    needs=["activity"],
    max_cells=100_000,  # each step updates every cell's vector
    use_when="You want cells placed by their own features, with the modalities tied only by their closest matches.",
    departs="A step takes all edges of a batch of cells, against the expectation of the negatives, with Adam. Cells "
    "are matched by CCA of z-scores, and peaks are chosen by their LSI loadings. The raw vectors are returned.",
    citation="Chen, Ryu, Vinyard, Lerer and Pinello 2024, doi:10.1038/s41592-023-01899-8",
)
@dataclass(frozen=True, kw_only=True)
class SIMBA:
    """Give every cell, gene and peak a vector whose products predict the edges of one graph.

    Attributes
    ----------
    n_comps
        The embedding's dimensions.
    n_genes, n_peaks
        The most genes and peaks in the graph.
    n_matching_comps, k
        The dimensions in which RNA and ATAC cells are matched, and the neighbours among which they must be mutual.
    match_weight
        The weight of an edge between matched cells; a peak's is 1, and a gene's from 1 to 5.
    learning_rate, batch_size
        Of Adam; cells per modality.
    max_epochs
        Passes over the cells. By default, this follows from their number.
    """

    n_comps: int = 50
    n_genes: int = 4000
    n_peaks: int = 20_000
    n_matching_comps: int = 20
    k: int = 20
    match_weight: float = 10.0
    learning_rate: float = 0.02
    batch_size: int = 256
    max_epochs: int | None = None

    def __post_init__(self) -> None:
        check_settings(self)

    def __call__(self, data: UnpairedData, rng: np.random.Generator) -> Embedding:
        data.atac.require("counts", "linear", "log")
        genes = data.rna.take_features(data.rna.variable_features(self.n_genes))
        peaks = data.atac.take_features(_informative_peaks(data.atac, self.n_peaks, rng)).values
        edges = [expression_levels(genes.log_normalised(), rng), with_data(peaks, np.ones(peaks.nnz))]
        matches = self.match_weight * self._matches(data, rng)
        sides = [
            _Side(
                SparseRows.of(own), SparseRows.of(partners), *map(_chances, (column_counts(own), np.diff(own.indptr)))
            )
            for own, partners in zip(edges, (matches, matches.T.tocsr()), strict=True)
        ]
        start = {
            kind: [1e-3 * rng.standard_normal((own.shape[axis], self.n_comps), np.float32) for own in edges]
            for axis, kind in enumerate(("cells", "features"))
        }
        n_cells = [own.shape[0] for own in edges]
        trainer = Trainer("simba", _loss, optax.adam(self.learning_rate), self.batch_size, cooldown=0.5)
        epochs = self.max_epochs or trainer.epochs_for(n_cells, _STEPS, _FEWEST_EPOCHS)
        fit = trainer.fit(start, sides, n_cells, epochs, rng)
        rna, atac = fit.params["cells"]
        return Embedding(*without_batches(data, rna, atac, rng), {"history": fit.history})

    def _matches(self, data: UnpairedData, rng: np.random.Generator) -> csr_array:
        """RNA x ATAC cells: 1 for mutual neighbours that are less than 1 apart on the unit sphere."""
        rna, activity = variable_shared_genes(data, self.n_genes)
        left, right = map(
            unit_rows, cca(standardised(rna), standardised(activity, data.sign), self.n_matching_comps, rng)
        )
        forward, backward = (
            neighbor_matrix(found.indices, found.distances < 1, len(others))
            for cells, others in ((left, right), (right, left))
            for found in [nearest(cells, others, k=self.k)]
        )
        return csr_array(forward * backward.T)


def expression_levels(values: csr_array, rng: np.random.Generator) -> csr_array:
    """Replace non-zero values by their level from 1 to 5, cut midway between the centres of k-means."""
    sample = rng.choice(values.data, 10_000)
    clusters = kmeans(sample[:, None], _LEVELS, rng)
    centres = np.sort(np.bincount(clusters, sample) / np.bincount(clusters))
    return with_data(values, 1 + np.searchsorted((centres[1:] + centres[:-1]) / 2, values.data))


def _informative_peaks(atac: Assay, n_peaks: int, rng: np.random.Generator) -> np.ndarray:
    """The peaks that lie above the elbow of some LSI component's sorted loadings; the furthest, if too many."""
    loadings = np.abs(
        truncated_svd(atac.values if atac.scale == "log" else tfidf(atac.values), 50, rng, oversampling=3)[2]
    )
    falling = -np.sort(-loadings, axis=0)
    elbows = (np.linspace(falling[0], falling[-1], len(falling)) - falling).argmax(axis=0)
    heights = (loadings / (falling[elbows, np.arange(len(elbows))] + 1e-12)).max(axis=1)
    return np.sort(np.argsort(-heights, kind="stable")[: np.clip((heights >= 1).sum(), 1, n_peaks)])


def _chances(degrees: np.ndarray) -> np.ndarray:
    """Half of the negatives are the ends of other edges, and half are drawn uniformly."""
    return ((degrees / degrees.sum() + 1 / len(degrees)) / 2).astype(np.float32)


def _loss(params: Any, sides: list[_Side], step: Step) -> dict[str, Any]:
    """Each edge's softmax cross-entropy against negatives at either end, estimated for the graph and given per cell."""
    batches = [cells[rows] for cells, rows in zip(params["cells"], step.rows, strict=True)]
    n_cells = sum(len(cells) for cells in params["cells"])
    terms: dict[str, Any] = {"matches": 0, "penalty": 0}
    for own, (name, side, rows) in enumerate(zip(("genes", "peaks"), sides, step.rows, strict=True)):
        cells, features = batches[own], params["features"][own]
        share = len(params["cells"][own]) / n_cells / len(rows)
        scores = cells @ features.T
        odds, chances = _odds(scores), side.cell_chances[rows]
        rival_features = _NEGATIVES * odds @ side.feature_chances
        rival_cells = _NEGATIVES * (chances / chances.sum()) @ odds
        surprise = jnp.log((odds + rival_features[:, None]) * (odds + rival_cells)) - 2 * scores
        terms[name] = share * (side.features[rows] * surprise).sum()

        partners, weights = side.partners.entries(rows)
        scores = jnp.einsum("id,ikd->ik", cells, params["cells"][1 - own].at[partners].get(mode="clip"))
        rivals = _NEGATIVES * _odds(cells @ batches[1 - own].T).mean(axis=1, keepdims=True)
        terms["matches"] += share * (weights * (jnp.log(_odds(scores) + rivals) - scores)).sum()
        terms["penalty"] += _PENALTY * (share * (cells**2).sum() + (features**2).sum() / n_cells)
    return terms


def _odds(scores: jax.Array) -> jax.Array:
    return jnp.exp(jnp.clip(scores, -35, 35))  # a product of two must fit a float32
