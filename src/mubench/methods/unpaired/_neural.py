"""What the methods that train on `_nn` share."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from mubench._math.harmony import harmonise
from mubench._math.normalise import pca
from mubench._nn.training import Trainer
from mubench.methods._embedding import FEWEST_LINKED_GENES, UnpairedData
from mubench.methods.unpaired._reductions import atac_lsi, rna_pca

_USUAL_CELLS = 2000


def growth(n_cells: Sequence[int]) -> float:
    """How much training the data deserves: 1 at 2,000 cells a modality, growing with the root of their number."""
    return max(math.sqrt(max(n_cells) / _USUAL_CELLS), 0.5)


def planned_epochs(trainer: Trainer, n_cells: Sequence[int], steps: float, max_epochs: int | None) -> int:
    """`max_epochs`, or else enough for `steps` times the :func:`growth`."""
    if max_epochs is not None:
        return max_epochs
    return trainer.epochs_for(n_cells, steps * growth(n_cells), fewest=2)


def linked_features(data: UnpairedData, n_genes: int) -> tuple[np.ndarray, np.ndarray, csr_array]:
    """The variable genes, the peaks linked to any of them, and the peaks x genes weights between the two."""
    if data.graph is None:
        raise ValueError('This method reads a peak-gene graph, so register it with `needs=["graph"]`.')
    genes = data.rna.variable_features(n_genes)
    links = data.graph[:, genes]
    if (n_linked := len(np.unique(links.indices))) < FEWEST_LINKED_GENES:
        raise ValueError(
            f"Only {n_linked} of the {len(genes)} variable genes are linked to a peak, and at least "
            f"{FEWEST_LINKED_GENES} are needed. Ask the method for more genes, or link peaks over a wider range."
        )
    peaks = np.flatnonzero(np.diff(links.indptr))
    return genes, peaks, links[peaks]


def own_geometries(data: UnpairedData, k: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Each modality's cells in a space of their own, without batches, centred and at a mean squared length of 1.

    Counts are normalised as usual for the modality. Any other values, or a reduction, are taken as they are.
    """
    spaces = []
    for assay in (data.rna, data.atac):
        if assay.reduced is None and assay.scale != "counts":
            x = pca(assay.values, k, rng, scaled=False)
        else:
            x = rna_pca(assay, k, rng) if assay is data.rna else atac_lsi(assay, k, rng, variant="binary")
        if not np.ptp(x, axis=0).any():
            raise ValueError(f"All cells of {assay.name!r} are alike, so there is no geometry to match.")
        spaces.append(harmonise(x, [assay.batches], rng))
    centred = [x - x.mean(axis=0, dtype=np.float64) for x in spaces]
    return [(x / np.sqrt((x**2).sum(axis=1).mean())).astype(np.float32) for x in centred]
