"""The accuracy of batch correction.

python benchmarks/batch.py accuracy   harmony, mnc and scanorama on real RNA batches, and on an effect planted in ATAC
python benchmarks/batch.py neural     the same for scvi, peakvi and poissonvi (ten minutes; needs the scvi extra)
"""

import sys

import anndata as ad
import numpy as np
from harness import CORTEX, DATA, load, report
from paired import overhead, vote
from scipy.sparse import csr_matrix
from sklearn.neighbors import KNeighborsClassifier

import mubench as mb
from mubench._access.cells import read_single
from mubench._math.dense import unit_rows

MIXOLOGY, CHEMISTRIES = "mixology_3protocols", "pbmc_3chemistries"
CLASSICAL = ("harmony", "mnc", "scanorama")


def real(name):
    return ad.read_h5ad(DATA / "batches" / f"{name}.h5ad")


def planted_cortex():
    """Cortex ATAC in which a random half of the cells loses nine in ten counts of a random 40% of the peaks."""
    adata, rng = load(CORTEX)["atac"].copy(), np.random.default_rng(0)
    treated, affected = rng.random(adata.n_obs) < 0.5, rng.random(adata.n_vars) < 0.4
    counts = adata.X.tocoo()
    kept = rng.binomial(counts.data.astype(int), np.where(treated[counts.row] & affected[counts.col], 0.1, 1))
    adata.X = csr_matrix((kept.astype(np.float32), (counts.row, counts.col)), counts.shape)
    adata.obs["batch"] = np.where(treated, "treated", "plain")
    return adata[np.asarray(adata.X.sum(axis=1)).ravel() > 0].copy()


def uncorrected(adata):
    return read_single(adata, None).only.reduced(30, np.random.default_rng(0))


def judge(title, adata, x, **figures):
    obs, lacking = adata.obs, adata.obs["batch"].isin(["celseq2", "dropseq"]).to_numpy()
    if lacking.any():  # two batches lack two of the five lines
        guesses = KNeighborsClassifier(15).fit(x[~lacking], obs["cell_type"][~lacking]).predict(x[lacking])
        figures["taken_for_absent"] = float(np.isin(guesses, ["A549", "H838"]).mean())
        total = mb.metrics.scib(x, obs["cell_type"], obs["batch"], before=uncorrected(adata), metrics=["scib_total"])
        figures["scib_total"] = float(total.item())
    report(title, type_vote=vote(x, obs["cell_type"]), batch_vote=vote(x, obs["batch"]), **figures)


def accuracy():
    for name, adata in ((CHEMISTRIES, real(CHEMISTRIES)), (MIXOLOGY, real(MIXOLOGY)), (CORTEX, planted_cortex())):
        x = uncorrected(adata)
        judge(f"{name}, no correction", adata, unit_rows(x) if name == CORTEX else x)
        for method in CLASSICAL:
            mb.tl.batch_embed(adata, "batch", method)
            x = adata.obsm["X_batch"]
            judge(f"{name}, {method}", adata, unit_rows(x) if name == CORTEX else x)


def neural():
    methods, cortex = mb.methods.batch, planted_cortex()
    brief = {"max_epochs": 20, "learning_rate": 2e-3}  # the defaults are up to 500 epochs at 1e-4
    for name, adata, method in (
        (MIXOLOGY, real(MIXOLOGY), methods.SCVI(max_epochs=40)),  # the default is 400
        (CORTEX, cortex, methods.PoissonVI(**brief)),
        (CORTEX, cortex, methods.PeakVI(**brief)),
    ):
        inside = ["setup_anndata", "get_latent_representation", "fit"]
        cost = overhead(lambda a=adata, m=method: mb.tl.batch_embed(a, "batch", m), "scvi", inside)
        x = adata.obsm["X_batch"]
        judge(f"{name}, {method}", adata, unit_rows(x) if name == CORTEX else x, **cost)


if __name__ == "__main__":
    {"accuracy": accuracy, "neural": neural}[sys.argv[1] if sys.argv[1:] else "accuracy"]()
