"""Read omics matrices and clinical sheets."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from anndata import AnnData
from anndata.utils import make_index_unique
from mudata import MuData

from mubench._access.patients import id_heading, one_row_each, patient_of
from mubench._files import FilePath
from mubench._log import examples, logger
from mubench.io._numbers import as_numbers, read_numbers, without_missing
from mubench.io._samples import overlap, samples_in_columns, spelled_as
from mubench.io._sheet import Sheet, omic_name, read_sheet

Axis = Literal["rows", "columns"]
Mark = Literal[".", ","]

_ABOUT_FEATURES = re.compile(r"entrez.*|(gene[ _.]?)?length|chr(om(osome)?)?|start|end|totals?|sum", re.IGNORECASE)
_DATE = r"\d{1,2}-(?:Jan|Feb|Mar|Apr|Sep|Oct|Nov|Dec)|\d{4}-\d\d-\d\d"


def read_tables(
    omics: Mapping[str, FilePath] | Sequence[FilePath],
    clinical: FilePath | None = None,
    *,
    samples_in: Axis | Mapping[str, Axis] | None = None,
    sample_key: str | None = None,
    decimal: Mark | None = None,
    encoding: str = "utf-8-sig",
) -> MuData:
    """Read a cohort from CSV, TSV or xlsx files, with its samples aligned by name.

    Separators, decimal commas, titles, empty rows and the side on which the samples are need no options; where a file
    is ambiguous, the error names the one that settles it. A repeated sample counts once, and its rows must agree.

    Parameters
    ----------
    omics
        A file for each omic, by name or as a list, which is named after the files. `"book.xlsx#RNA"` names a sheet.
    clinical
        A sheet of what is known of the samples.
    samples_in
        `"rows"` or `"columns"`, for all omics or by name. By default the side on which the tables share names.
    sample_key
        The clinical column of sample names. By default the one that matches the omics best.
    decimal
        The decimal mark of files whose numbers, such as `1.234`, leave it open.
    encoding
        That of text files.

    Returns
    -------
    A modality for each omic, with NaN for missing values and any text columns in `var` or `obs`; and the clinical
    sheet in `obs`. Samples that an omic lacks stay in the others. The log names them, and all that is dropped.

    Examples
    --------
    >>> import tempfile
    >>> import mubench as mb
    >>> cohort = mb.datasets.simulate_bulk(20)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cohort["expression"].to_df().T.to_csv(f"{folder}/rna.csv", sep=";", decimal=",")
    ...     cohort["protein"].to_df().to_csv(f"{folder}/protein.tsv", sep="\\t")
    ...     mb.io.read_tables([f"{folder}/rna.csv", f"{folder}/protein.tsv"]).shape
    (20, 291)
    """  # noqa: D301 (the example needs an escape)
    paths = _named(omics)
    given = dict.fromkeys(paths, samples_in) if isinstance(samples_in, str) else dict(samples_in or {})
    if not set(given) <= set(paths) or not set(given.values()) <= {"rows", "columns"}:
        raise ValueError(
            f"`samples_in=` takes 'rows' or 'columns', for all or some of {list(paths)}; got {samples_in}."
        )
    sheet = None if clinical is None else read_sheet(clinical, encoding)
    read = {name: _matrix(read_sheet(path, encoding), decimal) for name, path in paths.items()}
    mentioned = [] if sheet is None else sheet.header + sheet.cells.unique().to_pylist()
    turned = samples_in_columns({name: values for name, (values, _) in read.items()}, given, mentioned)

    adatas, samples = {}, pd.Index([], dtype=object)
    for name, (values, notes) in read.items():
        adatas[name] = adata = _omic(values, notes, name in turned, str(paths[name]))
        adata.obs_names = spelled_as(adata.obs_names, samples, str(paths[name]))
        samples = samples.append(adata.obs_names.difference(samples, sort=False))
        logger.info(
            "%r has %d samples, in %s, and %d features",
            name,
            adata.n_obs,
            "columns" if name in turned else "rows",
            adata.n_vars,
        )
    for name, adata in adatas.items():
        if len(absent := samples.difference(adata.obs_names)):
            logger.warning("%d of %d samples lack %r: %s", len(absent), len(samples), name, examples(absent, 10))
        if not (order := samples[samples.isin(adata.obs_names)]).equals(adata.obs_names):
            adatas[name] = adata[order].copy()
    mdata = MuData(adatas)
    if sheet is not None:
        for key, column in _aligned(
            _clinical(sheet, sample_key, decimal, samples), mdata.obs_names, sheet.source
        ).items():
            mdata.obs[key] = column
    return mdata


def read_clinical(
    path: FilePath, *, sample_key: str | None = None, decimal: Mark | None = None, encoding: str = "utf-8-sig"
) -> pd.DataFrame:
    """Read a clinical sheet alone, with one row for each name. Repeated rows count once, and must agree.

    Parameters
    ----------
    path
        A CSV, TSV or xlsx file with a patient in each row.
    sample_key
        The column of names. By default one with a heading such as `PatientID`, or else the first.
    decimal, encoding
        As in :func:`read_tables`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import mubench as mb
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "a.csv")).write_text("id;months\\nA;1,5\\nB;12\\nA;1,5")
    ...     mb.io.read_clinical(path)["months"].to_dict()
    {'A': 1.5, 'B': 12.0}
    """  # noqa: D301 (the example needs escapes)
    return _clinical(read_sheet(path, encoding), sample_key, decimal, None)


def _named(omics: Mapping[str, FilePath] | Sequence[FilePath]) -> dict[str, FilePath]:
    if not isinstance(omics, Mapping | list | tuple) or not omics:
        raise ValueError(f"`omics` takes a list of files, or a dict of them by name; got {omics!r}.")
    paths = dict(omics) if isinstance(omics, Mapping) else {omic_name(path): path for path in omics}
    if len(paths) < len(omics) or any(not name or "/" in name for name in paths):
        raise ValueError(f"Each omic needs a name of its own, without '/'; got {list(paths)}. Name each file.")
    return paths


def _numbers(sheet: Sheet, cells: pa.Array, decimal: Mark | None) -> tuple[np.ndarray, np.ndarray]:
    if decimal not in (None, ".", ","):
        raise ValueError(f"`decimal=` takes '.' or ',', not {decimal!r}.")
    return read_numbers(cells, sheet.semicolons, sheet.source, decimal)


def _is_text(sheet: Sheet, position: int) -> bool:
    cells = without_missing(pa.array(sheet.head(position), pa.string())).drop_null()
    return all(len(as_numbers(cells, mark)[1]) > len(cells) / 2 for mark in ".,")


def _numbers_rows(sheet: Sheet) -> bool:
    counts = sheet.head(0)[:3] in (["0", "1", "2"], ["1", "2", "3"])
    return counts and sheet.header[0].casefold() in ("", "#", "no", "index", "x")


def _names_column(sheet: Sheet) -> int:
    """The first column, unless that holds measurements or only numbers the rows; then the text beside or after them."""
    if not (measures := not _is_text(sheet, 0) and re.search("[.,]", "".join(sheet.head(0)))) and not _numbers_rows(
        sheet
    ):
        return 0
    names_at = next((at for at in (1, len(sheet.header) - 1) if _is_text(sheet, at)), 0)
    if measures and not names_at:
        raise ValueError(f"The rows of {sheet.source} have no names ({examples(sheet.head(0))}). Put them first.")
    return names_at


def _matrix(sheet: Sheet, decimal: Mark | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The numbers of a sheet, and the columns that describe its rows."""
    header, width = sheet.header, len(sheet.header)
    names_at = _names_column(sheet)
    others = [at for at in range(width) if at != names_at and not (at == 0 and _numbers_rows(sheet))]
    outer = [at for at in others if at < 20 or at >= width - 5]  # where descriptions stand
    described = [at for at in outer if _ABOUT_FEATURES.fullmatch(header[at]) or _is_text(sheet, at)]
    measured = [at for at in others if at not in described]
    if not measured or not all(header[at] for at in measured):
        raise ValueError(f"{sheet.source} needs named columns of numbers; its header is {examples(header, 6)}.")
    is_measured = np.isin(np.arange(width), measured)
    cells = without_missing(sheet.cells, np.tile(is_measured, len(sheet.lines)))
    values, words = _numbers(sheet, cells, decimal)
    if len(words):
        row, column = divmod(words[0], width)
        raise ValueError(
            f"{len(words)} cells of {sheet.source} are no numbers ({examples(cells.take(words[:4]))}), first on line "
            f"{sheet.lines[row]} under {header[column]!r}. Correct them, or leave them empty."
        )
    if described:
        logger.info("In %s, %s describe the rows", sheet.source, examples(header[at] for at in described))
    names = pd.Index(sheet.columns(names_at).to_pylist(), dtype=object)
    notes = pd.DataFrame({_heading(header[at], at): sheet.columns(at).to_pylist() for at in described}, names)
    values = values.astype(np.float32).reshape(-1, width).compress(is_measured, axis=1)
    return pd.DataFrame(values, names, [header[at] for at in measured], copy=False), notes


