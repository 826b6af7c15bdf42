"""Hand sets of elements to LD score regression, and read what it found."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from mubench._access.atlas import Cells
from mubench._access.atlas_tables import read_table
from mubench._files import FilePath, atomic_path
from mubench._genome.text import existing_file
from mubench._log import examples

_COLUMNS = {
    "Category": "category",
    "Prop._SNPs": "snp_share",
    "Prop._h2": "h2_share",
    "Prop._h2_std_error": "h2_share_error",
    "Enrichment": "enrichment",
    "Enrichment_std_error": "enrichment_error",
    "Enrichment_p": "pvalue",
}
_COEFFICIENTS = {"Coefficient": "coefficient", "Coefficient_std_error": "coefficient_error", "Coefficient_z-score": "z"}


def write_element_sets(data: Cells, folder: FilePath, *, key: str = "specific_elements") -> pd.DataFrame:
    """Write one sorted BED file for each set and type, as LDSC's `make_annot.py --bed-file` takes them.

    Coordinates and chromosome names are those of the peaks, so they must be in the build of LDSC's reference panel.

    Parameters
    ----------
    data
        After :func:`mubench.tl.specific_elements`.
    folder
        Where to put `{set}.{type}.bed`; it is made if need be. In a type's name, anything but ASCII letters, digits,
        `+` and `-` becomes `_`, and names that would then clash are numbered.
    key
        The result's key in `uns`.

    Returns
    -------
    A row per file: `set`, `cell_type`, `path`.

    Examples
    --------
    >>> import tempfile
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.specific_elements(mdata, "cell_type", n_elements=100)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mb.io.write_element_sets(mdata, folder)["path"][0].name
    'accessible.type_1.bed'
    """
    elements, place = read_table(data, key, "elements", "mb.tl.specific_elements"), Path(folder).expanduser()
    if place.exists() and not place.is_dir():
        raise ValueError(f"{folder} is a file. Name a folder.")
    stems: dict[str, str] = {}
    for name in elements["cell_type"].unique():
        stem = re.sub(r"[^A-Za-z0-9+-]", "_", name)[:100]
        taken = stem.lower() in map(str.lower, stems.values())  # some file systems ignore case
        stems[name] = f"{stem}.{len(stems) + 1}" if taken else stem
    place.mkdir(parents=True, exist_ok=True)
    files = []
    with ExitStack() as pending:  # no file is put in place until all are written
        for (title, name), own in elements.groupby(["set", "cell_type"]):
            files.append((title, name, place / f"{title}.{stems[name]}.bed"))
            ordered = own[["chrom", "start", "end"]].sort_values(["chrom", "start", "end"])
            temporary = pending.enter_context(atomic_path(files[-1][2]))
            ordered.to_csv(temporary, sep="\t", header=False, index=False, lineterminator="\n")
    return pd.DataFrame(files, columns=["set", "cell_type", "path"])


def read_ldsc(files: pd.DataFrame | Mapping[str, FilePath], *, category: str | None = None) -> pd.DataFrame:
    r"""Read each type's own row from the `.results` files of `ldsc.py --h2 --overlap-annot`.

    Parameters
    ----------
    files
        A file by type; or a table with a `path` column, whose other columns, such as `set`, `cell_type` and `trait`,
        are kept.
    category
        The row's name, such as `"L2_1"`. By default it is the only row that came from an annotation file of its
        own, before or after the baseline's.

    Returns
    -------
    A row per file, with `category`, `snp_share`, `h2_share`, `h2_share_error`, `enrichment`, `enrichment_error` and
    `pvalue`; and `coefficient`, `coefficient_error` and `z` if LDSC printed them.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import mubench as mb
    >>> header = "Category Prop._SNPs Prop._h2 Prop._h2_std_error Enrichment Enrichment_std_error Enrichment_p"
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "T.results")
    ...     _ = path.write_text("\n".join([header, "L2_0 0.01 0.2 0.05 20 5 1e-4"]).replace(" ", "\t"))
    ...     mb.io.read_ldsc({"T": path})["enrichment"].tolist()
    [20.0]
    """
    table = pd.DataFrame(list(files.items()), columns=["cell_type", "path"]) if isinstance(files, Mapping) else files
    if not isinstance(table, pd.DataFrame) or "path" not in table or not len(table):
        raise ValueError("`files` takes a dict from type to file, or a table with a `path` column, and not empty ones.")
    rows = pd.concat([_own_row(existing_file(path, "LDSC results"), category) for path in table["path"]])
    return pd.concat([part.reset_index(drop=True) for part in (table.drop(columns="path"), rows)], axis=1)


def _own_row(path: Path, category: str | None) -> pd.DataFrame:
    names = _COLUMNS | _COEFFICIENTS
    try:
        results = pd.read_csv(path, sep="\t", dtype=dict.fromkeys(names, float) | {"Category": str})
    except ValueError as error:
        raise ValueError(f"{path} is no `.results` file of LDSC ({str(error)[:200]}).") from error
    if lacking := [name for name in _COLUMNS if name not in results]:
        raise ValueError(f"{path} lacks the columns {examples(lacking)}. Run `ldsc.py --h2` with `--overlap-annot`.")
    categories = results["Category"].fillna("")
    # LDSC ends each name with the position of its annotation in `--ref-ld-chr`.
    own = (
        ~categories.str.rpartition("_")[2].duplicated(keep=False)
        if category is None and len(results)
        else categories == category
    )
    if own.sum() != 1:
        raise ValueError(
            f"It is unclear which row of {path} to read. Pass `category=`, one of {examples(categories[::-1], 5)}."
        )
    return results.loc[own, [name for name in names if name in results]].rename(columns=names)
