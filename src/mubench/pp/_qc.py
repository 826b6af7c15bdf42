"""Flag poor cells. Nothing is removed: subset on `obs["qc_pass"]`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from mubench._access.atlas import Cells, column_of, open_values
from mubench._access.cells import single_modality
from mubench._access.fragments import FragmentFiles, read_samples
from mubench._access.genes import read_peaks
from mubench._access.labels import encode_labels
from mubench._access.linking import read_linking_data
from mubench._access.modality import PerModality
from mubench._access.rollback import all_or_nothing
from mubench._access.store import record, writable
from mubench._access.store_cells import store_columns
from mubench._files import FilePath
from mubench._genome.annotation import read_annotation
from mubench._genome.build import check_start_sites
from mubench._genome.chromosomes import reconcile
from mubench._genome.fragments import Fragments
from mubench._genome.intervals import on_minus_strand
from mubench._genome.nearest import gene_starts
from mubench._genome.quality import fragment_quality, pile_up
from mubench._log import examples, logger, warn
from mubench._math.sparse import matmul

_SYMBOL_COLUMNS = ("symbol", "gene_symbol", "gene_symbols", "gene_name", "feature_name")
_RULE_LIMITS = {"max_mito", "below_genes"}
_EVERY_OTHER_TYPE = "*"


@all_or_nothing
def rna_qc(
    data: Cells,
    label_key: str | None = None,
    rules: Mapping[str, Mapping[str, float]] | None = None,
    *,
    min_genes: int = 200,
    max_genes: int = 7500,
    max_mito: float = 70,
    max_ribo: float = 40,
    doublet_key: str | None = None,
    layer: PerModality = None,
    rna: str = "rna",
    copy: bool = False,
) -> Cells | None:
    """Flag RNA cells by lenient limits for all, and once they have types, by a mitochondrial limit for each type.

    Parameters
    ----------
    data
        An AnnData, or a MuData, with the raw counts of all genes.
    label_key
        The `obs` column of types that `rules` speaks of.
    rules
        By type, `{"max_mito": 20, "below_genes": 500}`: a cell fails above that percentage if it has fewer genes than
        that, or whatever its genes if `below_genes` is left out. `"*"` stands for every other cell, and its rule is
        by default this example.
    min_genes, max_genes
        The range of detected genes, ends included.
    max_mito, max_ribo
        The highest percentages of counts in genes named `MT-...`, and `RPS...` or `RPL...`, in either case.
    doublet_key
        A boolean `obs` column of doublets, such as `scanpy.pp.scrublet` writes.
    layer, rna
        The layer with counts, and the modality's name in a MuData.
    copy
        Return a changed copy, and leave `data` alone.

    Returns
    -------
    None, or the copy. Writes, in the RNA's `obs`: `n_genes`, `total_counts`, `pct_mito` and `pct_ribo` (missing if no
    gene has such a name), `qc_pass`, and `qc_reason`, the first limit that a cell broke. The limits go to
    `data.uns["rna_qc"]`.

    Examples
    --------
    >>> import mubench as mb
    >>> rna = mb.datasets.simulate_multiome(100)["rna"]
    >>> rna.var_names = ["MT-CO1", *rna.var_names[1:]]
    >>> mb.pp.rna_qc(rna, "cell_type", {"type_1": {"max_mito": 10}}, min_genes=1)
    >>> bool(rna.obs["qc_pass"].any())
    True
    """
    modality = rna if isinstance(data, MuData) else None
    _check_range("genes", min_genes, max_genes)
    assay = open_values(data, modality, layer)
    assay.glimpse.require("counts")
    families = _gene_families(single_modality(data, modality)[0].var)
    parts = assay.map(lambda block, _: (np.diff(block.values.indptr), block.depth, matmul(block.values, families)))
    n_genes, depth, in_families = map(np.concatenate, zip(*parts, strict=True))
    mito, ribo = (100 * in_families / np.where(depth > 0, depth, np.nan)[:, None]).T
    if not families[:, 0].any():
        if label_key is not None:
            raise ValueError(f"The rules need genes named 'MT-...', but the genes are {examples(assay.features)}.")
        warn(f"No gene is named 'MT-...' (they are {examples(assay.features)}), so `max_mito` is not applied.")
    mito, ribo = (
        share if genes.any() else share * np.nan for share, genes in zip((mito, ribo), families.T, strict=True)
    )
    faults = {"few genes": n_genes < min_genes, "many genes": n_genes > max_genes}
    faults |= {"mitochondrial": mito > max_mito, "ribosomal": ribo > max_ribo}
    if label_key is not None:
        limit, below = _limits_by_cell(column_of(data, modality, label_key), rules or {})
        faults["mitochondrial for its type"] = (mito > limit) & (n_genes < below)
    elif rules:
        raise ValueError("`rules` are by type. Name the column of types with `label_key`.")
    columns = {"n_genes": n_genes, "total_counts": depth, "pct_mito": mito, "pct_ribo": ribo}
    columns |= _verdicts(faults | _doublets(data, modality, doublet_key))
    params: dict[str, Any] = {
        "min_genes": min_genes,
        "max_genes": max_genes,
        "max_mito": max_mito,
        "max_ribo": max_ribo,
    }
    params |= {"label_key": label_key, "rules": rules, "doublet_key": doublet_key, "modality": modality}
    data = writable(data, copy)
    store_columns(data, {modality: columns})
    data.uns["rna_qc"] = record(params)
    return data if copy else None


@all_or_nothing
def atac_qc(
    data: Cells,
    fragments: FragmentFiles,
    genes: FilePath | pd.DataFrame | None = None,
    *,
    min_peaks: int = 2500,
    max_peaks: int = 30_000,
    max_nucleosome: float = 4,
    min_tss: float = 2,
    doublet_key: str | None = None,
    sample_key: str | None = None,
    barcode_key: str | None = None,
    layer: PerModality = None,
    rna: str = "rna",
    atac: str = "atac",
    copy: bool = False,
) -> Cells | None:
    """Flag ATAC cells by their open peaks, nucleosome signal and enrichment at start sites, in one pass.

    The nucleosome signal is the ratio of fragments of 147 to 293 bases to shorter ones. The enrichment is the mean
    coverage within 500 bases of a start site over that from 901 to 1,000 bases away. All fragments and all start sites
    are used, and a fragment counts once however often it was read.

    Parameters
    ----------
    data
        A MuData, or the AnnData of peaks.
    fragments, sample_key, barcode_key
        As in :func:`mubench.tl.gene_activity`.
    genes
        An annotation as :func:`annotate_genes` takes it. By default the one stored in the MuData.
    min_peaks, max_peaks
        The range of open peaks, ends included.
    max_nucleosome, min_tss
        The limits of the two scores.
    doublet_key
        A boolean `obs` column of doublets.
    layer, rna, atac
        The layer with counts, and the modalities' names in a MuData.
    copy
        Return a changed copy, and leave `data` alone.

    Returns
    -------
    None, or the copy. Writes, in the ATAC's `obs`: `n_peaks`, `n_fragments`, `nucleosome_signal` and `tss_enrichment`
    (missing for a cell without fragments), `qc_pass` and `qc_reason`. `data.uns["atac_qc"]` holds the limits, the
    histogram of `lengths` and the `coverage` around start sites.

    Examples
    --------
    >>> import tempfile
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(50)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mb.datasets.write_fragments(mdata, f"{folder}/fragments.tsv.gz")
    ...     mb.pp.atac_qc(mdata, f"{folder}/fragments.tsv.gz", min_peaks=100)
    >>> bool(mdata["atac"].obs["tss_enrichment"].median() > 2)
    True
    """
    modality = atac if isinstance(data, MuData) else None
    _check_range("peaks", min_peaks, max_peaks)
    stream, doublets = open_values(data, modality, layer), _doublets(data, modality, doublet_key)
    assay = stream.glimpse
    if genes is not None:
        adata = single_modality(data, modality)[0]
        table, peaks, chromosomes = reconcile(read_annotation(genes).genes, read_peaks(adata, assay.features), None)
        check_start_sites(table, peaks, assay.values)
        obs = adata.obs.assign(
            **{key: column_of(data, modality, key).array for key in (sample_key, barcode_key) if key}
        )
        samples = read_samples(obs, assay, fragments, sample_key=sample_key, barcode_key=barcode_key)
        source: Any = Fragments(samples, chromosomes)
    elif isinstance(data, MuData):
        located = read_linking_data(
            data, rna, assay, fragments=fragments, sample_key=sample_key, barcode_key=barcode_key
        )
        table, source = located.genes, located.fragments
    else:
        raise ValueError("An AnnData holds no start sites. Pass `genes=`, such as a GTF file.")
    if (coding := table["biotype"] == "protein_coding").any():  # the starts of pseudogenes would dilute the signal
        table = table[coding.to_numpy()]
    work = partial(pile_up, n_cells=stream.n_cells, sites=gene_starts(table), minus=on_minus_strand(table))
    n_peaks = np.concatenate(list(stream.map(lambda block, _: np.diff(block.values.indptr))))
    found = fragment_quality(source.map(work))

    faults = {
        "no fragments": found.n_fragments == 0,
        "few peaks": n_peaks < min_peaks,
        "many peaks": n_peaks > max_peaks,
    }
    faults |= {"nucleosome signal": found.nucleosome_signal > max_nucleosome}
    faults |= {"TSS enrichment": found.tss_enrichment < min_tss}
    scores = {name: getattr(found, name) for name in ("n_fragments", "nucleosome_signal", "tss_enrichment")}
    params = {"min_peaks": min_peaks, "max_peaks": max_peaks, "max_nucleosome": max_nucleosome, "min_tss": min_tss}
    entry = record(
        params | {"doublet_key": doublet_key, "modality": modality}, lengths=found.lengths, coverage=found.coverage
    )
    data = writable(data, copy)
    store_columns(data, {modality: {"n_peaks": n_peaks} | scores | _verdicts(faults | doublets)})
    data.uns["atac_qc"] = entry
    return data if copy else None


def _check_range(name: str, low: float, high: float) -> None:
    if not 0 <= low <= high:
        raise ValueError(f"`min_{name}` ({low!r}) must lie between 0 and `max_{name}` ({high!r}).")


def _gene_families(var: pd.DataFrame) -> np.ndarray:
    """Genes x (mitochondrial, ribosomal), by their names or by a column of symbols."""
    spellings = [
        pd.Series(names, dtype=str)
        for names in (var.index, *(var[key].to_numpy() for key in _SYMBOL_COLUMNS if key in var))
    ]
    found = [[names.str.match(start, case=False, na=False) for names in spellings] for start in ("MT-", "RP[SL]")]
    return np.any(found, axis=1).T


def _limits_by_cell(column: pd.Series, rules: Mapping[str, Mapping[str, float]]) -> np.ndarray:
    codes, classes = encode_labels(column)
    given = {_EVERY_OTHER_TYPE: {"max_mito": 20.0, "below_genes": 500.0}} | {str(k): v for k, v in rules.items()}
    if strange := sorted(set(given) - {_EVERY_OTHER_TYPE, *classes}):
        raise ValueError(
            f"`rules` names {examples(strange)}, but the types of {column.name!r} are {examples(classes, 20)}."
        )
    for name, rule in given.items():
        if not isinstance(rule, Mapping) or "max_mito" not in rule or set(rule) - _RULE_LIMITS:
            raise ValueError(f"A rule has 'max_mito' and perhaps 'below_genes', but that of {name!r} is {rule!r}.")
    chosen = [given.get(name, given[_EVERY_OTHER_TYPE]) for name in (*classes, _EVERY_OTHER_TYPE)]
    return np.array([(rule["max_mito"], rule.get("below_genes", np.inf)) for rule in chosen], float)[codes].T


def _doublets(data: Cells, modality: str | None, key: str | None) -> dict[str, np.ndarray]:
    if key is None:
        return {}
    column = column_of(data, modality, key).astype(object)
    if len(strange := column[column.notna() & ~column.isin([True, False])].unique()):
        raise ValueError(f"The doublet column {key!r} must hold True or False, not {examples(strange)}.")
    return {"doublet": column.isin([True]).to_numpy()}


def _verdicts(faults: Mapping[str, np.ndarray]) -> dict[str, Any]:
    first = np.select(list(faults.values()), list(range(1, len(faults) + 1)), 0)
    logger.info("%d of %d cells pass", (first == 0).sum(), len(first))
    return {"qc_pass": first == 0, "qc_reason": pd.Categorical.from_codes(first, ["pass", *faults])}
