"""Open and save objects whose matrices stay on disk."""

from pathlib import Path
from typing import Any

import anndata
import h5py
import mudata
from anndata import AnnData
from anndata.io import read_elem, sparse_dataset
from mudata import MuData
from scipy.sparse import csr_matrix

from mubench._access.on_disk import is_on_disk, matrices_on_disk, node_of, rebuilt
from mubench._log import logger, progress
from mubench._math.blocks import row_blocks

_COPIED_AT_ONCE = 2**24


def open_backed(path: Path) -> AnnData | MuData:
    """An `.h5ad` or `.h5mu` file or a Zarr folder, read-only, with `X`, the layers and `raw.X` left in it.

    anndata's own backed mode would load the layers, where counts often are, and knows no Zarr.
    """
    if path.is_dir():
        import zarr

        return _open_object(zarr.open_group(path.absolute(), mode="r"))
    file = h5py.File(path.absolute(), "r")
    if "mod" in file or "encoding-type" in file.attrs:
        return _open_object(file)
    file.close()
    logger.info("%s is read whole, as it was saved by anndata 0.7 or earlier", path.name)
    return anndata.read_h5ad(path)


def write_backed(mdata: MuData, path: Path, compression: str | None) -> None:
    """Write an `.h5mu` file with empty matrices, and then copy those on disk over them."""
    shell = rebuilt(mdata, lambda matrix: csr_matrix(matrix.shape) if is_on_disk(matrix) else matrix)
    mudata.write_h5mu(path, shell, compression=compression)
    with h5py.File(path, "r+") as file:
        for place, matrix in progress(matrices_on_disk(mdata).items(), "Copying matrices"):
            del file[place]
            if (source := node_of(matrix)) is matrix:
                _copy_array(source, file, place, compression)
                file[place].attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
                continue
            encoding = {"encoding-type": f"{matrix.format}_matrix", "encoding-version": "0.1.0", "shape": matrix.shape}
            file.create_group(place).attrs.update(encoding)
            for name in ("data", "indices", "indptr"):
                _copy_array(source[name], file, f"{place}/{name}", compression)


def _open_object(group: Any) -> AnnData | MuData:
    if "mod" not in group:
        return AnnData(**_open_parts(group))
    order = [name for name in group["mod"].attrs.get("mod-order", []) if name in group["mod"]]
    modalities = {name: _open_object(group["mod"][name]) for name in dict.fromkeys([*order, *sorted(group["mod"])])}
    annotations = {name: read_elem(group[name]) for name in group if name != "mod"}
    return MuData(modalities, axis=group.attrs.get("axis", 0), **annotations)


def _open_parts(group: Any) -> dict[str, Any]:
    readers = {"X": _open_matrix, "layers": lambda layers: {name: _open_matrix(layers[name]) for name in layers}}
    readers["raw"] = _open_parts
    nodes = {name: group[name] for name in group}
    present = {name: node for name, node in nodes.items() if node.attrs.get("encoding-type") != "null"}
    return {name: readers.get(name, read_elem)(node) for name, node in present.items()}


def _open_matrix(node: Any) -> Any:
    return node if hasattr(node, "shape") else sparse_dataset(node)


def _copy_array(source: Any, file: h5py.File, place: str, compression: str | None) -> None:
    if isinstance(source, h5py.Dataset) and compression in (None, source.compression):
        file.copy(source, place)
        return
    target = file.create_dataset(place, source.shape, source.dtype, compression=compression)
    for rows in row_blocks(source.shape[0], source.shape[1] if source.ndim > 1 else 1, _COPIED_AT_ONCE):
        target[rows] = source[rows]
