"""GLUE: variational autoencoders tied by a graph of features, and aligned by an adversary."""

from dataclasses import dataclass
from functools import partial

import jax
import numpy as np
import optax
import pandas as pd
from scipy.sparse import csr_array

from mubench._math.cluster import leiden
from mubench._math.dense import group_sums, unit_rows
from mubench._math.graph import fuzzy_graph
from mubench._math.neighbors import nearest
from mubench._math.normalise import standardise
from mubench._math.sparse import reciprocal, rmatmul
from mubench._math.svd import truncated_svd
from mubench._nn.training import Trainer, join_histories
from mubench.methods._assay import Assay
from mubench.methods._embedding import Embedding, UnpairedData
from mubench.methods._registry import register
from mubench.methods._settings import check_settings
from mubench.methods.unpaired._glue_model import Guidance, Modality, Problem, embed, init_model, loss
from mubench.methods.unpaired._linked.reduce import weigh
from mubench.methods.unpaired._neural import growth, linked_features, planned_epochs
from mubench.methods.unpaired._reductions import rna_pca

_STEPS = 1200
_USUAL_BATCH = 128
_BURN_IN = 0.5
_START_SCALE = 3


@register(
    "unpaired",
    "glue",
    needs=["graph", "counts"],
    linking="glue",
    use_when="The most accurate of the published methods. It also embeds genes and peaks, for regulatory inference.",
    departs="Smaller networks, trained for fewer steps by Adam through a gradient reversal. Feature embeddings are "
    "point estimates that start from the genes' PCA loadings. The KL term weighs 1.5, the discriminator's noise has a "
    "floor, and above 4,096 features the likelihood is sampled. The LSI weighs peaks by the root of their rarity. "
    "A step's edges share their negatives, which are not checked against the graph.",
    citation="Cao and Gao 2022, doi:10.1038/s41587-022-01284-4",
)
@dataclass(frozen=True, kw_only=True)
class GLUE:
    """An autoencoder of counts per modality, whose decoders share feature embeddings that follow the peak-gene graph.

    A discriminator pushes the modalities together: first with all cells alike, then with cells weighted so that
    unequal proportions of types do no harm. The result's `details` hold the `history`, the embeddings of `genes`
    and `peaks` as tables indexed by name, and the `edges` that were trained on.

    Attributes
    ----------
    n_comps
        The embedding's dimensions.
    n_genes
        The variable genes. They and the peaks linked to them are modelled.
    n_reduced
        The PCA and LSI components that the encoders read.
    width
        Of the hidden layers.
    graph_weight, align_weight
        The weights of the graph's loss and of the adversary's.
    balance
        Whether to weight the cells in the second phase.
    learning_rate, batch_size
        Of Adam; cells per modality, by default from 128 to 512 as their number grows.
    max_epochs
        Passes over the cells in each phase. By default, this follows from their number.
    patience
        If given, hold a tenth of the cells out, and end a phase after this many epochs in its second half without a
        lower loss on them.
    """

    n_comps: int = 24
    n_genes: int = 2000
    n_reduced: int = 50
    width: int = 128
    graph_weight: float = 0.02
    align_weight: float = 0.05
    balance: bool = True
    learning_rate: float = 2e-3
    batch_size: int | None = None
    max_epochs: int | None = None
    patience: int | None = None

    def __post_init__(self) -> None:
        check_settings(self)

    def __call__(self, data: UnpairedData, rng: np.random.Generator) -> Embedding:
        gene_columns, peak_columns, links = linked_features(data, self.n_genes)
        genes, peaks = data.rna.take_features(gene_columns), data.atac.take_features(peak_columns)
        pcs = rna_pca(data.rna, self.n_reduced, rng, n_genes=self.n_genes)
        lsi = _faded_lsi(data.atac, self.n_reduced, rng) if data.atac.reduced is None else data.atac.reduced
        modalities = [
            Modality.of(reduced / (reduced.std() or 1), assay.counts(), assay.batches, rng)
            for reduced, assay in ((pcs, genes), (lsi, peaks))
        ]
        n_cells = [genes.n_cells, peaks.n_cells]
        problem = Problem(
            modalities, Guidance.of(links, data.sign, rng), [np.ones(n, np.float32) for n in n_cells], np.inf
        )
        batch_size = self.batch_size or int(_USUAL_BATCH * np.clip(growth(n_cells), 1, 4))
        trainer = Trainer(
            "glue",
            partial(loss, graph_weight=self.graph_weight, align_weight=self.align_weight),
            optax.adam(self.learning_rate, b1=0.5, b2=0.99),
            batch_size,
            cooldown=0.3,
            held_out=0 if self.patience is None else 0.1,
            patience=self.patience,
            warm_up=_BURN_IN,
            unwatched=("discriminator",),
            split_seed=None if self.patience is None else int(rng.integers(2**31)),
        )
        epochs = planned_epochs(trainer, n_cells, _STEPS * min(_USUAL_BATCH / batch_size, 1), self.max_epochs)
        start = init_model(modalities, _starting_vertices(genes, pcs, links, self.n_comps), self.width, rng)

        rough = trainer.fit(start, problem, n_cells, epochs, rng)
        if self.balance:
            rna, atac = jax.device_get(embed(rough.params, problem)[0])
            problem = problem._replace(cell_weights=balancing_weights(rna, atac, rng))
        fine = trainer.fit(rough.params, problem._replace(burn_in=_BURN_IN), n_cells, epochs, rng)

        (rna, atac), features = jax.device_get(embed(fine.params, problem))
        edges, columns = links.tocoo(), [f"glue_{number + 1}" for number in range(self.n_comps)]
        details = {
            "history": join_histories(pretraining=rough.history, fine_tuning=fine.history),
            "genes": pd.DataFrame(features[: len(gene_columns)], genes.features, columns, copy=True),
            "peaks": pd.DataFrame(features[len(gene_columns) :], peaks.features, columns, copy=True),
            "edges": pd.DataFrame(
                {"peak": peaks.features[edges.row], "gene": genes.features[edges.col], "weight": edges.data}
            ),
        }
        return Embedding(rna, atac, details)


