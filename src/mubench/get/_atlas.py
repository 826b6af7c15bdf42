"""The atlas toolkit's stored tables, and what follows from them."""

from typing import Literal

import numpy as np
import pandas as pd

from mubench._access.atlas import Cells
from mubench._access.atlas_tables import read_table
from mubench._log import examples
from mubench.methods._markers import MAX_FDR, MIN_LOG2FC, composite_scores

_FIND = "mb.tl.find_markers"


def atlas_table(data: Cells, key: str, table: str | None = None) -> pd.DataFrame:
    """Return a copy of one of the tables that an atlas function stored.

    Parameters
    ----------
    data
        The object that holds it.
    key
        The result's key in `uns`, such as `"assay_power"`.
    table
        The table's name, as that function lists them; by default its first. If it could not be computed, the error
        gives the reason.

    Examples
    --------
    >>> import mubench as mb
    >>> rna = mb.datasets.simulate_multiome(300)["rna"]
    >>> mb.tl.find_markers(rna, "cell_type", "batch")
    >>> list(mb.get.atlas_table(rna, "markers", "types"))
    ['assay', 'cell_type', 'n_cells', 'is_peaks', 'reason']
    """
    return read_table(data, key, table, "the `mb.tl` function that stores it")


def markers(
    data: Cells, level: Literal["genes", "peaks"] = "genes", *, significant: bool = True, key: str = "markers"
) -> pd.DataFrame:
    """Return what :func:`mubench.tl.find_markers` found, each type's best first.

    Parameters
    ----------
    data
        The object that holds it.
    level
        Genes, whether expressed or found through their peaks; or the peaks themselves.
    significant
        Only markers, and not every feature that is raised in a type.
    key
        The result's key in `uns`.

    Returns
    -------
    A row per `assay`, `cell_type` and `feature`: `log2fc`; `mean`, of log-normalised expression or the share of open
    cells; `statistic`, a z-score or for peaks the likelihood ratio; `pvalue`; `fdr`; `score`, which is
    `log2fc * -log10(pvalue)`; and `is_marker`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.find_markers(mdata, "cell_type")
    >>> bool((mb.get.markers(mdata, "peaks")["fdr"] < 0.05).all())
    True
    """
    table = read_table(data, key, level, _FIND)
    if not len(table) and level == "genes" and read_table(data, key, "types")["is_peaks"].all():
        raise ValueError("Only peaks were tested. Pass `level='peaks'`, or annotate genes before finding markers.")
    table = table[table["is_marker"].to_numpy(bool)] if significant else table
    return table.sort_values(["assay", "cell_type", "score"], ascending=[True, True, False], ignore_index=True)


def specific_markers(
    data: Cells, *, max_fdr: float = MAX_FDR, min_log2fc: float = MIN_LOG2FC, min_mean: float = 0, key: str = "markers"
) -> pd.DataFrame:
    """Return the genes that pass the limits for exactly one type of an assay, in the form of :func:`markers`.

    Parameters
    ----------
    data, key
        As in :func:`markers`.
    max_fdr, min_log2fc, min_mean
        The limits.

    Examples
    --------
    >>> import mubench as mb
    >>> rna = mb.datasets.simulate_multiome(300)["rna"]
    >>> mb.tl.find_markers(rna, "cell_type")
    >>> mb.get.specific_markers(rna)["feature"].is_unique
    True
    """
    table = markers(data, significant=False, key=key)
    passing = table[(table["fdr"] < max_fdr) & (table["log2fc"] > min_log2fc) & (table["mean"] >= min_mean)]
    return passing.drop_duplicates(["assay", "feature"], keep=False, ignore_index=True)


def consensus_markers(
    data: Cells,
    *,
    min_assays: int | None = None,
    max_fdr: float = MAX_FDR,
    min_log2fc: float = MIN_LOG2FC,
    min_mean: float = 0,
    key: str = "markers",
) -> pd.DataFrame:
    """Return the genes that are specific to the same type in several assays.

    Parameters
    ----------
    data, max_fdr, min_log2fc, min_mean, key
        As in :func:`specific_markers`.
    min_assays
        In how many. By default in all that could test the type, and in at least two.

    Returns
    -------
    A row per `cell_type` and `feature`, best first: `n_assays`, and the mean `log2fc` and `score`.

    Examples
    --------
    >>> import mubench as mb
    >>> rna = mb.datasets.simulate_multiome(600)["rna"]
    >>> mb.tl.find_markers(rna, "cell_type", "batch")
    >>> set(mb.get.consensus_markers(rna)["n_assays"])
    {2}
    """
    specific = specific_markers(data, max_fdr=max_fdr, min_log2fc=min_log2fc, min_mean=min_mean, key=key)
    types = read_table(data, key, "types")
    if types["assay"].nunique() < (min_assays or 2):
        raise ValueError(
            f"A consensus needs {min_assays or 2} assays, and there are {examples(types['assay'].unique())}."
        )
    table = specific.groupby(["cell_type", "feature"], as_index=False).agg(
        n_assays=("assay", "size"), log2fc=("log2fc", "mean"), score=("score", "mean")
    )
    tested = types.loc[types["reason"] == "", "cell_type"].value_counts()
    needed = min_assays or np.maximum(table["cell_type"].map(tested), 2)
    return table[table["n_assays"] >= needed].sort_values(
        ["cell_type", "score"], ascending=[True, False], ignore_index=True
    )


def detection_scores(data: Cells, *, key: str = "markers") -> pd.DataFrame:
    """Return each assay's and type's :func:`mubench.metrics.detection_score`, from the stored markers.

    Parameters
    ----------
    data, key
        As in :func:`markers`. P-values grow with cells and depth, so find the markers after
        :func:`mubench.pp.downsample`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.find_markers(mdata, "cell_type")
    >>> bool(mb.get.detection_scores(mdata)["value"].max() <= 1)
    True
    """
    return composite_scores({name: read_table(data, key, name, _FIND) for name in ("genes", "types")})


def feature_importance(data: Cells, key: str, cell_type: str | None = None, *, top: int | None = None) -> pd.DataFrame:
    """Return what each feature is worth to a classifier of :func:`mubench.tl.scomm`, the most important first.

    Parameters
    ----------
    data
        The object that was labelled with `importance=True`.
    key
        The stem of its keys: the `label_key`, or `key_added`.
    cell_type
        Judge by this type's cells alone.
    top
        Only so many features.

    Returns
    -------
    A row per `feature`, with the `gene` that it stands for. `importance` is the fall in held-out accuracy, or in the
    type's recall, when the feature's z-score is set to 0, and `loss` the rise in the loss, which breaks ties. Both
    are per cent of the intact model's figure, and missing where that is 0.

    Examples
    --------
    >>> import mubench as mb
    >>> rna = mb.datasets.simulate_multiome(200)["rna"]
    >>> mb.tl.scomm(rna, "cell_type", importance=True)
    >>> list(mb.get.feature_importance(rna, "cell_type", top=3))
    ['feature', 'gene', 'importance', 'loss']
    """
    name = "importance" if cell_type is None else "class_importance"
    table = read_table(data, f"{key}_scomm", name, "mb.tl.scomm(..., importance=True)")
    if cell_type is not None:
        if not (own := table["cell_type"] == str(cell_type)).any():
            raise ValueError(
                f"No held-out cell is a {cell_type!r}; some are {examples(table['cell_type'].unique(), 20)}."
            )
        table = table[own].drop(columns="cell_type")
    return table.sort_values(["importance", "loss"], ascending=False, ignore_index=True).iloc[:top]
