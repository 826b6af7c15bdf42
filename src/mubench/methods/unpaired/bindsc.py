"""bindSC's bi-order canonical correlation analysis."""

from dataclasses import dataclass

import numpy as np

from mubench._math.dense import unit_rows
from mubench._math.svd import as_operator, truncated_svd
from mubench.methods._embedding import Embedding, UnpairedData
from mubench.methods._registry import register
from mubench.methods._settings import check_between, check_whole
from mubench.methods.unpaired._batches import without_batches
from mubench.methods.unpaired._reductions import atac_lsi, cca, take_shared_genes


@register(
    "unpaired",
    "bindsc",
    needs=["activity"],
    use_when="Like `cca`, but the peaks' own structure corrects a noisy activity.",
    departs="It needs no cluster labels, which only feed the original's diagnostics. The LSI keeps rare peaks.",
    citation="Dou et al. 2022, doi:10.1186/s13059-022-02679-x",
)
@dataclass(frozen=True, kw_only=True)
class BindSC:
    """Re-estimate the activity in turns from a CCA with the RNA cells and a CCA with the peaks.

    Attributes
    ----------
    n_comps
        The number of dimensions.
    n_genes
        The genes used are among this many most variable ones in both expression and activity.
    n_reduced
        The dimensions to which expression and activity are reduced first; never fewer than `n_comps`.
    n_lsi
        The LSI components that stand for the peaks, unless you pass your own.
    activity_weight
        The given activity's share in each new estimate (the paper's alpha).
    rna_weight
        The RNA's share in the rest, against that of the peaks (the paper's lambda).
    max_iter, tolerance
        Stop after so many rounds, or once the estimate's relative change is smaller.
    """

    n_comps: int = 15
    n_genes: int = 5000
    n_reduced: int = 30
    n_lsi: int = 50
    activity_weight: float = 0.5
    rna_weight: float = 0.5
    max_iter: int = 50
    tolerance: float = 0.01

    def __post_init__(self) -> None:
        check_whole(self, n_comps=1, n_genes=1, n_reduced=2, n_lsi=1, max_iter=1)
        check_between(self, activity_weight=(0, 1), rna_weight=(0, 1), tolerance=(0, 1))

    def __call__(self, data: UnpairedData, rng: np.random.Generator) -> Embedding:
        shared = data.shared_genes()
        genes = np.intersect1d(shared[0].variable_features(self.n_genes), shared[1].variable_features(self.n_genes))
        left, right = (as_operator(assay.log_normalised()) for assay in take_shared_genes(*shared, genes))
        expression, activity = cca(left, right, max(self.n_reduced, self.n_comps), rng)
        activity[:, 1:] *= data.sign  # the first component of uncentred data is its mean
        peaks = atac_lsi(data.atac, self.n_lsi, rng, drop_first=False)
        rna, atac, changes = self._alternate(expression, activity, peaks, rng)
        rna, atac = without_batches(data, rna, atac, rng)
        return Embedding(unit_rows(rna), unit_rows(atac), {"changes": np.array(changes)})

    def _alternate(
        self, expression: np.ndarray, activity: np.ndarray, peaks: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, list[float]]:
        # `expression` has orthonormal columns, so the cell-by-cell product `expression @ estimate.T` has the singular
        # vectors `expression @ axes` and `cells`, where `cells` and `axes` are those of the narrow estimate.
        given = _unit(activity)
        estimate, changes = given, []
        # At first all singular values are equal: the tie goes to the leading components.
        cells, axes = activity[:, : self.n_comps], np.eye(activity.shape[1], dtype=np.float32)[:, : self.n_comps]
        for _ in range(self.max_iter):
            gene_axes, _, peak_axes = truncated_svd(estimate.T @ peaks, self.n_comps, rng)
            from_rna, from_peaks = _unit(cells @ axes.T), _unit(peaks @ (peak_axes @ gene_axes.T))
            fitted = self.rna_weight * from_rna + (1 - self.rna_weight) * from_peaks
            previous, estimate = estimate, self.activity_weight * given + (1 - self.activity_weight) * fitted
            cells, _, axes = truncated_svd(estimate, self.n_comps, rng)
            changes.append(float(np.linalg.norm(estimate - previous) / np.linalg.norm(previous)))
            if changes[-1] < self.tolerance:
                break
        return expression @ axes, cells, changes


def _unit(x: np.ndarray) -> np.ndarray:
    return x / max(float(np.linalg.norm(x)), 1e-30)
