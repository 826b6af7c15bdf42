"""The power analysis: which assay measures each type more precisely, and sets it apart more clearly."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from mubench._log import logger, progress
from mubench._math.neighbors import nearest
from mubench._math.normalise import pca
from mubench._math.pseudobulk import group_totals
from mubench._math.sparse import column_counts, column_moments, reciprocal
from mubench.methods._labelled import Labelled
from mubench.metrics._silhouette import silhouette

STATISTICS = {
    "standard_error": False,
    "gene_variance": False,
    "dropout": False,
    "cell_detection": True,
    "purity": True,
    "pure_share": True,
    "silhouette": True,
    "positive_silhouette_share": True,
}
"""The eight statistics, and whether higher wins."""

GENE_METRICS = ("gene_mean", "gene_variance", "gene_detection")
CELL_METRICS = ("cell_detection", "purity", "silhouette")
_LEAST_DETECTED_SHARE = 0.1
_MOST_MADS = 5


class Measured(NamedTuple):
    """One type in one library: its metrics, each over genes or over cells."""

    assay: str
    donor: str
    code: int
    n_cells: int
    metrics: dict[str, np.ndarray]


def without_outliers(cells: Labelled) -> Labelled:
    """Drop cells more than 5 scaled MADs to either side in log counts or log detected genes."""
    depths = np.log1p(np.column_stack([cells.assay.depth, np.diff(cells.assay.values.indptr)]))
    gaps = np.abs(depths - np.median(depths, axis=0))
    limit = _MOST_MADS * 1.4826 * np.median(gaps, axis=0)
    kept = np.flatnonzero(((gaps <= limit) | (limit == 0)).all(axis=1))
    logger.info("%d cells of %r are outliers in depth, and are left out", len(depths) - len(kept), cells.name)
    return cells.take_cells(kept)


def on_detected_genes(assays: Sequence[Labelled], n_classes: int, min_cells: int) -> list[Labelled]:
    """Keep the genes that any assay detects in a tenth of some type's cells."""
    kept = np.zeros(len(assays[0].assay.features), bool)
    for cells in assays:
        values, sizes = cells.assay.values, np.bincount(cells.types, minlength=n_classes)
        hits = group_totals(values, cells.types, n_classes, power=0)
        kept |= (hits * reciprocal(sizes)[:, None] >= _LEAST_DETECTED_SHARE - 1e-9)[sizes >= min_cells].any(axis=0)
    if kept.sum() < 2:
        raise ValueError(f"No type has {min_cells} cells and genes detected in a tenth of them. Lower `min_cells`.")
    return [replace(cells, assay=cells.assay.take_features(np.flatnonzero(kept))) for cells in assays]


