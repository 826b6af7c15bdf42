"""One assay of an atlas: its cells that have counts and a type."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd

from mubench._log import examples, warn
from mubench._math.sampling import TOLERANCE, representative_cells, thinned
from mubench.methods._assay import Assay
from mubench.methods._settings import check_counts

_FEWEST_SHARED_GENES = 5


@dataclass(frozen=True)
class Labelled:
    """An assay with its cells' types.

    Attributes
    ----------
    assay
        The values, under the assay's name.
    types
        Each cell's position in the classes that all assays share.
    modality, rows
        Where the cells are in the user's object; the modality is None in an AnnData.
    is_peaks
        Whether the features are peaks.
    """

    assay: Assay
    types: np.ndarray
    modality: str | None
    rows: np.ndarray
    is_peaks: bool = False

    @property
    def name(self) -> str:
        """The assay's name."""
        return self.assay.name

    def take_cells(self, positions: np.ndarray) -> "Labelled":
        """Keep these cells, in this order."""
        return replace(
            self, assay=self.assay.take_cells(positions), types=self.types[positions], rows=self.rows[positions]
        )

    def reasons(self, n_classes: int, min_cells: int) -> np.ndarray:
        """Why each type cannot be compared with the rest; empty where it can."""
        sizes = np.bincount(self.types, minlength=n_classes)
        faults = {
            "The assay lacks this type.": sizes == 0,
            f"Fewer than {min_cells} cells.": sizes < min_cells,
            f"Fewer than {min_cells} cells of other types.": sizes.sum() - sizes < min_cells,
        }
        return np.select(list(faults.values()), list(faults), "").astype(object)


def downsampled(cells: Labelled, n_cells: int, max_counts: int | None, rng: np.random.Generator) -> Labelled:
    """At most `n_cells` representative cells, thinned to at most `max_counts`."""
    check_counts(1, n_cells=n_cells, max_counts=max_counts)
    rows, shift = representative_cells(cells.assay.values, cells.types, n_cells, rng)
    if shift > TOLERANCE:
        warn(f"The closest draw from {cells.name!r} shifts a quantile of depth by {shift:.0%}. Draw more cells.")
    cells = cells.take_cells(rows)
    if max_counts is None:
        return cells
    return replace(
        cells, assay=Assay.of(cells.name, thinned(cells.assay.counts(), max_counts, rng), cells.assay.features)
    )


def on_shared_genes(assays: Sequence[Labelled]) -> list[Labelled]:
    """The assays on the features that all have, in one order."""
    shared = reduce(lambda names, more: names[names.isin(more)], (each.assay.features for each in assays))
    if len(shared) < _FEWEST_SHARED_GENES:
        shown = "; ".join(f"{each.name!r}: {examples(each.assay.features)}" for each in assays)
        raise ValueError(f"The assays share only {len(shared)} features ({shown}). Give them the same gene names.")
    return [replace(each, assay=each.assay.take_features(each.assay.features.get_indexer(shared))) for each in assays]


def concatenated(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Tables of the same columns as one. Empty ones have no say in its types."""
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)
