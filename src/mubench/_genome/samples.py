"""Notice ATAC samples that were concatenated although their peaks were called apart."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from mubench._genome.intervals import Intervals
from mubench._log import examples

_REMEDY = "Put the samples on one set of peaks with `mb.pp.merge_peaks`."
_FEWEST_PEAKS = 30
_CELLS_OF_A_REAL_RUN = 200
_LEAST_OVERLAPPING_SHARE = 0.05
_MOST_PAIRS = 2000


def check_enough_peaks(n_cells: int, names: pd.Index) -> None:
    """Refuse what an inner join leaves: the few peaks whose ends agree to the base."""
    if len(names) < _FEWEST_PEAKS and n_cells >= _CELLS_OF_A_REAL_RUN:
        raise ValueError(
            f"There are only {len(names)} peaks ({examples(names)}) for {n_cells} cells, as happens when samples "
            f"whose peaks were called apart are concatenated. {_REMEDY}"
        )


def check_no_blocks(values: csr_array, peaks: pd.DataFrame) -> None:
    """Refuse what an outer join leaves: many overlapping peaks that are never open in the same cell."""
    spans = Intervals.of(peaks)
    order = np.argsort(spans.start, kind="stable")
    overlapping = np.flatnonzero(spans.start[order[1:]] < spans.end[order[:-1]])
    if len(overlapping) <= _LEAST_OVERLAPPING_SHARE * len(order):
        return
    tried = overlapping[:: len(overlapping) // _MOST_PAIRS + 1]
    left, right = (values[:, order[tried + step]].astype(bool) for step in (0, 1))
    expected = (left.sum(axis=0).astype(float) @ right.sum(axis=0)) / values.shape[0]
    if expected > 20 and left.multiply(right).sum() < 0.2 * expected:
        raise ValueError(
            f"{len(overlapping)} peaks overlap another ({examples(peaks.index[order[tried[0] + np.arange(2)]])}) but "
            "are open in other cells than it, so the matrix has a block per sample: samples whose peaks were called "
            f"apart have been concatenated. {_REMEDY}"
        )
