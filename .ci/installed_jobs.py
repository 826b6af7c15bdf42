"""What an installed mubench must be able to do: `installed_jobs.py main`, or the name of an extra.

check_install.py runs this in a clean environment, in an empty folder.
"""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

import mudata as md
import numpy as np
import pandas as pd

import mubench as mb


def embedded():
    mdata = mb.pp.unpair(mb.datasets.simulate_multiome(500))
    mb.datasets.write_gtf(mdata, "genes.gtf.gz")
    mb.pp.annotate_genes(mdata, "genes.gtf.gz")
    mb.tl.unpaired_embed(mdata)
    return mdata


def check_labels(mdata):
    obs = mdata["atac"].obs
    right = np.mean(obs["cell_type_pred"].to_numpy(str) == obs["cell_type"].to_numpy(str))
    assert right > 0.8, f"only {right:.0%} of the labels are right"


def main():
    mdata = embedded()
    mb.datasets.write_fragments(mdata, "fragments.tsv.gz")
    mb.tl.gene_activity(mdata, fragments="fragments.tsv.gz")
    mb.tl.ot_transfer(mdata, "cell_type")
    check_labels(mdata)
    subprocess.run([Path(sys.executable).with_name("mubench"), "demo"], check=True)
    check_labels(md.read_h5mu("mubench_demo.h5mu"))
    assert Path("mubench_demo.png").stat().st_size


def api():
    """Every public name and method loads without an extra, scanpy takes over, and the report finds its template."""
    import scanpy as sc

    for namespace in mb.__all__:
        module = import_module(f"mubench.{namespace}")
        for name in module.__all__:
            getattr(module, name)
    assert "glue" in mb.methods.available()["name"].tolist()
    cells = mb.get.joint_adata(embedded())
    sc.pp.neighbors(cells, use_rep="X_joint")
    multiome = mb.datasets.simulate_multiome(300)
    mb.tl.benchmark(multiome, embeddings=["linked_ot", "harmony"], transfers=["ot"], label_key="cell_type")
    assert set(mb.get.benchmark(multiome)["status"]) <= {"ok", "undefined"}
    mb.io.write_benchmark_report(multiome, "report.html")


def bulk():
    cohort = mb.datasets.simulate_bulk(200)
    mb.tl.gaudi(cohort)
    assert len(mb.get.drivers(cohort))
    mb.tl.survival(cohort, "cluster")
    assert cohort.uns["cluster_survival"]["p_value"] < 0.01
    genes = cohort["expression"]
    mb.tl.differential_expression(cohort, "expression", "cluster", group="type1")
    mb.tl.enrichment(cohort, {"raised": genes.var_names[genes.varm["shifted"][:, 0]]}, "cluster_de")
    assert cohort.uns["cluster_de_enrichment"]["n_associated"] == 1
    pd.DataFrame({"id": ["A", "B"], "months": [3, 12]}).to_excel("clinical.xlsx", index=False)
    assert mb.io.read_clinical("clinical.xlsx")["months"].tolist() == [3, 12]


def dask():
    from distributed import Client

    multiome = mb.datasets.simulate_multiome(300)
    with Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        mb.tl.benchmark(multiome, embeddings=["linked_ot"], transfers=["ot"], label_key="cell_type", client=client)
    assert mb.get.ranking(multiome)["embedding"].iloc[0] == "linked_ot"


def moscot():
    mdata = embedded()
    mb.tl.transfer(mdata, "cell_type", mb.methods.transfer.FusedGW(epsilon=0.05, backend="moscot"))
    check_labels(mdata)


def scvi():
    rna = mb.datasets.simulate_multiome(200)["rna"]
    mb.tl.batch_embed(rna, "batch", mb.methods.batch.SCVI(max_epochs=2))
    assert (rna.obsm["X_batch"].std(axis=0) > 0).all()


def spatial():
    import squidpy as sq

    cells, reference = mb.datasets.simulate_spatial(500)
    mb.tl.map_spatial(cells, reference, "cell_type")
    sq.gr.spatial_neighbors_knn(cells)
    sq.gr.nhood_enrichment(cells, "cell_type_best", n_perms=50, seed=0, show_progress_bar=False)
    assert np.nanmax(np.diag(cells.uns["cell_type_best_nhood_enrichment"]["zscore"])) > 3


if __name__ == "__main__":
    assert Path(mb.__file__).is_relative_to(sys.prefix), f"{mb.__file__} is not the installed copy"
    for job in sys.argv[1:]:
        globals()[job]()
