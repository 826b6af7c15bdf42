"""Read an atlas: labelled cells of several assays, as the modalities of a MuData or the groups of a column."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from mubench._access.cells import single_column, single_modality
from mubench._access.columns import obs_columns
from mubench._access.genes import GENES, PLACE
from mubench._access.kinds import kind_of
from mubench._access.labels import Labels, encode_labels
from mubench._access.linking import compute_linking, read_linking_data, stored_linking
from mubench._access.modality import PerModality, get_modality, open_assay, open_matrix
from mubench._access.stream import AssayStream
from mubench._genome.nearest import promoter_peaks
from mubench._log import examples, logger
from mubench.methods._assay import Assay
from mubench.methods._labelled import Labelled
from mubench.methods._linking import Activity
from mubench.methods._registry import resolve

Cells: TypeAlias = AnnData | MuData
LabelKey = str | Mapping[str, str]
"""One column for every modality, or a column for each modality that is to take part."""


class Atlas(NamedTuple):
    """The assays, and the names of the types that their codes stand for."""

    assays: list[Labelled]
    classes: np.ndarray


def label_keys(data: Cells, label_key: LabelKey) -> dict[Any, str]:
    """The column of each modality that takes part; an AnnData is the modality None."""
    if isinstance(label_key, str):
        return dict.fromkeys(data.mod if isinstance(data, MuData) else [None], label_key)
    if not (isinstance(data, MuData) and isinstance(label_key, Mapping) and label_key):
        raise ValueError(f"`label_key` takes a column's name or, for a MuData, a dict by modality; got {label_key!r}.")
    return dict(label_key)


def column_of(data: Cells, modality: str | None, key: str) -> pd.Series:
    """A column of an AnnData, or of one modality."""
    return single_column(data, single_modality(data, modality)[1], key)


def common_labels(columns: Mapping[Any, pd.Series]) -> Labels:
    """Several modalities' labels, end to end, in one numbering."""
    joined = pd.concat([column.astype(object) for column in columns.values()])
    labels = encode_labels(joined)
    if not len(labels.classes):
        raise ValueError(f"No cell has a label in {examples(column.name for column in columns.values())}.")
    return labels


def parent_codes(fine: Labels, broad: Labels) -> np.ndarray:
    """The one broad class that holds each fine class."""
    both = (fine.codes >= 0) & (broad.codes >= 0)
    children, parents = np.unique([fine.codes[both], broad.codes[both]], axis=1)
    if (astray := np.bincount(children, minlength=len(fine.classes)) != 1).any():
        raise ValueError(
            f"Each fine type must lie in exactly one broad type, but {examples(fine.classes[astray])} do not. "
            "Correct the labels, or swap the two columns."
        )
    return parents


def read_atlas(data: Cells, label_key: LabelKey, assay_key: str | None = None, *, layer: PerModality = None) -> Atlas:
    """Each assay's cells that have counts and a label."""
    keys = label_keys(data, label_key)
    columns = {name: column_of(data, name, key) for name, key in keys.items()}
    codes, classes = common_labels(columns)
    split = [name for name in keys if assay_key and (name is None or assay_key in obs_columns(data, name))]
    if assay_key and not split:
        raise ValueError(f"No modality has the column {assay_key!r}. Correct `assay_key=`.")
    assays = []
    for name, types in zip(keys, np.split(codes, np.cumsum([len(each) for each in columns.values()])), strict=False):
        assay = read_values(data, name, layer)
        usable = (types >= 0) & (assay.depth > 0)
        if not usable.any():
            raise ValueError(f"No cell of {assay.name!r} has both counts and a label in {keys[name]!r}.")
        if not usable.all():
            logger.info("%d cells of %r have no label or no counts, and take no part", (~usable).sum(), assay.name)
        groups = group_names(data, name, assay_key) if assay_key and name in split else np.full(len(types), "")
        is_peaks = kind_of(*single_modality(data, name)) == "atac"
        for group in np.unique(groups[usable]):
            rows, title = np.flatnonzero(usable & (groups == group)), ":".join(filter(None, (name, group))) or "all"
            assays.append(Labelled(replace(assay.take_cells(rows), name=title), types[rows], name, rows, is_peaks))
    return Atlas(assays, classes)


def read_values(data: Cells, modality: str | None, layer: PerModality) -> Assay:
    """The matrix of an AnnData or of one modality."""
    return open_values(data, modality, layer).load()


def open_values(data: Cells, modality: str | None, layer: PerModality) -> AssayStream:
    """The same, for work in blocks."""
    adata, name = single_modality(data, modality)
    if isinstance(data, MuData):
        return open_assay(data, name, layer=layer)
    if not isinstance(layer, str | None):
        raise ValueError(f"For an AnnData, `layer=` takes one name, not {layer!r}.")
    return open_matrix(adata, name, layer=layer)


def group_names(data: Cells, modality: str | None, key: str) -> np.ndarray:
    """A column in which every cell must have a value, as text."""
    column = column_of(data, modality, key)
    if (missing := column.isna().to_numpy()).any():
        raise ValueError(
            f"{missing.sum()} cells have no value in {key!r} ({examples(column.index[missing])}). Fill or drop them."
        )
    return column.to_numpy(object).astype(str)


def activity_of(mdata: MuData, rna: str, peaks: Assay) -> Assay:
    """The stored gene activity, or else Signac's from the peak matrix."""
    found: Any = stored_linking(mdata, "activity", rna, peaks)
    if found is None:
        found = compute_linking(mdata, resolve("signac", "activity"), rna, peaks, np.random.default_rng(0))
    return found.as_assay() if isinstance(found, Activity) else found


def as_genes(data: Cells, assays: list[Labelled], rna: str, layer: PerModality) -> list[Labelled]:
    """The same assays, but with gene activity in place of peaks, if any other assay measures genes."""
    if not isinstance(data, MuData) or all(cells.is_peaks for cells in assays):
        return assays
    names = {cells.modality for cells in assays if cells.is_peaks}
    activity = {name: activity_of(data, rna, read_values(data, name, layer)) for name in names}
    return [
        replace(cells, assay=replace(activity[cells.modality].take_cells(cells.rows), name=cells.name))
        if cells.is_peaks
        else cells
        for cells in assays
    ]


def is_annotated(data: Cells, rna: str) -> bool:
    """Whether there are genes with coordinates."""
    if not isinstance(data, MuData) or rna not in data.mod:
        return False
    return GENES in data.uns or set(PLACE) <= set(get_modality(data, rna).var)


def promoter_links(data: Cells, assays: list[Labelled], rna: str) -> pd.DataFrame | None:
    """The `feature` and `gene` of each peak at the promoter of one of the RNA's genes; None without an annotation."""
    of_peaks = {str(cells.modality): cells.assay for cells in assays if cells.is_peaks}
    if not of_peaks or not is_annotated(data, rna):
        return None
    links = []
    for name, assay in of_peaks.items():
        located = read_linking_data(data, rna, replace(assay, name=name))
        peak, gene = promoter_peaks(located.peaks, genes := located.rna_genes())
        links.append(pd.DataFrame({"feature": located.peaks.index[peak], "gene": genes.index[gene]}, dtype=object))
    return pd.concat(links).drop_duplicates()
