"""One call of every public function, on tiny shared objects. A new function needs an entry here.

Run as a script, `python tests/conventions/calls.py FOLDER` saves the objects with all their results; see
`test_stored_files.py`.
"""

import inspect
import lzma
import sys
import tempfile
from enum import Enum
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

import mubench as mb

SPACES = ("pp", "tl", "pl", "get", "io", "datasets", "metrics", "methods")
PUBLIC = {
    f"{space}.{name}": member
    for space in SPACES
    for name in import_module(f"mubench.{space}").__all__
    if inspect.isfunction(member := getattr(import_module(f"mubench.{space}"), name))
}


class Shared(Enum):
    """In a call's arguments, these stand for the shared objects."""

    UNPAIRED = "unpaired"
    PAIRED = "paired"
    COHORT = "cohort"
    QUERY = "query"
    """An AnnData of ATAC cells that `UNPAIRED` lacks."""
    SECTION = "section"
    REFERENCE = "reference"


UNPAIRED, PAIRED, COHORT, QUERY, SECTION, REFERENCE = Shared


def simulate():
    """The shared objects, without any result."""
    cells = mb.datasets.simulate_multiome(110, n_genes=80, n_peaks=240, n_types=3, rna_depth=600, atac_depth=600)
    paired = cells[:100].copy()
    paired["rna"].var_names = ["MT-CO1", "RPL3", *paired["rna"].var_names[2:]]
    paired.update()
    section, reference = mb.datasets.simulate_spatial(200, n_genes=100, n_panel=60, n_types=4)
    return {
        SECTION: section,
        REFERENCE: reference,
        UNPAIRED: mb.pp.unpair(cells[:100].copy()),
        PAIRED: paired,
        COHORT: mb.datasets.simulate_bulk(50, n_features=(20, 30, 20)),
        QUERY: cells["atac"][100:].copy(),
    }


class Call:
    """A function and its arguments, of which a lambda is first called with the shared objects and a folder."""

    def __init__(self, function, /, *args, **kwargs):
        self.name = function if isinstance(function, str) else function.__name__
        self.function = PUBLIC.get(function) if isinstance(function, str) else function
        self.args, self.kwargs = args, kwargs
        self.uses = [value for value in args if isinstance(value, Shared)]
        self.is_later = False
        self.writes()

    def writes(self, stem=None, *, labels=None, into=None, sometimes=()):
        """Describe the keys, where the signature does not.

        `stem` is a pattern for what `key_added=None` stands for, and `labels` the stem of transferred labels if that
        differs. `into` takes the result, by default the first object. `sometimes` are keys that only other input gives.
        """
        self.stem, self.labels, self.into, self.sometimes = stem, labels, into or next(iter(self.uses), None), sometimes
        return self

    def later(self):
        """Mark a step that reads the stored result of an earlier one."""
        self.is_later = True
        return self

    @property
    def parameters(self):
        return inspect.signature(self.function).parameters

    @property
    def key(self):
        return self.kwargs.get("key_added") or self.stem or getattr(self.parameters.get("key_added"), "default", None)

    def arguments(self, objects, folder):
        def given(value):
            if isinstance(value, Shared):
                return objects[value]
            if isinstance(value, dict):
                return {name: given(item) for name, item in value.items()}
            return value(objects, folder) if inspect.isfunction(value) else value

        return [given(value) for value in self.args], {name: given(value) for name, value in self.kwargs.items()}

    def __call__(self, objects, folder, **options):
        args, kwargs = self.arguments(objects, folder)
        return self.function(*args, **kwargs | options)

    def __repr__(self):
        return self.name + (f"-{self.kwargs['key_added']}" if "key_added" in self.kwargs else "")


def path(name):
    return lambda objects, folder: folder / name


def text(name, content):
    def write(objects, folder):
        (folder / name).write_text(content)
        return folder / name

    return write


def saved(name, write, shared):
    def once(objects, folder):
        if not (folder / name).exists():
            write(objects[shared].copy(), folder / name)
        return folder / name

    return once


