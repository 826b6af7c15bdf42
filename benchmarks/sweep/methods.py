"""Every registered method for single cells. Networks train for `EPOCHS` epochs; with `--slow`, to their end too."""

from dataclasses import replace

import mubench as mb
from sweep import peers
from sweep.case import EVERY_SIZE, LARGE, WIDE, Input, case
from sweep.inputs import LABEL, atac, embedded, linked, paired, rna, unpaired

EPOCHS = 3


@Input
def mosaic(size):
    return mb.pp.partly_unpair(paired(size))


@Input
def reduced(size):
    adata = atac(size)
    mb.tl.spectral(adata, key_added="start")
    return adata


CALLS = {
    "activity": ("tl.gene_activity", unpaired),
    "graph": ("tl.feature_graph", unpaired),
    "unpaired": ("tl.unpaired_embed", linked),
    "transfer": ("tl.transfer", embedded, LABEL),
    "paired": ("tl.paired_embed", paired),
    "mosaic": ("tl.mosaic_embed", mosaic),
    "batch": ("tl.batch_embed", rna, "batch"),
}


def method(step, name, *arguments, **options):
    public, *usual = CALLS[step]
    return replace(case(public, *(arguments or usual), method=name, **options), variant=name, method=(step, name))


def network(step, name, settings, *arguments, **options):
    """A short training, and the default one."""
    whole = method(step, name, *arguments, **options)

    def briefly(*arguments, **options):
        brief = getattr(getattr(mb.methods, step), settings)(max_epochs=EPOCHS)
        whole.ours.function(*arguments, **options | {"method": brief})

    return replace(whole, variant=f"{name}, {EPOCHS} epochs", ours=replace(whole.ours, function=briefly)), whole.slow()


brief_glue, whole_glue = network("unpaired", "glue", "GLUE")
brief_scmvp, whole_scmvp = network("paired", "scmvp", "ScMVP")
SCVI_TOOLS = [
    network("batch", "scvi", "SCVI")[0],
    network("batch", "peakvi", "PeakVI", atac, "batch")[0],
    network("batch", "poissonvi", "PoissonVI", atac, "batch")[0],
    network("mosaic", "multivi", "MultiVI")[0],
]
CASES = [
    *(method("activity", name).wide() for name in ("signac", "liger", "maestro", "archr", "cicero")),
    *(method("graph", name).wide() for name in ("glue", "scdart", "coupled_nmf", "decay")),
    method("unpaired", "linked_ot"),
    method("unpaired", "cca").wide().beside("Seurat", peers.cca, slow=(WIDE,)),
    *(method("unpaired", name).wide().slow(WIDE) for name in ("bindsc", "inmf", "harmony", "multimap")),
    method("unpaired", "coupled_nmf"),
    brief_glue.beside("scglue", peers.glue, linked, EPOCHS, slow=EVERY_SIZE),
    whole_glue.beside("scglue", peers.glue, slow=EVERY_SIZE),
    *network("unpaired", "scjoint", "ScJoint", label_key=LABEL),
    *network("unpaired", "uniport", "UniPort"),
    *network("unpaired", "scdart", "ScDART"),
    *network("unpaired", "simba", "SIMBA"),
    *network("unpaired", "unioncom", "UnionCom"),
    *network("unpaired", "mmd_ma", "MMDMA"),
    *(method("transfer", name) for name in ("ot", "anchors", "figr", "leiden")),
    method("transfer", "scomm").slow(LARGE),
    method("transfer", "knn").beside("scikit-learn", peers.knn),
    method("transfer", "fused_gw").beside("moscot", peers.moscot, slow=(LARGE,)),
    method("paired", "multi_spectral").wide().beside("SnapATAC2", peers.multi_spectral, slow=(LARGE, WIDE)),
    method("paired", "wnn").beside("muon", peers.wnn, slow=EVERY_SIZE),
    method("paired", "mofa").slow(LARGE),
    brief_scmvp.slow(LARGE),
    whole_scmvp,
    *(method("mosaic", name).wide().slow(WIDE) for name in ("linked_ot", "bridge")),
    *network("mosaic", "cobolt", "Cobolt"),
    method("batch", "harmony").wide().beside("scanpy and harmonypy", peers.harmony, wraps=True),
    method("batch", "mnc", reduced, "batch", use_rep="start").beside("SnapATAC2", peers.mnc),
    method("batch", "scanorama").beside("Scanorama", peers.scanorama),
    *(each.slow() for each in SCVI_TOOLS),
]
