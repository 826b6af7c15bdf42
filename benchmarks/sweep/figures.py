"""The functions of `pl`, each until its figure is drawn."""

import pandas as pd

import mubench as mb
from sweep import peers
from sweep.case import Input, case
from sweep.inputs import (
    LABEL,
    analysed,
    atlas,
    cohort,
    detected,
    few,
    fragments,
    heritability,
    points,
    ranked,
    rna,
    studied,
    trained,
)


@Input
def checked(size):
    mb.pp.rna_qc(adata := rna(size))
    mb.pp.atac_qc(mdata := few(size), fragments(size), min_peaks=100)
    return {"rna": adata, "atac": mdata}


@Input
def summarised(size):
    mb.tl.atlas_summary(adata := few(size)["rna"][:, :200].copy(), LABEL, "batch", n_cells=100, k=10)
    return adata


@Input
def compared(size):
    mdata = cohort(size)
    mb.tl.benchmark(mdata, task="bulk", embeddings=["mcia"], label_key="cluster", annotations=["cluster"], n_seeds=2)
    mb.tl.gaudi_strategies(mdata, ["concatenation", "graph_union"], n_features=300)
    return mdata


@Input
def results(size):
    cells = points(size)
    scores = mb.metrics.class_scores(cells["labels"], cells["guesses"])
    by_type = pd.DataFrame(cells["proba"][: size.cells // 300, :3]).rename(index=str, columns=str)
    separation = mb.metrics.mahalanobis_separation(cells["both"], cells["labels"])
    one_set = heritability(size).query("set == 'a'")
    return {"scores": scores, "by_type": by_type, "separation": separation, "heritability": one_set}


def plot(name, *arguments, **options):
    return case(f"pl.{name}", *arguments, **options)


CASES = [
    plot("joint_embedding", analysed, ["modality", "cell_type_joint", "cell_type_confidence"]).beside(
        "scanpy", peers.umap_plot, analysed
    ),
    *(plot(name, analysed) for name in ("diagnosis", "lorenz")),
    plot("confusion", analysed, LABEL),
    plot("class_probabilities", analysed, LABEL, LABEL),
    plot("locus", analysed, "GENE7", LABEL),
    plot("training_history", trained),
    plot("rna_qc", checked["rna"], "batch").beside("scanpy", peers.violins),
    plot("atac_qc", checked["atac"]),
    plot("composition", rna, LABEL, "batch"),
    plot("alluvial", rna, ["batch", LABEL]),
    *(plot(name, atlas) for name in ("assay_winners", "reproducibility", "tanglegram", "variance_partition")),
    plot("atlas_summary", summarised),
    *(plot(name, detected) for name in ("marker_sharing", "marker_upset")),
    plot("heritability", results["heritability"]),
    plot("heritability_sets", heritability),
    plot("class_radar", results["scores"]),
    plot("mahalanobis", results["separation"]),
    plot("type_scores", results["by_type"]),
    plot("score_scatter", points["scores"], points["other_scores"], points["labels"]),
    *(plot(f"benchmark_{name}", ranked) for name in ("heatmap", "bubbles", "radar", "scenarios", "tradeoff")),
    plot("embedding_grid", ranked),
    *(plot(name, studied) for name in ("factors", "importances", "kaplan_meier", "cox")),
    plot("volcano", studied, "cluster_de"),
    plot("enrichment", studied, "cluster_de_enrichment"),
    *(plot(name, compared) for name in ("composite", "jaccard", "selectivity", "gaudi_strategies")),
]
