"""Take over gene activity that another tool has computed."""

from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from mubench._access.activity import ACTIVITY, frame_as_adata, store_activity
from mubench._access.modality import feature_names, get_modalities, obs_column, read_matrix
from mubench._access.names import genes_as_in
from mubench._access.rollback import all_or_nothing
from mubench._access.store import writable
from mubench._log import examples, logger


@all_or_nothing
def add_activity(
    mdata: MuData,
    activity: AnnData | pd.DataFrame,
    *,
    layer: str | None = None,
    is_log: bool | None = None,
    barcode_key: str | None = None,
    rna: str = "rna",
    atac: str = "atac",
    key_added: str = ACTIVITY,
    copy: bool = False,
) -> MuData | None:
    """Store a ready gene activity matrix, as from Signac, ArchR or SnapATAC2, for embeddings to use.

    No annotation is needed. Values that are log-normalised already are recognised, and never normalised again.

    Parameters
    ----------
    mdata
        Both modalities.
    activity
        Cells x genes, or a DataFrame of genes x cells as R writes it. It must have every ATAC cell, in any order.
    layer
        The layer of `activity` to take.
    is_log
        Whether the values are log-normalised. By default they are taken to be if they are fractions, none is above
        20, and the cells' totals differ.
    barcode_key
        The `obs` column of the ATAC modality with the cells' names in `activity`, if they differ from its own.
    rna, atac
        The modalities' names.
    key_added
        The result's key in `obsm` and `uns`.
    copy
        Return a changed copy, and leave `mdata` alone.

    Returns
    -------
    None, or the copy. Writes the same keys as :func:`mubench.tl.gene_activity`.

    Examples
    --------
    >>> import mubench as mb, pandas as pd
    >>> mdata = mb.datasets.simulate_multiome(100)
    >>> ready = pd.DataFrame(1, index=mdata["atac"].obs_names[::-1], columns=mdata["rna"].var_names[:20])
    >>> mb.pp.add_activity(mdata, ready)
    >>> mb.get.activity(mdata).shape
    (100, 20)
    """
    expression, peaks = get_modalities(mdata, rna, atac)
    cells = peaks.obs_names if barcode_key is None else pd.Index(obs_column(mdata, atac, barcode_key).astype(str))
    if isinstance(activity, pd.DataFrame):
        by_row, by_column = (cells.isin(names.astype(str)).sum() for names in activity.axes)
        frame = activity.T if by_column > by_row else activity
        names, activity = frame.index.astype(str), frame_as_adata(frame, "`activity`")
    elif isinstance(activity, AnnData):
        names = activity.obs_names
    else:
        raise TypeError(
            f"`activity` must name its cells and genes: pass an AnnData or a DataFrame, not {type(activity)}."
        )
    rows = _rows(cells, names)
    assay = read_matrix(activity, "gene activity", layer=layer).take_cells(rows)
    assay.require("counts", "linear", "log")
    if is_log is not None and assay.scale != "counts":
        assay = replace(assay, scale="log" if is_log else "linear")
    logger.info("The activity is taken to be %s", "log-normalised" if assay.scale == "log" else "on a linear scale")
    assay = replace(assay, features=_as_in_rna(assay.features, expression))
    mdata = writable(mdata, copy, key_added)
    params = {"method": "ready", "layer": layer, "is_log": is_log, "barcode_key": barcode_key, "rna": rna, "atac": atac}
    store_activity(mdata, atac, key_added, replace(assay, values=assay.values.copy()), params)
    return mdata if copy else None


def _rows(cells: pd.Index, names: pd.Index) -> np.ndarray:
    """The row of the activity for each ATAC cell."""
    if cells.equals(names):
        return np.arange(len(cells))
    for side, each in (("ATAC modality", cells), ("activity", names)):
        if not each.is_unique:
            raise ValueError(
                f"Cell names repeat in the {side} ({examples(each[each.duplicated()])}), so the two cannot be "
                "aligned. Make them unique in the same way in both."
            )
    rows = names.get_indexer(cells)
    if (rows < 0).any():
        raise ValueError(
            f"{(rows < 0).sum()} of {len(cells)} ATAC cells ({examples(cells[rows < 0])}) are not among the "
            f"activity's ({examples(names)}). Remove them, or name the `obs` column that holds their names there "
            "with `barcode_key=`."
        )
    return rows


def _as_in_rna(genes: pd.Index, expression: AnnData) -> pd.Index:
    """The activity's gene names, as the RNA has them, which must have some."""
    own = feature_names(expression)
    names = genes_as_in(genes, expression)
    if not (n_shared := own.isin(names).sum()):
        raise ValueError(
            f"The activity's genes ({examples(genes)}) and the RNA's ({examples(own)}) have nothing in common. "
            "Give both the same kind of name."
        )
    logger.info("%d of %d RNA genes have an activity", n_shared, len(own))
    return names
