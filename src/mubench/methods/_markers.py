"""Each type's markers within one assay: genes, peaks, and genes through their promoters' peaks."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import erfc, ndtr, ndtri

from mubench._log import progress
from mubench._math.logistic import GroupTest
from mubench._math.pseudobulk import group_totals
from mubench._math.ranksum import rank_sum_scores
from mubench.methods._labelled import Labelled, concatenated
from mubench.metrics._markers import detection_score

MIN_LOG2FC, MAX_FDR = 0.25, 0.05
_ATAC_WEIGHT = 0.3
COLUMNS = ["assay", "cell_type", "feature", "log2fc", "mean", "statistic", "pvalue", "fdr", "score", "is_marker"]
_LEAST_OPEN_SHARE = 0.01
_MARKER_QUANTILE = 0.8


def expression_markers(cells: Labelled, classes: np.ndarray, tested: np.ndarray) -> pd.DataFrame:
    """Wilcoxon's test of the types `tested` against the rest. Only features with a positive change get a row."""
    values, sizes = cells.assay.log_normalised(), np.bincount(cells.types, minlength=len(classes))
    z_scores = rank_sum_scores(values, cells.types, len(classes))
    sums = group_totals(values, cells.types, len(classes))
    total, expressed, tables = sums.sum(axis=0), np.flatnonzero(sums.any(axis=0)), []
    for code in tested:
        mean, rest = sums[code, expressed] / sizes[code], (total - sums[code])[expressed] / (sizes.sum() - sizes[code])
        change, z = np.log2((np.expm1(mean) + 1e-9) / (np.expm1(rest) + 1e-9)), z_scores[code, expressed]
        table = _table(cells.name, classes[code], cells.assay.features[expressed], change, mean, z, 2 * ndtr(-abs(z)))
        tables.append(table[change > 0])
    return _joined(tables)


def peak_markers(cells: Labelled, classes: np.ndarray, tested: np.ndarray) -> pd.DataFrame:
    """SnapATAC2's test of whether the type explains that a peak is open, beyond the cell's depth."""
    cells.assay.require("counts")
    counts, sizes = cells.assay.values, np.bincount(cells.types, minlength=len(classes))
    test = GroupTest(counts, np.log1p(cells.assay.depth), cells.types, len(classes))
    sums = group_totals(counts, cells.types, len(classes))
    total, all_open, tables = sums.sum(axis=0), test.n_open.sum(axis=0), []
    for code in progress(tested, "Testing peaks", unit="type"):
        inside, outside = sums[code] + 1, total - sums[code] + 1
        change = np.log2(inside / inside.sum() * outside.sum() / outside)
        share, rest = test.n_open[code] / sizes[code], (all_open - test.n_open[code]) / (sizes.sum() - sizes[code])
        peaks = np.flatnonzero((np.maximum(share, rest) >= _LEAST_OPEN_SHARE) & (change >= 0))
        ratio, names = test.statistic(code, peaks), cells.assay.features[peaks]
        p = erfc(np.sqrt(ratio / 2))  # chi-square's tail, on one degree of freedom
        tables.append(_table(cells.name, classes[code], names, change[peaks], share[peaks], ratio, p))
    return _joined(tables)


def gene_markers(peaks: pd.DataFrame, links: pd.DataFrame, *, significant: bool = True) -> pd.DataFrame:
    """Combine one assay's tested peaks by `links` (`feature`, `gene`).

    A type's markers are its top fifth by score; with `significant`, those that also pass as any other marker must.
    """
    linked = peaks.merge(links, on="feature")
    linked = linked.assign(
        z=-ndtri(linked["pvalue"].clip(1e-300, 1 - 1e-16)),
        fold=2.0 ** linked["log2fc"],
        score=linked["log2fc"] * -np.log10(linked["pvalue"].clip(lower=1e-50)),
    )
    tables = []
    for (assay, name), of_type in linked.groupby(["assay", "cell_type"], sort=False):
        by_gene = of_type.groupby("gene", sort=False)
        means = by_gene[["z", "fold", "mean", "score"]].mean()
        z, score = (means["z"] * np.sqrt(by_gene.size())).to_numpy(), means["score"].to_numpy()
        table = _table(
            assay, name, means.index, np.log2(means["fold"].to_numpy()), means["mean"].to_numpy(), z, ndtr(-z)
        )
        is_marker = score > np.quantile(score, _MARKER_QUANTILE)
        if significant:
            is_marker &= table["is_marker"].to_numpy()
        tables.append(table.assign(score=score, is_marker=is_marker))
    return _joined(tables)


