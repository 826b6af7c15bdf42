"""Annotate cells with a classifier trained on another protocol or modality."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from mubench._access.atlas import Cells, column_of, common_labels, parent_codes, read_values
from mubench._access.atlas_tables import table_record
from mubench._access.cells import named_pairs
from mubench._access.classifier import (
    Mode,
    Sides,
    genes_of_features,
    label_cells,
    modality_sides,
    query_blocks,
    shared_sides,
    usable_cells,
)
from mubench._access.modality import PerModality
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, read_record, writable
from mubench._access.transferred import store_transfer
from mubench.methods._assay import Assay
from mubench.methods._labelled import concatenated
from mubench.methods.transfer._scomm_hierarchy import Subtypes
from mubench.methods.transfer.scomm import Fitted, ScOMM
from mubench.metrics._classifier import class_report

_CHANCE_OVERLAP = 0.1  # unrelated runs share a few barcodes


@all_or_nothing
def scomm(
    data: Cells,
    label_key: str,
    query: AnnData | None = None,
    *,
    mode: Mode = "cross_modality",
    subtype_key: str | None = None,
    importance: bool = False,
    settings: ScOMM | None = None,
    subtype_settings: ScOMM | None = None,
    repressive: bool = False,
    layer: PerModality = None,
    rna: str = "rna",
    atac: str = "atac",
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> Cells | None:
    """Label cells with scOMM, a network trained on a reference's markers. It needs no embedding.

    Parameters
    ----------
    data
        A MuData, whose ATAC cells are labelled from its RNA's labels; or a reference AnnData.
    label_key
        The reference's `obs` column of labels. Cells whose label is missing or `"unknown"` are not learnt from.
    query
        With a reference AnnData, the cells to label, from the features that both have. By default its own.
    mode
        For a MuData. `"cross_modality"` learns from expression and reads gene activity: the stored one, or else
        Signac's. `"bridge"` learns from the peaks of cells that are in both modalities under one name, and reads peaks.
        `"integrated"` learns from those cells' expression and peaks, and reads activity and peaks.
    subtype_key
        A column of finer labels. Each type then gets a classifier of its own, and a cell's subtype lies within its
        predicted type, with the probability P(type) x P(subtype | type).
    importance
        Also measure what each feature is worth to the classifier of types; see :func:`mubench.get.feature_importance`.
    settings, subtype_settings
        A :class:`mubench.methods.transfer.ScOMM`, with markers, network and threshold; and another for the subtypes.
    repressive
        Whether `atac` holds a repressive mark, whose signal means less expression. For `"cross_modality"`.
    layer
        The layer with counts. For two AnnData, one name or `{"reference": ..., "query": ...}`.
    rna, atac
        The modalities' names.
    key_added
        The stem of the keys written; by default `label_key`. That of the subtypes is then `{key_added}_{subtype_key}`.
    rng
        A seed or generator.
    copy
        Return a changed copy of the MuData or the query, and leave it alone.

    Returns
    -------
    None, or the copy. Writes the keys of :func:`transfer` in the ATAC modality or the query, for types and for
    subtypes; `"unknown"` means that no class reached the threshold. `uns["{key}_scomm"]` of the MuData or the query
    holds the model for :func:`scomm_predict`, its loss history, and the table `held_out` of scores by type.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.unpair(mb.datasets.simulate_multiome(300))
    >>> mb.tl.scomm(mdata, "cell_type")
    >>> mdata["atac"].obsm["cell_type_proba"].shape
    (300, 6)
    """
    _check_arguments(data, label_key, query, mode, repressive, settings, subtype_settings)
    settings, generator = settings or ScOMM(), np.random.default_rng(rng)
    source, modality = (rna, atac) if isinstance(data, MuData) else (None, None)
    target = data if query is None else query
    sides = modality_sides(data, mode, rna, atac, layer) if source else [_two_objects(data, target, layer)]
    labels = common_labels({source: column_of(data, source, label_key)})
    rows = partners = np.arange(len(labels.codes))
    if mode != "cross_modality":
        rows, partners = named_pairs(data, rna, atac).T
    n_shared, usable = len(rows), usable_cells(sides, rows, partners, labels.codes)
    rows, partners = rows[usable], partners[usable]
    fine = None if subtype_key is None else common_labels({source: column_of(data, source, subtype_key)})
    parents = None if fine is None else parent_codes(fine, labels)
    key = label_key if key_added is None else key_added
    for stem in (key, subtype_key):
        writable(target, False, stem)

    blocks = [side.training(rows, partners) for side in sides]
    if mode != "cross_modality" and n_shared < _CHANCE_OVERLAP * min(data[rna].n_obs, data[atac].n_obs):
        _check_real_pairs(blocks[-1], labels.codes[rows], n_shared, settings, generator)
    fitted = settings.fit(blocks, labels.codes[rows], len(labels.classes), generator)
    contents: dict[str, Any] = {"model": fitted.model.to_arrays(), "classes": labels.classes, "history": fitted.history}
    if fine is not None and parents is not None:
        subtypes = Subtypes.fit(subtype_settings or settings, blocks, fine.codes[rows], parents, generator)
        contents |= {"subtypes": subtypes.to_arrays(), "subclasses": fine.classes}
    tables = {"held_out": _held_out_scores(fitted, labels.classes)}
    if importance:
        tables |= _importance(fitted, genes_of_features(data, fitted.model, sides, rna), labels.classes, generator)
    else:
        tables |= dict.fromkeys(("importance", "class_importance"), "Run `mb.tl.scomm` with `importance=True`.")
    params: dict[str, Any] = {
        "method": "scomm",
        "label_key": label_key,
        "subtype_key": subtype_key,
        "mode": mode,
        "rng": rng,
    }
    params |= {"settings": asdict(settings), "subtype_settings": subtype_settings and asdict(subtype_settings)}
    entry = table_record(
        params | {"repressive": repressive, "reference": source, "target": modality}, tables, **contents
    )
    target = _apply(entry, [side.query for side in sides], target, modality, key_added, copy)
    target.uns[f"{key}_scomm"] = entry
    return target if copy else None


@all_or_nothing
def scomm_predict(
    data: Cells,
    fitted: Cells,
    key: str,
    *,
    layer: PerModality = None,
    rna: str = "rna",
    atac: str = "atac",
    key_added: str | None = None,
    copy: bool = False,
) -> Cells | None:
    """Label new cells with a stored scOMM model. Features are matched by name, and up to half may be absent.

    Parameters
    ----------
    data
        An AnnData of the model's features; or a MuData, whose ATAC cells are read as the model's mode reads them.
    fitted
        The object that :func:`scomm` labelled, perhaps read back from a file.
    key
        The stem of that call's keys.
    layer, rna, atac, key_added, copy
        As in :func:`scomm`.

    Returns
    -------
    None, or the copy. Writes the keys of :func:`transfer`.

    Examples
    --------
    >>> import mubench as mb
    >>> rna = mb.datasets.simulate_multiome(300)["rna"]
    >>> reference, new = rna[:200].copy(), rna[200:].copy()
    >>> mb.tl.scomm(reference, "cell_type")
    >>> mb.tl.scomm_predict(new, reference, "cell_type")
    >>> "cell_type_pred" in new.obs
    True
    """
    if not isinstance(fitted, AnnData | MuData):
        raise TypeError(f"`fitted` is the object that `mb.tl.scomm` labelled, not {type(fitted).__name__}.")
    entry = read_record(fitted.uns, f"{key}_scomm", "mb.tl.scomm")
    mode, modality = entry["params"]["mode"], atac if isinstance(data, MuData) else None
    if mode == "integrated" and modality is None:
        raise ValueError("An integrated model reads gene activity and peaks. Pass a MuData.")
    blocks = query_blocks(data, mode, rna, atac, layer) if modality else [read_values(data, None, layer)]
    data = _apply(
        entry, blocks, data, modality, key_added or (None if key == entry["params"]["label_key"] else key), copy
    )
    return data if copy else None


def _check_arguments(data: Any, label_key: Any, query: Any, mode: str, repressive: bool, *settings: Any) -> None:
    if not isinstance(label_key, str) or not isinstance(query, AnnData | None):
        raise TypeError("The calls are `scomm(mdata, label_key)` and `scomm(reference, label_key, query)`.")
    if not all(isinstance(each, ScOMM | None) for each in settings):
        raise TypeError("Settings are given as `mb.methods.transfer.ScOMM(...)`.")
    if isinstance(data, MuData) and query is not None:
        raise ValueError("With `query`, the reference is one AnnData, such as `mdata['rna']`.")
    if mode != "cross_modality" and (repressive or not isinstance(data, MuData)):
        raise ValueError(f"The mode {mode!r} needs a MuData with paired cells, and takes no `repressive=`.")


def _two_objects(reference: AnnData, query: AnnData, layer: PerModality) -> Sides:
    layers = layer if isinstance(layer, Mapping) else {"reference": layer, "query": layer}
    if not set(layers) <= {"reference", "query"}:
        raise ValueError(f"`layer=` takes one name, or a dict with the keys 'reference' and 'query'; got {layer!r}.")
    sides = {"reference": reference, "query": query}
    return shared_sides(
        *(replace(read_values(adata, None, layers.get(name)), name=name) for name, adata in sides.items())
    )


def _check_real_pairs(
    peaks: Assay, codes: np.ndarray, n_shared: int, settings: ScOMM, rng: np.random.Generator
) -> None:
    """Where few names are shared, the peaks must predict the partners' labels better than the commonest label does."""
    fitted = replace(settings, train_share=0.5).fit([peaks], codes, codes.max() + 1, rng)
    truth = fitted.held_labels
    hits = fitted.model.probabilities(fitted.held_values, "reference").argmax(axis=1) == truth if len(truth) else truth
    if hits.sum() <= np.bincount(truth).max(initial=0) + np.sqrt(len(truth)):
        raise ValueError(
            f"Only {n_shared} cell names are in both modalities, and those cells' peaks do not predict their labels, "
            "as when unrelated runs share barcodes by chance. Use `mode='cross_modality'`."
        )


