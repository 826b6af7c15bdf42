"""Read what a cohort's factors and clusters are scored against."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from mudata import MuData

from mubench._access.labels import encode_labels
from mubench._access.patients import followed_up, patient_table, read_annotations, read_outcome, sample_column
from mubench._benchmark.bulk import BulkTruth


class Clinical(NamedTuple):
    """The keywords of `tl.benchmark` that only the bulk task reads."""

    time_key: str | None = None
    event_key: str | None = None
    annotations: Sequence[str] | None = None
    n_clusters: int | None = None


def read_bulk_truth(mdata: MuData, samples: pd.Index, label_key: str | None, clinical: Clinical) -> BulkTruth:
    """The truth about these samples. Columns called `time` and `event` are taken without being named."""
    positions = pd.Series(samples.get_indexer(mdata.obs_names)).where(mdata.obs_names.isin(samples))

    def table(columns: dict[str, pd.Series]) -> pd.DataFrame:
        rows = patient_table(mdata, {0: positions, **columns}, None)
        return rows.drop(columns=0).set_axis(rows[0].to_numpy(int))

    labels = outcome = pd.DataFrame(index=np.zeros(0, int))
    if label_key is not None:
        labels = table({"label": pd.Series(encode_labels(sample_column(mdata, label_key)).codes)}).query("label >= 0")
    if clinical.time_key or clinical.event_key or {"time", "event"} <= set(mdata.obs):
        outcome = followed_up(table(read_outcome(mdata, clinical.time_key or "time", clinical.event_key or "event")))
    return BulkTruth(labels, outcome, table(read_annotations(mdata, clinical.annotations or ())))
