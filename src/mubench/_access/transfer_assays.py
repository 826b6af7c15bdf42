"""The matrices that a transfer reads beside the embedding."""

from dataclasses import replace

from mudata import MuData
from numpy.random import Generator

from mubench._access.activity import ACTIVITY
from mubench._access.modality import PerModality, get_modalities
from mubench._access.transferred import embedding_record
from mubench._access.unpaired import add_linking, read_unpaired
from mubench.methods._embedding import UnpairedData
from mubench.methods._registry import MethodInfo


def transfer_assays(
    mdata: MuData, info: MethodInfo, rna: str, atac: str, *, use_rep: str, layer: PerModality, rng: Generator
) -> UnpairedData | None:
    """What the method needs. One that only asks for `"assays"` gets what is stored, which may be nothing."""
    optional = not {"activity", "counts"} & set(info.needs)
    sides = get_modalities(mdata, rna, atac)
    if optional and layer is None and any(not a.n_vars or (a.X is None and "counts" not in a.layers) for a in sides):
        return None
    if optional and ACTIVITY in sides[1].obsm:
        info = replace(info, needs=(*info.needs, "activity"))
    data = replace(read_unpaired(mdata, rna, atac, layer=layer), sign=-1 if is_repressive(mdata, use_rep) else 1)
    return add_linking(mdata, data, info, None, rng)[0]


def is_repressive(mdata: MuData, use_rep: str) -> bool:
    """Whether an embedding was made with `repressive=True`."""
    return bool(embedding_record(mdata, use_rep, "params").get("repressive"))
