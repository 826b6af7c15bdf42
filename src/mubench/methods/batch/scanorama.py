"""Scanorama."""

from dataclasses import dataclass

import numpy as np

from mubench._log import progress, warn
from mubench._math.dense import unit_rows
from mubench._math.merging import mutual, smooth_shifts
from mubench._math.neighbors import nearest
from mubench._math.normalise import pca
from mubench._math.spectral import unit_profiles
from mubench.methods._cell_embedding import CellData, CellEmbedding
from mubench.methods._registry import register
from mubench.methods._settings import check_between, check_whole


@register(
    "batch",
    "scanorama",
    max_cells=200_000,
    use_when="RNA batches of which some may share no cell type with others.",
    departs="Neighbours are by cosine, not by Manhattan distance. Of two panoramas, the "
    "smaller moves. Batches that are in one panorama already are not aligned again.",
    citation="Hie, Bryson and Berger 2019, doi:10.1038/s41587-019-0113-3",
)
@dataclass(frozen=True, kw_only=True)
class Scanorama:
    """Match cells between all pairs of batches, and stitch the batches together in the order of their overlap.

    Attributes
    ----------
    n_comps
        The number of dimensions.
    n_genes
        The number of variable genes.
    k
        Two cells match if each is among the other's this many nearest.
    min_overlap
        Two batches are aligned if more than this share of either one's cells is matched.
    sigma
        The higher, the more local the correction.
    """

    n_comps: int = 100
    n_genes: int = 2000
    k: int = 20
    min_overlap: float = 0.1
    sigma: float = 15

    def __post_init__(self) -> None:
        check_whole(self, n_comps=2, n_genes=1, k=1)
        check_between(self, min_overlap=(0, 1), sigma=(1e-6, np.inf))

    def __call__(self, data: CellData, rng: np.random.Generator) -> CellEmbedding:
        if (given := data.only.assay.reduced) is not None:
            x = unit_rows(given)
        else:
            values = unit_profiles(data.only.selected(self.n_genes, None).normalised(), by_rarity=False)
            x = pca(values, self.n_comps, rng, scaled=False)
        members = data.members()
        batches = np.empty(len(x), int)
        for number, cells in enumerate(members):
            batches[cells] = number
        matches = self._matches(x, members)
        panoramas = batches.copy()  # each cell's, numbered by one of its batches
        for first, second in progress(self._by_overlap(matches, batches), "Stitching batches"):
            moving, fixed = _roles(panoramas, *(members[number] for number in (first, second)))
            if moving == fixed:
                continue
            sources, targets = matches[(panoramas[matches] == (moving, fixed)).all(axis=1)].T
            cells = panoramas == moving
            x[cells] += smooth_shifts(x[cells], x, sources, x[targets] - x[sources], 2 / self.sigma, squared=True)
            panoramas[cells] = fixed
        if (n_panoramas := len(np.unique(panoramas))) > 1:
            warn(f"Scanorama found too few matching cells to join all batches; they remain in {n_panoramas} groups.")
        return CellEmbedding(x, {"n_panoramas": n_panoramas})

    def _matches(self, x: np.ndarray, members: list[np.ndarray]) -> np.ndarray:
        """Rows of two matched cells, each pair in both orders. A cell searches the earlier and the later batches."""
        k = min(self.k, len(x))
        earlier, later = (np.repeat(np.arange(len(x), dtype=np.int32)[:, None], k, axis=1) for _ in range(2))
        for number, cells in enumerate(progress(members, "Matching cells")):
            for found, others in ((earlier, members[:number]), (later, members[number + 1 :])):
                if others:
                    pool = np.concatenate(others)
                    found[cells, : len(pool)] = pool[nearest(x[cells], x[pool], k=k, metric="cosine").indices]
        pairs = np.column_stack(mutual(earlier, later))
        pairs = pairs[pairs[:, 0] != pairs[:, 1]]  # a cell fills its unused slots itself
        return np.vstack([pairs, pairs[:, ::-1]])

    def _by_overlap(self, matches: np.ndarray, batches: np.ndarray) -> np.ndarray:
        """The pairs of batches that overlap enough, best first."""
        sizes = np.bincount(batches)
        cells, others = np.divmod(np.unique(matches[:, 0] * len(sizes) + batches[matches[:, 1]]), len(sizes))
        shares = np.zeros((len(sizes), len(sizes)))
        np.add.at(shares, (batches[cells], others), 1 / sizes[batches[cells]])
        overlap = np.triu(np.maximum(shares, shares.T))
        pairs = np.argwhere(overlap > self.min_overlap)
        return pairs[np.argsort(-overlap[tuple(pairs.T)], kind="stable")]


def _roles(panoramas: np.ndarray, *batches: np.ndarray) -> list[int]:
    """Of two batches' panoramas, the one that moves and the one that stays: a lone batch, else the smaller, moves."""

    def weight(cells: np.ndarray) -> tuple[bool, int]:
        size = int((panoramas == panoramas[cells[0]]).sum())
        return size > len(cells), size

    return [int(panoramas[cells[0]]) for cells in sorted(batches, key=weight)]
