"""`linked_ot` for two modalities that measure the same genes, such as a reference and a spatial panel.

The RNA cells have both the linked genes and the components, so how to read one off the other is learnt from them, and
holds for both sides. Nothing is left for refinement to learn: there are no unlinked peaks.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from mubench._math.dense import unit_rows
from mubench._math.graph import neighbor_matrix
from mubench._math.neighbors import nearest
from mubench._math.normalise import standardise
from mubench._math.sparse import column_moments, matmul, row_sums
from mubench.methods._assay import Assay
from mubench.methods._embedding import Embedding, UnpairedData
from mubench.methods._imputation import fading_weights
from mubench.methods.unpaired._batches import without_batches
from mubench.methods.unpaired._linked.balance import Places, balance
from mubench.methods.unpaired._linked.problem import Weights
from mubench.methods.unpaired._reductions import rna_pca, variable_shared_genes

_MOST_GENES = 1000
_FITTED_CELLS = 10_000
_TESTED_CELLS = 2000
_POOLED_NEIGHBORS = 15
_RIDGE = 0.3
_LEAST_TRUST = 0.02
_SPREAD_POWER = 0.5  # under 1, so that the largest axes do not drown the others
_FOLDS = 5
_DONORS = (25, 50, 100, 200, 400)
_AS_GOOD = 0.995  # fewer donors keep rare types sharp, so they win a near tie


@dataclass(frozen=True)
class _Sample:
    """Some cells of each side: the shared genes' z-scores, and the RNA cells' components."""

    rna: np.ndarray
    panel: np.ndarray
    components: np.ndarray

    def reading(self, weights: Weights, genes: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Genes x axes: a ridge regression of the components on the genes, on its principal axes."""
        rna, panel = self.rna[:, genes], self.panel[:, genes]
        own, other = (side.T * w.astype(np.float32) @ side for side, w in zip((rna, panel), weights, strict=True))
        penalties = (1 + _RIDGE) / _trust(own, other) - 1
        slopes = np.linalg.solve(own + np.diag(penalties), rna.T @ (self.components * weights.rna[:, None]))
        variances, axes = np.linalg.eigh(slopes.T @ own @ slopes)
        kept = np.flatnonzero(variances >= 1e-6 * variances[-1])[::-1]
        spread = np.sqrt(np.maximum(variances[kept], 1e-30))
        return (slopes @ axes[:, kept] * ((spread / spread[0]) ** _SPREAD_POWER / spread)).astype(np.float32)


def embed_panel(data: UnpairedData, rng: np.random.Generator, *, n_comps: int, n_genes: int, rounds: int) -> Embedding:
    """Place the cells of both sides by their shared genes, after `rounds` of balancing their mixtures of types."""
    rna, panel = variable_shared_genes(data, _MOST_GENES)
    for side in (rna, panel):
        if not column_moments(side.values)[1].any():
            raise ValueError(f"The cells of {side.name!r} do not differ in the shared genes, so none can be placed.")
    components = rna_pca(data.rna, n_comps, rng, n_genes=n_genes)
    values = [_log_values(side) for side in (_pooled(rna, panel, components), panel)]
    rows = [_some(side.n_cells, _FITTED_CELLS, rng) for side in (rna, panel)]
    fitted = [side[some] for side, some in zip(values, rows, strict=True)]

    weights = Weights(*(np.full(len(some), 1 / len(some)) for some in rows))
    for remaining in range(rounds, -1, -1):
        moments = [column_moments(side, w) for side, w in zip(fitted, weights, strict=True)]
        z_rna, z_panel = (_z_scores(side, *own) for side, own in zip(fitted, moments, strict=True))
        sample = _Sample(z_rna, data.sign * z_panel, components[rows[0]])
        reading = sample.reading(weights)
        if not remaining or (balanced := balance(Places(z_rna @ reading, sample.panel @ reading), rng)) is None:
            break
        weights = balanced

    first, second = (_project(side, *own, reading) for side, own in zip(values, moments, strict=True))
    first, second = without_batches(data, first, data.sign * second, rng)
    details = _test(sample, weights, rna.take_cells(rows[0]), rng)
    return Embedding(unit_rows(first), unit_rows(second), details)


