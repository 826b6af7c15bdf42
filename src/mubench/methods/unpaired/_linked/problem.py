"""Both reduced modalities and the links between them: what the later steps work on."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, eye_array

from mubench._log import logger
from mubench._math.dense import residuals
from mubench._math.normalise import standardise
from mubench._math.sparse import column_counts, column_moments, reciprocal, rmatmul, row_sums, with_data
from mubench.methods._assay import Assay
from mubench.methods._embedding import UnpairedData
from mubench.methods._placing import Readout
from mubench.methods.unpaired._linked.reduce import Reduction, reduce, specificity, weigh

_GENOME_BLOCKS = 40


class Anchors(NamedTuple):
    """Rows of the two modalities that are known to be the same cells."""

    rna: np.ndarray
    atac: np.ndarray


class Weights(NamedTuple):
    """A weight per cell; each modality's sum to 1."""

    rna: np.ndarray
    atac: np.ndarray


@dataclass(frozen=True)
class Problem:
    """The input of the alignment.

    Attributes
    ----------
    rna, atac
        Cells x components.
    peaks
        The weighted ATAC matrix.
    expression
        RNA cells x linked genes, log-normalised, in units of each gene's deviation.
    signal
        ATAC cells x the features that are linked to genes: the peaks, or else the gene activity.
    links
        Those features x linked genes; negative for a repressive mark.
    depth
        ATAC cells x 2: ones, and centred log depth.
    batches
        Each ATAC cell's batch, if there are any.
    anchors
        Known pairs, in a mosaic.
    reductions
        What the components were made from.
    readouts
        How to read the same off other cells: the RNA's and the ATAC's singular vectors, and the `signal`, which has no
        loadings yet.
    """

    rna: np.ndarray
    atac: np.ndarray
    peaks: csr_array
    expression: csr_array
    signal: csr_array
    links: csr_array
    depth: np.ndarray
    batches: np.ndarray | None
    anchors: Anchors | None
    reductions: tuple[Reduction, Reduction]
    readouts: tuple[Readout, Readout, Readout]

    def even_weights(self) -> Weights:
        """The same weight for every cell."""
        return Weights(*(np.full(len(side), 1 / len(side)) for side in (self.rna, self.atac)))

    def gene_loadings(self, rna: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """How each linked gene follows each centred RNA component, relative to the average linked gene."""
        loadings = rmatmul(self.expression, rna * weights[:, None])
        loadings = loadings * reciprocal(column_moments(self.expression, weights)[1])[:, None]
        return loadings - np.average(loadings, axis=0, weights=np.abs(self.links.sum(axis=0)))

    def halves(self) -> np.ndarray:
        """2 x features: alternate stretches of the linked features, so that few genes have links in both halves."""
        linked = np.cumsum(row_sums(self.links, 2) > 0)
        return (linked * _GENOME_BLOCKS // (linked[-1] + 1)) % 2 == np.arange(2)[:, None]

    def clean(self, features: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Features of the ATAC cells, centred, without the effects of depth and batch."""
        if self.batches is not None:
            # Given the cells' corrected positions, so that a type found in one batch is not taken for its effect.
            members = np.eye(self.batches.max() + 1)[self.batches]
            apart = residuals(members, np.column_stack([self.depth, self.atac]), weights)
            ridge = 1e-6 * np.eye(members.shape[1])  # the batches sum to the intercept
            effects = np.linalg.solve(apart.T * weights @ apart + ridge, apart.T * weights @ features)
            features = features - members @ effects
        return residuals(features, self.depth, weights)


def pose(
    data: UnpairedData, rng: np.random.Generator, *, n_comps: int, n_genes: int, anchors: Anchors | None = None
) -> Problem:
    """Reduce both modalities, and line up the links. Every linked gene counts, variable or not."""
    chosen = data.rna.variable_features(n_genes)
    if len(chosen) < 2:
        raise ValueError(f"The cells of {data.rna.name!r} do not differ from each other, so there is nothing to align.")
    rna, rna_readout = _reduce_rna(data.rna, chosen, rng)
    if data.atac.scale != "counts":
        logger.info("%r holds no counts, so only which peaks are open is used", data.atac.name)
    counts = _peak_counts(data.atac)
    weigh_peaks = partial(_weigh_peaks, specificity(counts))
    peaks, log_depth = weigh_peaks(counts), np.log(counts.depth)
    depth = np.column_stack([np.ones(len(log_depth)), log_depth - log_depth.mean()])
    if data.graph is None:
        linked, activity = data.shared_genes()
        total = activity.typical_total()
        scores = partial(_z_scores, activity.features, total, column_moments(activity.log_normalised(total)))
        signal, links = scores(activity), eye_array(len(linked.features), dtype=np.float32, format="csr")
        signal_readout = Readout("activity", scores, np.zeros((signal.shape[1], 0)))
    else:
        genes = np.flatnonzero(column_counts(data.graph))
        linked, signal, links = data.rna.take_features(genes), peaks, data.graph[:, genes]
        signal_readout = Readout("atac", weigh_peaks, np.zeros((signal.shape[1], 0)))
    expression = standardise(linked.log_normalised(None))[0]
    atac = reduce(data.atac, peaks, depth, rng)
    readouts = rna_readout, Readout("atac", weigh_peaks, atac.axes), signal_readout
    components = rna.components()[:, :n_comps], atac.components()
    links, batches = data.sign * links, data.atac.batches
    return Problem(*components, peaks, expression, signal, links, depth, batches, anchors, (rna, atac), readouts)


def _reduce_rna(rna: Assay, genes: np.ndarray, rng: np.random.Generator) -> tuple[Reduction, Readout]:
    variable = rna.take_features(genes)
    reduction = reduce(variable, weigh(variable), np.ones((variable.n_cells, 1)), rng)
    # Giving the other genes no weight is quicker than cutting them out of each block.
    weights, loadings = (
        np.zeros(len(rna.features), np.float32),
        np.zeros((len(rna.features), reduction.axes.shape[1]), np.float32),
    )
    weights[genes], loadings[genes] = specificity(variable), reduction.axes
    return reduction, Readout("rna", partial(weigh, weights=weights), loadings)


def _peak_counts(atac: Assay) -> Assay:
    """The counts; of TF-IDF and the like, which peaks are open, as that is all that they keep of the counts."""
    atac.require("counts", "linear", "log")
    if atac.scale == "counts":
        return atac
    return Assay.of(atac.name, with_data(atac.values, np.ones(atac.values.nnz, np.float32)), atac.features)


def _weigh_peaks(weights: np.ndarray, atac: Assay) -> csr_array:
    return weigh(_peak_counts(atac), weights)


def _z_scores(genes: pd.Index, total: float, moments: tuple[np.ndarray, np.ndarray], activity: Assay) -> csr_array:
    linked = activity.take_features(activity.features.get_indexer(genes))
    return standardise(linked.log_normalised(total), moments=moments)[0]