def modality(name):
    return lambda objects, folder: objects[PAIRED][name]


LABEL = "cell_type"
FRAGMENTS = saved("fragments.tsv.gz", mb.datasets.write_fragments, PAIRED)
GTF = saved("genes.gtf", mb.datasets.write_gtf, UNPAIRED)
SMALL_SCOMM = mb.methods.transfer.ScOMM(hidden=(4,), max_epochs=2, n_markers=5)
NO_COUNTS = ("no_counts",)
WNN_KEYS = ("connectivities", "distances", "neighbors", "mod_weight")
GENE_SETS = {"first": [f"GENE{number}" for number in range(1, 16)], "last": [f"GENE{n}" for n in range(15, 31)]}
FEW_METRICS = ["foscttm", "accuracy", "mean_average_precision", "alignment_score"]

STEPS = [
    Call("pp.annotate_genes", UNPAIRED, GTF),
    Call("tl.gene_activity", UNPAIRED),
    Call("tl.feature_graph", UNPAIRED),
    Call("tl.unpaired_embed", UNPAIRED).writes(sometimes=NO_COUNTS).later(),
    Call("tl.ot_transfer", UNPAIRED, LABEL).writes(LABEL).later(),
    Call("tl.transfer", UNPAIRED, LABEL, "knn", key_added="voted").later(),
    Call("tl.joint_leiden", UNPAIRED).later(),
    Call("tl.joint_umap", UNPAIRED, n_epochs=10).writes("X_joint_umap").later(),
    Call("tl.diagnose", UNPAIRED).later(),
    Call("tl.impute", UNPAIRED, ["GENE3", "GENE7"]).later(),
    Call("tl.link_peaks", UNPAIRED, n_metacells=10).later(),
    Call("tl.integration_consistency", UNPAIRED, n_metacells=[5]).later(),
    Call("tl.harmonize_labels", UNPAIRED, LABEL, resolution=1, other_resolutions=[0.5], n_neighbors=15)
    .writes("cell_type_harmonized")
    .later(),
    Call("tl.recluster", UNPAIRED, LABEL, ["type_1", "type_2"], resolution=0.3).later(),
    Call("tl.evaluate", UNPAIRED, "X_joint", label_key=LABEL, metrics=FEW_METRICS).later(),
    Call("tl.map_query", UNPAIRED, QUERY, label_key=LABEL)
    .writes("X_joint", labels=LABEL, into=QUERY, sometimes=NO_COUNTS)
    .later(),
    Call("tl.unpaired_embed", UNPAIRED, mb.methods.unpaired.GLUE(max_epochs=2), key_added="X_glue").writes(
        sometimes=NO_COUNTS
    ),
    Call("tl.regulatory_inference", UNPAIRED, "X_glue").later(),
    Call("tl.map_spatial", SECTION, REFERENCE, LABEL, genes=["GENE1"]).writes(LABEL),
    Call("pp.rna_qc", PAIRED, min_genes=10),
    Call("pp.atac_qc", PAIRED, FRAGMENTS, min_peaks=10),
    Call("pp.add_activity", PAIRED, lambda objects, _: objects[PAIRED]["rna"][:, :30].to_df(), key_added="ready"),
    Call("pp.tfidf", PAIRED),
    Call("pp.lsi", PAIRED, n_comps=4).writes("(X_lsi|LSI|lsi)"),
    Call("tl.spectral", PAIRED, 4, modality="atac").writes(sometimes=NO_COUNTS),
    Call("tl.batch_embed", PAIRED, "batch", modality="atac", use_rep="X_lsi").writes(sometimes=NO_COUNTS).later(),
    Call("tl.paired_embed", PAIRED).writes(sometimes=NO_COUNTS + WNN_KEYS),
    Call("tl.paired_embed", PAIRED, mb.methods.paired.WNN(n_comps=4, k=5, n_candidates=20), key_added="X_wnn").writes(
        sometimes=NO_COUNTS + WNN_KEYS
    ),
    Call("tl.mosaic_embed", PAIRED).writes(sometimes=NO_COUNTS),
    Call("tl.find_markers", PAIRED, LABEL),
    Call("tl.specific_elements", PAIRED, LABEL, n_elements=10),
    Call("tl.assay_power", PAIRED, LABEL, donor_key="batch", min_cells=3),
    Call("tl.scomm", PAIRED, LABEL, importance=True, settings=SMALL_SCOMM).writes(LABEL),
    Call("tl.scomm_predict", PAIRED, PAIRED, LABEL, key_added="predicted").later(),
    Call("tl.scomm_modes", PAIRED, LABEL, settings=SMALL_SCOMM),
    Call("tl.atlas_summary", PAIRED, LABEL, k=10, settings=SMALL_SCOMM, scenarios={"rna": ["rna"]}),
    Call(
        "tl.benchmark",
        PAIRED,
        embeddings=["cca"],
        linkings=["signac"],
        transfers=["knn"],
        label_key=LABEL,
        metrics=FEW_METRICS,
        scenarios={"fewer_cells": [0.5]},
        keep_embeddings=True,
    ),
    Call("tl.gaudi", COHORT).writes(sometimes=["gaudi_combined_metagenes"]),
    Call("tl.gaudi_strategies", COHORT, ["concatenation", "graph_union"], label_key="cluster"),
    Call("tl.factorize", COHORT, n_factors=2, n_clusters=3).writes("mcia"),
    Call("tl.survival", COHORT, "mcia", n_permutations=19).writes("mcia_survival").later(),
    Call("tl.cox", COHORT, "mcia").writes("mcia_cox").later(),
    Call("tl.clinical_association", COHORT, ["cluster"], "mcia").writes("mcia_clinical").later(),
    Call("tl.differential_expression", COHORT, "expression", "mcia", group="1").writes("mcia_de").later(),
    Call("tl.enrichment", COHORT, GENE_SETS, "mcia", n_permutations=20).writes("mcia_enrichment").later(),
    Call("tl.benchmark", COHORT, task="bulk", embeddings=["mcia"], label_key="cluster", annotations=["cluster"]),
]
"""The calls that work in place, in an order in which each finds what it needs."""

