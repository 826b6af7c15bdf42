"""Preranked gene set enrichment analysis (Subramanian et al. 2005).

decoupler gives every set one fixed number of permutations, so its smallest p seldom survives the adjustment for a
whole collection of sets. Here the sets that need more permutations get them.
"""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from mubench._math.blocks import row_blocks

GeneSets = Mapping[str, Collection[str]]

_ENOUGH_RIVALS = 10  # random sets that score as high: so many fix a p to within a third
_SETTLED_FDR = 0.01


def gsea(
    scores: pd.Series, sets: GeneSets, sizes: tuple[int, int], n_permutations: int, rng: np.random.Generator
) -> pd.DataFrame:
    """The enrichment of each set that has a number of the scored genes within `sizes`, and not all of them."""
    scores = scores.sort_values(key=abs, ascending=False)
    scores = scores[~scores.index.duplicated()].sample(frac=1, random_state=rng)  # shuffled, to break ties fairly
    scores = scores.sort_values(ascending=False, kind="stable")
    ranks = {gene: rank for rank, gene in enumerate(scores.index)}
    members = {name: sorted({ranks[gene] for gene in genes if gene in ranks}) for name, genes in sets.items()}
    members = {name: own for name, own in members.items() if sizes[0] <= len(own) <= min(sizes[1], len(ranks) - 1)}
    if not members:
        return pd.DataFrame()
    weights = np.abs(scores.to_numpy(np.float64))
    observed = np.array([enrichment_scores(weights, np.array([own]))[0] for own in members.values()])
    table = pd.DataFrame({"gene_set": np.array(list(members), object), "size": list(map(len, members.values()))})
    table = table.assign(**_against_random_sets(weights, observed, table["size"].to_numpy(), n_permutations, rng))
    return table.iloc[np.lexsort((-table["nes"].abs(), table["p_value"]))]


def enrichment_scores(weights: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """The running sum's largest excursion for each row of sorted ranks. It turns only at a set's own genes."""
    steps = weights[ranks]
    steps /= np.maximum(totals := steps.sum(axis=1, keepdims=True), 1e-300)
    after = steps.cumsum(axis=1) - (ranks - np.arange(ranks.shape[1])) / (len(weights) - ranks.shape[1])
    highest, lowest = after.max(axis=1), (after - steps).min(axis=1)
    return np.where(highest > -lowest, highest, lowest) * (totals[:, 0] > 0)


def _against_random_sets(
    weights: np.ndarray, observed: np.ndarray, sizes: np.ndarray, count: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Compare with random sets of the same size and sign, doubling their number while a set's FDR hangs on it."""
    from scipy.stats import false_discovery_control

    same_sign, rivals, total = np.zeros((3, len(observed)))
    unsettled, drawn = np.ones(len(observed), bool), 0
    while True:
        for size in np.unique(sizes[unsettled]):
            null = _random_scores(weights, size, count, rng)
            for side in False, True:
                own = np.flatnonzero(unsettled & (sizes == size) & ((observed < 0) == side))
                alike = np.sort(np.abs(null[(null < 0) == side]))
                rivals[own] += len(alike) - np.searchsorted(alike, np.abs(observed[own]) - 1e-12)
                same_sign[own] += len(alike)
                total[own] += alike.sum()
        p = (rivals + 1) / (same_sign + 1)
        fdr = false_discovery_control(p)
        unsettled &= (rivals < _ENOUGH_RIVALS) & (fdr > _SETTLED_FDR)
        count = drawn = drawn + count
        if not unsettled.any() or drawn >= 2 * len(observed) / _SETTLED_FDR:
            return {"nes": observed * same_sign / np.maximum(total, 1e-300), "p_value": p, "fdr": fdr}


def _random_scores(weights: np.ndarray, size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """The scores of `count` random sets. One shuffle of the genes is cut into as many sets as it holds."""
    n_sets, scores = len(weights) // size, []
    for block in row_blocks(-(-count // n_sets), len(weights), 2**18):
        shuffles = rng.permuted(np.tile(np.arange(len(weights)), (block.stop - block.start, 1)), axis=1)
        scores.append(enrichment_scores(weights, np.sort(shuffles[:, : n_sets * size].reshape(-1, size))))
    return np.concatenate(scores)[:count]
