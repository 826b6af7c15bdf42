"""Correlate peaks with nearby genes across groups of cells, against a matched background."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from mubench._genome.intervals import Intervals, pairs_within
from mubench._math.blocks import map_blocks, row_blocks
from mubench._math.cluster import kmeans
from mubench._math.dense import unit_rows
from mubench._math.neighbors import Metric
from mubench._math.sparse import column_counts, reciprocal, with_data
from mubench.methods._assay import Assay
from mubench.methods._imputation import donor_weights

FEWEST_GROUPS = 4
FEWEST_BACKGROUND = 50

_STRATUM = 250  # a stratum has from this many peaks to twice as many
_BACKGROUND_GAP = 1_000_000
_TAIL = 25  # the best background peaks, which set a gene's scale; no score can exceed this number
_SCORE_BINS = 2**15
_HALF_WEIGHT_GAP = 20_000
_DONORS = 15


class Groups(NamedTuple):
    """Groups x cells of each modality: the weight with which a cell enters a group."""

    rna: csr_array
    atac: csr_array


def members(codes: np.ndarray, n_groups: int) -> csr_array:
    """Groups x cells, from each cell's group; -1 is none."""
    cells = np.flatnonzero(codes >= 0)
    return csr_array((np.ones(len(cells), np.float32), (codes[cells], cells)), shape=(n_groups, len(codes)))


def metacells(rna: np.ndarray, atac: np.ndarray, count: int, metric: Metric, rng: np.random.Generator) -> Groups:
    """Clusters of the ATAC cells, each with the RNA cells nearest to its members, so that none lacks either."""
    codes = kmeans(unit_rows(atac) if metric == "cosine" else atac, count, rng)
    of_atac = members(codes, codes.max() + 1)
    return Groups(of_atac @ donor_weights(rna, atac, k=_DONORS, metric=metric), of_atac)


def pseudobulk(assay: Assay, groups: csr_array) -> np.ndarray:
    """Groups x features: each feature's share of the group's signal."""
    assay.require("counts", "linear", "log")
    linear = with_data(assay.values, np.expm1(assay.values.data)) if assay.scale == "log" else assay.values
    sums = (groups @ linear).toarray()
    return sums * reciprocal(sums.sum(axis=1, keepdims=True)).astype(np.float32)


def find_links(
    rna: Assay,
    atac: Assay,
    groups: Groups,
    *,
    genes: Intervals,
    peaks: Intervals,
    window: int,
    min_cells: int,
    traits: np.ndarray,
    sign: int,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Test each peak within `window` of a gene for a correlation of this `sign`.

    Background peaks match in the number of open cells, and in the columns of `traits`. The result has the positions
    `peak` and `gene`, their `correlation`, `pvalue` and `fdr`.
    """
    from scipy.stats import false_discovery_control

    sizes = np.minimum(groups.rna.sum(axis=1), groups.atac.sum(axis=1))
    weights = (sizes / sizes.sum()).astype(np.float32)
    expression, access = _profiles(rna, groups.rna, weights), _profiles(atac, groups.atac, weights)
    open_cells = column_counts(atac.values)
    testable = expression.any(axis=1) & (column_counts(rna.values) >= min_cells)
    usable = np.flatnonzero(access.any(axis=1) & (open_cells >= min_cells))
    strata = _strata(rng.permutation(usable), np.column_stack([open_cells, traits]))
    stratum_of = np.full(len(access), -1)
    for number, stratum in enumerate(strata):
        stratum_of[stratum] = number

    gene, peak, gap = pairs_within(genes, peaks, window)
    correlation, score = np.full((2, len(gene)), np.nan, np.float32)
    by_stratum = members(np.where(testable[gene], stratum_of[peak], -1), len(strata))

    def test(some: slice) -> np.ndarray:
        null = np.zeros(_SCORE_BINS, np.int64)
        for number in range(some.start, some.stop):
            background, pairs = strata[number], by_stratum[[number]].indices
            near = genes.take(gene[pairs]).widened(max(_BACKGROUND_GAP, window))
            far = (peaks.end[background] < near.start[:, None]) | (peaks.start[background] > near.end[:, None])
            if not (enough := far.sum(axis=1) >= FEWEST_BACKGROUND).any():
                continue
            pairs, far, own = pairs[enough], far[enough], expression[gene[pairs[enough]]]
            correlation[pairs] = np.einsum("ij,ij->i", own, access[peak[pairs]]).clip(-1, 1)
            observed = _fisher(sign * correlation[pairs])[:, None]
            others = np.where(far, _fisher(sign * own @ access[background].T), -np.inf)
            best = np.partition(others, -_TAIL)[:, -_TAIL:]
            # The tested peak joins the tail that it is measured against, as each background peak does.
            score[pairs] = _tail_scores(observed, np.sort(np.hstack([best, observed]))[:, 1:])[:, 0]
            null += np.bincount(_bins(_tail_scores(others, best)[far]), minlength=_SCORE_BINS)
        return null

    null = np.sum(map_blocks(test, row_blocks(len(strata), 1, 16)), axis=0)
    tested = np.flatnonzero(~np.isnan(score))
    table = pd.DataFrame({"peak": peak, "gene": gene, "correlation": correlation}).iloc[tested]
    pvalue = (null[::-1].cumsum()[::-1][_bins(score[tested])] + 1) / (null.sum() + 1)
    prior = 1 / (gap[tested] + _HALF_WEIGHT_GAP)
    fdr = false_discovery_control(np.minimum(pvalue * prior.sum() / (len(prior) * prior), 1))
    return table.assign(pvalue=pvalue, fdr=fdr).sort_values(["gene", "peak"], ignore_index=True)


def _profiles(assay: Assay, groups: csr_array, weights: np.ndarray) -> np.ndarray:
    """Features x groups, such that the product of two rows is their weighted correlation; zero if constant."""
    shares = pseudobulk(assay, groups).T
    logs = np.log1p(shares / np.maximum(shares.mean(axis=1, keepdims=True), 1e-30))
    centred = logs - (logs @ weights)[:, None]
    centred[np.ptp(logs, axis=1) < 1e-5] = 0
    return unit_rows(centred * np.sqrt(weights))


def _strata(peaks: np.ndarray, traits: np.ndarray, depth: int = 0) -> list[np.ndarray]:
    """Sets of alike peaks: halved again and again, by each trait in turn."""
    if len(peaks) < 2 * _STRATUM:
        return [peaks]
    halves = np.array_split(peaks[np.argsort(traits[peaks, depth % traits.shape[1]], kind="stable")], 2)
    return [stratum for half in halves for stratum in _strata(half, traits, depth + 1)]


def _fisher(correlation: np.ndarray) -> np.ndarray:
    return np.arctanh(np.clip(correlation, -0.99999, 0.99999))


def _tail_scores(values: np.ndarray, tail: np.ndarray) -> np.ndarray:
    """The excess over the start of each row's tail, in units of the tail's mean excess: alike for all genes."""
    start = tail.min(axis=1, keepdims=True)
    return (values - start) / np.maximum(tail.mean(axis=1, keepdims=True) - start, 1e-6)


def _bins(scores: np.ndarray) -> np.ndarray:
    return ((scores / _TAIL + 1) * (_SCORE_BINS / 2)).clip(0, _SCORE_BINS - 1).astype(np.int64)
