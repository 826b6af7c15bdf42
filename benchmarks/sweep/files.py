"""Reading, writing and simulating."""

import h5py
import numpy as np
import pandas as pd

import mubench as mb
from sweep import peers
from sweep.case import Input, case
from sweep.inputs import atlas, few, gene_sets, labelled, out, paired, ranked, rna, simulation, studied, tables
from sweep.peers import library


@Input
def shapes(size):
    return simulation(size) | {"n_samples": size.samples, "n_features": size.features}


@Input
def gtf(size):
    """The simulated genes among others, each with a transcript, exons and attributes as long as GENCODE's."""
    from xopen import xopen

    own = paired(size)["rna"].var
    others = own.sample(max(2 * size.cells - len(own), 0), replace=True, random_state=0)
    genes = pd.concat([own, others.set_axis([f"OTHER{n}" for n in range(len(others))])])
    with xopen(path := size.folder / "genes.gtf.gz", "wt", threads=0) as file:
        for number, gene in enumerate(genes.itertuples()):
            about = f'gene_id "ENSG{number:011}.1"; gene_type "protein_coding"; gene_name "{gene.Index}"; level 2;'
            more = f' transcript_id "ENST{number:011}.1"; transcript_type "protein_coding"; tag "basic"; tag "CCDS";'
            edges = np.linspace(gene.start + 1, gene.end, 20).astype(int).reshape(-1, 2).tolist()
            rows = [(kind, gene.start + 1, gene.end) for kind in ("gene", "transcript")]
            for kind, start, end in rows + [(kind, *edge) for edge in edges for kind in ("exon", "CDS")]:
                place = f"{gene.chrom}\tHAVANA\t{kind}\t{start}\t{end}\t.\t{gene.strand}\t."
                file.write(f"{place}\t{about}{more * (kind != 'gene')}\n")
    return path


@Input
def cellranger(size):
    from scipy.io import mmwrite
    from xopen import xopen

    adata, folder, h5 = rna(size), size.folder / "matrix", size.folder / "matrix.h5"
    folder.mkdir(exist_ok=True)
    with xopen(folder / "matrix.mtx.gz", "wb") as file:
        mmwrite(file, adata.X.T)
    features = [f"{name}\t{name}\tGene Expression" for name in adata.var_names]
    for name, lines in ("features", features), ("barcodes", adata.obs_names):
        with xopen(folder / f"{name}.tsv.gz", "w") as file:
            file.write("\n".join(lines))
    names, kinds = adata.var_names.to_numpy("S"), np.full(adata.n_vars, b"Gene Expression")
    arrays = {key: getattr(adata.X, key) for key in ("data", "indices", "indptr")} | {"shape": adata.shape[::-1]}
    arrays |= {"barcodes": adata.obs_names.to_numpy("S"), "features/feature_type": kinds}
    arrays |= {"features/id": names, "features/name": names, "features/genome": np.full(adata.n_vars, b"GRCh38")}
    with h5py.File(h5, "w") as file:
        for key, array in arrays.items():
            file.create_dataset(f"matrix/{key}", data=array, compression="gzip", shuffle=True)
    return {"folder": folder, "h5": h5}


@Input
def h5mu(size):
    paired(size).write(path := size.folder / "cells.h5mu")
    return path


@Input
def gmt(size):
    lines = ["\t".join([name, "about", *genes]) for name, genes in gene_sets(size).items()]
    (path := size.folder / "sets.gmt").write_text("\n".join(lines))
    return path


@Input
def ldsc(size):
    header = "Category Prop._SNPs Prop._h2 Prop._h2_std_error Enrichment Enrichment_std_error Enrichment_p"
    rows = [f"{name} 0.01 0.2 0.05 20 5 1e-4" for name in (*(f"base{n}L2_0" for n in range(96)), "L2_1")]
    (path := size.folder / "type.results").write_text("\n".join([header, *rows]).replace(" ", "\t"))
    return {f"type{n}": path for n in range(size.cells // 300)}


@Input
def profiles(size):
    cells = mb.get.joint_adata(labelled(size))
    return cells.obs.join(cells.obsm.to_df().filter(like="X_joint"))


SIMULATED = {key: shapes[key] for key in ("n_cells", "n_genes", "n_peaks", "n_types", "rng")}
CASES = [
    case("datasets.simulate_multiome", **SIMULATED).wide(),
    case("datasets.simulate_bulk", shapes["n_samples"], n_features=shapes["n_features"]).wide(),
    case("datasets.simulate_spatial", shapes["n_cells"], n_genes=shapes["n_genes"]).wide(),
    case("datasets.write_fragments", few, out["tsv.gz"]),
    case("datasets.write_gtf", paired, out["gtf.gz"]).wide(),
    case("pp.annotate_genes", few, gtf).wide().beside("pandas", peers.read_gtf),
    case("io.read", cellranger["folder"])
    .named("matrix folder")
    .wide()
    .beside("scanpy", library("scanpy.read_10x_mtx")),
    case("io.read", cellranger["h5"]).named("Cell Ranger .h5").wide().beside("scanpy", library("scanpy.read_10x_h5")),
    case("io.read", h5mu).named(".h5mu").wide().beside("mudata", library("mudata.read_h5mu"), wraps=True),
    case("io.write_h5mu", labelled, out["h5mu"])
    .wide()
    .beside("mudata", lambda data, path: data.write(path), wraps=True),
    case("io.write_csv", profiles, out["csv"]).beside("pandas", pd.DataFrame.to_csv),
    case("io.write_csv", labelled, out["csv"]).named("of a MuData"),
    case("io.read_tables", tables["omics"])
    .wide()
    .beside("pandas", peers.read_tables)
    .beside("pandas with pyarrow", peers.read_tables, tables["omics"], "pyarrow"),
    case("io.read_clinical", tables["clinical"]).beside("pandas", pd.read_csv),
    case("io.read_gmt", gmt).beside("decoupler", library("decoupler.pp.read_gmt")),
    case("io.read_ldsc", ldsc),
    case("io.write_element_sets", atlas, out["d"]),
    case("io.write_benchmark_report", ranked, out["html"]),
    case("io.write_cohort_report", studied, out["html"]),
]
