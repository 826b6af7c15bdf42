"""The inputs that several areas share. All are simulated, in shapes and with seeds that no setting was chosen on."""

import numpy as np
import pandas as pd

import mubench as mb
from sweep.case import Input

LABEL, N_TYPES, N_DIMS = "cell_type", 9, 30


def simulation(size):
    shape = {"n_cells": size.cells, "n_genes": size.genes, "n_peaks": size.peaks}
    return shape | {"n_types": N_TYPES, "n_batches": 3, "rng": size.seed}


@Input
def paired(size):
    depths = {"rna_depth": 900, "atac_depth": 1100} if size.peaks < 100_000 else {"rna_depth": 4000, "atac_depth": 9000}
    return mb.datasets.simulate_multiome(**simulation(size), **depths)


@Input
def unpaired(size):
    return mb.pp.unpair(paired(size))


@Input
def rna(size):
    adata = paired(size)["rna"].copy()
    adata.var_names = [*(f"{kind}{n}" for kind in ("MT-CO", "RPL") for n in range(1, 4)), *adata.var_names[6:]]
    return adata


@Input
def atac(size):
    return paired(size)["atac"].copy()


@Input
def linked(size):
    mdata = unpaired(size)
    mb.tl.gene_activity(mdata)
    mb.tl.feature_graph(mdata)
    return mdata


@Input
def embedded(size):
    mdata = linked(size)
    mb.tl.unpaired_embed(mdata)
    return mdata


@Input
def labelled(size):
    mdata = embedded(size)
    mb.tl.ot_transfer(mdata, LABEL)
    return mdata


@Input
def analysed(size):
    mdata = labelled(size)
    mb.tl.joint_umap(mdata, n_epochs=30)
    mb.tl.diagnose(mdata)
    mb.tl.link_peaks(mdata)
    mb.tl.impute(mdata, mdata["rna"].var_names[:200])
    return mdata


@Input
def trained(size):
    mdata = linked(size)
    mb.tl.unpaired_embed(mdata, mb.methods.unpaired.GLUE(max_epochs=2))
    return mdata


@Input
def atlas(size):
    mdata = paired(size)
    mb.tl.find_markers(mdata, LABEL)
    mb.tl.specific_elements(mdata, LABEL, n_elements=300)
    mb.tl.assay_power(mdata, LABEL, donor_key="batch")
    return mdata


@Input
def classified(size):
    adata = rna(size)
    mb.tl.scomm(adata, LABEL, importance=True)
    return adata


@Input
def ranked(size):
    mdata = paired(size)
    grid = {"embeddings": ["linked_ot", "cca"], "transfers": ["knn"], "metrics": ["foscttm", "accuracy"]}
    mb.tl.benchmark(mdata, **grid, label_key=LABEL, scenarios={"fewer_cells": [0.3]}, keep_embeddings=True)
    mb.tl.evaluate(scored := embedded(size), metrics=["foscttm"])
    mdata.uns["evaluation"] = scored.uns["evaluation"]
    return mdata


@Input
def fragments(size):
    """A fragment file for `few`."""
    mb.datasets.write_fragments(few(size), path := size.folder / "fragments.tsv.gz")
    return path


@Input
def few(size):
    """A quarter of the cells, for what reads or writes all their fragments."""
    return paired(size)[: size.cells // 4].copy()


@Input
def out(size):
    """Paths to write to."""
    return {suffix: size.folder / f"out.{suffix}" for suffix in ("csv", "h5mu", "html", "tsv.gz", "gtf.gz", "d")}


@Input
def points(size):
    """Two noisy views `x` and `y` of cells in types of uneven sizes, and the same stacked as `both`."""
    rng, shares = np.random.default_rng(size.seed), 1 / np.arange(1, N_TYPES + 1)
    codes, classes = rng.choice(N_TYPES, size.cells // 2, p=shares / shares.sum()), [f"t{n}" for n in range(N_TYPES)]
    state = rng.normal(size=(N_TYPES, N_DIMS))[codes] + rng.normal(size=(len(codes), N_DIMS)) * 0.9 ** np.arange(N_DIMS)
    x, y = np.float32(state + 0.6 * rng.normal(size=(2, *state.shape)))
    labels, proba = np.array(classes)[np.tile(codes, 2)], rng.dirichlet(np.ones(N_TYPES), size.cells)
    proba = (proba + 0.25 * (labels[:, None] == classes)) / 1.25
    views = {"x": x, "y": y, "both": np.vstack([x, y]), "swapped": np.vstack([y, x])}
    guesses = {"proba": proba, "classes": classes, "guesses": np.array(classes)[proba.argmax(axis=1)]}
    values = {"scores": proba[:, 0], "other_scores": proba[:, 1], "counts": rng.poisson(3, size.cells)}
    return views | guesses | values | {"labels": labels, "sides": np.repeat(["rna", "atac"], len(x))}


@Input
def detected(size):
    rng = np.random.default_rng(size.seed)
    return {f"assay{n}": [f"g{gene}" for gene in rng.choice(size.cells, size.cells // 3, False)] for n in range(4)}


@Input
def heritability(size):
    rng, n_types = np.random.default_rng(size.seed), size.cells // 300
    table = pd.MultiIndex.from_product([list("abc"), range(n_types)], names=["set", LABEL]).to_frame(False).astype(str)
    return table.assign(enrichment=rng.gamma(3, 3, len(table)), enrichment_error=2, pvalue=rng.random(len(table)))


@Input
def cohort(size):
    return mb.datasets.simulate_bulk(size.samples, 5, effect=1.2, n_features=size.features, rng=size.seed)


@Input
def gene_sets(size):
    rng = np.random.default_rng(size.seed)
    return {
        f"set{n}": [f"GENE{g + 1}" for g in rng.choice(size.features[1], 80, False)] for n in range(size.samples // 13)
    }


@Input
def studied(size):
    mdata = cohort(size)
    mb.tl.gaudi(mdata)
    mb.tl.survival(mdata)
    mb.tl.cox(mdata)
    mb.tl.differential_expression(mdata, "expression", "cluster", group="type1")
    mb.tl.enrichment(mdata, gene_sets(size), "cluster_de")
    return mdata


@Input
def tables(size):
    """The cohort as CSV files, with features in rows, and its clinical sheet."""
    mdata, files = cohort(size), []
    for name, omic in mdata.mod.items():
        files.append(path := size.folder / f"{name}.csv")
        omic.to_df().T.to_csv(path)
    mdata.obs[["cluster", "time", "event"]].to_csv(clinical := size.folder / "clinical.csv")
    return {"omics": files, "clinical": clinical}
