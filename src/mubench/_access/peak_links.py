"""Read stored peak-gene links, and the types that both modalities share."""

import numpy as np
import pandas as pd
from mudata import MuData

from mubench._access.columns import obs_columns
from mubench._access.labels import read_labels
from mubench._access.modality import feature_names, get_modalities
from mubench._access.store import read_record
from mubench._log import logger
from mubench.methods._peak_links import Groups, members

PEAK_LINKS = "peak_links"


def read_links(mdata: MuData, key: str, max_fdr: float) -> tuple[pd.DataFrame, dict]:
    """The stored links up to this FDR whose peak and gene are both still there, and the call's parameters."""
    if not 0 <= max_fdr <= 1:
        raise ValueError(f"`max_fdr=` must lie between 0 and 1, not {max_fdr!r}.")
    entry = read_record(mdata.uns, key, "mb.tl.link_peaks")
    links, params = entry["links"], dict(entry["params"])
    genes, peaks = map(feature_names, get_modalities(mdata, params["rna"], params["atac"]))
    kept = links[links["peak"].isin(peaks) & links["gene"].isin(genes) & (links["fdr"] <= max_fdr)]
    return kept.astype({"peak": str, "gene": str}).reset_index(drop=True), params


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