def panel_scores(rna: np.ndarray, panel: np.ndarray, own: Embedding) -> dict[str, float]:
    """The diagnosis of any embedding, `rna` and `panel`, given what :func:`embed_panel` makes of the same data."""
    asked = slice(None, None, len(panel) // _FITTED_CELLS + 1)
    by_embedding = own.rna[nearest(panel[asked], rna, k=10, metric="cosine").indices].mean(axis=1)
    first, second = unit_rows(np.stack([(x - x.mean(axis=0)).ravel() for x in (by_embedding, own.atac[asked])]))
    return {**own.details["evidence"], "agreement": float(first @ second)}


def _pooled(rna: Assay, panel: Assay, components: np.ndarray) -> Assay:
    """The RNA's counts, topped up from each cell's neighbours to the panel's depth.

    Imaging often counts its few genes far more deeply, and a sequenced cell may have none of them.
    """
    own, wanted = (float(np.median(row_sums(side.values))) for side in (rna, panel))
    borrowed = min(wanted / max(own, 1) - 1, _POOLED_NEIGHBORS)
    if borrowed <= 0 or rna.scale != "counts" or panel.scale != "counts":
        return rna
    neighbors = nearest(components, k=_POOLED_NEIGHBORS, metric="cosine").indices
    shares = neighbor_matrix(neighbors, np.full(neighbors.shape, borrowed / neighbors.shape[1]), rna.n_cells)
    return replace(rna, values=rna.values + shares @ rna.values)


def _log_values(assay: Assay) -> csr_array:
    """Relative to the total of the shared genes, the only depth that both sides have."""
    depth = row_sums(assay.values)
    return replace(assay, depth=depth).log_normalised(float(np.median(depth[depth > 0])))


def _some(n_cells: int, most: int, rng: np.random.Generator) -> np.ndarray:
    return np.arange(n_cells) if n_cells <= most else np.sort(rng.choice(n_cells, most, replace=False))


def _z_scores(values: csr_array, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    scaled, centre = standardise(values, moments=(mean, deviation))
    return scaled.toarray() - centre


def _project(values: csr_array, mean: np.ndarray, deviation: np.ndarray, reading: np.ndarray) -> np.ndarray:
    scaled, centre = standardise(values, moments=(mean, deviation))
    return matmul(scaled, reading) - centre @ reading


def _trust(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """How alike each gene's correlations with the other genes are on the two sides. A failed probe's are not."""
    own, other = (unit_rows(side - np.diag(np.diag(side))) for side in (own, other))
    alike = np.maximum((own * other).sum(axis=1), _LEAST_TRUST)
    return alike / alike.max()


def _test(sample: _Sample, weights: Weights, rna: Assay, rng: np.random.Generator) -> dict[str, Any]:
    """Predict each gene of the panel's cells from where the other genes place them.

    `gene_z` says by how many standard errors genes follow their own predictions more than other genes' predictions.
    `donors` is the number of RNA cells whose mean predicts best: the noisier the panel, the more.
    """
    genes, expression = rna.features, rna.log_normalised().toarray()
    measured = sample.panel[_some(len(sample.panel), _TESTED_CELLS, rng)]
    sizes = [k for k in _DONORS if 4 * k <= len(sample.rna)] or [max(len(sample.rna) // 4, 1)]
    predicted = np.empty((len(sizes), *measured.shape), np.float32)
    folds = rng.permutation(len(genes)) % _FOLDS
    for held_out in folds == np.arange(_FOLDS)[:, None]:
        reading = sample.reading(weights, ~held_out)
        places = measured[:, ~held_out] @ reading, sample.rna[:, ~held_out] @ reading
        indices, distances = nearest(*places, k=sizes[-1], metric="cosine")
        for guess, k in zip(predicted, sizes, strict=True):
            donors = neighbor_matrix(indices[:, :k], fading_weights(distances[:, :k]), len(sample.rna))
            guess[:, held_out] = matmul(donors, expression[:, held_out])

    truth, *guesses = (unit_rows((x - x.mean(axis=0)).T) for x in (measured, *predicted))
    means = np.array([np.vdot(guess, truth) for guess in guesses])
    best = int(np.argmax(means >= means.max() - (1 - _AS_GOOD) * abs(means.max())))
    correlations = guesses[best] @ truth.T
    # What all genes share, such as a cell's size, is no evidence that they are the same genes.
    specific = correlations - correlations.mean(axis=0) - correlations.mean(axis=1, keepdims=True) + correlations.mean()
    return {
        "evidence": {"gene_z": float(np.trace(specific) / (specific.std() * np.sqrt(len(genes)) + 1e-30))},
        "donors": sizes[best],
        "held_out": pd.DataFrame({"correlation": np.diag(correlations)}, index=genes),
    }
