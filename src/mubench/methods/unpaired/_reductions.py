"""The reductions that embeddings start from: PCA, LSI, and CCA of expression and activity."""

import numpy as np
from scipy.sparse import csr_array

from mubench._log import logger
from mubench._math.lsi import Variant, lsi, tfidf
from mubench._math.normalise import pca, standardise
from mubench._math.sparse import column_moments, matmul, reciprocal, row_sums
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
    """The user's reduction, whole, or else at most `k` LSI components."""
    if assay.reduced is not None:
        return assay.reduced
    if assay.scale == "signed":
        return pca(assay.values, k, rng, scaled=False)
    return lsi(weighted_once(assay, variant), k, rng, variant, drop_first=drop_first).cells


def weighted_once(assay: Assay, variant: Variant) -> csr_array:
    """The TF-IDF of counts. Other values are normalised already, and stay as they are."""
    if assay.scale == "counts":
        return tfidf(assay.values, variant)
    logger.info("%r holds no counts, so its values are decomposed without TF-IDF", assay.name)
    return assay.values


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


def stacked_pca(rna: Assay, activity: Assay, sign: int, k: int, rng: np.random.Generator) -> np.ndarray:
    """At most `k` PCs of the RNA cells and then the ATAC cells, with genes z-scored within each modality."""
    sides = [standardise(assay.log_normalised())[0] for assay in (rna, activity)]
    top, bottom = (as_operator(values, column_moments(values)[0]) for values in sides)
    stacked = Operator(
        (rna.n_cells + activity.n_cells, top.shape[1]),
        lambda x: np.vstack([top @ x, sign * (bottom @ x)]),
        lambda x: top.T @ x[: rna.n_cells] + sign * (bottom.T @ x[rna.n_cells :]),
    )
    u, s, _ = truncated_svd(stacked, k, rng)
    return u * s.astype(np.float32)


def _centred(x: np.ndarray) -> np.ndarray:
    return x - x.mean(axis=0)