_generator = np.random.default_rng(0)
TYPES, SIDES = np.repeat(["a", "b", "c"], 20), np.tile(["rna", "atac"], 30)
GUESSES = np.roll(TYPES, 3)
X = (_generator.normal(size=(60, 4)) + np.repeat(2 * np.eye(3, 4), 20, axis=0)).astype(np.float32)
Y = X + _generator.normal(0, 0.3, X.shape).astype(np.float32)
COUNTS = _generator.poisson(2, (60, 30)).astype(np.float32)
DETECTED = {"rna": ["A", "B"], "atac": ["A"]}
TESTED = pd.DataFrame({"assay": ["x", "y"], LABEL: "T", "reason": ""})
HERITABILITY = pd.DataFrame({"set": list("aaabbb"), LABEL: list("xyzxyz"), "enrichment": range(1, 7)})
TREE = np.array([[0, 1, 1, 2], [3, 2, 2, 3]], float)
LDSC = "Category Prop._SNPs Prop._h2 Prop._h2_std_error Enrichment Enrichment_std_error Enrichment_p\nL2_0 1 2 3 4 5 0"

READERS = [
    Call("get.activity", UNPAIRED),
    Call("get.feature_graph", UNPAIRED),
    Call("get.imputed", UNPAIRED),
    Call("get.joint_adata", UNPAIRED, X="activity"),
    Call("get.peak_links", UNPAIRED, max_fdr=1),
    Call("get.evaluation", UNPAIRED),
    Call("get.atlas_table", PAIRED, "scomm_modes"),
    Call("get.consensus_markers", PAIRED, min_assays=1),
    Call("get.detection_scores", PAIRED),
    Call("get.feature_importance", PAIRED, LABEL),
    Call("get.markers", PAIRED),
    Call("get.specific_markers", PAIRED),
    Call("get.benchmark", PAIRED),
    Call("get.ranking", PAIRED),
    Call("get.recommendation", PAIRED),
    Call("get.drivers", COHORT),
    Call("pp.unpair", PAIRED),
    Call("pp.partly_unpair", PAIRED),
    Call("pp.downsample", PAIRED, LABEL, n_cells=80, max_counts=300),
    Call("pp.prepare_bulk", COHORT, scale=True),
]
"""The calls that return something new from the shared objects, once these hold the results of all steps."""

