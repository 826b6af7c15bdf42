"""FigR's pairing of cells."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from mubench._log import logger, progress
from mubench._math.dense import vote
from mubench._math.graph import neighbor_matrix
from mubench._math.hops import closest_within_hops
from mubench._math.layout import umap
from mubench._math.matching import full_matching
from mubench._math.neighbors import nearest
from mubench.methods._registry import register
from mubench.methods._settings import check_between, check_whole
from mubench.methods._transferring import Transfer, TransferData

_UMAP_DIMENSIONS, _GRAPH_NEIGHBORS, _VOTERS = 5, 30, 5

# The published benchmark's search range, smallest subgraph and most partners, by the cells per modality.
_SETTINGS_UP_TO = {5_000: (0.2, 50, 10), 30_000: (0.05, 100, 30), np.inf: (0.005, 200, 50)}


@register(
    "transfer",
    "figr",
    max_cells=50_000,
    use_when="To reproduce FigR. Each cell has one partner, so labels are noisy and confidence says little.",
    departs="Only each cell's closest allowed partners enter the matching. The search is never widened: adjacent cells "
    "are always allowed, and a cell left alone is voted on. Chunks are equal, UMAP runs 200 epochs, and of several "
    "partners the closest gives the label.",
    citation="Kartha et al. 2022, doi:10.1016/j.xgen.2022.100166",
)
@dataclass(frozen=True, kw_only=True)
class FigR:
    """Optimal matching among cells that are few hops apart; cells without a partner take a vote of those with one.

    A setting left at None follows the number of cells, as in the published benchmark.

    Attributes
    ----------
    search_range
        The share of a subgraph's cells, nearest by hops, in which a partner is sought.
    min_subgraph_size
        The cells of each modality that a connected part of the graph needs in order to be matched.
    max_multimatch
        The most partners of a cell.
    n_candidates
        The closest allowed partners of each cell that the matching may choose from.
    """

    search_range: float | None = None
    min_subgraph_size: int | None = None
    max_multimatch: int | None = None
    n_candidates: int = 20

    def __post_init__(self) -> None:
        given = [name for name in ("min_subgraph_size", "max_multimatch") if getattr(self, name) is not None]
        check_whole(self, n_candidates=1, **dict.fromkeys(given, 1))
        if self.search_range is not None:
            check_between(self, search_range=(1e-4, 0.5))

    def __call__(self, data: TransferData, rng: np.random.Generator) -> Transfer:
        cells, n_reference = np.vstack([data.reference, data.query]), len(data.reference)
        chunks = list(_chunks(np.arange(n_reference), np.arange(n_reference, len(cells)), rng))
        pairs = np.vstack([chunk[self._pair(cells[chunk], rng)] for chunk in progress(chunks, "FigR")])
        pairs = pairs[np.argsort(_distances(cells, pairs), kind="stable")]
        pairs = _first_of_each(_first_of_each(pairs, int(len(data.query) > n_reference)), 1)
        paired, labels = pairs[:, 1] - n_reference, data.labels[pairs[:, 0]]
        logger.info("%d of %d cells have a partner; the others take a vote of those", len(paired), len(data.query))

        voters, distances = nearest(data.query, data.query[paired], k=_VOTERS)
        tie_break = 1 - 1e-3 * distances / np.maximum(distances[:, -1:], 1e-30)
        proba = vote(labels[voters], data.n_classes, tie_break)
        proba[paired] = vote(labels[:, None], data.n_classes)
        return Transfer(proba)

    def _pair(self, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Match the first half of the cells with the second, as rows of two positions."""
        half = len(cells) // 2
        search_range, smallest, most_partners = next(row for size, row in _SETTINGS_UP_TO.items() if half <= size)
        graph, candidates = _neighbor_graph(cells, rng), [np.empty((0, 2), np.int64)]
        for first, second in _subgraphs(graph, self.min_subgraph_size or smallest, rng):
            rank = int(np.ceil(2 * len(first) * (self.search_range or search_range)))
            for sources, targets in (first, second), (second, first):
                found = closest_within_hops(graph, cells, sources, targets, rank=rank, k=self.n_candidates)
                candidates.append(_as_pairs(sources, found))
        if not any(map(len, candidates)):
            logger.info("The graph does not join the modalities, so partners are sought by distance alone")
            first, second = np.split(np.arange(len(cells)), 2)
            for sources, targets in (first, second), (second, first):
                found = nearest(cells[sources], cells[targets], k=self.n_candidates).indices
                candidates.append(_as_pairs(sources, targets[found]))
        pairs = np.column_stack(np.divmod(np.unique(np.vstack(candidates) @ [len(cells), 1]), len(cells)))
        costs = coo_array((_distances(cells, pairs), (pairs[:, 0], pairs[:, 1] - half)), shape=(half, half))
        return pairs[full_matching(costs, self.max_multimatch or most_partners)]


def _chunks(first: np.ndarray, second: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Random parts of the larger side, each with as many cells of the smaller, the first side's coming first."""
    smaller, larger = sorted([first, second], key=len)
    for part in np.array_split(rng.permutation(larger), -(-len(larger) // len(smaller))):
        yield np.sort(np.concatenate([part, rng.choice(smaller, len(part), replace=False)]))


def _neighbor_graph(cells: np.ndarray, rng: np.random.Generator) -> csr_array:
    k = min(_GRAPH_NEIGHBORS, max(len(cells) // 10, 2))  # in a small set, everything would be one hop away
    if min(cells.shape) > _UMAP_DIMENSIONS:
        cells = umap(cells, rng=rng, n_dims=_UMAP_DIMENSIONS, n_neighbors=k, metric="cosine", n_epochs=200)
    indices = nearest(cells, k=k).indices
    directed = neighbor_matrix(indices, np.ones(indices.shape), len(cells))
    return csr_array(directed + directed.T)


def _subgraphs(graph: csr_array, smallest: int, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Equally many cells of each half, for every connected part that is large enough."""
    half = graph.shape[0] // 2
    n_parts, parts = connected_components(graph, directed=False)
    sizes = np.minimum(np.bincount(parts[:half], minlength=n_parts), np.bincount(parts[half:], minlength=n_parts))
    for part in np.flatnonzero(sizes >= max(min(smallest, half // 20), 1)):
        members = np.flatnonzero(parts == part)
        first, second = members[members < half], members[members >= half]
        yield rng.choice(first, sizes[part], replace=False), rng.choice(second, sizes[part], replace=False)


def _as_pairs(sources: np.ndarray, found: np.ndarray) -> np.ndarray:
    rows, slots = np.nonzero(found >= 0)
    return np.sort(np.column_stack([sources[rows], found[rows, slots]]), axis=1)


def _distances(cells: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    parts = np.array_split(pairs, len(pairs) // 10_000 + 1)
    return np.concatenate([np.linalg.norm(cells[part[:, 0]] - cells[part[:, 1]], axis=1) for part in parts])


def _first_of_each(pairs: np.ndarray, side: int) -> np.ndarray:
    return pairs[np.sort(np.unique(pairs[:, side], return_index=True)[1])]
