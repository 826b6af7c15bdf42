"""Work out which fragment file holds which cells, and under which barcodes."""

import re
from collections.abc import Mapping
from os import PathLike

import numpy as np
import pandas as pd

from mubench._access.labels import PAIR_ID
from mubench._genome.columns import as_text
from mubench._genome.fragments import Sample
from mubench._genome.text import existing_file
from mubench._log import examples, logger
from mubench.methods._assay import Assay

FragmentFiles = str | PathLike[str] | Mapping[str, str | PathLike[str]]
"""One fragment file, or a file by sample."""

_BARCODE_COLUMNS = ("barcode", "barcodes", "cell_barcode", PAIR_ID)
_JOIN = "[-_#:.+|]+"
_TEN_X_BARCODE = r"([ACGTN]{8,}(?:-\d+)?)(?!.*[ACGTN]{8})"


def read_samples(
    obs: pd.DataFrame,
    atac: Assay,
    fragments: FragmentFiles,
    *,
    sample_key: str | None = None,
    barcode_key: str | None = None,
) -> list[Sample]:
    """Each file with its cells. Of a large matrix, `atac` may hold only some cells, whose depth then stands for all."""
    if missing := [key for key in (sample_key, barcode_key) if key is not None and key not in obs]:
        raise ValueError(f"`obs` has no column {missing[0]!r}; it has {examples(obs.columns, 20)}.")
    n_open = np.diff(atac.values.indptr)
    if len(n_open) < len(obs):
        n_open = np.full(len(obs), np.median(n_open))
    if barcode_key is None:
        names = [as_text(obs.index.to_series()), *(as_text(obs[key]) for key in _BARCODE_COLUMNS if key in obs)]
    else:
        names = [as_text(obs[barcode_key])]
    if isinstance(fragments, str | PathLike):
        return [_sample(fragments, np.arange(len(obs)), names, n_open)]
    if not isinstance(fragments, Mapping) or not fragments:
        raise ValueError(f"`fragments=` takes a path, or a dict from sample to path; got {fragments!r}.")
    files = {str(sample): path for sample, path in fragments.items()}
    sample_of = _find_samples(obs, names, list(files)) if sample_key is None else as_text(obs[sample_key])
    if lacking := sorted(set(sample_of) - set(files)):
        raise ValueError(f"The samples {examples(lacking)} have no fragment file; `fragments=` has {examples(files)}.")
    return [
        _sample(path, cells, [spelling for each in names for spelling in _spellings(each[cells], sample)], n_open)
        for sample, path in files.items()
        if len(cells := np.flatnonzero(sample_of == sample))
    ]


def _sample(path: str | PathLike[str], cells: np.ndarray, spellings: list[np.ndarray], n_open: np.ndarray) -> Sample:
    file = existing_file(path, "fragment")
    distinct = list({tuple(each): each for each in spellings if pd.Index(each).is_unique}.values())
    if not distinct:
        repeated = pd.Index(spellings[0])
        raise ValueError(
            f"Barcodes repeat among the cells of {file} ({examples(repeated[repeated.duplicated()])}). If the cells "
            "are of several samples, pass `fragments={sample: file}` and `sample_key=`."
        )
    return Sample(file, cells, distinct, n_open[cells])


def _spellings(names: np.ndarray, sample: str) -> list[np.ndarray]:
    """The names as they are, and without what merging samples adds to a barcode."""
    text = pd.Series(names, dtype=object)
    options = [text, *(text.str.replace(affix, "", n=1, regex=True) for affix in _affixes(sample))]
    if (barcodes := text.str.extract(_TEN_X_BARCODE, expand=False)).notna().all():
        bases = barcodes.str.partition("-")[0]
        options += [barcodes, bases + "-1", bases]  # Cell Ranger's `aggr` renumbers the `-1`
    return [option.to_numpy(object) for option in options]


def _affixes(sample: str) -> tuple[str, str]:
    return f"^{re.escape(sample)}{_JOIN}", f"{_JOIN}{re.escape(sample)}$"


def _find_samples(obs: pd.DataFrame, names: list[np.ndarray], samples: list[str]) -> np.ndarray:
    """Each cell's sample, from a column of `obs` or from the cells' names, as long as all of these agree."""
    candidates = {
        f"obs[{key!r}]": as_text(column)
        for key, column in obs.items()
        if str(column.iloc[0]) in samples and column.astype(str).isin(samples).all()
    }
    for place, side in (("the names' beginnings", 0), ("the names' ends", 1)):
        text, found = pd.Series(names[0], dtype=object), np.full(len(obs), "", dtype=object)
        for sample in sorted(samples, key=len):  # `s1_b` overrides `s1`
            found[text.str.contains(_affixes(sample)[side]).to_numpy(bool)] = sample
        if (found != "").all():
            candidates[place] = found
    if not candidates:
        raise ValueError(
            f"The samples of `fragments=` ({examples(samples)}) are neither the values of a column of `obs` nor part "
            f"of every cell's name ({examples(names[0])}). Give a file for each sample, and name their column with "
            "`sample_key=`."
        )
    most = max(len(set(found)) for found in candidates.values())
    (place, chosen), *others = [(place, found) for place, found in candidates.items() if len(set(found)) == most]
    if rivals := [rival for rival, found in others if (found != chosen).any()]:
        raise ValueError(f"Both {place} and {rivals[0]} could say which sample a cell is of. Pass `sample_key=`.")
    logger.info("The cells' samples are taken from %s", place)
    return chosen
