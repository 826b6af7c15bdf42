"""Gather what a method needs from a MuData with an RNA and an ATAC modality."""

from dataclasses import replace

from mudata import MuData
from numpy.random import Generator

from mubench._access.linking import compute_linking, stored_linking
from mubench._access.modality import PerModality, get_modalities, open_assay
from mubench._access.panel import as_panel, is_panel
from mubench._access.stream import AssayStream
from mubench._access.streamed_linking import open_linking_data
from mubench.methods._assay import Assay
from mubench.methods._embedding import UnpairedData, default_linking, linking_steps
from mubench.methods._linking import Activity, Graph, run_linking
from mubench.methods._registry import MethodInfo, MethodLike, resolve


def read_unpaired(
    mdata: MuData,
    rna: str,
    atac: str,
    *,
    layer: PerModality = None,
    batch_key: PerModality = None,
    use_rep: PerModality = None,
) -> UnpairedData:
    """Both modalities, checked and not yet linked."""
    first, second = open_unpaired(mdata, rna, atac, layer=layer, batch_key=batch_key, use_rep=use_rep)
    return as_panel(mdata, UnpairedData(first.load(), second.load()))


def open_unpaired(
    mdata: MuData,
    rna: str,
    atac: str,
    *,
    layer: PerModality = None,
    batch_key: PerModality = None,
    use_rep: PerModality = None,
) -> tuple[AssayStream, AssayStream]:
    """The same, with large matrices left where they are."""
    get_modalities(mdata, rna, atac)
    first, second = (open_assay(mdata, name, layer=layer, batch_key=batch_key, use_rep=use_rep) for name in (rna, atac))
    return _without_lone_batch(first), _without_lone_batch(second)


def add_linking(
    mdata: MuData, data: UnpairedData, info: MethodInfo, linking: MethodLike | None, rng: Generator
) -> tuple[UnpairedData, str | None]:
    """Add the linking that a method needs, and give its name."""
    found, name = find_linking(mdata, data.rna.name, data.atac, info, linking, rng)
    return data if found is None else data.linked(found), name


def find_linking(
    mdata: MuData,
    rna: str,
    atac: Assay,
    info: MethodInfo,
    linking: MethodLike | None,
    rng: Generator,
    everyone: AssayStream | None = None,
) -> tuple[Assay | Graph | None, str | None]:
    """The linking named, else a stored one, else the method's default; and its name.

    If `atac` is a sample of `everyone`, an activity is still that of all cells.
    """
    steps = linking_steps(info)
    if not steps:
        if linking is not None:
            raise ValueError(f"{info.name!r} uses no links between peaks and genes. Leave `linking=` out.")
        return None, None
    if linking is None:
        for step in steps:
            if (stored := stored_linking(mdata, step, rna, atac)) is not None:
                return stored, "same genes" if is_panel(mdata, rna, atac.name) else f"stored {step}"
    method = resolve(default_linking(info) if linking is None else linking, *steps)
    if everyone is not None and method.info.step == "activity":
        computed = run_linking(method, open_linking_data(mdata, rna, everyone), rng)
    else:
        computed = compute_linking(mdata, method, rna, atac, rng)
    return computed.as_assay() if isinstance(computed, Activity) else computed, method.info.name


def _without_lone_batch(stream: AssayStream) -> AssayStream:
    """One batch has no effect to remove, and fitting one would only magnify rounding errors."""
    return stream if stream.batches is None or stream.batches.any() else replace(stream, batches=None)
