import anndata as ad
import numpy as np
import pandas as pd
import pytest

import mubench as mb
from mubench.methods._power import Measured, eight_statistics, pool, winners


def design(assay_effect=0.0, shallow=1.0, n_donors=3):
    rng = np.random.default_rng(0)
    assay, kind, donor = (axis.ravel().repeat(25) for axis in np.indices((2, 4, n_donors)))
    of_assay, of_type = rng.normal(0, assay_effect, (2, 150)), rng.normal(0, 0.4, (4, 150))
    effects = of_assay[assay] + of_type[kind]
    adata = ad.AnnData(rng.poisson(4 * np.exp(effects) * shallow ** assay[:, None]).astype(np.float32))
    adata.obs = adata.obs.assign(assay=np.array(["deep", "other"])[assay], type=kind, donor=donor)
    adata.var = adata.var.assign(assay=of_assay.var(axis=0, ddof=1), type=of_type.var(axis=0, ddof=1))
    return adata


def test_the_deeper_assay_wins_and_its_libraries_agree():
    adata = design(shallow=0.1)
    mb.tl.assay_power(adata, "type", "assay", donor_key="donor")
    wins = mb.get.atlas_table(adata, "assay_power").pivot_table("wins", "statistic", "assay")
    assert (wins["deep"] == 1).all()
    assert not wins.loc[["standard_error", "gene_variance", "dropout", "cell_detection", "silhouette"], "other"].any()
    distances = mb.get.atlas_table(adata, "assay_power", "reproducibility").groupby("comparison")["distance"]
    assert distances.size().tolist() == [6 * 4 * 6, 3 * 4 * 6, 6 * 4 * 6]
    assert distances.median()["same assay, other donor"] < 0.3 < distances.median()["other assay, same donor"]


def test_planted_sources_of_variance_come_back_from_counts():
    adata = design(assay_effect=0.8)
    mb.tl.assay_power(adata, "type", "assay", donor_key="donor")
    shares = mb.get.atlas_table(adata, "assay_power", "variance").drop(columns="gene")
    planted = (adata.var["assay"] / adata.var.sum(axis=1)).to_numpy()
    assert np.abs(shares["assay"] - planted).mean() < 0.06
    assert (shares[["interaction", "donor"]].median() < 0.01).all()


def test_eight_statistics_by_hand():
    def library(n, variance, detection, cells):
        genes = {"gene_mean": [1, 1, 1], "gene_variance": variance, "gene_detection": detection}
        metrics = genes | dict(zip(("cell_detection", "purity", "silhouette"), cells, strict=True))
        return Measured("x", "d", 0, n, {name: np.array(values) for name, values in metrics.items()})

    first = library(3, [4, 12, 99], [1, 0.4, 0], ([0.1, 0.2, 0.3], [0.5, 0.6, 1], [0, 0.2, 0.4]))
    pooled = pool([first, library(1, [4, 28, 99], [1, 0.8, 0], ([0.9], [0.2], [0.6]))])
    values = list(eight_statistics(pooled, np.array([True, True, False])).values())
    assert values == pytest.approx([1.5, 10, 0.5, 0.25, 0.55, 0.5, 0.3, 0.75])
    table = pd.DataFrame({"cell_type": [*"aaabb"], "statistic": "dropout", "value": [0.5, 0.504, 0.6, 0.1, np.nan]})
    assert winners(table, 0.01).tolist() == [True, True, False, False, False]


def test_gaps_have_reasons_and_survive_saving(tmp_path):
    adata = design(n_donors=1)
    dropped = (adata.obs["assay"] == "other") & (
        (adata.obs["type"] == 0) | (adata.obs["type"] == 1) & (np.arange(200) % 5 > 0)
    )
    adata = adata[~dropped].copy()
    mb.tl.assay_power(adata, "type", "assay", donor_key="donor")
    adata.write_h5ad(tmp_path / "cells.h5ad")
    adata = ad.read_h5ad(tmp_path / "cells.h5ad")
    table = mb.get.atlas_table(adata, "assay_power")
    assert table["value"].isna().equals(table["reason"] != "")
    gaps = table[table["value"].isna()].groupby("cell_type")["reason"].first().to_dict()
    assert gaps == {"0": "The assay lacks this type.", "1": "No library has 10 cells of it."}
    assert mb.get.atlas_table(adata, "assay_power", "entanglement")["value"].isna().all()
    with pytest.raises(ValueError, match="two donors"):
        mb.get.atlas_table(adata, "assay_power", "variance")
    with pytest.raises(ValueError, match="three types"):
        mb.pl.tanglegram(adata)
    with pytest.raises(ValueError, match="only one assay"):
        mb.tl.assay_power(adata, "type")


def test_real_chemistries_and_conditions(data_dir):
    pbmc = ad.read_h5ad(data_dir / "batches" / "pbmc_3chemistries.h5ad")
    mb.tl.assay_power(pbmc, "cell_type", "batch")
    table = mb.get.atlas_table(pbmc, "assay_power")
    assert not table.query("assay == '3pv1' and statistic == 'cell_detection'")["wins"].any()  # the oldest chemistry
    assert table.query("cell_type == 'HSC'")["value"].isna().all()
    kang = ad.read_h5ad(data_dir / "batches" / "kang_ctrl_stim.h5ad")
    kang.obs["donor"] = kang.obs["sample"].str[-3:]
    mb.tl.assay_power(kang, "cell_type", "batch", donor_key="donor")
    shares = mb.get.atlas_table(kang, "assay_power", "variance").set_index("gene")
    assert shares.loc["ISG15"].idxmax() == "assay"  # induced by interferon
    assert shares.loc["CD74"].idxmax() == "cell_type"
    assert mb.get.atlas_table(kang, "assay_power", "entanglement")["value"].item() < 0.2