PLOTS = [
    Call("pl.joint_embedding", UNPAIRED, LABEL),
    Call("pl.confusion", UNPAIRED, LABEL),
    Call("pl.class_probabilities", UNPAIRED, LABEL),
    Call("pl.diagnosis", UNPAIRED),
    Call("pl.locus", UNPAIRED, "GENE7", LABEL),
    Call("pl.lorenz", UNPAIRED),
    Call("pl.training_history", UNPAIRED, "X_glue"),
    Call("pl.rna_qc", PAIRED),
    Call("pl.atac_qc", PAIRED),
    *(Call(f"pl.{name}", PAIRED) for name in ("assay_winners", "reproducibility", "tanglegram", "variance_partition")),
    Call("pl.atlas_summary", PAIRED),
    *(Call(f"pl.benchmark_{name}", PAIRED) for name in ("heatmap", "bubbles", "radar", "scenarios", "tradeoff")),
    Call("pl.embedding_grid", PAIRED, max_cells=30),
    Call("pl.alluvial", modality("rna"), ["batch", LABEL]),
    Call("pl.composition", modality("rna"), LABEL, "batch"),
    *(Call(f"pl.{name}", COHORT) for name in ("composite", "jaccard", "selectivity", "cox", "gaudi_strategies")),
    Call("pl.factors", COHORT),
    Call("pl.importances", COHORT),
    Call("pl.kaplan_meier", COHORT, "mcia_survival"),
    Call("pl.volcano", COHORT, "mcia_de"),
    Call("pl.enrichment", COHORT, "mcia_enrichment"),
    Call("pl.marker_sharing", DETECTED),
    Call("pl.marker_upset", DETECTED),
    Call("pl.heritability", HERITABILITY[:3].assign(enrichment_error=1, pvalue=0.5)),
    Call("pl.heritability_sets", HERITABILITY),
    Call("pl.class_radar", lambda *_: mb.metrics.class_scores(TYPES, GUESSES)),
    Call("pl.mahalanobis", lambda *_: mb.metrics.mahalanobis_separation(X, TYPES)),
    Call("pl.score_scatter", X[:, 0], Y[:, 0], TYPES),
    Call("pl.type_scores", pd.DataFrame({"rna": [0.99, 0.9], "atac": [0.95, None]}, ["B", "NK"])),
]

FILE_WRITERS = [
    Call("io.write_h5mu", COHORT, path("cohort.h5mu")),
    Call("io.write_csv", UNPAIRED, path("cells.csv")),
    Call("io.write_benchmark_report", PAIRED, path("benchmark.html")),
    Call("io.write_cohort_report", COHORT, path("cohort.html"), "mcia"),
    Call("io.write_element_sets", PAIRED, path("sets")),
    Call("datasets.write_gtf", PAIRED, path("written.gtf")),
    Call("datasets.write_fragments", PAIRED, path("written.tsv")),
]

