"""Place new cells in an embedding, from cells of the same modality that are already in it."""

import numpy as np
from scipy.sparse import csr_array

from mubench._log import examples, logger
from mubench._math.blocks import in_blocks
from mubench._math.neighbors import nearest
from mubench._math.sparse import column_counts, column_moments, matmul, rmatmul, row_sums
from mubench._math.svd import as_operator, truncated_svd
from mubench.methods._assay import Assay
from mubench.methods._placing import Stream
from mubench.methods.unpaired._linked.reduce import specificity, weigh

_LEAST_SHARED = 0.5
_RIDGE = 0.01
_DEPTH_POWER = 0.4


def on_shared_features(reference: Assay, query: Assay) -> tuple[Assay, np.ndarray]:
    """The reference on the features that it shares with the query, and their columns in the query.

    They must carry most of the reference's signal.
    """
    columns = query.features.get_indexer(reference.features)
    shared, seen = np.flatnonzero(columns >= 0), column_counts(reference.values)
    if (share := seen[shared].sum() / seen.sum()) < _LEAST_SHARED:
        raise ValueError(
            f"The query's features ({examples(query.features)}) cover only {share:.0%} of the signal in "
            f"{reference.name!r} ({examples(reference.features)}). Check `modality=`, and give the query the "
            "reference's gene names, or count its fragments in the reference's peaks."
        )
    logger.info("the query has %d of the %d features of %r", len(shared), len(columns), reference.name)
    if (reference.scale == "counts") != (query.scale == "counts"):
        for assay in (reference, query):
            assay.require("counts")
    return reference.take_features(shared), columns[shared]


def place_query(
    reference: Assay, embedding: np.ndarray, query: Stream, columns: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Regress the embedding on the reference's features, which are the query's `columns`, and apply that to the query.

    No reference cell may be empty. Gives the positions of the query's cells that are not, and their coordinates.
    """
    weights = specificity(reference)
    known = weigh(reference, weights)
    axes = truncated_svd(as_operator(known, column_moments(known)[0]), 50, rng, oversampling=4)[2]
    centre = embedding.mean(axis=0)
    target = embedding - centre
    say = reference.depth**_DEPTH_POWER  # rows have length 1, but deep cells know more
    votes = (target - say @ target / say.sum()) * (say / say.mean())[:, None]
    loadings = np.hstack([axes, rmatmul(known, votes)])

    # A query cell has no vote in the loadings, so the regression must learn from cells without theirs.
    fitted_on = _features(known, loadings)
    fitted_on[:, axes.shape[1] : -1] -= row_sums(known, 2)[:, None] * votes
    mean, deviation = fitted_on.mean(axis=0), fitted_on.std(axis=0) + 1e-12
    x = (fitted_on - mean) / deviation
    slopes = np.linalg.solve(x.T @ x + _RIDGE * len(x) * np.eye(x.shape[1]), x.T @ target)

    def place(block: Assay, rows: slice) -> np.ndarray:
        new = _features(weigh(block.take_features(columns), weights), loadings)
        return ((new - mean) / deviation @ slopes).astype(np.float32)

    placed = np.vstack(list(query.map(place, "placing")))
    if not len(asked := np.flatnonzero(~np.isnan(placed[:, 0]))):
        raise ValueError(f"No cell of the query has any counts in the features of {reference.name!r}.")
    # What a linear map misses, such as a method's pull towards clusters, is borrowed from similar cells.
    fitted, placed = x @ slopes, placed[asked]
    missed, similar = (target - fitted).astype(np.float32), nearest(placed, fitted, k=10).indices
    return asked, placed + in_blocks(lambda cells: missed[cells].mean(axis=1), similar) + centre


def _features(weighted: csr_array, loadings: np.ndarray) -> np.ndarray:
    """The last one is NaN for an empty cell."""
    n_seen = np.diff(weighted.indptr)
    return np.column_stack([matmul(weighted, loadings), np.log(np.where(n_seen > 0, n_seen, np.nan))])
