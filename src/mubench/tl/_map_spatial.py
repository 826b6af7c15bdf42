"""Carry labels and expression from a single-cell reference to spatial cells."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData
from mudata import MuData

import mubench
from mubench._access.gene_choice import choose_genes
from mubench._access.labels import read_labels
from mubench._access.modality import PerModality, feature_names
from mubench._access.panel import check_shared, panel_genes
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, record, writable
from mubench._log import warn
from mubench.methods._diagnosis import judge
from mubench.methods._registry import MethodLike, resolve

_REFERENCE, _SPATIAL = "reference", "spatial"
_SIDES: dict[str, Any] = {"rna": _REFERENCE, "atac": _SPATIAL}


@all_or_nothing
def map_spatial(
    spatial: AnnData,
    reference: AnnData,
    label_key: str | None = None,
    *,
    genes: str | Sequence[str] | None = None,
    method: MethodLike = "linked_ot",
    transfer: MethodLike = "ot",
    batch_key: PerModality = None,
    layer: PerModality = None,
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> AnnData | None:
    """Give spatial cells the labels of a single-cell reference, and the expression of genes that their panel lacks.

    This runs :func:`unpaired_embed` on the genes that both have, then :func:`transfer` and :func:`impute`. It does not
    use the cells' coordinates, so a spatial pattern in the result comes from the measurements alone.

    Parameters
    ----------
    spatial
        Single cells by the panel's genes: counts, or normalised or scaled values.
    reference
        Cells of the same tissue, best with all their genes. Names are matched by id, by symbol, and then in any case.
    label_key
        The reference's `obs` column of labels.
    genes
        The reference's genes to impute; by default none. Each takes up to 8 bytes a cell.
    method, transfer
        The embedding and the transfer: names from :func:`mubench.methods.available`, or settings objects.
    batch_key
        The `obs` column of batches whose effects to remove: one name, or as in `{"spatial": "section"}`.
    layer
        The layer with counts: one name, or as in `{"reference": "counts"}`.
    key_added
        The stem of the labels' keys, by default `label_key`. If given, the other keys start with it and `_`.
    rng
        A seed or generator.
    copy
        Return a changed copy of `spatial`, and leave it alone. The reference is never changed.

    Returns
    -------
    None, or the copy. Writes, in `spatial`:

    `obs["{key}_pred"]`, `obs["{key}_best"]`, `obs["{key}_confidence"]`, `obsm["{key}_proba"]`
        The labels, as from :func:`transfer`.
    `uns["{key}_proba"]`, `uns["{key}_transfer"]`
        The order of the classes, and the transfer's parameters.
    `obsm["imputed"]`, `uns["imputed"]`
        The `genes`, as from :func:`impute`. Read them with :func:`mubench.get.imputed`.
    `uns["map_spatial"]`
        The parameters, and the `"verdict"` with its `"reasons"`. With the default method also `"held_out"`: for each
        shared gene, the correlation between its measurement and its prediction from the other genes.

    Warns
    -----
    UserWarning
        If the verdict is not `"good"`.

    Examples
    --------
    >>> import mubench as mb
    >>> spatial, reference = mb.datasets.simulate_spatial(500)
    >>> mb.tl.map_spatial(spatial, reference, "cell_type", genes=["GENE1", "GENE2"])
    >>> spatial.uns["map_spatial"]["verdict"], mb.get.imputed(spatial).shape
    ('good', (500, 2))
    """
    for name, adata in {_SPATIAL: spatial, _REFERENCE: reference}.items():
        if not isinstance(adata, AnnData):
            raise TypeError(f"`{name}` must be an AnnData, not {type(adata).__name__}. Pass one modality or table.")
    supervised, transferring = resolve(method, "unpaired").info.supervised, resolve(transfer, "transfer")
    check_shared(reference, spatial, panel_genes(reference, spatial))
    if genes is not None:
        choose_genes(feature_names(reference), genes, _REFERENCE)
    mdata = _side_by_side(reference, spatial)
    if label_key is not None:
        read_labels(mdata, _REFERENCE, label_key)
        transferring.check_size(max(spatial.n_obs, reference.n_obs))
    stem = label_key if key_added is None else key_added
    spatial = writable(spatial, copy, stem)

    reading: dict[str, Any] = {"layer": layer, **_SIDES}
    known = label_key if supervised else None
    mubench.tl.unpaired_embed(mdata, method, batch_key=batch_key, label_key=known, rng=rng, **reading)
    judged = _judged(mdata, rng)
    if label_key is not None:
        mubench.tl.transfer(mdata, label_key, transfer, key_added=stem, rng=rng, **reading)
    prefix = "" if key_added is None else f"{key_added}_"
    if genes is not None:
        mubench.tl.impute(mdata, genes, key_added=f"{prefix}imputed", **reading)

    mapped = mdata.mod[_SPATIAL]
    if label_key is not None:
        columns = [f"{stem}_{part}" for part in ("best", "pred", "confidence")]
        spatial.obs = spatial.obs.assign(**{column: mapped.obs[column].array for column in columns})
        spatial.uns[f"{stem}_transfer"] = mdata.uns[f"{stem}_transfer"]
    for key in mapped.uns:  # the probabilities and the expression, each with the names of its columns
        spatial.obsm[key], spatial.uns[key] = mapped.obsm[key], mapped.uns[key]
    params = {
        key: mdata.uns["X_joint"]["params"].get(key) for key in ("method", "settings", "batch_key", "layer", "rng")
    }
    spatial.uns[f"{prefix}map_spatial"] = record(params | {"label_key": label_key}, **judged)
    return spatial if copy else None


def _side_by_side(reference: AnnData, spatial: AnnData) -> MuData:
    """A MuData that shares the two objects' matrices, and can be written to without changing them."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(not unique|same name|[Dd]uplicated)")  # shared genes are the point
        warnings.filterwarnings("ignore", category=FutureWarning, module="mudata")
        sides = {
            name: AnnData(adata.X, adata.obs.copy(), adata.var.copy(), layers=_layers(adata), raw=adata.raw)
            for name, adata in {_REFERENCE: reference, _SPATIAL: spatial}.items()
        }
        return MuData(sides)


def _layers(adata: AnnData) -> dict[str, Any]:
    return {name: matrix for name, matrix in adata.layers.items() if name is not None}


def _judged(mdata: MuData, rng: Seed) -> dict[str, Any]:
    """The verdict and what it rests on. `linked_ot` has tested itself, and has warned; others are tested here."""
    details = mdata.uns["X_joint"].get("details", {})
    if "evidence" in details:
        verdict, reasons = judge(details["evidence"])
        scores = {**details["evidence"], "held_out": details["held_out"]}
        return {"verdict": verdict, "reasons": np.array(reasons, dtype=object), **scores}
    mubench.tl.diagnose(mdata, rng=rng, **_SIDES)
    result = mdata.uns["diagnosis"]
    if result["verdict"] != "good":
        warn(f"The verdict on the mapping is {result['verdict']!r}. {' '.join(result['reasons'])}")
    return {key: result[key] for key in ("verdict", "reasons", "gene_z", "agreement")}
