"""Notice an annotation of another species or genome build."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import pdtr

from mubench._genome.genes import protein_coding
from mubench._genome.intervals import STRIDE, Intervals, merged, on_minus_strand, start_sites
from mubench._log import examples, logger

_FEWEST_NAMES = 50
_LEAST_MATCHED_SHARE = 0.05  # human and mouse symbols agree for under 1% of genes
_NO_GENES = "If those are peaks or cells, the modalities are swapped or the matrix is transposed."

_NEAR = 200
_SHIFTS = np.array([-20_000, -15_000, -10_000, -6_000, 6_000, 10_000, 15_000, 20_000])
# Real peaks are at start sites 4 times as often as by chance, or more; on the next build, at most 1.5 times.
_RIGHT_ENRICHMENT = 3
_WRONG_ENRICHMENT = 1.75
_FEWEST_PEAKS = 300
_MOST_PEAKS = 50_000
_SAMPLED_CELLS = 500
_LEVEL = 1e-4


def check_matched(rows: np.ndarray, names: pd.Index, genes: pd.DataFrame, strict: bool) -> None:
    """Refuse an annotation that has none of the RNA's genes or, if `strict`, hardly any."""
    n_matched, n_possible = int((rows >= 0).sum()), min(len(names), len(genes))
    if not n_matched or (strict and n_possible >= _FEWEST_NAMES and n_matched < _LEAST_MATCHED_SHARE * n_possible):
        coding = genes.iloc[np.argsort(~protein_coding(genes), kind="stable")[:4]]
        raise ValueError(
            f"Only {n_matched} of the RNA's {len(names)} genes ({examples(names[rows < 0])}) are in the annotation "
            f"({examples(coding['symbol'].where(coding['symbol'] != '', coding['gene_id']))}). Is it of another "
            "species? Use the annotation that the reads were counted with, or put gene ids in `var['gene_ids']`. "
            + ("If so few are right, pass `check_build=False`." if n_matched else _NO_GENES)
        )


def start_site_hits(genes: pd.DataFrame, peaks: pd.DataFrame) -> tuple[int, float, int]:
    """How many peaks lie at a start site; how many do when the sites are moved a little; and how many could.

    A few chromosomes may keep their coordinates from one build to the next, so the best ones are left out.
    """
    coding = protein_coding(genes)
    sites = np.sort(start_sites(Intervals.of(genes), on_minus_strand(genes))[coding if coding.any() else slice(None)])
    near = merged(Intervals.of(peaks).widened(_NEAR))[0]
    padded, chrom = np.append(sites, np.iinfo(np.int64).max), near.end // STRIDE
    observed, *moved = (
        np.bincount(chrom, padded[np.searchsorted(sites, near.start + shift)] < near.end + shift)
        for shift in (0, *_SHIFTS)
    )
    expected = np.mean(moved, axis=0)
    kept = np.argsort(expected - observed, kind="stable")[min(np.count_nonzero(expected) // 5, 4) :]
    possible = min(np.isin(chrom, kept).sum(), np.isin(sites // STRIDE, kept).sum())
    return int(observed[kept].sum()), float(expected[kept].sum()), int(possible)


def check_start_sites(genes: pd.DataFrame, peaks: pd.DataFrame, signal: Any = None) -> None:
    """Refuse peaks that clearly do not pile up at the annotation's start sites.

    Bins and very many peaks lie at most start sites of any build, so of those only the most open in `signal`, a matrix
    of cells x peaks, are looked at.
    """
    if signal is not None and len(peaks) > _MOST_PEAKS:
        n_cells = signal.shape[0]
        some = signal[np.arange(0, n_cells, n_cells // _SAMPLED_CELLS + 1)]
        openness = np.asarray((some > 0).sum(axis=0)).ravel()
        peaks = peaks.iloc[np.argsort(-openness, kind="stable")[:_MOST_PEAKS]]
    observed, expected, possible = start_site_hits(genes, peaks)
    logger.debug("%d peaks lie at start sites, against %.1f by chance", observed, expected)
    can_tell = len(peaks) >= _FEWEST_PEAKS and _RIGHT_ENRICHMENT * expected < 0.75 * possible
    if can_tell and observed < _WRONG_ENRICHMENT * expected and pdtr(observed, _RIGHT_ENRICHMENT * expected) < _LEVEL:
        raise ValueError(
            f"The peaks do not pile up at the annotation's start sites: {observed} of those examined lie at one, and "
            f"{expected:.0f} would by chance. The annotation is probably of another genome build than the peaks "
            "(hg19 and hg38, mm10 and mm39); use the build that the reads were aligned to. If the peaks really are "
            "distal, or of a broad mark, call `mb.pp.annotate_genes` with `check_build=False`."
        )
