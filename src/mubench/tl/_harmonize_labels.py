"""Make labels agree with the clusters of a joint embedding, and look inside one population."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mubench._access.atlas import Cells, LabelKey, column_of, common_labels, label_keys, read_atlas
from mubench._access.atlas_embedding import read_pooled
from mubench._access.atlas_tables import table_record
from mubench._access.cells import single_modality
from mubench._access.labels import UNKNOWN
from mubench._access.modality import PerModality
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, writable
from mubench._log import examples
from mubench._math.cluster import leiden
from mubench._math.dense import group_sums
from mubench._math.graph import fuzzy_graph
from mubench._math.neighbors import nearest
from mubench.methods._labelled import concatenated
from mubench.methods._markers import marker_tables
from mubench.methods._settings import check_counts


@all_or_nothing
def harmonize_labels(
    data: Cells,
    label_key: str,
    *,
    use_rep: str = "X_joint",
    resolution: float = 6,
    other_resolutions: Sequence[float] = (0.3, 0.6, 1, 1.4, 2, 10),
    n_neighbors: int = 50,
    overrides: Mapping[str, str] | None = None,
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> Cells | None:
    """Give each Leiden cluster of a joint embedding the label that most of its cells have.

    Unknown cells do not vote, but get their cluster's label. A tie goes to the larger summed probability.

    Parameters
    ----------
    data
        An AnnData, or a MuData whose modalities are pooled.
    label_key
        The labels. Wherever there is a transferred `{label_key}_pred`, that is read in their place.
    use_rep
        The embedding's key in `obsm`.
    resolution, other_resolutions
        Leiden's main resolution, and further ones to compare it with.
    n_neighbors
        The size of a cell's neighbourhood, itself included.
    overrides
        Your own labels for clusters of the main resolution. The same seed gives the same clusters again.
    key_added
        The stem of the keys; by default `{label_key}_harmonized`.
    rng
        A seed or generator.
    copy
        Return a changed copy, and leave `data` alone.

    Returns
    -------
    None, or the copy. Writes in `obs`: `{key}`, the label; `{key}_cluster`; `{key}_share`, the winner's share of that
    cluster's votes; and `{key}_{r}` for each other resolution. `uns[key]` holds the table `clusters`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.unpair(mb.datasets.simulate_multiome(300))
    >>> mb.tl.unpaired_embed(mdata)
    >>> mb.tl.ot_transfer(mdata, "cell_type")
    >>> mb.tl.harmonize_labels(mdata, "cell_type", resolution=2)
    >>> "cell_type_harmonized" in mdata["atac"].obs
    True
    """
    key = f"{label_key}_harmonized" if key_added is None else key_added
    pooled = read_pooled(data, list(label_keys(data, label_key)), use_rep)
    votes, support, classes = _votes(data, pooled.stretches, label_key)
    levels = list(dict.fromkeys([resolution, *other_resolutions]))
    data = writable(data, copy, key)
    columns, tables = {}, []
    for level, clusters in zip(
        levels, _cluster(pooled.coordinates, pooled.placed, n_neighbors, levels, rng), strict=True
    ):
        counts, mass = (
            group_sums(each[pooled.placed], clusters[pooled.placed], clusters.max() + 1) for each in (votes, support)
        )
        winner = np.where(counts == counts.max(axis=1, keepdims=True), mass, -1).argmax(axis=1)
        names, voters = np.arange(len(counts)).astype(str), counts.sum(axis=1)
        labels = pd.Series(np.where(voters > 0, classes[winner], UNKNOWN), names, object)
        share = counts.max(axis=1) / np.where(voters > 0, voters, np.nan)
        table = {"resolution": float(level), "cluster": names, "voted": labels.to_numpy(copy=True), "share": share}
        if level == resolution:
            given = {str(cluster): str(label) for cluster, label in (overrides or {}).items()}
            if strange := sorted(set(given) - set(names)):
                raise ValueError(f"`overrides` names {examples(strange)}, but the clusters are '0' to '{names[-1]}'.")
            labels.update(pd.Series(given, dtype=object))
            columns[f"{key}_cluster"] = pd.Categorical.from_codes(clusters, names.tolist())
            columns[f"{key}_share"] = np.append(share, np.nan)[clusters]
        columns[key if level == resolution else f"{key}_{level:g}"] = pd.Categorical(
            np.append(labels, UNKNOWN)[clusters]
        )
        tables.append(
            pd.DataFrame(table | {"label": labels.to_numpy(), "n_cells": np.bincount(clusters[pooled.placed])})
        )
    params = {"label_key": label_key, "use_rep": use_rep, "resolutions": levels, "n_neighbors": n_neighbors, "rng": rng}
    entry = table_record(params | {"overrides": overrides}, {"clusters": concatenated(tables)})
    pooled.store(data, columns)
    data.uns[key] = entry
    return data if copy else None


@all_or_nothing
def recluster(
    data: Cells,
    label_key: LabelKey,
    cell_types: str | Sequence[str],
    *,
    assay_key: str | None = None,
    use_rep: str = "X_joint",
    resolution: float = 1,
    n_neighbors: int = 10,
    min_cells: int = 10,
    layer: PerModality = None,
    key_added: str = "subcluster",
    rng: Seed = 0,
    copy: bool = False,
) -> Cells | None:
    """Cluster one population within the existing embedding, and say what marks each part and which assays found it.

    Parameters
    ----------
    data, label_key, assay_key, min_cells, layer
        As in :func:`find_markers`.
    cell_types
        The types that make up the population.
    use_rep
        The embedding's key in `obsm`. It is not computed anew.
    resolution, n_neighbors
        Of Leiden and of its graph.
    key_added
        The result's key in `obs` and `uns`.
    rng
        A seed or generator.
    copy
        Return a changed copy, and leave `data` alone.

    Returns
    -------
    None, or the copy. `obs[key_added]` holds the subclusters, and is missing for other cells. `uns[key_added]` holds
    the tables of :func:`find_markers` with the subclusters as types; `types` has each one's cells by assay.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.unpair(mb.datasets.simulate_multiome(300))
    >>> mb.tl.unpaired_embed(mdata)
    >>> mb.tl.recluster(mdata, "cell_type", ["type_1", "type_2"], resolution=0.3)
    >>> bool(len(mb.get.markers(mdata, key="subcluster")))
    True
    """
    check_counts(2, min_cells=min_cells)
    pooled = read_pooled(data, list(label_keys(data, label_key)), use_rep)
    assays, classes = read_atlas(data, label_key, assay_key, layer=layer)
    wanted = [str(name) for name in np.atleast_1d(cell_types)]
    if strange := sorted(set(wanted) - set(classes)):
        raise ValueError(f"There is no type {examples(strange)}; the types are {examples(classes, 20)}.")
    parts = [cells.take_cells(np.flatnonzero(np.isin(classes, wanted)[cells.types])) for cells in assays]
    rows = [pooled.stretches[cells.modality].start + cells.rows for cells in parts]
    data = writable(data, copy, key_added)
    chosen = np.isin(np.arange(len(pooled.placed)), np.concatenate(rows))
    (clusters,) = _cluster(pooled.coordinates, chosen, n_neighbors, [resolution], rng)
    names = np.arange(clusters.max() + 1).astype(str).astype(object)
    parts = [replace(cells, types=clusters[own]) for cells, own in zip(parts, rows, strict=True)]
    tables = marker_tables(parts, names, None, min_cells)
    params = {"label_key": label_key, "cell_types": wanted, "assay_key": assay_key, "use_rep": use_rep, "rng": rng}
    entry = table_record(
        params | {"resolution": resolution, "n_neighbors": n_neighbors}, {"types": tables["types"]} | tables
    )
    pooled.store(data, {key_added: pd.Categorical.from_codes(clusters, list(names))})
    data.uns[key_added] = entry
    return data if copy else None


def _cluster(points: np.ndarray, chosen: np.ndarray, n_neighbors: int, levels: list[float], rng: Seed) -> np.ndarray:
    """Resolutions x cells; -1 for the cells not chosen."""
    check_counts(2, n_neighbors=n_neighbors)
    if not all(0 < level < np.inf for level in levels):
        raise ValueError(f"Resolutions must be positive; got {levels}.")
    if chosen.sum() < 3:
        raise ValueError(f"There are {chosen.sum()} cells to cluster, and at least 3 are needed.")
    clusters = np.full((len(levels), len(points)), -1)
    graph = fuzzy_graph(nearest(points[chosen], k=n_neighbors - 1))
    clusters[:, chosen] = leiden(graph, levels, np.random.default_rng(rng))
    return clusters


def _votes(data: Cells, stretches: Mapping[Any, slice], key: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cells x classes: each cell's vote, and its probabilities. A label that was given has the probability 1."""
    adatas = {name: single_modality(data, name)[0] for name in stretches}
    sources = {name: f"{key}_pred" if f"{key}_pred" in adata.obs else key for name, adata in adatas.items()}
    codes, classes = common_labels({name: column_of(data, name, source) for name, source in sources.items()})
    votes = (codes[:, None] == np.arange(len(classes))).astype(np.float32)
    support = votes.copy()
    for name, adata in adatas.items():
        if f"{key}_proba" in adata.obsm and f"{key}_proba" in adata.uns:
            proba = pd.DataFrame(adata.obsm[f"{key}_proba"], columns=adata.uns[f"{key}_proba"]["classes"])
            support[stretches[name]] = proba.reindex(columns=classes, fill_value=0)
    return votes, support * (codes >= 0)[:, None], classes
