"""Gather what a method needs from a MuData with an RNA and an ATAC modality."""

from dataclasses import replace

from mudata import MuData
from numpy.random import Generator

from mubench._access.linking import compute_linking, stored_linking
from mubench._access.modality import PerModality, get_modalities, read_assay
from mubench.methods._assay import Assay
from mubench.methods._embedding import UnpairedData, default_linking, linking_steps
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
    get_modalities(mdata, rna, atac)
    first, second = (read_assay(mdata, name, layer=layer, batch_key=batch_key, use_rep=use_rep) for name in (rna, atac))
    return UnpairedData(_without_lone_batch(first), _without_lone_batch(second))


def add_linking(
    mdata: MuData, data: UnpairedData, info: MethodInfo, linking: MethodLike | None, rng: Generator
) -> tuple[UnpairedData, str | None]:
    """Add the linking that a method needs: the one named, else a stored one, else its default. Also gives its name."""
    steps = linking_steps(info)
    if not steps:
        if linking is not None:
            raise ValueError(f"{info.name!r} uses no links between peaks and genes. Leave `linking=` out.")
        return data, None
    if linking is None:
        for step in steps:
            if (stored := stored_linking(mdata, step, data.rna.name, data.atac)) is not None:
                return data.linked(stored), f"stored {step}"
    method = resolve(default_linking(info) if linking is None else linking, *steps)
    return data.linked(compute_linking(mdata, method, data.rna.name, data.atac, rng)), method.info.name


def _without_lone_batch(assay: Assay) -> Assay:
    """One batch has no effect to remove, and fitting one would only magnify rounding errors."""
    return assay if assay.batches is None or assay.batches.any() else replace(assay, batches=None)
