"""The cells of one embedding, whether they are an AnnData's or several modalities'."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from mudata import MuData

from mubench._access.atlas import Cells
from mubench._access.cells import single_modality
from mubench._access.modality import global_rows, placed_cells, read_coordinates
from mubench._access.store_cells import store_columns


class Pooled(NamedTuple):
    """All modalities' cells end to end, which of them the embedding placed, and each modality's stretch."""

    coordinates: np.ndarray
    placed: np.ndarray
    stretches: dict[Any, slice]

    def store(self, data: Cells, columns: Mapping[str, Any]) -> None:
        """Write columns over all cells into the modalities."""
        cut = {name: {key: column[rows] for key, column in columns.items()} for name, rows in self.stretches.items()}
        store_columns(data, cut)


def read_pooled(data: Cells, modalities: list[Any], use_rep: str) -> Pooled:
    """An embedding from each modality's `obsm`, or else from the MuData's."""
    parts, placed, stretches, start = [], [], {}, 0
    for modality in modalities:
        adata, name = single_modality(data, modality)
        if isinstance(data, MuData) and use_rep in data.obsm and use_rep not in adata.obsm:
            parts.append(read_coordinates(data, "the MuData", use_rep)[global_rows(data, name)])
        else:
            parts.append(read_coordinates(adata, name, use_rep))
        placed.append(np.isin(np.arange(adata.n_obs), placed_cells(adata, parts[-1])))
        stretches[modality] = slice(start, start := start + adata.n_obs)
    if len(widths := {part.shape[1] for part in parts}) > 1:
        raise ValueError(
            f"`obsm[{use_rep!r}]` has {sorted(widths)} columns in {modalities}, so it is no joint embedding."
        )
    return Pooled(np.vstack(parts), np.concatenate(placed), stretches)