def marker_tables(
    assays: list[Labelled], classes: np.ndarray, links: pd.DataFrame | None, min_cells: int, significant: bool = True
) -> dict[str, pd.DataFrame]:
    """Every assay's `genes` and `peaks`, and which `types` could be tested."""
    genes, peaks, types = [], [], []
    for cells in assays:
        reasons = cells.reasons(len(classes), min_cells)
        tested, sizes = np.flatnonzero(reasons == ""), np.bincount(cells.types, minlength=len(classes))
        columns = {"n_cells": sizes, "is_peaks": cells.is_peaks, "reason": reasons}
        types.append(pd.DataFrame({"assay": cells.name, "cell_type": classes} | columns))
        if not cells.is_peaks:
            genes.append(expression_markers(cells, classes, tested))
            continue
        peaks.append(peak_markers(cells, classes, tested))
        if links is not None:
            genes.append(gene_markers(peaks[-1], links, significant=significant))
    return {"genes": _joined(genes), "peaks": _joined(peaks), "types": concatenated(types)}


def top_elements(
    title: str, cells: Labelled, classes: np.ndarray, candidates: pd.Index, size: int, min_cells: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each type's `size` best candidates by Wilcoxon's z-score; and the types, with the reason if one has no set."""
    reasons = cells.reasons(len(classes), min_cells)
    narrowed = replace(cells, assay=cells.assay.take_features(np.flatnonzero(cells.assay.features.isin(candidates))))
    raised = expression_markers(narrowed, classes, np.flatnonzero(reasons == ""))
    available = raised["cell_type"].value_counts().reindex(classes, fill_value=0).to_numpy()
    reasons[(reasons == "") & (available < size)] = f"Fewer than {size} elements are raised in this type."
    ranked = raised[raised["cell_type"].isin(classes[reasons == ""])].sort_values(
        ["cell_type", "statistic"], ascending=[True, False]
    )
    chosen = (
        ranked.groupby("cell_type").head(size).assign(set=title)[["set", "cell_type", "feature", "statistic", "log2fc"]]
    )
    return chosen, pd.DataFrame({"set": title, "cell_type": classes, "n_raised": available, "reason": reasons})


def composite_scores(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The composite detection score of each assay and type, from :func:`marker_tables`."""
    genes, types = tables["genes"], tables["types"]
    unlinked = types["is_peaks"] & ~types["assay"].isin(genes["assay"]) & (types["reason"] == "")
    tested = types[["assay", "cell_type"]].assign(reason=types["reason"].mask(unlinked, "No peak is linked to a gene."))
    weights = dict.fromkeys(types.loc[types["is_peaks"], "assay"], _ATAC_WEIGHT)
    return detection_score(genes[genes["is_marker"].to_numpy(bool)], tested, weights=weights)


def _table(
    assay: str,
    name: str,
    features: pd.Index,
    change: np.ndarray,
    mean: np.ndarray,
    statistic: np.ndarray,
    p: np.ndarray,
) -> pd.DataFrame:
    from scipy.stats import false_discovery_control

    fdr, score = false_discovery_control(p) if len(p) else p, change * -np.log10(np.maximum(p, 1e-300))
    columns = assay, name, np.asarray(features, object), change, mean, statistic, p, fdr, score
    return pd.DataFrame(dict(zip(COLUMNS, (*columns, (change > MIN_LOG2FC) & (fdr < MAX_FDR)), strict=True)))


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    nothing = np.zeros(0)
    return concatenated([_table("", "", pd.Index([]), nothing, nothing, nothing, nothing), *tables])
