"""Read peaks' coordinates from their names."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mubench._genome.columns import coordinates, find_columns
from mubench._log import examples

_NAME = r"^\s*(?P<chrom>\S*[[:alnum:]])[-:_](?P<start>\d{1,11})[-:_](?P<end>\d{1,11})\s*$"
_DOTTED = r"^(\S+)\.(\d+)\.(\d+)$"  # what R's make.names leaves of a peak name


def parse_peaks(names: pd.Index) -> pd.DataFrame:
    """`chrom`, `start` and `end` from names such as `chr1:100-600`, whose last two integers are start and end."""
    text = pa.array(np.asarray(names, dtype=object), pa.string())
    parts = pc.extract_regex(text, _NAME)
    if parts.null_count:
        parts = pc.extract_regex(pc.replace_substring_regex(text, _DOTTED, r"\1:\2-\3"), _NAME)
    if parts.null_count:
        unread = names[parts.is_null().to_numpy(zero_copy_only=False)]
        raise ValueError(
            f"{len(unread)} of {len(names)} peak names hold no readable coordinates ({examples(unread)}). Name peaks "
            "as in 'chr1:100-600', with whole numbers and no exponents, or give `var` the columns chrom, start and end."
        )
    start, end = (parts.field(name).cast(pa.int64()).to_numpy() for name in ("start", "end"))
    return _checked(parts.field("chrom").dictionary_encode().to_pandas().array, start, end, names)


def are_peak_names(names: pd.Index) -> bool:
    """Whether the first of these names hold coordinates."""
    try:
        parse_peaks(names[:100])
    except ValueError:
        return False
    return True


def peak_table(var: pd.DataFrame) -> pd.DataFrame:
    """The coordinates of a modality's features: from their names, or else from the columns of `var`."""
    try:
        return parse_peaks(var.index)
    except ValueError:
        columns = find_columns(var.columns)
        if not {"chrom", "start", "end"} <= set(columns):
            if "interval" not in var:  # where muon keeps the coordinates of a Cell Ranger run
                raise
            return parse_peaks(pd.Index(var["interval"].astype(str))).set_axis(var.index)
    chrom = var[columns["chrom"]]
    if chrom.isna().any():
        raise ValueError(f"Some peaks have no chromosome in `var` ({examples(var.index[chrom.isna()])}). Remove them.")
    start, end = (coordinates(var[columns[name]], "the peaks' `var`") for name in ("start", "end"))
    return _checked(pd.Categorical(chrom.astype(str).to_numpy(object)), start, end, var.index)


def _checked(chrom: pd.Categorical, start: np.ndarray, end: np.ndarray, names: pd.Index) -> pd.DataFrame:
    if (backwards := end < start).any():
        raise ValueError(
            f"{backwards.sum()} peak names end before they start ({examples(names[backwards])}). The last two "
            "integers of a name must be its start and its end, as in 'chr1:100-600'."
        )
    return pd.DataFrame({"chrom": chrom, "start": start, "end": np.maximum(end, start + 1)}, index=names)