def balancing_weights(rna: np.ndarray, atac: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Cell weights, of mean 1 per modality, under which matching clusters are equally heavy on both sides."""
    clusters = [leiden(fuzzy_graph(nearest(x, k=14, metric="cosine")), [1.0], rng)[0] for x in (rna, atac)]
    left, right = (unit_rows(group_sums(x, c, c.max() + 1)) for x, c in zip((rna, atac), clusters, strict=True))
    cosines = left @ right.T
    matches = np.where(cosines >= 0.5, cosines**4, 0)
    if not matches.any():
        return [np.ones(len(x), np.float32) for x in (rna, atac)]
    weights = [(matches.sum(axis=1 - side) / np.bincount(c))[c] for side, c in enumerate(clusters)]
    return [(w / w.mean()).astype(np.float32) for w in weights]


def _faded_lsi(atac: Assay, k: int, rng: np.random.Generator) -> np.ndarray:
    """LSI components after the first, each scaled by its share above the noise, so that the encoder fits less of it."""
    cells, values, _ = truncated_svd(weigh(atac), k + 1, rng)
    signal = np.sqrt(np.maximum(values**2 - 0.999 * values[-1] ** 2, 0)) / np.maximum(values, 1e-3 * values[0])
    return (cells * signal.astype(np.float32))[:, min(len(values) - 1, 1) :]


def _starting_vertices(genes: Assay, pcs: np.ndarray, links: csr_array, n_comps: int) -> np.ndarray:
    """Genes start at their correlations with the leading PCs, which the graph convolution hands on to the peaks."""
    leading = pcs[:, :n_comps] - pcs[:, :n_comps].mean(axis=0)
    loadings = rmatmul(standardise(genes.log_normalised())[0], leading * reciprocal(leading.std(axis=0))) / len(pcs)
    degrees = 1 + links.sum(axis=0) / links.data.max()  # undoes the convolution's scaling
    vertices = np.zeros((sum(links.shape), n_comps), np.float32)
    vertices[: len(loadings), : loadings.shape[1]] = _START_SCALE * loadings * np.sqrt(degrees)[:, None]
    return vertices
