"""A random sample of both modalities' cells, for work that is fitted on some cells and then applied to all."""

from dataclasses import dataclass, replace

import numpy as np
from mudata import MuData
from numpy.random import Generator

from mubench._access.modality import PerModality
from mubench._access.panel import as_panel, is_panel
from mubench._access.stream import AssayStream
from mubench._access.unpaired import find_linking, open_unpaired
from mubench._log import logger
from mubench.methods._assay import Assay
from mubench.methods._embedding import Embedding, UnpairedData, cells_with_signal
from mubench.methods._registry import Method, MethodInfo, MethodLike

# Shallow cells say less each and cost less each, so the sample is sized by its counts.
_SAMPLED_ENTRIES = 100_000_000
_FEWEST_SAMPLED, _MOST_SAMPLED = 30_000, 200_000
_FEWEST_ASKED = 300  # the map to the other cells has about 110 slopes


@dataclass(frozen=True)
class Sample:
    """Some cells of each modality in memory, and the way to all of them.

    Attributes
    ----------
    data
        The drawn cells, linked.
    drawn
        Their positions in the RNA and in the ATAC modality.
    streams
        All cells of `"rna"`, `"atac"` and, if that is the linking, `"activity"`.
    linking
        The linking's name.
    """

    data: UnpairedData
    drawn: tuple[np.ndarray, np.ndarray]
    streams: dict[str, AssayStream]
    linking: str | None

    def extend(self, embedding: Embedding, rng: Generator) -> tuple[Embedding, list[np.ndarray]]:
        """An embedding of the drawn cells as one of all cells, and which cells of each modality are empty."""
        sides, empties = [], []
        for index, (side, drawn) in enumerate(zip(("rna", "atac"), self.drawn, strict=True)):
            assay, coordinates = getattr(self.data, side), getattr(embedding, side)
            empty = np.diff(assay.values.indptr) == 0
            if len(drawn) < self.streams[side].n_cells:
                assert embedding.placements is not None
                kept = cells_with_signal(assay)
                placement = embedding.placements[index]()
                coordinates, empty = placement.place(assay.take_cells(kept), drawn[kept], self.streams, rng)
            sides.append(coordinates)
            empties.append(empty)
        return Embedding(sides[0], sides[1], embedding.details), empties


def default_size(stream: AssayStream) -> int:
    """How many cells to fit on."""
    return int(np.clip(_SAMPLED_ENTRIES / max(stream.row_size, 1), _FEWEST_SAMPLED, _MOST_SAMPLED))


def fitted_sizes(
    mdata: MuData, method: Method, streams: tuple[AssayStream, AssayStream], n_fitted: int | None
) -> tuple[int, int]:
    """How many cells of each modality an embedding is to be fitted on."""
    if method.info.name != "linked_ot" or is_panel(mdata, *(stream.name for stream in streams)):
        if n_fitted is not None:
            raise ValueError("Only 'linked_ot' on peaks is fitted on a sample. Leave `n_fitted=` out.")
        return streams[0].n_cells, streams[1].n_cells
    if n_fitted is None:
        return default_size(streams[0]), default_size(streams[1])
    if not isinstance(n_fitted, int | np.integer) or n_fitted < _FEWEST_ASKED:
        raise ValueError(f"`n_fitted` must be a whole number of {_FEWEST_ASKED} or more, not {n_fitted!r}.")
    return n_fitted, n_fitted


def draw_sample(
    mdata: MuData,
    streams: tuple[AssayStream, AssayStream],
    sizes: tuple[int, int],
    info: MethodInfo,
    linking: MethodLike | None,
    rng: Generator,
) -> Sample:
    """At most about `sizes` cells of the RNA and ATAC `streams`, with the linking that a method needs."""
    rna, atac = streams
    drawn = rna.draw(sizes[0], rng), atac.draw(sizes[1], rng)
    is_whole = len(drawn[1]) == atac.n_cells
    if len(drawn[0]) < rna.n_cells or not is_whole:
        logger.info("%d cells of %r and %d of %r are drawn", len(drawn[0]), rna.name, len(drawn[1]), atac.name)
        find_linking(mdata, rna.name, atac.glimpse, info, linking, np.random.default_rng(0))  # fails before the pass
    data = as_panel(mdata, UnpairedData(rna.take_cells(drawn[0]), atac.take_cells(drawn[1])))
    found, name = find_linking(mdata, rna.name, data.atac, info, linking, rng, everyone=None if is_whole else atac)
    named = {"rna": rna, "atac": atac}
    if isinstance(found, Assay) and found.n_cells == atac.n_cells:
        named["activity"], found = AssayStream.of(found), found.take_cells(drawn[1])
    return Sample(data if found is None else data.linked(found), drawn, named, name)


def sample_unpaired(
    mdata: MuData,
    rna: str,
    atac: str,
    info: MethodInfo,
    n_cells: int,
    rng: Generator,
    *,
    layer: PerModality = None,
    batch_key: PerModality = None,
    use_rep: PerModality = None,
    sign: int = 1,
) -> Sample:
    """About `n_cells` cells of each modality, or all if there are no more, with the stored or default linking."""
    streams = open_unpaired(mdata, rna, atac, layer=layer, batch_key=batch_key, use_rep=use_rep)
    sample = draw_sample(mdata, streams, (n_cells, n_cells), info, None, rng)
    return replace(sample, data=replace(sample.data, sign=sign))
