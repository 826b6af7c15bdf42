"""`mubench integrate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import mubench as mb
from mubench._cli import _options as options
from mubench._cli._results import write_results


def integrate(
    files: options.Files = None,
    rna: options.RnaFile = None,
    atac: options.AtacFile = None,
    genes: options.Genes = None,
    label_key: options.LabelKey = None,
    out: Annotated[
        Path,
        Option("--out", "-o", help="The .h5mu file, or a folder for it. The .csv and .png files go beside it."),
    ] = Path("integrated.h5mu"),
    fragments: options.Fragments = None,
    sample_key: options.SampleKey = None,
    barcode_key: options.BarcodeKey = None,
    batch_key: options.BatchKey = None,
    layer: options.Layer = None,
    method: Annotated[str, Option(metavar="NAME", help="The embedding; see `mubench methods`.")] = "linked_ot",
    linking: Annotated[str | None, Option(metavar="NAME", help="The activity or graph method.")] = None,
    transfer: Annotated[str, Option(metavar="NAME", help="The label transfer.")] = "ot",
    repressive: options.Repressive = False,
    check_build: options.CheckBuild = True,
    figure: Annotated[bool, Option(help="Compute a UMAP, and draw it.")] = True,
    rna_modality: options.RnaModality = "rna",
    atac_modality: options.AtacModality = "atac",
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Embed RNA and ATAC cells together, and label the ATAC cells.

    Writes an .h5mu file with everything, a .csv table with one row per cell, and a .png figure.
    """
    from mubench._access.labels import read_labels
    from mubench._access.unpaired import open_unpaired
    from mubench.methods._embedding import default_linking, linking_steps
    from mubench.methods._registry import resolve

    embedding, transferring = resolve(method, "unpaired"), resolve(transfer, "transfer")
    steps = linking_steps(embedding.info)
    if fragments and "activity" not in steps:
        raise ValueError(f"{method!r} uses no gene activity, and so no fragments. Leave --fragments out.")
    if linking is not None and steps:
        resolve(linking, *(["activity"] if fragments else steps))
    if embedding.info.supervised and label_key is None:
        raise ValueError(f"{method!r} learns from the RNA cells' types. Pass --label-key.")
    batches, layers = options.one_or_named(batch_key, "--batch-key"), options.one_or_named(layer, "--layer")
    by_sample = options.one_or_named(fragments, "--fragments")
    inputs = [*(files or []), rna, atac, *options.gene_files(genes), *options.fragment_files(by_sample)]
    (result,) = options.output_files(out, "integrated", (".h5mu",))
    outputs = [result, result.with_suffix(".csv"), *([result.with_suffix(".png")] if figure else [])]
    options.check_files(inputs, outputs, overwrite=overwrite)

    mdata = mb.io.read(*(files or []), rna=rna, atac=atac, backed=True)
    names: dict[str, Any] = {"rna": rna_modality, "atac": atac_modality}
    streams = open_unpaired(mdata, rna_modality, atac_modality, layer=layers, batch_key=batches)
    n_cells = max(stream.n_cells for stream in streams)
    del streams
    embedding.check_size(n_cells)
    if label_key is not None:
        read_labels(mdata, rna_modality, label_key)
        transferring.check_size(n_cells)

    if genes is not None:
        mb.pp.annotate_genes(mdata, genes, check_build, **names)
    if by_sample is not None:
        linking = linking or (default_linking(embedding.info) if steps == ("activity",) else "signac")
        keys: dict[str, Any] = {"sample_key": sample_key, "barcode_key": barcode_key}
        mb.tl.gene_activity(mdata, linking, fragments=by_sample, layer=layers, rng=seed, **keys, **names)
    mb.tl.unpaired_embed(
        mdata,
        method,
        linking=None if fragments else linking,
        batch_key=batches,
        label_key=label_key if embedding.info.supervised else None,
        layer=layers,
        repressive=repressive,
        rng=seed,
        **names,
    )
    if label_key is not None:
        mb.tl.transfer(mdata, label_key, transfer, layer=layers, rng=seed, **names)
    if figure:
        mb.tl.joint_umap(mdata, rng=seed, **names)
    write_results(mdata, outputs, **names)
