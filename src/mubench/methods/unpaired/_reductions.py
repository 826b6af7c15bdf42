"""The reductions that embeddings start from: PCA, LSI, and CCA of expression and activity."""

import numpy as np

from mubench._math.lsi import Variant, lsi, tfidf
from mubench._math.normalise import pca, standardise
from mubench._math.sparse import matmul, reciprocal, row_sums
from mubench._math.svd import Operator, as_operator, truncated_svd
from mubench.methods._assay import Assay
from mubench.methods._embedding import FEWEST_LINKED_GENES, UnpairedData


def rna_pca(assay: Assay, k: int, rng: np.random.Generator, *, n_genes: int = 2000) -> np.ndarray:
    """The user's reduction, whole, or else at most `k` PCs of the variable genes, log-normalised and z-scored."""
    if assay.reduced is not None:
        return assay.reduced
    if assay.scale == "signed":
        return pca(assay.values, k, rng, scaled=False)
    return pca(assay.take_features(assay.variable_features(n_genes)).log_normalised(), k, rng)


def atac_lsi(
    assay: Assay, k: int, rng: np.random.Generator, *, variant: Variant = "signac", drop_first: bool = True
) -> np.ndarray:
    """The user's reduction, whole, or else at most `k` LSI components. Weighted values are not weighted again."""
    if assay.reduced is not None:
        return assay.reduced
    if assay.scale == "signed":
        return pca(assay.values, k, rng, scaled=False)
    weighted = assay.values if assay.scale == "log" else tfidf(assay.values, variant)
    return lsi(weighted, k, rng, variant, drop_first=drop_first).cells


def variable_shared_genes(data: UnpairedData, n_genes: int) -> tuple[Assay, Assay]:
    """Expression and activity of the `n_genes` shared genes whose expression varies most."""
    rna, activity = data.shared_genes()
    return take_shared_genes(rna, activity, rna.variable_features(n_genes))


def take_shared_genes(rna: Assay, activity: Assay, genes: np.ndarray) -> tuple[Assay, Assay]:
    """These columns of both, or an error if they are too few to align on."""
    if len(genes) < FEWEST_LINKED_GENES:
        raise ValueError(
            f"Only {len(genes)} of the {len(rna.features)} genes that have an activity are variable, and at least "
            f"{FEWEST_LINKED_GENES} are needed. Ask the method for more genes, or keep more genes in {rna.name!r}."
        )
    return rna.take_features(genes), activity.take_features(genes)


def standardised(assay: Assay, sign: int = 1) -> Operator:
    """Log-normalised values times `sign`, z-scored by gene and then by cell, as Seurat's CCA takes them."""
    values, centre = standardise(assay.log_normalised())
    n_genes, z_scores = values.shape[1], as_operator(values, centre)
    sums = row_sums(values) - centre.sum(dtype=np.float64)
    squares = row_sums(values, 2) - 2 * matmul(values, centre[:, None])[:, 0] + np.square(centre, dtype=float).sum()
    deviation = np.sqrt(np.maximum(squares - sums**2 / n_genes, 0) / (n_genes - 1))
    factors = (sign * reciprocal(deviation)).astype(np.float32)[:, None]
    return Operator(
        values.shape,
        lambda x: factors * (z_scores @ _centred(x)),
        lambda x: _centred(z_scores.T @ (factors * x)),
    )


def cca(left: Operator, right: Operator, k: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The leading singular vectors of `left @ right.T`: both sides' cells, in columns of unit length.

    Both are cells x the same features: :func:`standardised` for Seurat's CCA, or any matrix through `as_operator`.
    The cell-by-cell product is never formed. There are fewer than `k` columns if its rank is lower.
    """
    u, s, v = truncated_svd(left.then(right.T), min(k, left.shape[1]), rng)
    signs = np.where(u[0] < 0, np.float32(-1), np.float32(1))
    kept = s >= 1e-4 * s[0]
    return (u * signs)[:, kept], (v * signs)[:, kept]


def _centred(x: np.ndarray) -> np.ndarray:
    return x - x.mean(axis=0)
