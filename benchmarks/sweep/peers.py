"""The peers' ways of doing our jobs, with our settings where they have them. Each imports its library itself."""

import numpy as np
import pandas as pd

from sweep import outside
from sweep.case import draw
from sweep.outside import GLUE, PEERS, in_python


def _logged(adata):
    import scanpy as sc

    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    return adata


def _reduced(adata, n_comps):
    import scanpy as sc

    sc.pp.highly_variable_genes(_logged(adata), n_top_genes=2000)
    sc.pp.pca(adata, n_comps)
    return adata.obsm["X_pca"]


def _joint_graph(mdata, k):
    import scanpy as sc

    cells = sc.AnnData(np.vstack([mdata[name].obsm["X_joint"] for name in ("rna", "atac")]))
    sc.pp.neighbors(cells, k, use_rep="X", metric="cosine")
    return cells


def _shared_genes(mdata):
    import mubench as mb

    activity = mb.get.activity(mdata)
    genes = activity.var_names[np.ravel(activity.X.sum(axis=0)) > 0].intersection(mdata["rna"].var_names)
    return mdata["rna"][:, genes].X, activity[:, genes].X


def tfidf(atac):
    import muon

    muon.atac.pp.tfidf(atac)


def lsi(atac):
    import muon

    muon.atac.pp.tfidf(atac)
    muon.atac.tl.lsi(atac, n_comps=50)


def rna_qc(rna):
    import scanpy as sc

    rna.var["mito"], rna.var["ribo"] = rna.var_names.str.match("MT-"), rna.var_names.str.match("RP[LS]")
    sc.pp.calculate_qc_metrics(rna, qc_vars=["mito", "ribo"], percent_top=None, log1p=False, inplace=True)


def atac_qc(mdata, path, genes=None, n_sites=2000):
    """Muon scores a sample of 2,000 start sites by default, where we use all."""
    genes = mdata["rna"].var if genes is None else genes
    sites = np.where(genes["strand"] == "-", genes["end"] - 1, genes["start"]).astype(int)
    names = mdata["atac"].obs_names.to_numpy(str), genes["chrom"].to_numpy(str)
    return in_python(GLUE, outside.muon_qc, str(path), *names, sites, n_sites)


def downsample(rna, _label):
    import scanpy as sc

    sc.pp.downsample_counts(sc.pp.sample(rna, n=min(rna.n_obs, 7500), copy=True), 700)


def gene_markers(rna, label):
    import scanpy as sc

    sc.tl.rank_genes_groups(_logged(rna), label, method="wilcoxon", tie_correct=True)


def peak_markers(atac, label):
    return in_python(PEERS, outside.peak_markers, atac.X, atac.obs[label].to_numpy(str))


def leiden(mdata):
    import scanpy as sc

    import mubench as mb

    ours = mb.methods.transfer.Leiden
    sc.tl.leiden(_joint_graph(mdata, ours.n_neighbors), ours.resolution, flavor="igraph", n_iterations=2)


def umap(mdata):
    import scanpy as sc

    sc.tl.umap(_joint_graph(mdata, 15), min_dist=0.3)


def impute(mdata, genes):
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=50, metric="cosine").fit(mdata["rna"].obsm["X_joint"])
    return search.kneighbors_graph(mdata["atac"].obsm["X_joint"]) @ _logged(mdata["rna"])[:, genes].X.toarray() / 50


def knn(mdata, label):
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.preprocessing import normalize

    x, y = (normalize(mdata[name].obsm["X_joint"]) for name in ("rna", "atac"))  # quicker than its cosine metric
    KNeighborsClassifier(15).fit(x, mdata["rna"].obs[label].cat.codes).predict_proba(y)


def moscot(mdata, label):
    import mubench as mb

    mb.tl.transfer(mdata, label, mb.methods.transfer.FusedGW(backend="moscot"))


def concat(mdata):
    import anndata as ad

    sides = {name: ad.AnnData(obs=side.obs, obsm={"X_joint": side.obsm["X_joint"]}) for name, side in mdata.mod.items()}
    ad.concat(sides, join="outer", label="modality")


def cca(mdata):
    return outside.seurat_cca(*_shared_genes(mdata))


def glue(mdata, max_epochs=0):
    import mubench as mb

    rna, atac, links = mdata["rna"], mdata["atac"], mb.get.feature_graph(mdata)
    columns = rna.var_names.get_indexer(links["gene"]), atac.var_names.get_indexer(links["peak"])
    return in_python(GLUE, outside.glue, rna.X, atac.X, *columns, max_epochs)


def spectral(atac):
    return in_python(PEERS, outside.spectral, atac.X)


def multi_spectral(mdata):
    return in_python(PEERS, outside.multi_spectral, _logged(mdata["rna"]).X, mdata["atac"].X)


def mnc(adata, batch):
    return in_python(PEERS, outside.mnc, adata.obsm["start"], adata.obs[batch].to_numpy(str))


def scanorama(rna, batch):
    import scanpy as sc

    sc.pp.highly_variable_genes(_logged(rna), n_top_genes=2000, subset=True)
    return in_python(PEERS, outside.scanorama, rna.X, rna.obs[batch].to_numpy(str))


def harmony(rna, batch):
    import harmonypy

    harmonypy.run_harmony(_reduced(rna, 30), rna.obs, batch, verbose=False)


