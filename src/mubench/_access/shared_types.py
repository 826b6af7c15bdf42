"""Read the types that both modalities have cells of."""

import numpy as np
import pandas as pd
from mudata import MuData

from mubench._access.columns import obs_columns
from mubench._access.labels import read_labels
from mubench._log import logger
from mubench.methods._peak_links import Groups, members


def atac_label_column(mdata: MuData, atac: str, label_key: str) -> str:
    """The ATAC cells' column for the RNA's `label_key`: the transferred labels, or else their own."""
    columns = obs_columns(mdata, atac)
    for key in (f"{label_key}_pred", label_key):
        if key in columns:
            return key
    raise ValueError(
        f"The cells of {atac!r} have neither '{label_key}_pred' nor {label_key!r}. "
        f"Run `mb.tl.ot_transfer(mdata, {label_key!r})` first."
    )


def read_types(mdata: MuData, columns: dict[str, str], min_cells: int) -> tuple[Groups, pd.Index]:
    """The types with `min_cells` in both modalities, and their names. `columns` maps RNA, then ATAC, to its labels."""
    sides = [read_labels(mdata, name, key) for name, key in columns.items()]
    sizes = [pd.Series(np.bincount(side.codes[side.codes >= 0]), side.classes) for side in sides]
    smaller = pd.concat(sizes, axis=1).fillna(0).min(axis=1)
    types = smaller.index[smaller >= min_cells]
    logger.info("%d of %d types in %s have %d cells in both modalities", len(types), len(smaller), columns, min_cells)
    codes = (np.append(types.get_indexer(side.classes), -1)[side.codes] for side in sides)
    return Groups(*(members(of_cells, len(types)) for of_cells in codes)), types
