"""`mubench benchmark`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import mubench as mb
from mubench._cli import _options as options


def benchmark(
    files: options.Files = None,
    rna: options.RnaFile = None,
    atac: options.AtacFile = None,
    genes: options.Genes = None,
    label_key: options.LabelKey = None,
    out: Annotated[
        Path, Option("--out", "-o", help="The .csv or .html file, or a folder for both. The other goes beside it.")
    ] = Path("benchmark.csv"),
    task: Annotated[
        list[str] | None, Option(metavar="NAMES", help="Any of unpaired (the default), mosaic and paired; or batch.")
    ] = None,
    paired_share: Annotated[float, Option(help="In the mosaic task, the share of cells that stay paired.")] = 0.2,
    modality: Annotated[
        list[str] | None, Option(metavar="NAMES", help="Those of the paired task, or the one of the batch task.")
    ] = None,
    linking: Annotated[list[str] | None, Option(metavar="NAMES", help="Activity or graph methods.")] = None,
    embedding: Annotated[list[str] | None, Option(metavar="NAMES", help="By default the quick ones.")] = None,
    transfer: Annotated[list[str] | None, Option(metavar="NAMES", help="By default ot and knn.")] = None,
    preset: Annotated[str | None, Option(metavar="NAME", help="published: the 180 published pipelines.")] = None,
    scenario: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="Of fewer_cells, lower_depth, skewed, missing_type, paired_share."),
    ] = None,
    paired: Annotated[
        bool | None, Option("--paired/--unpaired", help="Whether equal names are the same cell; by default judged.")
    ] = None,
    n_seeds: Annotated[int, Option(min=1, help="Repeats, from --seed on.")] = 1,
    cache: Annotated[Path | None, Option(help="A folder from which an interrupted run resumes.")] = None,
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="The limit for each step.")] = None,
    fragments: options.Fragments = None,
    sample_key: options.SampleKey = None,
    barcode_key: options.BarcodeKey = None,
    batch_key: options.BatchKey = None,
    layer: options.Layer = None,
    repressive: options.Repressive = False,
    check_build: options.CheckBuild = True,
    rna_modality: options.RnaModality = "rna",
    atac_modality: options.AtacModality = "atac",
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Rank integration pipelines on your own data.

    Writes a .csv table of all scores and an .html report. Give several NAMES with commas, or repeat the option.
    """
    by_sample = options.one_or_named(fragments, "--fragments")
    batches, layers = options.one_or_named(batch_key, "--batch-key"), options.one_or_named(layer, "--layer")
    table, report = options.output_files(out, "benchmark", (".csv", ".html"))
    inputs = [*(files or []), rna, atac, *options.gene_files(genes), *options.fragment_files(by_sample)]
    options.check_files(inputs, [table, report], overwrite=overwrite)

    mdata = mb.io.read(*(files or []), rna=rna, atac=atac)
    if genes is not None:
        mb.pp.annotate_genes(mdata, genes, check_build, rna=rna_modality, atac=atac_modality)
    modalities = _names(modality)
    mb.tl.benchmark(
        mdata,
        task=_names(task),
        paired_share=paired_share,
        modalities=modalities[0] if modalities and len(modalities) == 1 else modalities,
        linkings=_names(linking),
        embeddings=_names(embedding),
        transfers=_names(transfer),
        preset=preset,
        label_key=label_key,
        paired=paired,
        n_seeds=n_seeds,
        scenarios=_names(scenario),
        cache=cache,
        timeout=timeout,
        fragments=by_sample,
        sample_key=sample_key,
        barcode_key=barcode_key,
        batch_key=batches,
        layer=layers,
        repressive=repressive,
        rna=rna_modality,
        atac=atac_modality,
        rng=seed,
    )
    scores = mb.get.benchmark(mdata)
    mb.io.write_csv(scores, table)
    mb.io.write_benchmark_report(mdata, report)
    typer.echo(f"{mb.get.recommendation(mdata)}\nWrote {table}\nWrote {report}")
    if not scores.loc[~scores["control"], "status"].eq("ok").any():
        raise ValueError(f"Every pipeline failed. The first reason: {scores['reason'].iloc[0]}")


def _names(values: list[str] | None) -> list[str] | None:
    return [name.strip() for value in values for name in value.split(",")] if values else None
