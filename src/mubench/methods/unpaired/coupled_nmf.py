"""CoupledNMF: two factorisations whose loadings are tied through a regulatory matrix."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from mubench._log import progress
from mubench._math.blocks import map_blocks, row_blocks
from mubench._math.dense import unit_rows
from mubench._math.graph import neighbor_matrix
from mubench._math.lsi import tfidf
from mubench._math.nmf import coupled_nmf
from mubench._math.sparse import column_counts, column_moments, matmul, reciprocal, row_sums, scale
from mubench.methods._assay import Assay
from mubench.methods._embedding import FEWEST_LINKED_GENES, Embedding, UnpairedData
from mubench.methods._registry import register
from mubench.methods._settings import check_between, check_whole
from mubench.methods.unpaired._batches import without_batches


@register(
    "unpaired",
    "coupled_nmf",
    needs=["graph", "activating"],
    linking="coupled_nmf",
    max_cells=50_000,
    use_when="You want clusters common to both modalities, from distal peaks too. It averages away finer structure.",
    departs=(
        "The benchmarked version's inner routine is unpublished, so ours is a stand-in: both fits by least squares, "
        "with the regulatory matrix learned on the graph's edges. It has 15 factors, not 100, uses variable genes "
        "and the most often open peaks, and starts the peaks' loadings from those of their genes. Expression is "
        "scaled to one depth, and each gene is divided by the root of its deviation."
    ),
    citation="Duren et al. 2018, doi:10.1073/pnas.1805681115",
)
@dataclass(frozen=True, kw_only=True)
class CoupledNMF:
    """Factorise both modalities, with the genes' loadings a learned regulatory matrix times those of the peaks.

    Attributes
    ----------
    n_comps
        The number of factors.
    n_genes
        The number of variable genes, among those that have a linked peak.
    n_peaks
        The most peaks to use; those that are open most often are kept.
    rna_weight
        The weight of the fit to expression, against that to the peaks. Both matrices have the same norm.
    n_iter
        The sweeps over all factors.
    n_neighbors
        Each cell becomes the mean of this many neighbours from each modality, which forces them to mix. It is at
        most a twentieth of the smaller modality. 0 gives the factors themselves.
    """

    n_comps: int = 15
    n_genes: int = 5000
    n_peaks: int = 50_000
    rna_weight: float = 1
    n_iter: int = 60
    n_neighbors: int = 50

    def __post_init__(self) -> None:
        check_whole(self, n_comps=1, n_genes=1, n_peaks=1, n_iter=1, n_neighbors=0)
        check_between(self, rna_weight=(1e-6, np.inf))

    def __call__(self, data: UnpairedData, rng: np.random.Generator) -> Embedding:
        genes, peaks, links = self._features(data)
        expression = genes.log_normalised()
        expression = scale(expression, columns=reciprocal(np.sqrt(column_moments(expression)[1])))
        openness = tfidf(peaks.values, "coupled_nmf")
        k = min(self.n_comps, *expression.shape, *openness.shape)
        fit = coupled_nmf(_unit(openness), _unit(expression), links, k, rng, weight=self.rna_weight, sweeps=self.n_iter)
        rna, atac = (cells * reciprocal(cells.mean(axis=0)).astype(np.float32) for cells in (fit.rna, fit.atac))
        cells = np.vstack(without_batches(data, rna, atac, rng))
        if self.n_neighbors:
            cells = mix(cells, len(rna), min(self.n_neighbors, max(min(len(rna), len(atac)) // 20, 1)))
        return Embedding(cells[: len(rna)], cells[len(rna) :], {"genes": genes.features, "loadings": fit.genes})

    def _features(self, data: UnpairedData) -> tuple[Assay, Assay, csr_array]:
        """The genes and peaks to model, and the genes x peaks links between them."""
        if data.graph is None:
            raise ValueError("'coupled_nmf' needs a peak-gene graph.")
        data.atac.require("counts", "linear", "log")
        n_open = column_counts(data.atac.values)
        common = np.flatnonzero(n_open > min(10, data.atac.n_cells // 100))
        peaks = np.sort(common[np.argsort(-n_open[common], kind="stable")[: self.n_peaks]])
        links = csr_array(data.graph[peaks].T)
        linked = np.flatnonzero(np.diff(links.indptr))
        genes = linked[data.rna.take_features(linked).variable_features(self.n_genes)]
        if len(genes) < FEWEST_LINKED_GENES:
            raise ValueError(
                f"Only {len(genes)} variable genes are linked to the {len(peaks)} peaks that are open often enough, "
                f"and 'coupled_nmf' needs {FEWEST_LINKED_GENES}. Use more cells, or more genes and peaks."
            )
        return data.rna.take_features(genes), data.atac.take_features(peaks), links[genes]


def mix(cells: np.ndarray, n_rna: int, k: int) -> np.ndarray:
    """Average each cell's `k` RNA and `k` ATAC neighbours, found by cosine and then by the overlap of those sets."""
    unit = unit_rows(cells)
    first = _neighbors(lambda rows: unit[rows] @ unit.T, unit @ unit.sum(axis=0), n_rna, k)
    members = csr_array(first.T)

    def jaccard(rows: slice) -> csr_array:
        overlap = first[rows] @ members
        overlap.data /= 4 * k - overlap.data
        return overlap

    totals = np.concatenate(map_blocks(lambda rows: row_sums(jaccard(rows)), row_blocks(len(cells), len(cells))))
    return matmul(_neighbors(lambda rows: jaccard(rows).toarray(), totals, n_rna, k), cells) / (2 * k)


def _neighbors(similarity: Callable[[slice], np.ndarray], totals: np.ndarray, n_rna: int, k: int) -> csr_array:
    """Mark each cell's `k` best of each modality by modularity: similarity beyond what the two totals predict."""
    n_cells = len(totals)
    degrees = (totals / np.sqrt(max(totals.sum(dtype=np.float64), 1e-30))).astype(np.float32)

    def best(rows: slice) -> np.ndarray:
        costs = np.outer(degrees[rows], degrees)
        costs -= similarity(rows)
        rna, atac = (np.argpartition(side, k - 1, axis=1)[:, :k] for side in (costs[:, :n_rna], costs[:, n_rna:]))
        return np.hstack([rna, n_rna + atac]).astype(np.int32)

    blocks = row_blocks(n_cells, n_cells)
    with progress(None, "CoupledNMF neighbours", total=len(blocks)) as bar:
        chosen = np.vstack(map_blocks(lambda rows: (best(rows), bar.update())[0], blocks))
    return neighbor_matrix(chosen, np.ones(chosen.shape), n_cells)


def _unit(matrix: csr_array) -> csr_array:
    """Scaled so that the whole matrix has a norm of 100, whatever its size."""
    return scale(matrix, rows=np.full(matrix.shape[0], 100 / np.sqrt(row_sums(matrix, 2).sum())))
