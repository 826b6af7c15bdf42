"""Objects whose matrices are on disk, which anndata and mudata can neither copy nor save without loading them."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import h5py
from anndata import AnnData
from anndata.abc import CSCDataset, CSRDataset
from mudata import MuData

from mubench._access.rows import is_dask, is_in_memory
from mubench._log import quiet_mudata

_ANNOTATIONS = ("obs", "var", "obsm", "varm", "obsp", "varp", "uns")


def is_on_disk(matrix: Any) -> bool:
    """Whether it is an array of HDF5 or Zarr, dense or sparse."""
    return not (matrix is None or is_in_memory(matrix) or is_dask(matrix))


def node_of(matrix: Any) -> Any:
    """The array or the group that holds a matrix on disk."""
    return matrix.group if isinstance(matrix, CSRDataset | CSCDataset) else matrix


def files_behind(mdata: MuData) -> set[str]:
    """The HDF5 files from which an object reads its matrices."""
    nodes = [node_of(matrix) for matrix in matrices_on_disk(mdata).values()]
    files = {node.file.filename for node in nodes if isinstance(node, h5py.HLObject)}
    return files | {str(data.filename) for data in (mdata, *mdata.mod.values()) if data.isbacked}


def matrices_on_disk(data: AnnData | MuData) -> dict[str, Any]:
    """Each `X`, layer and `raw.X` that is on disk, by its place in a saved file."""
    return {place: matrix for place, matrix in _matrices(data) if is_on_disk(matrix)}


def rebuilt(data: Any, convert: Callable[[Any], Any]) -> Any:
    """An AnnData or MuData with `convert` of each `X`, layer and `raw.X`. It shares its other arrays with `data`."""
    return _rebuilt(data, convert, lambda part: part)


def copy_leaving_on_disk(data: Any) -> Any:
    """A copy of an AnnData or MuData that reads the same matrices on disk."""
    return _rebuilt(data, lambda matrix: matrix if is_on_disk(matrix) else matrix.copy(), deepcopy)


def _rebuilt(data: Any, convert: Callable[[Any], Any], take: Callable[[Any], Any]) -> Any:
    def parts(holder: Any, *names: str) -> dict[str, Any]:
        found = {name: getattr(holder, name) for name in names}
        return {name: take(part.copy() if name in ("obs", "var") else dict(part)) for name, part in found.items()}

    if isinstance(data, MuData):
        modalities = {name: _rebuilt(modality, convert, take) for name, modality in data.mod.items()}
        with quiet_mudata():
            return MuData(modalities, axis=data.axis, **parts(data, *_ANNOTATIONS, "obsmap", "varmap"))
    layers = {name: convert(matrix) for name, matrix in data.layers.items() if name is not None}
    raw = None if data.raw is None else {"X": convert(data.raw.X), **parts(data.raw, "var", "varm")}
    values = data.X
    return AnnData(None if values is None else convert(values), layers=layers, raw=raw, **parts(data, *_ANNOTATIONS))


def _matrices(data: AnnData | MuData, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(data, MuData):
        for name, modality in data.mod.items():
            yield from _matrices(modality, f"{prefix}mod/{name}/")
    elif not data.is_view:  # a view reads its part of a matrix whenever it is asked for it
        yield f"{prefix}X", data.X
        yield from ((f"{prefix}layers/{name}", matrix) for name, matrix in data.layers.items() if name is not None)
        if data.raw is not None:
            yield f"{prefix}raw/X", data.raw.X
