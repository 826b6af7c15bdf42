"""The functions of `pp`, `tl` and `get` for single cells, other than those that run a registered method."""

import mubench as mb
from sweep import peers
from sweep.case import EVERY_SIZE, LARGE, WIDE, Call, Case, Input, case
from sweep.inputs import (
    LABEL,
    N_TYPES,
    analysed,
    atac,
    atlas,
    classified,
    embedded,
    few,
    fragments,
    labelled,
    linked,
    paired,
    ranked,
    rna,
    trained,
    unpaired,
)


@Input
def activity(size):
    return mb.get.activity(linked(size))


@Input
def samples(size):
    """Two samples whose peaks were called apart."""
    whole = atac(size)
    first, second = whole[::2].copy(), whole[1::2].copy()
    bounds = second.var_names.str.extract(r"(.+):(\d+)-(\d+)").astype({1: int, 2: int}).itertuples(index=False)
    second.var_names = [f"{chrom}:{start + 40}-{end + 40}" for chrom, start, end in bounds]
    return {"first": first, "second": second}


@Input
def some_genes(size):
    return paired(size)["rna"].var_names[:200]


@Input
def tissue(size):
    return mb.datasets.simulate_spatial(size.cells, n_genes=size.genes, n_panel=140, n_types=N_TYPES, rng=size.seed)


def main_job(mdata):
    mb.tl.unpaired_embed(mdata)
    mb.tl.ot_transfer(mdata, LABEL)


CASES = [
    Case("The main job", "", Call(main_job, (unpaired,))).wide(),
    case("pp.unpair", paired).wide(),
    case("pp.partly_unpair", paired).wide(),
    case("pp.add_activity", unpaired, activity).wide(),
    case("pp.merge_peaks", samples).wide(),
    case("pp.downsample", rna, LABEL, max_counts=700).wide().beside("scanpy", peers.downsample),
    case("pp.tfidf", atac).wide().beside("muon", peers.tfidf),
    case("pp.lsi", atac).wide().beside("muon", peers.lsi, slow=(WIDE,)),
    case("pp.rna_qc", rna).wide().beside("scanpy", peers.rna_qc),
    case("pp.atac_qc", few, fragments, min_peaks=100).beside("muon", peers.atac_qc, slow=(LARGE,)),
    case("tl.gene_activity", few, fragments=fragments).named("from fragments"),
    case("tl.spectral", atac).wide().beside("SnapATAC2", peers.spectral),
    case("tl.ot_transfer", embedded, LABEL),
    case("tl.map_query", embedded, atac, label_key=LABEL).wide(),
    case("tl.map_spatial", tissue[0], tissue[1], LABEL).wide(),
    case("tl.diagnose", embedded).wide(),
    case("tl.integration_consistency", embedded).wide(),
    case("tl.joint_leiden", embedded).beside("scanpy", peers.leiden),
    case("tl.joint_umap", embedded).beside("scanpy", peers.umap),
    case("tl.impute", embedded, some_genes).wide().beside("scikit-learn", peers.impute),
    case("tl.link_peaks", embedded).wide(),
    case("tl.regulatory_inference", trained),
    case("tl.harmonize_labels", labelled, LABEL),
    case("tl.recluster", labelled, LABEL, ["type_1", "type_2"]),
    case("tl.find_markers", rna, LABEL).named("genes").wide().beside("scanpy", peers.gene_markers, slow=(WIDE,)),
    case("tl.find_markers", atac, LABEL).named("peaks").wide().beside("SnapATAC2", peers.peak_markers, slow=EVERY_SIZE),
    case("tl.specific_elements", paired, LABEL, n_elements=300).wide(),
    case("tl.assay_power", paired, LABEL, donor_key="batch").wide(),
    case("tl.scomm", linked, LABEL, importance=True),
    case("tl.scomm_predict", rna, classified, LABEL),
    case("tl.scomm_modes", few, LABEL).slow(LARGE),
    case("tl.atlas_summary", few["rna"], LABEL, "batch").slow(LARGE),
    case("tl.evaluate", labelled, label_key=LABEL),
    case("tl.benchmark", paired, label_key=LABEL).slow(LARGE),
    case("get.joint_adata", labelled).wide().beside("anndata", peers.concat),
    case("get.joint_adata", labelled, X="activity").named("with X").wide(),
    case("get.activity", linked).wide(),
    case("get.feature_graph", linked).wide(),
    case("get.imputed", analysed),
    case("get.peak_links", analysed),
    case("get.atlas_table", atlas, "assay_power"),
    case("get.feature_importance", classified, LABEL),
    *(case(f"get.{name}", atlas) for name in ("markers", "specific_markers", "consensus_markers", "detection_scores")),
    *(case(f"get.{name}", ranked) for name in ("benchmark", "evaluation", "ranking", "recommendation")),
]