def measure(libraries: Sequence[tuple[str, Labelled]], min_cells: int, rng: np.random.Generator) -> list[Measured]:
    """The metrics of every type with enough cells, in every donor's library."""
    # One k for all, or the assay with smaller libraries would be judged on other neighbourhoods.
    k = int(np.clip(np.median([len(cells.types) for _, cells in libraries]) // 10, 5, 50))
    found = []
    for donor, cells in progress(libraries, "Measuring libraries"):
        sizes, values = np.bincount(cells.types), cells.assay.log_normalised()
        if sizes.max() < min_cells:
            continue
        purity = widths = np.full(len(cells.types), np.nan)
        if np.count_nonzero(sizes) > 1 and len(genes := cells.assay.variable_features(500)) > 1:
            points = pca(values[:, genes], 50, rng, scaled=False)
            purity = (cells.types[nearest(points, k=k).indices] == cells.types[:, None]).mean(axis=1)
            widths = silhouette(points, cells.types)
        for code in np.flatnonzero(sizes >= min_cells):
            rows, n = np.flatnonzero(cells.types == code), sizes[code]
            mean, deviation = column_moments(own := values[rows])
            of_genes = mean, deviation**2 * n / (n - 1), column_counts(own) / n
            of_cells = np.diff(own.indptr) / own.shape[1], purity[rows], widths[rows]
            metrics = dict(zip(GENE_METRICS + CELL_METRICS, of_genes + of_cells, strict=True))
            found.append(Measured(cells.name, donor, int(code), int(n), metrics))
    return found


def pool(libraries: Sequence[Measured]) -> dict[str, np.ndarray]:
    """One type's libraries in one assay as one, each weighted by its cells."""
    sizes = [library.n_cells for library in libraries]
    genes = {name: np.average([each.metrics[name] for each in libraries], 0, sizes) for name in GENE_METRICS}
    return genes | {name: np.concatenate([each.metrics[name] for each in libraries]) for name in CELL_METRICS}


def eight_statistics(pooled: dict[str, np.ndarray], common: np.ndarray) -> dict[str, float]:
    """The statistics of one type in one assay. `common` masks the genes that every assay detects in the type."""
    variance, n_cells = pd.Series(pooled["gene_variance"][common]), len(pooled["cell_detection"])
    purity, widths = (pd.Series(pooled[name]).dropna() for name in ("purity", "silhouette"))
    values = (
        np.sqrt(variance / n_cells).median(),
        variance.median(),
        np.median(1 - pooled["gene_detection"]),
        np.median(pooled["cell_detection"]),
        purity.median(),
        (purity > 0.5).mean(),
        widths.median(),
        (widths > 0).mean(),
    )
    return dict(zip(STATISTICS, map(float, values), strict=True))


def compare_assays(
    found: Sequence[Measured], assays: Sequence[Labelled], classes: np.ndarray, min_cells: int, tolerance: float
) -> dict[str, pd.DataFrame]:
    """The tables `statistics`, `genes` and `reproducibility`."""
    rows, genes, distances = [], [], []
    for code, name in enumerate(classes):
        libraries = [each for each in found if each.code == code]
        by_assay = {cells.name: [each for each in libraries if each.assay == cells.name] for cells in assays}
        pooled = {assay: pool(own) for assay, own in by_assay.items() if own}
        common = np.all([each["gene_detection"] > 0 for each in pooled.values()], axis=0)
        for cells in assays:
            if cells.name not in pooled:
                reason = (
                    f"No library has {min_cells} cells of it." if code in cells.types else "The assay lacks this type."
                )
                rows += [(name, cells.name, statistic, np.nan, reason) for statistic in STATISTICS]
                continue
            for statistic, value in eight_statistics(pooled[cells.name], common).items():
                gap = "Its libraries hold one type." if STATISTICS[statistic] else "No gene is seen in every assay."
                rows.append((name, cells.name, statistic, value, gap if np.isnan(value) else ""))
            columns = {metric: _comparable(metric, pooled[cells.name], common) for metric in GENE_METRICS}
            genes.append(pd.DataFrame({"cell_type": name, "assay": cells.name, "gene": cells.assay.features} | columns))
        distances += [(name, *row) for pair in combinations(libraries, 2) for row in _distances(*pair, common)]
    statistics = pd.DataFrame(rows, columns=["cell_type", "assay", "statistic", "value", "reason"])
    pairs = ["first_assay", "first_donor", "second_assay", "second_donor", "comparison"]
    return {
        "statistics": statistics.assign(wins=winners(statistics, tolerance)),
        "genes": pd.concat(genes, ignore_index=True),
        "reproducibility": pd.DataFrame(distances, columns=["cell_type", "metric", *pairs, "distance"]),
    }


def winners(statistics: pd.DataFrame, tolerance: float) -> pd.Series:
    """Which assays are best, or within that share of the best. One without a rival wins nothing."""
    signed = statistics["value"] * np.where(statistics["statistic"].map(STATISTICS), 1, -1)
    rivals = signed.groupby([statistics["cell_type"], statistics["statistic"]])
    best = rivals.transform("max")
    return (best - signed <= tolerance * best.abs()) & (rivals.transform("count") > 1)


def _comparable(metric: str, metrics: dict[str, np.ndarray], common: np.ndarray) -> np.ndarray:
    return np.where(common, metrics[metric], np.nan) if metric in ("gene_mean", "gene_variance") else metrics[metric]


def _distances(first: Measured, second: Measured, common: np.ndarray) -> list[tuple]:
    """The Kolmogorov-Smirnov distance between two libraries in each metric that both have."""
    assays = "same assay" if first.assay == second.assay else "other assay"
    donors = "same donor" if first.donor == second.donor else "other donor"
    rows = []
    for metric in GENE_METRICS + CELL_METRICS:
        left, right = (_comparable(metric, each.metrics, common) for each in (first, second))
        if np.isfinite(left).any() and np.isfinite(right).any():
            distance = ks_distance(left[np.isfinite(left)], right[np.isfinite(right)])
            rows.append((metric, first.assay, first.donor, second.assay, second.donor, f"{assays}, {donors}", distance))
    return rows


def ks_distance(first: np.ndarray, second: np.ndarray) -> float:
    """The largest gap between two empirical distributions. SciPy's test spends most of its time on the p-value."""
    points = np.concatenate(samples := [np.sort(first), np.sort(second)])
    left, right = (np.searchsorted(sample, points, side="right") / len(sample) for sample in samples)
    return float(np.abs(left - right).max())
