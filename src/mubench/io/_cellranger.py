"""Read Cell Ranger's feature-barcode matrices."""

import warnings
from io import BufferedReader
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique
from scipy.io import mmread
from scipy.sparse import csr_matrix
from xopen import xopen

from mubench._log import examples, logger, warn
from mubench.io._chunks import read_vector

MATRIX_SUFFIXES = ("matrix.mtx", "matrix.mtx.gz")
FEATURE_TYPES = "feature_types"
GENES, PEAKS = "Gene Expression", "Peaks"

_RESULTS = ("filtered_feature_bc_matrix", "filtered_peak_bc_matrix", "sample_filtered_feature_bc_matrix")
_FEATURE_COLUMNS = ("gene_ids", "name", FEATURE_TYPES)


def find_matrix(folder: Path) -> Path:
    """The matrix file of a matrix folder, or the filtered one of a run's folder or of its `outs`."""
    for place in (folder, folder / "outs"):
        for name in _RESULTS:
            if (place / f"{name}.h5").is_file():
                return place / f"{name}.h5"
            if (place / name).is_dir():
                return find_matrix(place / name)
    names = sorted(entry.name for entry in folder.iterdir() if not entry.name.startswith("."))
    matrices = [name for name in names if name.endswith(MATRIX_SUFFIXES) and f"{name}.gz" not in names]
    if len(matrices) > 1:
        raise ValueError(f"{folder} holds several matrices ({examples(matrices)}). Name the one to read.")
    if not matrices:
        raise ValueError(f"{folder} holds no `matrix.mtx`, only {examples(names, 5)}. Name a matrix folder or a file.")
    return folder / matrices[0]


def read_cellranger(path: Path) -> AnnData:
    """All features of an `.h5` or `matrix.mtx` file, with unique names."""
    if any(f"raw_{kind}_bc_matri" in f"{path.parent.name}/{path.name}" for kind in ("feature", "peak", "gene")):
        warn(f"{path} is a raw matrix, in which most barcodes are empty droplets. Filter it, or read the filtered one.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Variable names are not unique")
        adata = _read_h5(path) if path.suffix.lower() == ".h5" else _read_mtx(path)
    if (repeated := adata.var_names.duplicated()).any():
        shown = examples(adata.var_names[repeated])
        logger.info("%d feature names of %s repeat (%s) and get a suffix", repeated.sum(), path.name, shown)
        adata.var_names = make_index_unique(adata.var_names)
    return adata


def _read_h5(path: Path) -> AnnData:
    with h5py.File(path, "r") as file:
        if "matrix" in file:
            return _read_matrix_group(file["matrix"])
    import scanpy  # for Cell Ranger 2, which wrote a group for each genome

    return getattr(scanpy, "io", scanpy).read_10x_h5(path, gex_only=False)  # scanpy 1.13 moved its readers


def _read_matrix_group(group: h5py.Group) -> AnnData:
    """The same names and columns as scanpy's reader gives."""
    shape = tuple(group["shape"][()][::-1].tolist())
    index_type = np.int32 if len(group["data"]) < 2**31 else np.int64
    arrays = read_vector(group["data"], np.float32), read_vector(group["indices"], index_type), group["indptr"][()]
    stored = {name: node for name, node in group["features"].items() if isinstance(node, h5py.Dataset)}
    columns = {name: _column(node) for name, node in stored.items() if name != "_all_tag_keys"}
    ids = {"gene_id": "gene_ids", "id": "probe_ids"} if "gene_id" in columns else {"id": "gene_ids"}
    var = {new: columns.pop(old) for old, new in (ids | {"feature_type": FEATURE_TYPES}).items()}
    names = columns.pop("name")
    obs = pd.DataFrame(index=_column(group["barcodes"]))
    if "filtered_barcodes" in group:
        obs["filtered_barcodes"] = group["filtered_barcodes"][()].astype(bool)
    return AnnData(csr_matrix(arrays, shape=shape), obs, pd.DataFrame(var | columns, index=names))


def _column(dataset: h5py.Dataset) -> np.ndarray:
    values = dataset[()]
    if values.dtype.kind in "SO":
        return np.array(list(map(bytes.decode, values.tolist())), object)
    return values if values.dtype == bool else values.astype(str)


def _read_mtx(path: Path) -> AnnData:
    # scanpy's reader takes neither `peaks.bed` nor unzipped files, and makes a missing value of a gene called NA.
    var = _features(_beside(path, "features.tsv", "genes.tsv", "peaks.bed"))
    barcodes = _table(_beside(path, "barcodes.tsv"))[0]
    # mmread asks for a kilobyte at a time.
    with BufferedReader(xopen(path, "rb", threads=0), 2**20) as file:  # type: ignore[type-var]
        counts = mmread(file, spmatrix=False)
    if counts.shape != (len(var), len(barcodes)):
        raise ValueError(
            f"the matrix is {counts.shape[0]} features x {counts.shape[1]} cells, but the files beside it list "
            f"{len(var)} features and {len(barcodes)} barcodes. Use the three files of one run"
        )
    return AnnData(csr_matrix(counts.T, dtype=np.float32), obs=pd.DataFrame(index=barcodes.to_numpy()), var=var)


def _features(path: Path) -> pd.DataFrame:
    table = _table(path)
    if "peaks.bed" in path.name:
        names = table[0] + ":" + table[1] + "-" + table[2]
        return pd.DataFrame({FEATURE_TYPES: PEAKS}, index=names.to_numpy())
    names = table[min(1, table.shape[1] - 1)]
    var = table.iloc[:, : len(_FEATURE_COLUMNS)].rename(columns=dict(enumerate(_FEATURE_COLUMNS)))
    return var.drop(columns="name", errors="ignore").set_axis(names.to_numpy())


def _beside(matrix: Path, *names: str) -> Path:
    """A matrix's companion file. Archives such as GEO put the sample's name before all three."""
    prefix = matrix.name[: matrix.name.rindex("matrix.mtx")]
    candidates = [matrix.with_name(f"{prefix}{name}{suffix}") for name in names for suffix in (".gz", "")]
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    raise ValueError(f"there is no {' or '.join(prefix + name for name in names)} beside the matrix. Put it there")


def _table(path: Path) -> pd.DataFrame:
    comment = "#" if "peaks.bed" in path.name else None  # barcodes may hold a `#`
    return pd.read_csv(path, sep="\t", header=None, dtype=str, na_filter=False, comment=comment)
