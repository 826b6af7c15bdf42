"""Both modalities' cells in one AnnData."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique
from mudata import MuData
from scipy.sparse import csr_array, csr_matrix, vstack

import mubench
from mubench._access.activity import read_activity
from mubench._access.columns import obs_columns
from mubench._access.labels import encode_labels
from mubench._access.modality import (
    PerModality,
    get_modalities,
    open_assay,
    read_joint,
)
from mubench._access.values import check_fits
from mubench._log import examples
from mubench.methods._assay import Assay

MODALITY, CELL_NAME = "modality", "cell_name"
JOINT_SUFFIX = "_joint"


def joint_adata(
    mdata: MuData,
    *,
    X: Literal["activity", "imputed"] | None = None,
    use_rep: str | Sequence[str] | None = None,
    layer: PerModality = None,
    rna: str = "rna",
    atac: str = "atac",
) -> AnnData:
    """Gather RNA and ATAC cells in one AnnData, for scanpy.

    Parameters
    ----------
    mdata
        Both modalities. It is not changed.
    X
        What the ATAC cells' rows of `X` hold, beside the RNA cells' expression: their stored gene `"activity"`, or
        their `"imputed"` expression. Values are log-normalised, over the genes that both have. By default no `X`,
        and no count is read.
    use_rep
        The embeddings to take from `obsm`. By default all joint embeddings that mubench stored.
    layer
        The layer with the RNA counts, for `X`.
    rna, atac
        The modalities' names.

    Returns
    -------
    One row per profile, RNA first. Rows keep their names if no name repeats, and else are called
    `{name}_{modality}`.

    `obs["modality"]`, `obs["cell_name"]`
        Where the row comes from, and its name there.
    `obs["{key}_joint"]`
        For each transferred label: the reference cells' own, and the other cells' prediction. Unless those have a
        column `{key}` of their own, `obs["{key}"]` holds the same.
    `obs`, the rest
        The columns of both modalities and of the MuData, missing where a modality has none.
    `obsm`
        The embeddings.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.unpair(mb.datasets.simulate_multiome(500))
    >>> mb.tl.unpaired_embed(mdata)
    >>> mb.tl.ot_transfer(mdata, "cell_type")
    >>> cells = mb.get.joint_adata(mdata)
    >>> cells.n_obs, "cell_type_joint" in cells.obs, "X_joint" in cells.obsm
    (1000, True, True)
    """
    if X not in (None, "activity", "imputed"):
        raise ValueError(f"`X=` must be 'activity', 'imputed' or None, not {X!r}.")
    first, second = get_modalities(mdata, rna, atac)
    if use_rep is None:
        shared = [key for key in first.obsm if key in second.obsm]
        # Two modalities' own `X_pca` are no joint embedding, however alike their shapes.
        use_rep = [key for key in shared if key.startswith("X_joint") or _is_record(mdata.uns.get(key))]
    keys = [use_rep] if isinstance(use_rep, str) else use_rep
    obsm = {key: np.vstack(read_joint(mdata, (rna, atac), key)) for key in keys}
    obs = _joint_obs(mdata, (rna, atac))
    if X is None:
        return AnnData(obs=obs, obsm=obsm)
    values, genes = _joint_values(mdata, X, layer, rna, atac)
    return AnnData(values, obs=obs, var=pd.DataFrame(index=genes), obsm=obsm, uns={"log1p": {}})


def _is_record(entry: object) -> bool:
    return isinstance(entry, Mapping) and "format" in entry


def _joint_obs(mdata: MuData, names: tuple[str, str]) -> pd.DataFrame:
    sides = {name: obs_columns(mdata, name) for name in names}
    sizes = [mdata.mod[name].n_obs for name in names]
    for reference, target in (names, names[::-1]):
        for stem, label_key in _transfers(mdata, sides[reference], sides[target], target).items():
            sides[reference][stem + JOINT_SUFFIX] = _as_labels(sides[reference][label_key])
            sides[target][stem + JOINT_SUFFIX] = sides[target][f"{stem}_pred"]
            if stem == label_key and stem not in sides[target]:
                for side in sides.values():
                    side[stem] = side[stem + JOINT_SUFFIX]
    cell_names = pd.Index(np.concatenate([np.asarray(mdata.mod[name].obs_names, object) for name in names]))
    modality = np.repeat([0, 1], sizes)
    columns = {MODALITY: pd.Categorical.from_codes(modality, list(names)), CELL_NAME: cell_names}
    for key in dict.fromkeys(key for side in sides.values() for key in side):
        own = f"{key}_original" if key in (MODALITY, CELL_NAME) else key
        columns[own] = _stack([side.get(key) for side in sides.values()], sizes)
    unique = cell_names if cell_names.is_unique else cell_names + "_" + np.array(names, object)[modality]
    return pd.DataFrame(columns).set_axis(make_index_unique(unique))


def _transfers(
    mdata: MuData, reference: Mapping[str, object], target: Mapping[str, object], name: str
) -> dict[str, str]:
    """The reference's label column for each stem that the target `name` has predictions under."""
    found = {}
    for stem in (str(key).removesuffix("_pred") for key in target if str(key).endswith("_pred")):
        entry = mdata.uns.get(f"{stem}_transfer")
        params = entry["params"] if _is_record(entry) else {"label_key": stem, "target": name}
        if params["target"] == name and params["label_key"] in reference:
            found[stem] = params["label_key"]
    return found


