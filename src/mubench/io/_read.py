"""Read data files into a MuData."""

import re
from os import PathLike
from pathlib import Path

import anndata
import mudata
import numpy as np
from anndata import AnnData
from mudata import MuData

from mubench._access.columns import obs_columns
from mubench._access.on_disk import matrices_on_disk, rebuilt
from mubench._access.rows import in_memory
from mubench._files import FilePath
from mubench._genome.peaks import are_peak_names
from mubench._log import examples, logger, quiet_mudata
from mubench.io._backed import open_backed
from mubench.io._cellranger import FEATURE_TYPES, GENES, MATRIX_SUFFIXES, PEAKS, find_matrix, read_cellranger

# muon's names; "GEX", "ATAC" and "ADT" are the feature types of the NeurIPS 2021 files.
_MODALITIES = {GENES: "rna", PEAKS: "atac", "Antibody Capture": "prot", "GEX": "rna", "ATAC": "atac", "ADT": "prot"}


@quiet_mudata()
def read(*paths: FilePath, rna: FilePath | None = None, atac: FilePath | None = None, backed: bool = False) -> MuData:
    """Read Cell Ranger output, `.h5ad` and `.h5mu` files into one MuData.

    Parameters
    ----------
    *paths
        Files or folders, each of which adds all its modalities: an `.h5mu` or `.h5ad` file; a `.zarr` folder; the
        `.h5` file, matrix folder, `matrix.mtx` file or `outs` folder of Cell Ranger, its ATAC or its ARC pipeline.
    rna, atac
        A file or folder from which to take only that modality.
    backed
        Leave `X`, the layers and `raw.X` of `.h5mu`, `.h5ad` and `.zarr` input on disk, opened read-only. Cell Ranger
        output, and an AnnData that has to be split by feature type, are loaded all the same.

    Returns
    -------
    A MuData. Genes go to `"rna"`, peaks to `"atac"` and antibodies to `"prot"`, by `var["feature_types"]` or else
    by whether the features have coordinates for names. A single `.h5mu` file is returned as it was saved.

    Examples
    --------
    >>> import tempfile
    >>> import mubench as mb
    >>> cells = mb.datasets.simulate_multiome(50)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cells["rna"].write_h5ad(f"{folder}/genes.h5ad")
    ...     cells["atac"].write_h5ad(f"{folder}/peaks.h5ad")
    ...     list(mb.io.read(f"{folder}/genes.h5ad", f"{folder}/peaks.h5ad").mod)
    ['rna', 'atac']
    """
    sources: list[tuple[FilePath, str | None]] = [(path, None) for path in paths]
    sources += [(path, name) for name, path in {"rna": rna, "atac": atac}.items() if path is not None]
    if not sources:
        raise ValueError("There is nothing to read. Name a file or folder, or one each for RNA and ATAC.")
    files = [(_locate(path), only) for path, only in sources]
    modalities: dict[str, AnnData] = {}
    for file, only in files:
        data = _load(file, backed)
        if isinstance(data, MuData) and len(files) == 1 and only is None:
            return data
        for name, adata in _modalities(data, file, only).items():
            if name in modalities:
                raise ValueError(
                    f"{file} holds {name!r}, and so does an earlier file. Say which file gives `rna` and which "
                    "`atac`, or join samples first with `anndata.concat` or `mb.pp.merge_peaks`."
                )
            logger.info("Read %r from %s: %d cells x %d features", name, file.name, *adata.shape)
            modalities[name] = adata
    return MuData(dict(sorted(modalities.items(), key=lambda item: item[0] != "rna")))


def _locate(source: FilePath) -> Path:
    if not isinstance(source, str | PathLike):
        raise TypeError(
            f"Expected paths, one by one, but got {type(source).__name__}. "
            "Join objects that are already loaded with `MuData({'rna': rna, 'atac': atac})`."
        )
    path = Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {source}.")
    if path.is_dir():
        return path if path.suffix.lower() == ".zarr" else find_matrix(path)
    if path.suffix.lower() not in (".h5mu", ".h5ad", ".h5") and not path.name.endswith(MATRIX_SUFFIXES):
        raise ValueError(f"Cannot read {source}: it is no .h5mu, .h5ad, Cell Ranger .h5 or matrix.mtx file.")
    return path


def _load(file: Path, backed: bool) -> MuData | AnnData:
    readers = {".h5mu": mudata.read_h5mu, ".h5ad": anndata.read_h5ad, ".zarr": mudata.read_zarr}
    suffix = file.suffix.lower()
    reader = open_backed if backed and suffix in readers else readers.get(suffix, read_cellranger)
    try:
        data = reader(file)
    except (MemoryError, Warning):
        raise
    except Exception as error:  # the readers raise anything for a damaged file, a bare Exception included
        raise ValueError(
            f"Cannot read {file}: {str(error).rstrip('.')}. Check that it is complete and of the format that its "
            "name says."
        ) from error
    if isinstance(data, MuData):
        data._axis = int(data.axis)  # mudata 0.4 reads a NumPy integer from HDF5, and then cannot write that to Zarr
    return data


def _modalities(data: MuData | AnnData, file: Path, only: str | None) -> dict[str, AnnData]:
    """A file's modalities by name, or the one asked for."""
    if isinstance(data, MuData):
        found = {name: _with_shared_columns(data, name) for name in data.mod}
    elif FEATURE_TYPES in data.var and data.var[FEATURE_TYPES].isin(_MODALITIES).any():
        names = data.var[FEATURE_TYPES].astype(str).astype("category").map(_modality_name, na_action=None)
        if names.nunique(dropna=False) > 1 and matrices_on_disk(data):
            logger.info("%s is read whole, as it holds several modalities in one matrix", file.name)
            data = rebuilt(data, in_memory)
        found = {name: _features(data, np.flatnonzero(names == name)) for name in names.unique()}
    else:
        # Peaks under other names may have their coordinates in `var`, so there the user's word counts.
        found = {"atac" if are_peak_names(data.var_names) else only or "rna": data}
    if only is None:
        return found
    if only not in found:
        features = examples(name for adata in found.values() for name in adata.var_names)
        raise ValueError(f"{file} was given as {only!r}, but holds {list(found)} ({features}). Are the files swapped?")
    return {only: found[only]}


def _features(adata: AnnData, columns: np.ndarray) -> AnnData:
    if len(columns) == adata.n_vars:
        return adata
    is_range = len(columns) and np.ptp(columns) < len(columns)  # which SciPy cuts out much faster
    return adata[:, slice(columns[0], columns[-1] + 1) if is_range else columns].copy()


def _modality_name(feature_type: object) -> str:
    return _MODALITIES.get(str(feature_type)) or re.sub(r"\W+", "_", str(feature_type).lower())


def _with_shared_columns(mdata: MuData, name: str) -> AnnData:
    """A modality that leaves its MuData takes along the columns that were kept there."""
    adata = mdata.mod[name]
    adata.obs = adata.obs.assign(**{key: column.array for key, column in obs_columns(mdata, name).items()})
    return adata
