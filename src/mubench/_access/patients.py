"""Read what is known of the samples, with every patient counted once."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from mubench._access.labels import encode_labels
from mubench._log import examples, logger

_BARCODE = re.compile(r"(TCGA[-.]\w\w[-.]\w{4})[-.]\d\d.*")
_ID_HEADING = re.compile(r"(patient|sample|subject|case|donor|participant)s?[ _.-]?(id|name|barcode|no)?|id|.*barcode")
_EVENTS = dict.fromkeys(["1", "true", "yes", "dead", "died", "deceased", "death", "event"], 1.0)
_EVENTS |= dict.fromkeys(["0", "false", "no", "alive", "living", "censored"], 0.0)


def sample_column(data: MuData | pd.DataFrame, key: str) -> pd.Series:
    """A column of a table or of `mdata.obs`, or else what the modalities hold under that name."""
    table = data if isinstance(data, pd.DataFrame) else data.obs
    if key in table:
        return table[key]
    if parts := [adata.obs[key] for adata in ({} if table is data else data.mod).values() if key in adata.obs]:
        known = pd.concat(parts).dropna()
        return known[~known.index.duplicated()].reindex(table.index)
    raise ValueError(f"There is no column {key!r}. The samples have: {examples(table.columns, 30)}.")


def label_column(data: MuData | pd.DataFrame, key: str) -> pd.Series:
    """A column of labels as text, missing where there is none."""
    codes, names = encode_labels(column := sample_column(data, key))
    return pd.Series(np.array([*names, None], dtype=object)[codes], column.index, object)


def id_heading(headings: Iterable[object]) -> str | None:
    """The first heading that announces the names of patients or samples."""
    return next((str(name) for name in headings if _ID_HEADING.fullmatch(str(name).casefold())), None)


def patient_of(sample: str) -> str:
    """The patient's part of a TCGA barcode; any other name as it is."""
    return match[1] if (match := _BARCODE.fullmatch(sample)) else sample


def one_row_each(table: pd.DataFrame, source: str) -> pd.DataFrame:
    """Merge rows of the same name, and refuse those that disagree."""
    if table.index.is_unique:
        return table
    groups = table.groupby(level=0, sort=False, observed=True)
    if (clashes := groups.nunique() > 1).any(axis=None):
        raise ValueError(
            f"{source} has several rows for {examples(clashes.index[clashes.any(axis=1)])}, which differ in "
            f"{examples(clashes.columns[clashes.any()])}. Keep one row for each, so that none is counted twice."
        )
    repeated = table.index[table.index.duplicated()]
    logger.warning("%s repeats %d rows, which count once: %s", source, len(repeated), examples(repeated.unique(), 10))
    return groups.first()


def patient_table(
    data: MuData | pd.DataFrame, columns: Mapping[Any, pd.Series], patient_key: str | None
) -> pd.DataFrame:
    """These columns with one row a patient, under the name of a sample. Of a TCGA patient's, the first counts."""
    obs = data if isinstance(data, pd.DataFrame) else data.obs
    if patient_key is None and pd.api.types.is_integer_dtype(obs.index) and obs.index.name is None:
        obs = obs.set_index(name, drop=False) if (name := id_heading(obs.columns)) else obs
    table = pd.DataFrame({key: column.array for key, column in columns.items()}, obs.index.astype(str).rename(None))
    if patient_key is not None:
        patients = sample_column(data, patient_key)
        table.index = pd.Index(np.where(patients.isna(), table.index, patients.astype(str)))
    present = table.iloc[:, 0].notna().to_numpy()
    table, samples = one_row_each(table[present], "The table"), pd.Series(obs.index.astype(str), table.index)[present]
    table = table.sort_index()  # primary tumours have the lowest sample codes
    if (further := table.index.map(patient_of).duplicated()).any():
        logger.warning(
            "%d further samples of a patient are left out: %s", further.sum(), examples(table.index[further])
        )
    table = table[~further]
    return table.set_axis(samples[~samples.index.duplicated()][table.index].to_numpy())


def read_outcome(data: MuData | pd.DataFrame, time_key: str, event_key: str) -> dict[str, pd.Series]:
    """Follow-up `time`, and `event` as 1 or 0; either may be missing."""
    given, status = sample_column(data, time_key), sample_column(data, event_key)
    if given.dtype.kind in "mM":
        raise ValueError(f"{time_key!r} holds dates or durations. Give the length of follow-up as a number, in days.")
    time = pd.to_numeric(given.astype(object), errors="coerce").astype(float)
    if (bad := given.notna() & ~(np.isfinite(time) & (time >= 0))).any():
        raise ValueError(f"{time_key!r} must hold times from 0, unlike {examples(given[bad])}. Correct or empty those.")
    words = status.astype(object).map(lambda value: re.sub(r"(\.0|:.*)$", "", str(value).strip().casefold()))
    event = words.map(_EVENTS).astype(float)
    if (bad := status.notna() & event.isna()).any():
        raise ValueError(
            f"{event_key!r} must say whether the event was seen, as 1 and 0 or dead and alive, unlike "
            f"{examples(status[bad].unique())}. Recode it."
        )
    return {"time": time, "event": event}


def followed_up(table: pd.DataFrame) -> pd.DataFrame:
    """The patients with a time and a status."""
    if (lacking := table[["time", "event"]].isna().any(axis=1)).any():
        logger.info("%d patients without survival data are left out: %s", lacking.sum(), examples(table.index[lacking]))
    return table[~lacking]


def read_annotations(mdata: MuData, keys: str | Sequence[str]) -> dict[str, pd.Series]:
    """Clinical columns by name."""
    return {key: sample_column(mdata, key) for key in ([keys] if isinstance(keys, str) else keys)}