def _heading(name: str, position: int) -> str:
    return " ".join(name.replace("/", "|").split()) or f"column {position + 1}"  # HDF5 keys cannot hold a slash


def _omic(values: pd.DataFrame, notes: pd.DataFrame, turned: bool, source: str) -> AnnData:
    """Samples x features, without empty or nameless ones, and with each sample once."""
    absent = np.isnan(values.to_numpy())
    kept, filled = ~absent.all(axis=1) & (values.index != ""), ~absent.all(axis=0)
    if not kept.any():
        raise ValueError(f"No row of {source} has both a name and a value.")
    if len(blank := [*values.index[~kept], *values.columns[~filled]]):
        logger.warning(
            "%d rows or columns of %s lack a name or all values, and are dropped: %s",
            len(blank),
            source,
            examples(blank, 10),
        )
        values, notes = values.loc[kept, filled], notes[kept]
    values = values.T if turned else values
    if (repeated := values.index.duplicated(keep=False)).any():
        merged = one_row_each(values[repeated].set_axis(make_index_unique(values.columns), axis=1), source)
        values = values[~values.index.duplicated()].copy()
        values.loc[merged.index] = merged.to_numpy()
    features = values.columns
    if not features.is_unique:
        logger.info("Features repeat in %s, and get a suffix: %s", source, examples(features[features.duplicated()]))
    if (dates := features.str.fullmatch(_DATE)).any():
        logger.warning("A spreadsheet has turned names in %s into dates: %s", source, examples(features[dates]))
    obs = pd.DataFrame(index=values.index) if turned else notes[~notes.index.duplicated()]
    var = (notes if turned else pd.DataFrame(index=features)).set_axis(make_index_unique(features))
    return AnnData(np.ascontiguousarray(values.to_numpy(np.float32)), obs, var)


