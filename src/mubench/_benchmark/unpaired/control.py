"""The unintegrated control of counts that are too many to hold: reduce a sample, and project all cells."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array

from mubench._benchmark.jobs import Arrays
from mubench._benchmark.unpaired.steps import N_DIMS, on_own_axes
from mubench._math.normalise import log_normalise
from mubench._math.sparse import column_moments, matmul, reciprocal, rmatmul, scale
from mubench.methods._assay import Assay
from mubench.methods._placing import Placement, Readout, Stream
from mubench.methods.unpaired._reductions import atac_lsi, rna_pca

_N_GENES = 2000

Drawn = tuple[Assay, np.ndarray, Stream]
"""Some cells with counts, their rows, and all cells."""


def projected_control(rna: Drawn, atac: Drawn, rng: np.random.Generator) -> Arrays:
    """As `steps.unintegrated_embedding`. The RNA's principal components come first."""
    genes, peaks = rna[0], atac[0]
    weigh_genes, weights = _logged, np.ones(len(genes.features), np.float32)
    if genes.scale != "signed":
        weights *= reciprocal(column_moments(genes.log_normalised())[1]) ** 2
        weights[np.setdiff1d(np.arange(len(weights)), genes.variable_features(_N_GENES))] = 0
    weigh_peaks = partial(_tfidf, reciprocal(column_moments(peaks.values)[0]) if peaks.scale == "counts" else None)
    sides = []
    for (assay, rows, stream), scores, weigh, by_feature in (
        (rna, rna_pca(genes, N_DIMS, rng, n_genes=_N_GENES), weigh_genes, weights[:, None]),
        (atac, atac_lsi(peaks, N_DIMS, rng), weigh_peaks, np.float32(1)),
    ):
        values = weigh(assay)
        loadings = by_feature * rmatmul(values, (scores - scores.mean(axis=0)).astype(np.float32))
        placement = Placement([Readout("own", weigh, loadings)], matmul(values, loadings), scores, np.asarray)
        sides.append(placement.place(assay, rows, {"own": stream}, rng)[0])
    return on_own_axes(*sides)


def _logged(block: Assay) -> csr_array:
    return block.values if block.scale == "signed" else block.log_normalised()


def _tfidf(rarity: np.ndarray | None, block: Assay) -> csr_array:
    return block.values if rarity is None else log_normalise(scale(block.values, columns=rarity), block.depth, 1e4)
