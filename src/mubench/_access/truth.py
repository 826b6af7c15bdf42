"""Read what is known of the cells, for scoring."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from mudata import MuData

from mubench._access.labels import Labels, encode_labels, read_labels, read_pairs
from mubench._access.modality import obs_column
from mubench._benchmark.unpaired.problem import Truth, reference_clusters
from mubench._log import examples, warn
from mubench.methods._assay import Assay


def read_truth(
    mdata: MuData,
    names: tuple[str, str],
    rna: Assay | np.ndarray | None,
    *,
    label_key: str | None,
    paired: bool | None,
    root: str | None,
    branch_key: str | None,
    lineage: Sequence[tuple[str, str]] | None,
) -> Truth:
    """Types, pairs and the trajectory. Without `label_key`, the types are clusters of `rna`, if that is given."""
    n_rna, n_cells = mdata.mod[names[0]].n_obs, sum(mdata.mod[name].n_obs for name in names)
    pair_ids = np.full(n_cells, -1)
    if (pairs := read_pairs(mdata, names, paired)) is not None:
        pair_ids[pairs[0]] = pair_ids[n_rna + pairs[1]] = np.arange(len(pairs[0]))
    types, branches = (pooled_labels(mdata, names, key) for key in (label_key, branch_key))
    root_row, edges = _root_row(mdata, names[0], root), _edges(lineage or (), types)
    if branch_key is not None and root is None:
        raise ValueError("Branches are inferred from a root cell. Pass `root=` with `branch_key=`.")
    type_names = tuple(types.classes)
    if label_key is None and rna is not None:
        types.codes[:n_rna] = reference_clusters(rna)
        type_names = tuple(f"cluster {number}" for number in range(types.codes.max() + 1))
    return Truth(n_rna, types.codes, branches.codes, pair_ids, root_row, edges, type_names).completed_by_partners()


def pooled_labels(mdata: MuData, names: tuple[str, str], key: str | None) -> Labels:
    """Both modalities' labels in one numbering. Only the first must have the column."""
    n_cells = sum(mdata.mod[name].n_obs for name in names)
    if key is None:
        return Labels(np.full(n_cells, -1), np.array([], dtype=object))
    first = read_labels(mdata, names[0], key)
    second = Labels(np.full(n_cells - len(first.codes), -1), np.array([], dtype=object))
    if key in mdata.mod[names[1]].obs or key in mdata.obs or f"{names[1]}:{key}" in mdata.obs:
        second = encode_labels(obs_column(mdata, names[1], key))
    classes = pd.Index(sorted({*first.classes, *second.classes}), dtype=object)
    if len(second.classes) and len(classes) == len(first.classes) + len(second.classes):
        warn(
            f"The values of {key!r} in {names[0]!r} ({examples(first.classes)}) and in {names[1]!r} "
            f"({examples(second.classes)}) have nothing in common, so every transferred label counts as wrong."
        )
    codes = [np.append(classes.get_indexer(side.classes), -1)[side.codes] for side in (first, second)]
    return Labels(np.concatenate(codes), classes.to_numpy())


def _root_row(mdata: MuData, name: str, root: str | None) -> int | None:
    if root is None:
        return None
    cells = mdata.mod[name].obs_names
    if len(rows := np.flatnonzero(cells == root)) != 1:
        raise ValueError(
            f"`root=` must name one cell of {name!r} ({examples(cells)}); {len(rows)} are called {root!r}."
        )
    return int(rows[0])


def _edges(lineage: Sequence[tuple[str, str]], types: Labels) -> tuple[tuple[int, int], ...]:
    codes = {name: code for code, name in enumerate(types.classes)}
    if wrong := [edge for edge in lineage if len(edge) != 2 or any(str(name) not in codes for name in edge)]:
        raise ValueError(
            f"`lineage=` takes pairs of the types in `label_key=` ({examples(codes)}), not {examples(wrong)}."
        )
    return tuple((codes[str(first)], codes[str(second)]) for first, second in lineage)
