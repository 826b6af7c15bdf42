"""scDART: a learned gene activity, and an encoder that preserves diffusion distances."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.sparse import csr_array

from mubench._math.graph import neighbor_matrix
from mubench._math.neighbors import nearest
from mubench._math.sparse import matmul, reciprocal, row_sums, scale, with_data
from mubench._nn.batches import SparseRows
from mubench._nn.layers import hidden, init_hidden, init_linear, linear, normalise
from mubench._nn.likelihoods import relative_entropy, squared_distances, squared_mmd
from mubench._nn.training import Step, Trainer
from mubench.methods._embedding import Embedding, UnpairedData
from mubench.methods._registry import register
from mubench.methods._settings import check_settings
from mubench.methods.unpaired._batches import without_batches
from mubench.methods.unpaired._neural import linked_features, planned_epochs
from mubench.methods.unpaired._reductions import atac_lsi, rna_pca

_STEPS = 600
_DIFFUSION_TIMES = (30, 50, 70)
_SKETCH_SIZE = 128
_KERNEL_VARIANCES = (0.01, 0.1, 1, 10, 100)
_PENALISED_PEAKS = 128
_MOST_CELLS_AT_ONCE = 2048


class _Problem(NamedTuple):
    """`diffusion` is cells x times x sketch for each modality; `peaks` and `genes` list the links."""

    expression: SparseRows
    openness: SparseRows
    diffusion: list[np.ndarray]
    mask: SparseRows
    peaks: np.ndarray
    genes: np.ndarray


@register(
    "unpaired",
    "scdart",
    needs=["graph"],
    linking="scdart",
    use_when="Cells lie along continuous trajectories.",
    departs="The activity is a learned weight per link plus a narrower network, so that it starts from the links; "
    "only linked genes are encoded. Diffusion distances come from a random sketch, without the potential. Five MMD "
    "kernels, a fixed batch size, no root cells.",
    citation="Zhang, Yang and Zhang 2022, doi:10.1186/s13059-022-02706-x",
)
@dataclass(frozen=True, kw_only=True)
class ScDART:
    """Turn peaks into genes by a network, and encode both modalities so that their diffusion distances are kept.

    Attributes
    ----------
    n_comps
        The embedding's dimensions.
    n_genes
        The variable genes, of which those with a link are used.
    width
        Of the hidden layers.
    distance_weight, mask_weight, mmd_weight
        The weights of keeping distances, of using only linked peaks, and of mixing the modalities.
    k
        The cells of the other modality towards which each cell is moved at the end. None moves nothing.
    learning_rate, batch_size
        Of Adam; cells per modality.
    max_epochs
        Passes over the cells. By default, this follows from their number.
    """

    n_comps: int = 8
    n_genes: int = 1000
    width: int = 128
    distance_weight: float = 1.0
    mask_weight: float = 1.0
    mmd_weight: float = 1.0
    k: int | None = 3
    learning_rate: float = 1e-3
    batch_size: int = 128
    max_epochs: int | None = None

    def __post_init__(self) -> None:
        check_settings(self)

    def __call__(self, data: UnpairedData, rng: np.random.Generator) -> Embedding:
        data.atac.require("counts", "linear", "log")
        genes, peaks, links = linked_features(data, self.n_genes)
        linked = np.unique(links.indices)
        mask = _binary(links[:, linked])
        edges = mask.T.tocsr().tocoo()
        problem = _Problem(
            SparseRows.of(data.rna.take_features(genes[linked]).log_normalised()),
            SparseRows.of(_binary(data.atac.take_features(peaks).values)),
            [
                diffusion_sketch(reduced, rng)
                for reduced in (rna_pca(data.rna, 30, rng), atac_lsi(data.atac, 29, rng, variant="binary"))
            ],
            SparseRows.of(mask),
            edges.col.astype(np.int32),
            edges.row.astype(np.int32),
        )
        start = {
            "links": np.full(mask.nnz, data.sign, np.float32),
            "activity": init_hidden(rng, [len(peaks), self.width]),
            "to_genes": np.zeros((self.width, len(linked)), np.float32),
            "encoder": init_hidden(rng, [len(linked), self.width, self.width]),
            "head": init_linear(rng, self.width, self.n_comps),
        }
        n_cells = [data.rna.n_cells, data.atac.n_cells]
        trainer = Trainer("scdart", self._loss, optax.adam(self.learning_rate), self.batch_size, cooldown=0.3)
        fit = trainer.fit(start, problem, n_cells, planned_epochs(trainer, n_cells, _STEPS, self.max_epochs), rng)
        rna, atac = (
            _in_shuffled_blocks(jax.jit(encode), fit.params, problem, n, rng)
            for encode, n in zip((_encode_rna, _encode_atac), n_cells, strict=True)
        )
        rna, atac = without_batches(data, rna, atac, rng)
        if self.k is not None:
            atac = _moved_to_neighbours(atac, rna, self.k)
            rna = _moved_to_neighbours(rna, atac, self.k)
        return Embedding(rna, atac, {"history": fit.history})

    def _loss(self, params: Any, problem: _Problem, step: Step) -> dict[str, Any]:
        latent = _encode_rna(params, problem, step.rows[0]), _encode_atac(params, problem, step.rows[1])
        distances: Any = 0
        for z, sketch, rows in zip(latent, problem.diffusion, step.rows, strict=True):
            cells = sketch[rows]
            target = jnp.sqrt(jax.vmap(squared_distances, 1)(cells, cells)).sum(axis=0)
            others = 1 - jnp.eye(len(rows))
            distances += relative_entropy(squared_distances(z, z) * others, target * others)
        peaks = step.noise.choice(jnp.arange(problem.openness.n_columns), (_PENALISED_PEAKS,))
        unlinked = (params["activity"][0]["weight"][peaks] @ params["to_genes"]) * (1 - problem.mask[peaks])
        return {
            "distances": self.distance_weight * distances,
            "mask": self.mask_weight * jnp.abs(unlinked).sum(axis=1).mean(),
            "mmd": self.mmd_weight * squared_mmd(*latent, _KERNEL_VARIANCES),
        }


def diffusion_sketch(reduced: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Cells x times x coordinates, whose distances approximate those between rows of the random walk's powers."""
    found = nearest(reduced, k=15)
    bandwidths = found.distances[:, min(4, found.distances.shape[1] - 1), None] + 1e-12
    affinities = np.exp(-(np.minimum(found.distances / bandwidths, 2) ** 40))
    kernel = neighbor_matrix(found.indices, np.where(affinities > 1e-4, affinities, 0), len(reduced))
    kernel = csr_array(kernel + kernel.T)
    kernel.setdiag(2)
    walk = scale(kernel, rows=reciprocal(row_sums(kernel)))
    sketch, sketches = rng.standard_normal((len(reduced), _SKETCH_SIZE), np.float32), []
    for time in range(1, max(_DIFFUSION_TIMES) + 1):
        sketch = matmul(walk, sketch)
        if time in _DIFFUSION_TIMES:
            centred = sketch - sketch.mean(axis=0)
            sketches.append(centred / (centred.std() + 1e-20))
    return np.stack(sketches, axis=1)


