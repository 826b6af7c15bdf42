"""Put ATAC samples whose peaks were called apart on one set of peaks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Literal, cast

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix, vstack

from mubench._access.fragments import FragmentFiles, read_samples
from mubench._access.modality import read_matrix
from mubench._access.store import record
from mubench._genome.chromosomes import Chromosomes
from mubench._genome.counting import OverlapCounter, add_up
from mubench._genome.fragments import FragmentBatch, Fragments
from mubench._genome.intervals import STRIDE, Intervals, merged
from mubench._genome.peaks import peak_table
from mubench._log import examples, logger
from mubench.methods._linking import weight_matrix


def merge_peaks(
    samples: Mapping[str, AnnData] | Sequence[AnnData] | AnnData,
    fragments: FragmentFiles | Sequence[str | PathLike[str]] | None = None,
    *,
    count: Literal["cut_sites", "fragments"] = "cut_sites",
    sample_key: str = "sample",
    barcode_key: str | None = None,
    chromosomes: Mapping[str, str] | None = None,
    layer: str | None = None,
) -> AnnData:
    """Join overlapping peaks across samples, and count every cell on the joined peaks.

    With fragments, all cells are counted afresh. Without them a sample's overlapping peaks are summed, and it has
    zeros where it had no peak, so pass `batch_key=` to the embedding.

    Parameters
    ----------
    samples
        Cells x peaks of each sample, by name or in a list; or one AnnData in which they are already concatenated.
    fragments
        A file for each sample, under the same names or in the same order.
    count
        What is counted in a peak: both `"cut_sites"` of each fragment as Cell Ranger does, or overlapping
        `"fragments"` as Signac does.
    sample_key
        The `obs` column for the samples' names. Where a sample has it already, it is kept.
    barcode_key
        The `obs` column with the barcodes as the files have them, if the cells' names differ.
    chromosomes
        Other names for chromosomes, as in :func:`annotate_genes`.
    layer
        The layer with the counts.

    Returns
    -------
    A new AnnData of counts, with all samples' `obs`. Peaks are named `chr1:100-600`, and `var` has `chrom`, `start`
    and `end`. If samples share cell names, each cell becomes `sample_name`.

    Examples
    --------
    >>> import anndata as ad, mubench as mb, pandas as pd
    >>> a = ad.AnnData(pd.DataFrame({"chr1:100-300": [1], "chr1:350-600": [2]}, index=["AAAC-1"]))
    >>> b = ad.AnnData(pd.DataFrame({"chr1:250-400": [5]}, index=["AAAC-1"]))
    >>> mb.pp.merge_peaks({"a": a, "b": b}).to_df()
              chr1:100-600
    a_AAAC-1           3.0
    b_AAAC-1           5.0
    """
    if count not in ("cut_sites", "fragments"):
        raise ValueError(f"`count` is 'cut_sites' or 'fragments', not {count!r}.")
    is_joined = isinstance(samples, AnnData)
    named = _by_name([samples] if is_joined else samples)
    if not named or not all(isinstance(adata, AnnData) for adata in named.values()):
        raise ValueError("`samples` must hold an AnnData of cells x peaks for each sample.")
    assays = [read_matrix(adata, f"sample {name}", layer=layer) for name, adata in named.items()]
    tables = [peak_table(adata.var) for adata in named.values()]
    contigs = Chromosomes.of([name for table in tables for name in table["chrom"].cat.categories], chromosomes)
    peaks, holder = merged(Intervals(*np.hstack([Intervals.of(contigs.recode(table)) for table in tables])))
    holders, n_peaks = np.split(holder, np.cumsum([len(table) for table in tables[:-1]], dtype=int)), len(peaks.start)
    n_common = (np.bincount(np.concatenate([np.unique(own) for own in holders])) == len(named)).sum()
    logger.info("%d peaks were joined into %d, of which every sample has %d", len(holder), n_peaks, n_common)

    if fragments is None:
        if not n_common:
            shown = " against ".join(examples(table.index) for table in tables[:2])
            raise ValueError(f"No peak is in all samples ({shown}). Pass `fragments=`, or check their genome.")
        parts = [
            assay.counts() @ weight_matrix(1, np.arange(len(own)), own, (len(own), n_peaks))
            for assay, own in zip(assays, holders, strict=True)
        ]
        values = vstack(parts, format="csr")
    else:
        sources, n_cells = [], 0
        for (name, adata), assay in zip(named.items(), assays, strict=True):
            obs, files = adata.obs, cast(FragmentFiles, fragments)
            if not is_joined:
                obs, files = obs.assign(**{sample_key: name}), {name: _file_of(name, named, fragments)}
            key = sample_key if sample_key in obs else None
            own = read_samples(obs, assay, files, sample_key=key, barcode_key=barcode_key)
            sources += [replace(sample, cells=sample.cells + n_cells) for sample in own]
            n_cells += len(obs)
        counter = OverlapCounter(peaks, np.arange(n_peaks), (n_cells, n_peaks))
        work = counter if count == "fragments" else lambda batches: counter(map(FragmentBatch.cut_sites, batches))
        values = add_up(Fragments(sources, contigs).map(work))

    values.sort_indices()
    params = {"from_fragments": fragments is not None, "count": count, "sample_key": sample_key, "layer": layer}
    obs = named["0"].obs.copy() if is_joined else _joined_obs(named, sample_key)
    return AnnData(csr_matrix(values), obs, _peak_var(peaks, contigs), uns={"merge_peaks": record(params)})


def _by_name(items: Any) -> dict[str, Any]:
    return {str(name): item for name, item in (items.items() if isinstance(items, Mapping) else enumerate(items))}


def _file_of(name: str, samples: Mapping[str, AnnData], fragments: Any) -> str | PathLike[str]:
    files = _by_name([fragments] if isinstance(fragments, str | PathLike) else fragments)
    if not isinstance(fragments, Mapping) and len(files) == len(samples):
        files = dict(zip(samples, files.values(), strict=True))
    if name not in files:
        raise ValueError(
            f"`fragments` needs a file for each of the samples {examples(samples, 10)}; it has {examples(files, 10)}."
        )
    return files[name]


def _joined_obs(samples: Mapping[str, AnnData], sample_key: str) -> pd.DataFrame:
    parts = [a.obs if sample_key in a.obs else a.obs.assign(**{sample_key: name}) for name, a in samples.items()]
    obs = pd.concat(parts)
    if not obs.index.is_unique:
        obs.index = pd.Index([f"{name}_{cell}" for name, adata in samples.items() for cell in adata.obs_names])
    for key in obs.columns[obs.dtypes == np.dtype(object)]:  # mixed values, left by a missing column, cannot be saved
        obs[key] = obs[key].map(str, na_action="ignore").astype("category")
    return obs.astype({sample_key: "category"})


def _peak_var(peaks: Intervals, contigs: Chromosomes) -> pd.DataFrame:
    chrom = pd.Categorical.from_codes(peaks.start // STRIDE, contigs.names)
    start, end = peaks.start % STRIDE, peaks.end % STRIDE
    names = [f"{name}:{low}-{high}" for name, low, high in zip(chrom, start, end, strict=True)]
    return pd.DataFrame({"chrom": chrom, "start": start, "end": end}, index=names)