def _clinical(sheet: Sheet, sample_key: str | None, decimal: Mark | None, samples: pd.Index | None) -> pd.DataFrame:
    text = pd.DataFrame(np.reshape(np.asarray(sheet.cells), (-1, len(sheet.header))), dtype=object)
    header = sheet.header
    shares = [0.0 if samples is None else overlap(samples, column) * column.nunique() for _, column in text.items()]
    if samples is not None and overlap(samples, header) * len(header) > max(shares):
        header, text = [header[0], *text[0]], pd.DataFrame(np.column_stack([header[1:], text.iloc[:, 1:].T]))
        shares = [1.0]
    headings = make_index_unique(pd.Index([_heading(name, at) for at, name in enumerate(header)]))
    if sample_key is not None and sample_key not in headings:
        raise ValueError(f"{sheet.source} has no column {sample_key!r}; it has {examples(headings, 30)}.")
    key = sample_key or (headings[np.argmax(shares)] if any(shares) else id_heading(headings) or headings[0])
    text = text.set_axis(headings, axis=1).set_index(key).rename_axis(None)
    if (nameless := text.index == "").any():
        logger.warning("%d rows of %s have no %r, and are dropped", nameless.sum(), sheet.source, key)
    if header is sheet.header and _numbers_rows(sheet) and key != headings[0]:
        text = text.iloc[:, 1:]  # row numbers, which would make repeated rows differ
    text = text[~nameless]
    cells = without_missing(pa.array(text.to_numpy(object).ravel(), pa.string()))
    values, words = _numbers(sheet, cells, decimal)
    table = pd.DataFrame(values.reshape(text.shape), text.index, text.columns)
    for position in np.unique(words % text.shape[1]):
        table[text.columns[position]] = pd.Categorical(np.asarray(cells)[position :: text.shape[1]])
    return one_row_each(table, sheet.source)


def _aligned(table: pd.DataFrame, samples: pd.Index, source: str) -> pd.DataFrame:
    """A clinical table's row for each sample: its own, or its patient's."""
    patients = samples.map(patient_of)
    table = one_row_each(table.set_axis(spelled_as(table.index, samples.union(patients.unique()), source)), source)
    rows = samples.where(samples.isin(table.index), patients)
    if not (found := rows.isin(table.index)).any():
        raise ValueError(
            f"No name in {source} ({examples(table.index)}) is a sample of the omics ({examples(samples)}). "
            "Name the column of samples with `sample_key=`."
        )
    if not found.all():
        logger.warning("%d samples are not in %s: %s", (~found).sum(), source, examples(samples[~found], 10))
    if len(unused := table.index.difference(rows)):
        logger.warning("%d rows of %s are in no omic, and are dropped: %s", len(unused), source, examples(unused, 10))
    return table.reindex(rows).set_axis(samples)
