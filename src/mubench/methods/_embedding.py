"""What the unpaired embedding step takes and gives, and how any of its methods is run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from mubench._log import examples, logger
from mubench._math.sparse import column_counts
from mubench.methods._assay import Assay
from mubench.methods._linking import Activity, Graph
from mubench.methods._placing import Placement
from mubench.methods._registry import Method, MethodInfo

FEWEST_CELLS = 10
FEWEST_LINKED_GENES = 5


@dataclass(frozen=True)
class UnpairedData:
    """What an unpaired embedding is handed. It holds no cell names, no pairing and no ATAC labels.

    Attributes
    ----------
    rna, atac
        The two modalities, without empty cells.
    activity
        ATAC cells x those RNA genes that have an activity, if the method needs it.
    graph
        Peaks x all RNA genes, sparse positive weights, if the method needs it.
    labels
        For a supervised method, each RNA cell's type, numbered from 0; -1 where it has none.
    sign
        1 where signal at a gene goes with its expression; -1 for a repressive mark.
    same_genes
        Whether `atac` is no ATAC at all, but measures the RNA's own genes, as a spatial panel does.
    """

    rna: Assay
    atac: Assay
    activity: Assay | None = None
    graph: csr_array | None = None
    labels: np.ndarray | None = None
    sign: int = 1
    same_genes: bool = False

    def shared_genes(self) -> tuple[Assay, Assay]:
        """Expression and activity of the same genes, in the same order."""
        if self.activity is None:
            raise ValueError('This method reads gene activity, so register it with `needs=["activity"]`.')
        return self.rna.take_features(self.rna.features.get_indexer(self.activity.features)), self.activity

    def linked(self, linking: Activity | Assay | Graph) -> "UnpairedData":
        """The same data with an activity or a graph, aligned to the RNA's genes by name."""
        if isinstance(linking, Graph):
            columns = self.rna.features.get_indexer(linking.genes)
            self._check_linked(columns[column_counts(linking.weights) > 0], linking.genes)
            edges = linking.weights.tocoo()
            kept = columns[edges.col] >= 0
            graph = csr_array(
                (edges.data[kept], (edges.row[kept], columns[edges.col[kept]].astype(np.int32))),
                shape=(len(self.atac.features), len(self.rna.features)),
            )
            return replace(self, graph=graph)
        if isinstance(linking, Activity):
            linking = linking.as_assay()
        columns = np.where(column_counts(linking.values) > 0, self.rna.features.get_indexer(linking.features), -1)
        self._check_linked(columns, linking.features)
        return replace(
            self, activity=replace(linking.take_features(np.flatnonzero(columns >= 0)), batches=self.atac.batches)
        )

    def take_cells(self, rna: np.ndarray, atac: np.ndarray) -> "UnpairedData":
        """Keep these cells of each modality, in this order."""
        return replace(
            self,
            rna=self.rna.take_cells(rna),
            atac=self.atac.take_cells(atac),
            activity=None if self.activity is None else self.activity.take_cells(atac),
            labels=None if self.labels is None else self.labels[rna],
        )

    def _check_linked(self, columns: np.ndarray, names: pd.Index) -> None:
        n_linked = int((columns >= 0).sum())
        if n_linked < FEWEST_LINKED_GENES:
            raise ValueError(
                f"Only {n_linked} of the RNA's genes ({examples(self.rna.features)}) are linked to any ATAC signal "
                f"(linked genes: {examples(names)}), and at least {FEWEST_LINKED_GENES} are needed. "
                "Check that the annotation, the gene names and the peaks belong to one genome."
            )
        logger.info("%d of %d RNA genes are linked to ATAC signal", n_linked, len(self.rna.features))


@dataclass(frozen=True)
class Embedding:
    """Both modalities' cells in one space.

    Attributes
    ----------
    rna, atac
        Cells x dimensions.
    details
        Whatever else is worth storing in `uns`: arrays, tables, numbers, strings, and mappings of those.
    placements
        For `linked_ot`, give the ways to place further RNA and ATAC cells. Other methods leave it out.
    """

    rna: np.ndarray
    atac: np.ndarray
    details: Mapping[str, Any] = field(default_factory=dict)
    placements: Sequence[Callable[[], Placement]] | None = field(default=None, repr=False, compare=False)


def linking_steps(info: MethodInfo) -> tuple[str, ...]:
    """The linking steps whose result a method can use; none if it needs no shared features."""
    return tuple(step for step in ("activity", "graph") if step in info.needs or "linking" in info.needs)


def default_linking(info: MethodInfo) -> str:
    """The linking method to run when none is named or stored."""
    return info.linking or ("glue" if "graph" in info.needs else "signac")


def check_embeddable(method: Method, data: UnpairedData) -> None:
    """Refuse data that the method cannot take. This needs no linking, so it can come first."""
    method.check_sign(data.sign)
    for assay in (data.rna, data.atac):
        method.check_size(assay.n_cells)
        if (n_cells := len(cells_with_signal(assay))) < FEWEST_CELLS:
            raise ValueError(
                f"{assay.name!r} has {n_cells} cells with any counts, and at least {FEWEST_CELLS} are needed."
            )
        if "counts" in method.info.needs:
            assay.require("counts")
    if method.info.supervised and data.labels is None:
        raise ValueError(f"{method.info.name!r} learns from the RNA cells' types. Pass `label_key=`.")


def cells_with_signal(assay: Assay) -> np.ndarray:
    """The positions of the cells that are not empty."""
    return np.flatnonzero(np.diff(assay.values.indptr))


def run_embedding(method: Method, data: UnpairedData, rng: np.random.Generator) -> Embedding:
    """Run a method on the cells that have any counts, and put the others at the origin."""
    check_embeddable(method, data)
    kept = cells_with_signal(data.rna), cells_with_signal(data.atac)
    handed = data if method.info.supervised else replace(data, labels=None)
    result = method(handed.take_cells(*kept), rng)
    if not isinstance(result, Embedding):
        raise TypeError(f"{method.info.name!r} returned {type(result).__name__}, not a `mb.methods.Embedding`.")
    placed = []
    for assay, cells, coordinates in zip((data.rna, data.atac), kept, (result.rna, result.atac), strict=True):
        if np.ndim(coordinates) != 2 or np.shape(coordinates) != (len(cells), np.shape(result.rna)[1]):
            raise ValueError(
                f"{method.info.name!r} returned shapes {np.shape(result.rna)} and {np.shape(result.atac)} for "
                f"{len(kept[0])} and {len(kept[1])} cells. Both need a row per cell and the same columns."
            )
        if not np.isfinite(coordinates).all():
            raise ValueError(f"{method.info.name!r} gave NaN or infinite coordinates. Try other settings.")
        everyone = np.zeros((assay.n_cells, coordinates.shape[1]), np.float32)
        everyone[cells] = coordinates
        placed.append(everyone)
    return Embedding(placed[0], placed[1], result.details, result.placements)
