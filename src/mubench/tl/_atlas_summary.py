"""From a labelled atlas to the table of what each assay, and their combination, achieves."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from mubench._access.atlas import (
    Cells,
    LabelKey,
    as_genes,
    column_of,
    common_labels,
    label_keys,
    parent_codes,
    promoter_links,
    read_atlas,
)
from mubench._access.atlas_embedding import read_pooled
from mubench._access.atlas_tables import table_record
from mubench._access.columns import obs_columns
from mubench._access.modality import PerModality
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, writable
from mubench._log import examples
from mubench._math.sampling import stratified_split
from mubench.methods._atlas_summary import MEAN, Summary, by_compartment, shared_markers
from mubench.methods._labelled import downsampled, on_shared_genes
from mubench.methods._markers import composite_scores, marker_tables
from mubench.methods._settings import check_counts
from mubench.methods.transfer.scomm import ScOMM

_TRAIN_SHARE = 0.7


@all_or_nothing
def atlas_summary(
    data: Cells,
    label_key: LabelKey,
    assay_key: str | None = None,
    *,
    compartment_key: str | None = None,
    scenarios: Mapping[str, Sequence[str]] | None = None,
    use_rep: str | None = None,
    markers: Mapping[str, Collection[str]] | None = None,
    top: int | None = 50,
    k: int = 50,
    min_cells: int = 10,
    n_cells: int = 7500,
    max_counts: int | None = 10_000,
    settings: ScOMM | None = None,
    layer: PerModality = None,
    rna: str = "rna",
    key_added: str = "atlas_summary",
    rng: Seed = 0,
    copy: bool = False,
) -> Cells | None:
    """Score how well each assay, and their combination, identifies the types and finds their markers.

    `auc` is that of scOMM trained on the scenario, averaged over every assay's held-out cells. `separation` is the
    mean of b-cLISI and the rescaled silhouette. `marker_detection` is the share of known markers that scOMM relies
    on. `composite_detection` is :func:`mubench.metrics.detection_score`, which compares single assays only.

    Parameters
    ----------
    data, label_key, assay_key
        The atlas, as in :func:`find_markers`, with two or more assays. scOMM reads peaks through gene activity.
    compartment_key
        An `obs` column of groups of types. By default each type stands alone.
    scenarios
        The assays of each row. By default each assay alone, and `"combined"`.
    use_rep
        The joint embedding by which to judge combined assays. By default their shared genes' principal components,
        merged by Harmony. A single assay is judged on its own PCA or LSI.
    markers
        The known markers by type. By default the 20 that rank highest over all assays.
    top
        A marker is detected if it is among so many features whose loss hurts its type most. None takes the
        published rule, a fall of 10% in overall accuracy, which hardly any gene causes alone.
    k
        The neighbourhood of b-cLISI. Types of at most `0.8 k` cells get no `separation`.
    min_cells
        The cells that a type needs for any score.
    n_cells, max_counts
        Each assay is first cut to these, as by :func:`mubench.pp.downsample`.
    settings
        scOMM's.
    layer, rna
        The layer with counts, and the modality whose genes are annotated.
    key_added
        The result's key in `uns`.
    rng
        A seed or generator.
    copy
        Return a changed copy, and leave `data` alone.

    Returns
    -------
    None, or the copy. `uns[key_added]` holds these tables, which :func:`mubench.get.atlas_table` reads. Every missing
    value has a `reason`.

    `summary`
        The `value` by `scenario`, `score` and `compartment`, and `"Mean"` over those. `n_types` had a value.
    `types`
        The same by `cell_type`.
    `auc`
        The whole and partial AUCs by `scenario`, `tested_on` and `cell_type`.

    Examples
    --------
    >>> import mubench as mb
    >>> rna = mb.datasets.simulate_multiome(300)["rna"]
    >>> mb.tl.atlas_summary(rna, "cell_type", "batch", k=10, scenarios={"both": ["batch_1", "batch_2"]})
    >>> mb.get.atlas_table(rna, "atlas_summary")["scenario"].unique().tolist()
    ['both']
    """
    check_counts(2, k=k, min_cells=min_cells)
    check_counts(1, top=top)
    generator, settings = np.random.default_rng(rng), settings or ScOMM()
    assays, classes = read_atlas(data, label_key, assay_key, layer=layer)
    scenarios = _checked_scenarios(scenarios, [cells.name for cells in assays])
    compartments = (
        _compartments(data, label_key, compartment_key) if compartment_key else {name: name for name in classes}
    )
    if homeless := sorted(set(classes) - set(compartments)):
        raise ValueError(f"The types {examples(homeless)} have no value in {compartment_key!r}. Give each one.")
    if MEAN in compartments.values():
        raise ValueError(f"A type or compartment is called {MEAN!r}, as the last column is. Rename it.")
    pooled = None if use_rep is None else read_pooled(data, list(label_keys(data, label_key)), use_rep)
    assays = [downsampled(cells, n_cells, max_counts, generator) for cells in assays]
    genes, links = on_shared_genes(as_genes(data, assays, rna, layer)), promoter_links(data, assays, rna)
    if markers is not None and not any(
        genes[0].assay.features.isin(list(markers.get(name, ()))).any() for name in classes
    ):
        raise ValueError(
            f"`markers` must give lists of shared genes ({examples(genes[0].assay.features)}) for the types "
            f"({examples(classes)}), but holds none."
        )
    data = writable(data, copy, key_added)
    tables = Summary(
        native={cells.name: cells for cells in assays},
        genes={cells.name: cells for cells in genes},
        coordinates=pooled
        and {each.name: pooled.coordinates[pooled.stretches[each.modality]][each.rows] for each in assays},
        trained={cells.name: stratified_split(cells.types, _TRAIN_SHARE, generator) for cells in assays},
        classes=classes,
        composite=composite_scores(marker_tables(assays, classes, links, min_cells)),
        markers=markers or shared_markers(genes, classes),
        settings=settings,
        top=top,
        k=k,
        min_cells=min_cells,
    ).tables(scenarios, generator)
    params: dict[str, Any] = {
        "label_key": label_key,
        "assay_key": assay_key,
        "compartment_key": compartment_key,
        "use_rep": use_rep,
    }
    params |= {"scenarios": scenarios, "top": top, "k": k, "min_cells": min_cells, "n_cells": n_cells, "rng": rng}
    params |= {"max_counts": max_counts, "settings": asdict(settings)}
    data.uns[key_added] = table_record(params, {"summary": by_compartment(tables["types"], compartments)} | tables)
    return data if copy else None


def _checked_scenarios(given: Mapping[str, Sequence[str]] | None, names: list[str]) -> Mapping[str, Sequence[str]]:
    if len(names) < 2:
        raise ValueError("There is only one assay, so nothing to compare. Name the column of assays with `assay_key`.")
    if given is None:
        return {name: [name] for name in names} | {"all combined" if "combined" in names else "combined": names}
    for title, own in given.items():
        if isinstance(own, str) or not own or not set(own) <= set(names) or len(set(own)) < len(own):
            raise ValueError(f"A scenario is a list of different assays from {names}, but {title!r} is {own!r}.")
    return given


def _compartments(data: Cells, label_key: LabelKey, compartment_key: str) -> dict[str, str]:
    """Each type's compartment. The column may be in some modalities only, as a predicted type has none of its own."""
    keys = label_keys(data, label_key)
    having = [name for name in keys if name is not None and compartment_key in obs_columns(data, name)] or list(keys)
    own = {name: keys[name] for name in having if not keys[name].endswith(("_pred", "_best"))} or keys
    fine, broad = (
        common_labels({name: column_of(data, name, key or own[name]) for name in own})
        for key in (None, compartment_key)
    )
    return dict(zip(fine.classes, broad.classes[parent_codes(fine, broad)], strict=True))
