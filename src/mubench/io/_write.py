"""Write results to files."""

import codecs
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mudata
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from mudata import MuData

from mubench._access.on_disk import files_behind, matrices_on_disk
from mubench._files import FilePath, atomic_path, check_destination
from mubench._log import quiet_mudata
from mubench.get._joint_adata import joint_adata
from mubench.io._backed import write_backed

# A spreadsheet takes these for formulas. A signed number or a lone sign, such as a strand, it takes as it is.
_FORMULA = re.compile(r"(?![+-](\d+\.?\d*)?\Z)(\s*[=+\-@]|[\t\r])")


def write_h5mu(mdata: MuData, path: FilePath, *, compression: str | None = None) -> None:
    """Write a MuData under a temporary name and then move it, so that a failure never damages an existing file.

    Parameters
    ----------
    mdata
        The object. Matrices that are on disk are copied without being loaded, and go on being read from their own file.
    path
        The `.h5mu` file. It must not be one from which the object reads its matrices.
    compression
        `"gzip"` for a smaller file that is slower to write.

    Examples
    --------
    >>> import tempfile
    >>> import mubench as mb
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mb.io.write_h5mu(mb.datasets.simulate_multiome(50), f"{folder}/cells.h5mu")
    ...     mb.io.read(f"{folder}/cells.h5mu").n_obs
    50
    """
    if not isinstance(mdata, MuData):
        raise TypeError(f"Expected a MuData and then a path, got {type(mdata).__name__} first.")
    destination = check_destination(path)
    if destination.exists() and any(Path(file).exists() and destination.samefile(file) for file in files_behind(mdata)):
        raise ValueError(f"{path} holds this object's counts, which are still read from it. Write to another file.")
    if destination.suffix.lower() in (".h5ad", ".h5", ".zarr"):  # readers go by the name, and would refuse the file
        raise ValueError(
            f"{path} is named as another format. End the name in .h5mu; for one AnnData, write "
            "`mb.get.joint_adata(mdata)`."
        )
    with atomic_path(path) as temporary, quiet_mudata():
        if mdata.isbacked or matrices_on_disk(mdata):
            write_backed(mdata, temporary, compression)
        else:
            mudata.write_h5mu(temporary, mdata, compression=compression)


def write_csv(
    data: MuData | pd.DataFrame,
    path: FilePath,
    *,
    obsm: str | Sequence[str] | None = None,
    rna: str = "rna",
    atac: str = "atac",
) -> None:
    """Write results as a CSV file that R and spreadsheets read.

    Text is quoted, and missing values are empty. Text that a spreadsheet would run as a formula, such as `=1+1`,
    gets an apostrophe in front. The file is UTF-8, with a byte order mark if any text is not ASCII.

    Parameters
    ----------
    data
        A MuData gives one row per profile, with the `obs` of :func:`mubench.get.joint_adata`. A DataFrame is
        written as it is, with its index unless that only numbers the rows.
    path
        The file. It is written under a temporary name and then moved.
    obsm
        The joint embeddings to add, as columns `X_joint_1`, `X_joint_2`, and so on. By default all of them.
    rna, atac
        The modalities' names.

    Examples
    --------
    >>> import tempfile
    >>> import pandas as pd
    >>> import mubench as mb
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mb.io.write_csv(mb.datasets.simulate_multiome(50), f"{folder}/cells.csv")
    ...     list(pd.read_csv(f"{folder}/cells.csv"))
    ['profile', 'modality', 'cell_name', 'cell_type', 'batch']
    """
    table = data if isinstance(data, pd.DataFrame) else _profiles(data, obsm, rna, atac)
    if table.index.names != [None] or not pd.api.types.is_integer_dtype(table.index):
        table = table.reset_index(allow_duplicates=True)
    names = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else name for name in table.columns]
    header = [_as_text(name) for name in names]
    columns = [_as_arrow(table.iloc[:, position]) for position in range(len(names))]
    words = [word for column in columns if pa.types.is_dictionary(column.type) for word in column.dictionary.tolist()]
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        if not "".join(header + words).isascii():
            file.write(codecs.BOM_UTF8)  # without it, Excel reads the system's code page
        pyarrow.csv.write_csv(pa.Table.from_arrays(columns, header), file)


def _profiles(mdata: MuData, obsm: str | Sequence[str] | None, rna: str, atac: str) -> pd.DataFrame:
    cells = joint_adata(mdata, use_rep=obsm, rna=rna, atac=atac)
    embeddings = [
        pd.DataFrame(array, cells.obs_names, [f"{key}_{number + 1}" for number in range(array.shape[1])])
        for key, array in cells.obsm.items()
    ]
    return pd.concat([cells.obs, *embeddings], axis=1).rename_axis("profile")


def _as_arrow(column: pd.Series) -> pa.Array:
    column = column.infer_objects()
    if pd.api.types.is_bool_dtype(column):
        column = column.astype(object).map({True: "TRUE", False: "FALSE"})  # the spelling that R knows
    elif pd.api.types.is_numeric_dtype(column):
        return pa.array(column, from_pandas=True)
    codes, values = pd.factorize(column.astype(object).map(str, na_action="ignore"))
    words = pa.array([_as_text(value) for value in values], pa.string())
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), words)


def _as_text(value: Any) -> str:
    text = str(value)
    return f"'{text}" if _FORMULA.match(text) else text
