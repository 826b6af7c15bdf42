"""How each kind of modality is normalised and reduced, for the steps that take any kind."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from mubench._math.normalise import log_normalise, pca
from mubench._math.sparse import column_counts, column_moments, row_sums, with_data
from mubench._math.spectral import spectral, unit_profiles
from mubench.methods._assay import Assay
from mubench.methods.unpaired._reductions import atac_lsi, rna_pca, weighted_once

Kind = Literal["rna", "atac", "protein"]
KINDS = ("rna", "atac", "protein")

_TRIMMED_SHARE = 0.005


@dataclass(frozen=True)
class Profiles:
    """One modality, with what it measures.

    Attributes
    ----------
    assay
        Its values, batches and any reduction of the user's.
    kind
        `"rna"`; `"atac"`, for any peaks or bins; or `"protein"`.
    """

    assay: Assay
    kind: Kind

    def take_cells(self, positions: np.ndarray) -> "Profiles":
        """Keep these cells, in this order."""
        return replace(self, assay=self.assay.take_cells(positions))

    def selected(self, n_genes: int | None, n_peaks: int | None) -> "Profiles":
        """Keep the most variable genes or the most open peaks; None keeps all. Proteins are always kept."""
        limit = {"rna": n_genes, "atac": n_peaks}.get(self.kind)
        if limit is None or len(self.assay.features) <= limit or self.assay.scale == "signed":
            return self
        kept = self.assay.variable_features(limit) if self.kind == "rna" else _open_peaks(self.assay.values, limit)
        return replace(self, assay=self.assay.take_features(kept))

    def normalised(self) -> csr_array:
        """Log-normalised RNA, TF-IDF of peaks, or proteins' centred log-ratios. Nothing is normalised twice."""
        assay = self.assay
        if assay.scale in ("log", "signed"):
            return assay.values
        if self.kind == "protein":
            typical = np.exp(row_sums(with_data(assay.values, np.log1p(assay.values.data))) / len(assay.features))
            return log_normalise(assay.values, typical, 1)
        return weighted_once(assay, "signac") if self.kind == "atac" else assay.log_normalised()

    def reduced(self, k: int, rng: np.random.Generator) -> np.ndarray:
        """The user's reduction, whole, or else at most `k` components: LSI of peaks, PCA of anything else."""
        if self.kind == "protein" and self.assay.reduced is None:
            return pca(self.normalised(), k, rng)
        return (atac_lsi if self.kind == "atac" else rna_pca)(self.assay, k, rng)

    def for_affinities(self) -> csr_array:
        """Non-negative rows of length 1, whose products are the cells' affinities."""
        if self.kind == "protein":
            # Every cell has some of every protein, so rarity says nothing; what exceeds the background does.
            values = self.normalised().toarray()
            above = np.maximum(values - np.median(values, axis=0), 0)
            return unit_profiles(csr_array(above), by_rarity=False)
        self.assay.require("counts", "linear", "log")
        return unit_profiles(self.assay.values if self.kind == "atac" else self.normalised())

    def spectral(self, k: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The spectral embedding, and its eigenvalues."""
        return spectral([self.for_affinities()], np.ones(1), k, rng)


def _open_peaks(values: csr_array, limit: int) -> np.ndarray:
    """The peaks with the most counts. The very highest are mostly artefacts, so they go first."""
    ranked = np.argsort(-column_moments(values)[0], kind="stable")[: np.count_nonzero(column_counts(values))]
    return np.sort(ranked[int(_TRIMMED_SHARE * len(ranked)) :][:limit])