PLAIN = [
    Call("pp.merge_peaks", lambda objects, _: {"a": objects[QUERY], "b": objects[QUERY][:, ::2].copy()}),
    Call("io.read", saved("query.h5ad", lambda adata, file: adata.write_h5ad(file), QUERY)),
    Call("io.read_tables", {"omic": text("omic.csv", "sample,A,B\ns1,1,2\ns2,3,4\ns3,5,7")}, samples_in="rows"),
    Call("io.read_clinical", text("clinical.csv", "id,months\nA,1.5\nB,12")),
    Call("io.read_gmt", text("sets.gmt", "T cells\tmarkers\tCD3E\tCD2")),
    Call("io.read_ldsc", {"T": text("T.results", LDSC.replace(" ", "\t"))}),
    Call("datasets.simulate_multiome", 20, n_genes=20, n_peaks=80),
    Call("datasets.simulate_spatial", 20, n_genes=30, n_panel=10),
    Call("datasets.simulate_bulk", 20),
    Call("methods.available", "graph"),
    Call("metrics.available"),
    *(
        Call(f"metrics.{name}", TYPES, GUESSES)
        for name in ("accuracy", "ari", "balanced_accuracy", "class_scores", "composite", "jaccard")
        + ("label_consistency", "nmi", "purity")
    ),
    *(
        Call(f"metrics.{name}", X, TYPES)
        for name in (
            "alignment_score",
            "bclisi",
            "c_index",
            "cluster_nmi",
            "graph_connectivity",
        )
        + ("mahalanobis_separation", "mean_average_precision", "pooled_silhouette", "silhouette", "type_bclisi")
        + ("type_separation", "type_silhouette")
    ),
    *(
        Call(f"metrics.{name}", X, Y)
        for name in ("contrastive_similarity", "foscttm", "mnn_share", "neighbor_conservation", "neighbor_use")
        + ("neighborhood_overlap",)
    ),
    Call("metrics.activity_correlation", COUNTS, COUNTS[::-1].copy()),
    Call("metrics.activity_silhouette", COUNTS, TYPES),
    Call("metrics.average_deviation", X[:, 0], Y[:, 0], TYPES),
    Call("metrics.branch_f1", X, TYPES, 0),
    Call("metrics.class_auc", TYPES, COUNTS[:, :3] / 10, ["a", "b", "c"]),
    Call("metrics.compare_enrichment", HERITABILITY),
    Call("metrics.detection_score", TESTED.assign(feature="CD3E", log2fc=[2.0, 1.0], pvalue=0.01), TESTED),
    Call("metrics.entanglement", TREE, TREE[:, [1, 0, 2, 3]]),
    Call("metrics.gini", COUNTS[0]),
    Call("metrics.kmeans_jaccard", X, TYPES, n_runs=3),
    Call("metrics.lineage_recovery", X, TYPES, [("a", "b"), ("a", "c")]),
    Call("metrics.lorenz_curve", COUNTS[0]),
    Call("metrics.marker_detection_rate", {"T": ["CD3E", "CD2"]}, pd.Series({"CD3E": 12.0})),
    Call("metrics.marker_sharing", DETECTED),
    Call("metrics.modality_silhouette", X, TYPES, SIDES),
    Call("metrics.neighborhood_consistency", COUNTS, COUNTS[::-1].copy()),
    Call("metrics.neighbors", X),
    Call("metrics.pseudotime", X, 0),
    Call("metrics.pseudotime_correlation", X, Y, 0),
    Call("metrics.scib", X, TYPES, SIDES, metrics=["label_silhouette"]),
    Call("metrics.selectivity", COUNTS[:3, :3] > 1),
    Call("metrics.type_means", X[:, 0], TYPES),
    Call("metrics.variance_shares", COUNTS.reshape(2, 3, 2, -1)),
]
"""The calls that need no stored result."""

ELSEWHERE = {
    "methods.register",
    *(f"datasets.pbmc{size}_{kind}" for size in ("3k", "10k") for kind in ("multiome", "fragments")),
    "datasets.genes",
}
"""These change the registry or download, and so need the setups of `test_registry.py` and `test_download.py`."""


def save_all(folder):
    """Save the shared objects with the results of all steps. xz shrinks HDF5's many small entries; its gzip cannot."""
    objects = simulate()
    with tempfile.TemporaryDirectory() as scratch:
        for step in STEPS:
            step(objects, Path(scratch))
        for shared in UNPAIRED, PAIRED, COHORT:
            objects[shared].write_h5mu(file := Path(scratch, "saved.h5mu"))
            Path(folder, f"{shared.value}.h5mu.xz").write_bytes(lzma.compress(file.read_bytes(), preset=9))


if __name__ == "__main__":
    save_all(sys.argv[1])
