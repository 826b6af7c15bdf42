"""One modality as methods see it: values and feature names, and nothing that identifies a cell."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from mubench._math.normalise import log_normalise, variable_features
from mubench._math.sparse import row_sums, with_data

Scale = Literal["counts", "linear", "log", "signed"]

_DESCRIPTIONS = {
    "linear": "are not whole numbers, as after normalising",
    "log": "look log-normalised or TF-IDF weighted",
    "signed": "include negative ones, as after scaling",
}


@dataclass(frozen=True)
class Assay:
    """One modality's matrix. Its arrays may be the user's own, so never change them in place.

    Attributes
    ----------
    name
        What to call it in messages.
    values
        Cells x features, sparse float32, with sorted indices and no stored zeros.
    scale
        `"counts"`; `"linear"` (TPM, weighted counts); `"log"` (normalised already); or `"signed"` (scaled data,
        reductions).
    features
        Unique feature names.
    depth
        Each cell's total over all features, including any that were dropped since.
    batches
        Each cell's batch, numbered from 0, if there are batches.
    reduced
        The user's own PCA or LSI, if given.
    """

    name: str
    values: csr_array
    scale: Scale
    features: pd.Index
    depth: np.ndarray
    batches: np.ndarray | None = None
    reduced: np.ndarray | None = None

    @classmethod
    def of(cls, name: str, values: csr_array, features: pd.Index, scale: Scale = "counts") -> "Assay":
        """An assay whose depths are the sums of these values."""
        return cls(name, values, scale, features, row_sums(values))

    @property
    def n_cells(self) -> int:
        """The number of rows."""
        return int(self.values.shape[0])

    def counts(self) -> csr_array:
        """The raw counts, or an error if the values are anything else."""
        self.require("counts")
        return self.values

    def log_normalised(self, total: float | None = 1e4) -> csr_array:
        """`log1p` of the values scaled to `total` a cell (None: the median depth of counts), never applied twice."""
        self.require("counts", "linear", "log")
        if self.scale == "log":
            return self.values
        return log_normalise(self.values, self.depth, self.typical_total() if total is None else total)

    def typical_total(self) -> float:
        """The median depth of counts; 10,000 for other values."""
        return float(np.median(self.depth[self.depth > 0])) if self.scale == "counts" else 1e4

    def variable_features(self, n_features: int) -> np.ndarray:
        """The sorted positions of at most `n_features` most variable features."""
        self.require("counts", "linear", "log")
        linear = with_data(self.values, np.expm1(self.values.data)) if self.scale == "log" else self.values
        return variable_features(linear, n_features)

    def require(self, *scales: Scale) -> None:
        """Refuse values on any other scale."""
        if self.scale not in scales:
            shown = ", ".join(f"{value:.3g}" for value in self.values.data[:3])
            raise ValueError(
                f"This step needs raw counts, but the values of {self.name!r} {_DESCRIPTIONS[self.scale]} "
                f"({shown}, ...). Pass `layer=` with the name of the layer that holds the counts."
            )

    def take_features(self, positions: np.ndarray) -> "Assay":
        """Keep these columns, in this order."""
        if np.array_equal(positions, np.arange(len(self.features))):
            return self
        values = self.values[:, positions]
        values.sort_indices()
        return replace(self, values=values, features=self.features[positions])

    def take_cells(self, positions: np.ndarray) -> "Assay":
        """Keep these rows, in this order."""
        if np.array_equal(positions, np.arange(self.n_cells)):
            return self
        batches = None if self.batches is None else np.unique(self.batches[positions], return_inverse=True)[1]
        reduced = None if self.reduced is None else self.reduced[positions]
        return replace(
            self, values=self.values[positions], depth=self.depth[positions], batches=batches, reduced=reduced
        )