def _binary(matrix: csr_array) -> csr_array:
    return with_data(matrix, np.ones(matrix.nnz))


def _encode(params: Any, genes: jax.Array) -> jax.Array:
    z_scores = normalise({"gain": 1, "bias": 0}, genes, epsilon=0.01)
    return linear(params["head"], hidden(params["encoder"], z_scores))


def _encode_rna(params: Any, problem: _Problem, rows: jax.Array) -> jax.Array:
    return _encode(params, problem.expression[rows])


def _encode_atac(params: Any, problem: _Problem, rows: jax.Array) -> jax.Array:
    peaks = problem.openness[rows]
    sent = params["links"][:, None] * peaks.T[problem.peaks]
    direct = jax.ops.segment_sum(sent, problem.genes, problem.mask.n_columns, indices_are_sorted=True).T
    return _encode(params, direct + hidden(params["activity"], peaks) @ params["to_genes"])


def _in_shuffled_blocks(
    encode: Any, params: Any, problem: _Problem, n_cells: int, rng: np.random.Generator
) -> np.ndarray:
    """Encode all cells in random blocks of one size, so that each block's statistics stand for the whole."""
    order, n_blocks = rng.permutation(n_cells), -(-n_cells // _MOST_CELLS_AT_ONCE)
    blocks = np.resize(order, (n_blocks, -(-n_cells // n_blocks)))
    return np.vstack([encode(params, problem, rows) for rows in blocks])[np.argsort(order)]


def _moved_to_neighbours(cells: np.ndarray, others: np.ndarray, k: int) -> np.ndarray:
    found = nearest(cells, others, k=k)
    weights = np.exp(-((found.distances / (found.distances[:, -1:] + 1e-12)) ** 2))
    return np.einsum("ik,ikd->id", weights / weights.sum(axis=1, keepdims=True), others[found.indices])
