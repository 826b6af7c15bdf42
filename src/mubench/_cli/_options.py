"""The options that several commands take, and the checks that come before any long work."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mubench._files import check_destination

Files = Annotated[
    list[Path] | None,
    Argument(help="An .h5mu file, .h5ad files, .zarr folders, or Cell Ranger's .h5 files or folders."),
]
RnaFile = Annotated[Path | None, Option("--rna", help="A file or folder from which to take only RNA.")]
AtacFile = Annotated[Path | None, Option("--atac", help="A file or folder from which to take only ATAC.")]
Genes = Annotated[
    str | None,
    Option(
        metavar="FILE|BUILD",
        help="A GTF, GFF3 or table of genes; or hg38, hg19, mm10 or mm39 to download. Not needed for annotated data.",
    ),
]
CheckBuild = Annotated[bool, Option(help="Refuse genes that seem to be of another genome build than the peaks.")]
LabelKey = Annotated[str | None, Option(metavar="COLUMN", help="The RNA cells' types.")]
BatchKey = Annotated[
    list[str] | None,
    Option(metavar="[MODALITY=]COLUMN", help="The batches whose effects to remove. Repeat it for each modality."),
]
Layer = Annotated[
    list[str] | None,
    Option(metavar="[MODALITY=]LAYER", help="The layer with raw counts. Repeat it for each modality."),
]
Fragments = Annotated[
    list[str] | None,
    Option(metavar="[SAMPLE=]FILE", help="ATAC fragments, for gene activity. Repeat it for each sample."),
]
SampleKey = Annotated[str | None, Option(metavar="COLUMN", help="The ATAC cells' samples.")]
BarcodeKey = Annotated[str | None, Option(metavar="COLUMN", help="Their barcodes in the fragments.")]
Repressive = Annotated[bool, Option("--repressive", help="The peaks are of a repressive mark.")]
RnaModality = Annotated[str, Option(metavar="NAME", help="The RNA modality's name in an .h5mu file.")]
AtacModality = Annotated[str, Option(metavar="NAME", help="The ATAC modality's name in an .h5mu file.")]
Seed = Annotated[int, Option(min=0, help="The seed of all randomness.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier output. An input is never replaced.")]


def one_or_named(values: Sequence[str] | None, option: str) -> str | dict[str, str] | None:
    """A repeatable option: one plain value, or a value for each name, given as `name=value`."""
    if not values:
        return None
    if len(values) == 1 and ("=" not in values[0] or Path(values[0]).is_file()):
        return values[0]
    named = dict(value.split("=", 1) for value in values if "=" in value)
    if len(named) < len(values):
        raise ValueError(f"Give {option} once, or once for each name as NAME=VALUE; got {list(values)}.")
    return named


def gene_files(genes: str | None) -> list[Path]:
    """The input file that `--genes` names, unless it names a download."""
    from mubench.datasets._download import BUILDS

    return [] if genes is None or genes in BUILDS else [Path(genes)]


def fragment_files(fragments: str | dict[str, str] | None) -> list[Path]:
    """The input files that `--fragments` names."""
    return [Path(fragments)] if isinstance(fragments, str) else [Path(path) for path in (fragments or {}).values()]


def output_files(out: Path, stem: str, suffixes: Sequence[str]) -> list[Path]:
    """A file for each suffix. `--out` is one of them, or a folder, made if need be, in which they are called `stem`."""
    out = out.expanduser()
    if out.is_dir() or not out.suffix:
        out.mkdir(exist_ok=True)
        return [out / f"{stem}{suffix}" for suffix in suffixes]
    if out.suffix not in suffixes:
        raise ValueError(f"--out must be a folder or end in {' or '.join(suffixes)}, unlike {out}.")
    return [out.with_suffix(suffix) for suffix in suffixes]


def check_files(inputs: Iterable[Path | None], outputs: Iterable[Path], *, overwrite: bool) -> None:
    """Refuse inputs that cannot be read, and outputs that cannot be written or would destroy a file."""
    sources = [path.expanduser() for path in inputs if path is not None]
    for source in sources:
        if not source.exists():
            raise ValueError(f"There is no file or folder {source}.")
        if not os.access(source, os.R_OK):
            raise ValueError(f"Cannot read {source}: permission is denied.")
    for output in outputs:
        destination = check_destination(output)
        if stores := [
            each for each in sources if each.suffix == ".zarr" and destination.is_relative_to(each.resolve())
        ]:
            raise ValueError(f"{output} would change the input {stores[0]}. Choose another --out.")
        if destination.exists():
            if any(destination.samefile(source) for source in sources):
                raise ValueError(f"{output} is an input, and would be overwritten. Choose another --out.")
            if not overwrite:
                raise ValueError(f"{output} exists already. Choose another --out, or pass --overwrite.")