def _held_out_scores(fitted: Fitted, classes: np.ndarray) -> pd.DataFrame | str:
    if not len(fitted.held_labels):
        return "No cell was held out. Lower `train_share`."
    proba = fitted.model.probabilities(fitted.held_values, "reference")
    return class_report(classes[fitted.held_labels], proba, classes, fitted.model.decide(proba))


def _importance(
    fitted: Fitted, genes: np.ndarray, classes: np.ndarray, rng: np.random.Generator
) -> dict[str, pd.DataFrame]:
    found, names = fitted.importance(rng), pd.DataFrame({"feature": fitted.model.features, "gene": genes})
    by_class = [
        names.assign(
            cell_type=classes[code], importance=found["class_recall"][:, code], loss=found["class_loss"][:, code]
        )
        for code in np.unique(fitted.held_labels)
    ]
    return {
        "importance": names.assign(importance=found["accuracy"], loss=found["loss"]),
        "class_importance": concatenated(by_class),
    }


def _apply(
    entry: Mapping[str, Any], blocks: Sequence[Assay], target: Cells, modality: str | None, stem: str | None, copy: bool
) -> Cells:
    params = entry["params"]
    keys = [params["label_key"] if stem is None else stem]
    if "subtype_key" in params:
        keys.append(params["subtype_key"] if stem is None else f"{stem}_{params['subtype_key']}")
    levels, params = label_cells(entry, blocks), params | {"target": modality}
    target = writable(target, copy, keys[0])
    for key, level in zip(keys, levels, strict=True):
        store_transfer(target, modality, key, level.result, level.classes, level.asked, params, best=level.best)
    return target