def _as_labels(column: pd.Series) -> pd.Series:
    """Labels under the names that a transfer gives them."""
    labels = encode_labels(column)
    return pd.Series(pd.Categorical.from_codes(labels.codes, labels.classes))


def _stack(parts: list[pd.Series | None], sizes: list[int]) -> pd.Series:
    """One column from each modality's part, or lack of one, in a type that can be saved."""
    rows = [pd.RangeIndex(sizes[0]), pd.RangeIndex(sizes[0], sum(sizes))]
    present = [part.set_axis(index) for part, index in zip(parts, rows, strict=True) if part is not None]
    if all(map(pd.api.types.is_numeric_dtype, present)) and len(set(map(pd.api.types.is_bool_dtype, present))) == 1:
        column = pd.concat(present)
        if len(present) == 1 and column.dtype == bool:
            column = column.astype("boolean")
    else:
        named = [part.astype("category") for part in present]
        names = [part.cat.categories.astype(str) for part in named]
        union = pd.CategoricalDtype(pd.unique(np.concatenate(names)))
        codes = [
            np.append(union.categories.get_indexer(own), -1)[part.cat.codes]
            for part, own in zip(named, names, strict=True)
        ]
        column = pd.Series(
            pd.Categorical.from_codes(np.concatenate(codes), dtype=union),
            np.concatenate([part.index for part in present]),
        )
    return column.reindex(pd.RangeIndex(sum(sizes)))


def _joint_values(mdata: MuData, kind: str, layer: PerModality, rna: str, atac: str) -> tuple[csr_matrix, pd.Index]:
    if kind == "activity":
        activity = read_activity(mdata, atac)
        values, features = activity.log_normalised(), activity.features
    else:
        imputed = mubench.get.imputed(mdata, atac=atac)
        values, features = csr_matrix(imputed.X), imputed.var_names
    expression = open_assay(mdata, rna, layer=layer)
    genes = expression.features[expression.features.isin(features)]
    if genes.empty:
        raise ValueError(
            f"The genes of {rna!r} ({examples(expression.features)}) and of the stored {kind} values "
            f"({examples(features)}) have nothing in common. Compute those again."
        )
    check_fits(expression.n_cells * expression.row_size + values.nnz, "both modalities' genes")
    own = expression.map(partial(_logged_genes, expression.features.get_indexer(genes)))
    return csr_matrix(vstack([*own, values[:, features.get_indexer(genes)]], format="csr")), genes


def _logged_genes(genes: np.ndarray, block: Assay, rows: slice) -> csr_array:
    return block.take_features(genes).log_normalised()
