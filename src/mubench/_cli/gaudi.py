"""`mubench gaudi`."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import mubench as mb
from mubench._cli import _options as options

if TYPE_CHECKING:
    from mudata import MuData

_OUTPUTS = ("_clusters.csv", "_importances.csv", ".h5mu", ".html")
_TIME = re.compile(r"(os[ _.]?|survival[ _.]?)?(time|days|months)|(overall[ _.])?survival", re.IGNORECASE)
_EVENT = re.compile(r"(os[ _.]?|vital[ _.]?)?(event|status)|death|dead", re.IGNORECASE)


def gaudi(
    tables: Annotated[
        list[str],
        Argument(metavar="[NAME=]FILE...", help="A CSV, TSV or xlsx table for each omic; or one .h5mu file."),
    ],
    clinical: Annotated[str | None, Option(metavar="FILE", help="A sheet of what is known of the samples.")] = None,
    time_key: Annotated[str | None, Option(metavar="COLUMN", help="Follow-up time; found if plainly named.")] = None,
    event_key: Annotated[str | None, Option(metavar="COLUMN", help="Whether it ended in the event.")] = None,
    patient_key: Annotated[str | None, Option(metavar="COLUMN", help="The patient of each sample.")] = None,
    annotation: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column to test and draw. Repeat it for more.")
    ] = None,
    gene_sets: Annotated[Path | None, Option(metavar="FILE", help="A GMT file, for enrichment.")] = None,
    out: Annotated[Path, Option("--out", "-o", help="The folder for the results.")] = Path("gaudi"),
    n_factors: Annotated[int, Option(min=2, help="The layout's dimensions.")] = 2,
    min_cluster_size: Annotated[int | None, Option(min=2, help="By default 3% of the samples, at least 5.")] = None,
    reassign_noise: Annotated[bool, Option("--reassign-noise", help="Give every sample a cluster.")] = False,
    consensus: Annotated[bool, Option("--consensus", help="Take the median of 10 layouts.")] = False,
    normalise: Annotated[bool, Option(help="Take log2(x + 1) of skewed abundances.")] = True,
    scale: Annotated[bool, Option("--scale", help="Give all features the same variance.")] = False,
    samples_in: Annotated[
        list[str] | None, Option(metavar="[NAME=]rows|columns", help="Where the samples are; by default found.")
    ] = None,
    sample_key: Annotated[str | None, Option(metavar="COLUMN", help="The clinical sheet's sample names.")] = None,
    decimal: Annotated[
        str | None, Option(metavar="MARK", help="The decimal mark, where a file leaves it open.")
    ] = None,
    encoding: Annotated[str, Option(metavar="NAME", help="That of text files.")] = "utf-8-sig",
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Find subgroups of patients in omics tables, the features behind them, and their survival.

    Writes the clusters and importances as CSV, everything as .h5mu, and an HTML report. Name a workbook's sheet as
    book.xlsx#Sheet.
    """
    from mubench.io._sheet import file_of

    files = _named(tables)
    if out.suffix and not out.is_dir():
        raise ValueError(f"--out names a folder, unlike {out}.")
    outputs = options.output_files(out, "gaudi", _OUTPUTS)
    inputs = [file_of(path) for path in (*files.values(), clinical, gene_sets) if path is not None]
    options.check_files(inputs, outputs, overwrite=overwrite)

    from mubench._access.patients import patient_table, read_annotations, read_outcome  # loads anndata

    with _kept_messages() as records:
        sides = options.one_or_named(samples_in, "--samples-in")
        mdata = _read(files, clinical, samples_in=sides, sample_key=sample_key, decimal=decimal, encoding=encoding)
        sets = None if gene_sets is None else mb.io.read_gmt(gene_sets)
        outcome = _outcome_columns(mdata, time_key, event_key)
        known = read_annotations(mdata, annotation or ()) | (read_outcome(mdata, **outcome) if outcome else {})
        if known:
            patient_table(mdata, known, patient_key)  # its errors come before the long work
        if scale or any((adata.X != adata.X).sum() for adata in mdata.mod.values()):  # only NaN differs from itself
            mdata = mb.pp.prepare_bulk(mdata, log="auto" if normalise else False, scale=scale)
        mb.tl.gaudi(
            mdata,
            n_factors=n_factors,
            min_cluster_size=min_cluster_size,
            reassign_noise=reassign_noise,
            consensus=consensus,
            normalise=normalise,
            rng=seed,
        )
        if outcome:
            _try(mb.tl.survival, mdata, **outcome, patient_key=patient_key, rng=seed)
            _try(mb.tl.cox, mdata, **outcome, patient_key=patient_key)
        if annotation:
            _try(mb.tl.clinical_association, mdata, annotation, patient_key=patient_key)
        if sets is not None:
            _try(mb.tl.enrichment, mdata, sets, rng=seed)
        notes = list(dict.fromkeys(record.getMessage() for record in records))
    _write(mdata, outputs, annotation or [], notes)


