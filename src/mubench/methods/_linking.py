"""What the linking step takes and gives."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from scipy.sparse import csr_array

from mubench.methods._assay import Assay


@dataclass(frozen=True)
class LinkingData:
    """What an activity or graph method is handed. Coordinates are 0-based and half-open, on reconciled chromosomes.

    Attributes
    ----------
    atac
        Cells x peaks.
    peaks
        `chrom`, `start` and `end` of each column of `atac`.
    genes
        The whole annotation: `chrom`, `start`, `end`, `strand`, `biotype` and `in_rna`. Its index holds unique
        names, which are the RNA modality's own for the genes that it has.
    exons
        The exons, if the annotation has them.
    fragments
        The cells' fragments, if there are files.
    """

    atac: Assay
    peaks: pd.DataFrame
    genes: pd.DataFrame
    exons: pd.DataFrame | None = None
    fragments: Any = None


@dataclass(frozen=True)
class Activity:
    """Gene activity: ATAC cells x `genes`, sparse, non-negative and not log-transformed."""

    values: csr_array
    genes: pd.Index


@dataclass(frozen=True)
class Graph:
    """Peak-gene links: all peaks x `genes`, sparse positive weights."""

    weights: csr_array
    genes: pd.Index