def wnn(mdata):
    import muon
    import scanpy as sc

    _reduced(mdata["rna"], 30)
    lsi(mdata["atac"])
    for name, key in ("rna", "X_pca"), ("atac", "X_lsi"):
        sc.pp.neighbors(mdata[name], 20, n_pcs=30, use_rep=key)
    muon.pp.neighbors(mdata)


def gaudi(mdata, importances=False):
    import xgboost
    from sklearn.cluster import HDBSCAN
    from umap import UMAP

    parts = [UMAP(n_components=4, min_dist=0.01).fit_transform(omic.X) for omic in mdata.mod.values()]
    factors = UMAP(min_dist=0.01).fit_transform(np.hstack(parts))
    HDBSCAN(max(mdata.n_obs * 3 // 100, 5), copy=True).fit_predict(factors)
    for omic in mdata.mod.values() if importances else ():
        samples = xgboost.DMatrix(omic.X)
        for factor in factors.T:
            samples.set_label(factor)
            settings = {"eta": 0.5, "lambda": 0, "max_depth": 10, "subsample": 0.95, "max_bin": 16}
            model = xgboost.train(settings | {"gamma": 0.003 * factor.var() * len(factor)}, samples, 10)
            model.predict(samples, pred_contribs=True)


def bulk_mofa(mdata):
    import tempfile

    import muon

    with tempfile.TemporaryDirectory() as folder:
        muon.tl.mofa(mdata, n_factors=10, use_var=None, outfile=f"{folder}/model.hdf5")


def cox(mdata):
    from lifelines import CoxPHFitter

    for factor in mdata.obsm["X_gaudi"].T:
        CoxPHFitter().fit(mdata.obs[["time", "event"]].assign(factor=factor), "time", "event")


def t_test(mdata, omic, key):
    import scanpy as sc

    mdata[omic].obs[key] = mdata.obs[key]
    sc.tl.rank_genes_groups(mdata[omic], key, groups=["type1"], method="t-test")


def gsea(mdata, sets, key):
    import decoupler

    network = pd.Series(sets).explode().rename_axis("source").reset_index(name="target")
    scores = mdata.uns[key]["table"].set_index("feature")[["difference"]].T
    decoupler.mt.gsea(scores, network, times=1000)


def read_gtf(_mdata, path):
    table = pd.read_csv(path, sep="\t", header=None, comment="#", usecols=[0, 2, 3, 4, 6, 8])
    for kind, keys in (("gene", ["gene_id", "gene_name", "gene_type"]), ("exon", ["gene_id", "transcript_id"])):
        for key in keys:
            table[8][table[2] == kind].str.extract(f'{key} "([^"]+)')


def read_tables(paths, engine="c"):
    """Into the same MuData, without any of our checks."""
    from anndata import AnnData
    from mudata import MuData

    MuData({path.stem: AnnData(pd.read_csv(path, index_col=0, engine=engine).T.astype("f4")) for path in paths})


def nearest(x, *_, k=None):
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors().fit(x).kneighbors(None, k or max(len(x) // 100, 50))


def foscttm(x, y):
    from sklearn.metrics.pairwise import cosine_distances

    own = np.diag(distances := cosine_distances(x, y))
    return ((distances < own).mean() + (distances < own[:, None]).mean()) / 2


def scib_graph(found, k=15):
    from scib_metrics.nearest_neighbors import NeighborsResults

    with_self = np.column_stack([np.arange(len(found.indices)), found.indices[:, : k - 1]])
    return NeighborsResults(with_self, np.pad(found.distances[:, : k - 1], ((0, 0), (1, 0))))


def connectivity(found, labels):
    from scib_metrics import graph_connectivity

    return graph_connectivity(scib_graph(found), labels)


def cluster_nmi(found, labels):
    from scib_metrics import nmi_ari_cluster_labels_leiden

    return nmi_ari_cluster_labels_leiden(scib_graph(found), labels)


def class_auc(truth, proba, classes):
    from sklearn.metrics import roc_auc_score

    for name, column in zip(classes, proba.T, strict=True):
        roc_auc_score(truth == name, column), roc_auc_score(truth == name, column, max_fpr=0.1)


def kmeans_runs(x, labels, n_runs):
    from sklearn.cluster import KMeans

    for seed in range(n_runs):
        KMeans(len(set(labels)), init="random", n_init=1, random_state=seed).fit(x)


def activity_silhouette(activity, labels):
    from anndata import AnnData
    from sklearn.metrics import silhouette_samples

    silhouette_samples(_reduced(AnnData(activity), 15), labels)


def pseudotime(x, root):
    import scanpy as sc

    cells = sc.AnnData(x, uns={"iroot": root})
    sc.pp.neighbors(cells, 50, use_rep="X", method="gauss")
    sc.tl.diffmap(cells, 50)
    sc.tl.dpt(cells, 50)


def umap_plot(mdata):
    import scanpy as sc

    import mubench as mb

    colours = ["modality", "cell_type_joint", "cell_type_confidence"]
    draw(sc.pl.embedding(mb.get.joint_adata(mdata), "X_joint_umap", color=colours, return_fig=True))


def violins(rna, groups):
    import scanpy as sc
    from matplotlib import pyplot

    keys = rna.obs.select_dtypes("number").columns[:4].tolist()
    sc.pl.violin(rna, keys, groups, stripplot=False, show=False)
    draw(pyplot.gcf())


def library(name, **options):
    """A peer that is one call of a function, such as `"pandas.read_csv"`."""
    from pkgutil import resolve_name

    return lambda *arguments: resolve_name(name)(*arguments, **options)