def _named(tables: list[str]) -> dict[str, str]:
    from mubench.io._sheet import file_of, omic_name

    pairs = [it.partition("=")[::2] if "=" in it and not file_of(it).exists() else (omic_name(it), it) for it in tables]
    if len(files := dict(pairs)) < len(pairs):
        raise ValueError(f"Two tables have the same name among {tables}. Name each, as in rna=a/counts.csv.")
    return files


def _read(files: dict[str, str], clinical: str | None, **reading: Any) -> "MuData":
    if not (stored := [path for path in files.values() if path.endswith(".h5mu")]):
        return mb.io.read_tables(files, clinical, **reading)
    if len(files) > 1 or clinical is not None:
        raise ValueError("An .h5mu file holds the whole cohort. Give it alone, without tables or --clinical.")
    return mb.io.read(stored[0])


def _outcome_columns(mdata: "MuData", time_key: str | None, event_key: str | None) -> dict[str, Any]:
    """The columns as named, or else the only ones with a usual heading."""
    usual = [[name for name in mdata.obs if pattern.fullmatch(name)] for pattern in (_TIME, _EVENT)]
    time, event = ([given] if given else found for given, found in zip((time_key, event_key), usual, strict=True))
    if len(time) == len(event) == 1:
        logging.getLogger("mubench").info("Survival is read from %r and %r", time[0], event[0])
        return {"time_key": time[0], "event_key": event[0]}
    if time_key or event_key:
        raise ValueError("Survival needs both --time-key and --event-key.")
    logging.getLogger("mubench").info("Survival is not analysed; --time-key and --event-key name its columns")
    return {}


def _try(analysis: Callable[..., Any], *arguments: Any, **keywords: Any) -> None:
    """The clusters are worth writing even if they allow no further analysis."""
    try:
        analysis(*arguments, **keywords)
    except ValueError as error:
        logging.getLogger("mubench").warning("The %s is skipped. %s", analysis.__name__.replace("_", " "), error)


def _write(mdata: "MuData", paths: list[Path], annotations: list[str], notes: list[str]) -> None:
    from mubench._access.omics import read_factors

    clusters, importances, everything, report = paths
    table = mdata.obs[["gaudi"]].set_axis(["cluster"], axis=1).join(read_factors(mdata, "gaudi").add_prefix("factor_"))
    mb.io.write_csv(table.rename_axis("sample"), clusters)
    mb.io.write_csv(mb.get.drivers(mdata).rename(columns={"value": "importance"}), importances)
    mb.io.write_h5mu(mdata, everything)
    mb.io.write_cohort_report(mdata, report, color=annotations, notes=notes)
    typer.echo(f"{len(set(table['cluster'].dropna()) - {'0'})} clusters among {table['cluster'].count()} samples")
    if result := mdata.uns.get("gaudi_survival"):
        typer.echo(
            f"Survival, worst against best cluster: p = {result['p_value']:.2g}, allowing for their choice "
            f"(all clusters: p = {result['p_all_clusters']:.2g})"
        )
    typer.echo("\n".join(f"Wrote {path}" for path in paths))


@contextmanager
def _kept_messages() -> Iterator[list[logging.LogRecord]]:
    logger, handler = logging.getLogger("mubench"), BufferingHandler(10_000)
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)
