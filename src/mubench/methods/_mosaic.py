"""What the mosaic step takes, and how any of its methods is run."""

from dataclasses import dataclass, replace

import numpy as np

from mubench.methods._embedding import Embedding, UnpairedData, cells_with_signal, run_embedding
from mubench.methods._registry import Method

FEWEST_PAIRS = 5


@dataclass(frozen=True)
class MosaicData:
    """What a mosaic method is handed. It returns an :class:`Embedding`, with a row for each profile.

    Attributes
    ----------
    profiles
        Every RNA and every ATAC profile, paired or not, as an unpaired method gets them.
    pairs
        A row for each cell that has both: its position among the RNA profiles, and among the ATAC profiles.
    """

    profiles: UnpairedData
    pairs: np.ndarray

    def is_paired(self) -> tuple[np.ndarray, np.ndarray]:
        """For each RNA profile and each ATAC profile, whether it has a partner."""
        rna, atac = self.profiles.rna, self.profiles.atac
        return np.isin(np.arange(rna.n_cells), self.pairs[:, 0]), np.isin(np.arange(atac.n_cells), self.pairs[:, 1])

    def cell_rows(self) -> tuple[tuple[np.ndarray, np.ndarray], int]:
        """With a row for each cell: the rows of the RNA profiles and of the ATAC profiles, and the number of rows."""
        n_rna, alone = self.profiles.rna.n_cells, ~self.is_paired()[1]
        atac = n_rna + np.cumsum(alone) - 1
        atac[self.pairs[:, 1]] = self.pairs[:, 0]
        return (np.arange(n_rna), atac), n_rna + int(alone.sum())


def usable_pairs(data: MosaicData) -> np.ndarray:
    """The pairs with counts in both modalities, as positions among the profiles that have any; or an error."""
    rna, atac = cells_with_signal(data.profiles.rna), cells_with_signal(data.profiles.atac)
    pairs = data.pairs[np.isin(data.pairs[:, 0], rna) & np.isin(data.pairs[:, 1], atac)]
    if len(pairs) < FEWEST_PAIRS:
        raise ValueError(
            f"Only {len(pairs)} shared cells have counts in both modalities, and a mosaic needs at least "
            f"{FEWEST_PAIRS}. Without paired cells, use `mb.tl.unpaired_embed`."
        )
    return np.column_stack([np.searchsorted(rna, pairs[:, 0]), np.searchsorted(atac, pairs[:, 1])])


def run_mosaic(method: Method, data: MosaicData, rng: np.random.Generator) -> Embedding:
    """Run a method on the profiles that have any counts. A cell's two profiles end at one point, midway."""
    pairs = usable_pairs(data)
    with_pairs = replace(method, settings=lambda profiles, rng: method(MosaicData(profiles, pairs), rng))
    result = run_embedding(with_pairs, data.profiles, rng)
    rna, atac = data.pairs.T
    n_placed = np.isin(rna, cells_with_signal(data.profiles.rna)).astype(int)
    n_placed += np.isin(atac, cells_with_signal(data.profiles.atac))
    result.rna[rna] = result.atac[atac] = (result.rna[rna] + result.atac[atac]) / np.maximum(n_placed, 1)[:, None]
    return result
