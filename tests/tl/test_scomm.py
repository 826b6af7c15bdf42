from dataclasses import replace

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import mubench as mb
from mubench.methods.transfer._scomm_model import Classifier
from mubench.methods.transfer.scomm import ScOMM, corner_thresholds

SMALL = ScOMM(hidden=(32,))


def agreement(obs, key="cell_type", column="best"):
    return (obs[key].astype(str) == obs[f"{key}_{column}"].astype(str)).mean()


@pytest.fixture(scope="module")
def fitted():
    """A reference with subtypes in one of its three types, and a query that has been labelled from it."""
    rna = mb.datasets.simulate_multiome(900, n_types=4)["rna"]
    rna.obs["broad"] = rna.obs["cell_type"].astype(str).replace({"type_1": "α/1", "type_2": "α/1"})
    reference, query = rna[:600].copy(), rna[600:].copy()
    reference.obs.loc[reference.obs_names[:20], ["broad", "cell_type"]] = None
    query.X = query.X.toarray() * (np.arange(300) > 0)[:, None]
    mb.tl.scomm(reference, "broad", query, subtype_key="cell_type", importance=True, settings=SMALL)
    return query


def test_subtypes_stay_within_their_type(fitted):
    obs = fitted.obs[1:]
    assert agreement(obs, "broad") > 0.95
    assert agreement(obs) > 0.9
    assert obs["cell_type_best"].isin(["type_1", "type_2"]).equals(obs["broad_best"] == "α/1")
    joint, broad = fitted.obsm["cell_type_proba"][1:], fitted.obsm["broad_proba"][1:]
    np.testing.assert_allclose(np.c_[joint[:, 2:], joint[:, :2].sum(axis=1)], broad, atol=1e-5)
    assert fitted.obs.iloc[0][["broad_best", "cell_type_pred", "broad_confidence"]].tolist() == [
        "unknown",
        "unknown",
        0,
    ]


@pytest.mark.parametrize("form", ["h5ad", "zarr"])
def test_a_saved_model_repeats_itself_on_reordered_genes(fitted, tmp_path, form):
    getattr(fitted.copy(), f"write_{form}")(path := tmp_path / f"fitted.{form}")
    saved = getattr(ad, f"read_{form}")(path)
    again = mb.tl.scomm_predict(fitted[:, ::-1], saved, "broad", key_added="new", copy=True)
    np.testing.assert_allclose(again.obsm["new_cell_type_proba"], fitted.obsm["cell_type_proba"], atol=1e-4)
    assert len(mb.get.feature_importance(saved, "broad", "α/1", top=5)) == 5


@pytest.mark.parametrize("n_cells", [1, 60])
def test_a_query_of_one_type_is_not_spread_over_all(fitted, n_cells):
    alone = fitted[1:][fitted.obs["broad"][1:] == "α/1"][:n_cells]
    assert agreement(mb.tl.scomm_predict(alone, fitted, "broad", copy=True).obs, "broad") > 0.95


def test_absent_genes(fitted):
    assert agreement(mb.tl.scomm_predict(fitted[1:, 100:], fitted, "broad", copy=True).obs, "broad") > 0.9
    with pytest.raises(ValueError, match="lacks"):
        mb.tl.scomm_predict(fitted[:, :100].copy(), fitted, "broad")


def test_importance_equals_zeroing_each_column_by_hand():
    rng = np.random.default_rng(0)
    x, weights = (
        rng.random((90, 6), np.float32),
        [rng.normal(size=shape).astype(np.float32) for shape in ((6, 8), (8, 3))],
    )
    moments = [np.tile((x.astype(float) ** power).mean(axis=0), (3, 1)) for power in (1, 2)]
    model = Classifier(
        np.arange(6), np.zeros(6), weights, [np.zeros(8), np.zeros(3)], np.ones(3) / 3, *moments, np.zeros(3)
    )

    def forward(z):
        odds = np.exp(np.maximum(z @ weights[0], 0) @ weights[1])
        return odds / odds.sum(axis=1, keepdims=True)

    z = (x - x.mean(axis=0)) / x.std(axis=0)
    labels = forward(z).argmax(axis=1)
    found, intact = model.importance(csr_array(x), labels), forward(z)[np.arange(90), labels]
    for column in range(6):
        proba = forward(z * (np.arange(6) != column))
        own, first = proba[np.arange(90), labels], labels == 0
        assert found["accuracy"][column] == pytest.approx(100 * np.mean(proba.argmax(axis=1) != labels))
        assert found["loss"][column] == pytest.approx(100 * (np.log(own).sum() / np.log(intact).sum() - 1), rel=1e-3)
        assert found["class_recall"][column, 0] == pytest.approx(
            100 - 100 * sum(own[first] >= 0.5) / sum(intact[first] >= 0.5)
        )


@pytest.mark.parametrize("column", [0, 17, 39])
def test_a_planted_feature_is_the_most_important_wherever_it_stands(column):
    rng, types = np.random.default_rng(column), np.arange(400) % 2
    rates = np.full((400, 40), 5.0)
    rates[:, 5:15] *= np.where(types[:, None] == np.arange(10) % 2, 1.2, 1)  # weak markers, to be outranked
    rates[:, column] = np.where(types, 10, 0.3)
    adata = ad.AnnData(rng.poisson(rates).astype(np.float32), obs=pd.DataFrame({"type": types}).rename(str))
    mb.tl.scomm(adata, "type", importance=True, settings=SMALL)
    ranked = mb.get.feature_importance(adata, "type")
    assert len(ranked) > 5
    assert ranked["feature"][0] == str(column)
    assert ranked["importance"][0] >= 10 > ranked["importance"][1]


def test_exclusive_markers_drop_shared_ones_and_keep_rank_order():
    scores = np.zeros((3, 30))
    scores[0, [4, 0, 2]], scores[1, [0, 3]], scores[2, 3] = [9, 8, 7], [9, 8], 5
    assert ScOMM(n_markers=2).select_markers(scores).tolist() == [4, 0, 3]
    assert ScOMM(n_markers=5, exclusive=True).select_markers(scores[:2]).tolist() == [4, 2, 3]


def test_thresholds_by_hand(fitted):
    first = np.array([0.9, 0.3, 0.2, 0.1])
    thresholds = corner_thresholds(np.c_[first, 1 - first, 0 * first], np.array([0, 0, 1, 1]))
    assert thresholds.tolist() == pytest.approx([0.25, 0.75, 0.5])
    model = replace(Classifier.from_arrays(fitted.uns["broad_scomm"]["model"]), thresholds=thresholds)
    assert model.decide(np.array([[0.3, 0.7, 0], [0.1, 0.8, 0.1], [0.2, 0.4, 0.4]])).tolist() == [0, 1, -1]


def test_hidden_weights_are_shortened_to_two():
    from mubench.methods.transfer._scomm_network import limit_norms

    layer = {"dense": {"weight": np.array([[3.0, 0.6], [4, 0.8]])}}
    hidden, output = limit_norms([layer, layer])
    np.testing.assert_allclose(hidden["dense"]["weight"], [[1.2, 0.6], [1.6, 0.8]], rtol=1e-6)
    assert output is layer


def test_the_registered_transfer_with_every_option(unpaired):
    for adata in unpaired.mod.values():
        adata.obsm["X_joint"] = np.ones((adata.n_obs, 2))
    mb.tl.transfer(unpaired, "cell_type", replace(SMALL, threshold="auto", l1=1e-5, l2=1e-4, decay_after=10))
    assert agreement(unpaired["atac"].obs) > 0.6


def test_a_bridge_labels_atac_cells_without_partners(paired, tmp_path):
    mosaic = md.MuData({"rna": paired["rna"][:300].copy(), "atac": paired["atac"][::-1].copy()})
    mosaic.uns["genes"] = paired.uns["genes"]
    mb.tl.scomm(mosaic, "cell_type", mode="integrated", importance=True, settings=SMALL)
    assert agreement(mosaic["atac"].obs[:300]) > 0.8
    ranked = mb.get.feature_importance(mosaic, "cell_type")
    assert ranked["feature"].isin(mosaic["atac"].var_names).any()
    assert ranked["gene"].isin(mosaic.uns["genes"]["table"].index).all()
    mb.io.write_h5mu(mosaic, tmp_path / "fitted.h5mu")
    mb.tl.scomm_predict(paired, mb.io.read(tmp_path / "fitted.h5mu"), "cell_type")
    np.testing.assert_allclose(
        paired["atac"].obsm["cell_type_proba"][::-1], mosaic["atac"].obsm["cell_type_proba"], atol=1e-4
    )


def test_barcodes_shared_by_chance_are_no_bridge(unpaired):
    with pytest.raises(ValueError, match="no shared cells"):
        mb.tl.scomm(unpaired, "cell_type", mode="bridge")
    unpaired["atac"].obs_names = [*unpaired["rna"].obs_names[:50], *unpaired["atac"].obs_names[50:]]
    with pytest.raises(ValueError, match="by chance"):
        mb.tl.scomm(md.MuData(dict(unpaired.mod)), "cell_type", mode="bridge", settings=SMALL)
    assert "cell_type_pred" not in unpaired["atac"].obs


def test_one_type_and_bad_input(paired):
    paired["rna"].obs["one"] = "only"
    mb.tl.scomm(paired, "one")
    assert (paired["atac"].obs["one_pred"] == "only").all()
    with pytest.raises(ValueError, match="exactly one broad type"):
        mb.tl.scomm(paired, "cell_type", subtype_key="batch")
    with pytest.raises(ValueError, match="share only 0 features"):
        mb.tl.scomm(paired["rna"], "cell_type", paired["atac"])
    with pytest.raises(TypeError, match="The calls are"):
        mb.tl.scomm(paired["rna"], paired["rna"], "cell_type")
    with pytest.raises(ValueError, match="importance=True"):
        mb.get.feature_importance(paired, "one")
    for bad in ({"hidden": 64}, {"threshold": 2}, {"dropout": 1}, {"scaling": "both"}):
        with pytest.raises(ValueError, match=next(iter(bad))):
            ScOMM(**bad)


def test_pbmc_modes_on_cells_that_were_not_learnt_from(real):
    mdata = real("pbmc10k_2000")
    mb.tl.scomm_modes(mdata, "cell_type")
    accuracy = mb.get.atlas_table(mdata, "scomm_modes").set_index("mode")["accuracy"]
    assert 0.6 <= accuracy["cross_modality"] < min(accuracy["bridge"], accuracy["integrated"])


def test_cell_lines_across_protocols(data_dir):
    lines = ad.read_h5ad(data_dir / "batches" / "mixology_3protocols.h5ad")
    protocol = lines.obs["protocol"]
    mb.tl.scomm(reference := lines[protocol == "CEL-seq2"].copy(), "cell_type")
    for name in ("10x", "Drop-seq"):
        obs = mb.tl.scomm_predict(lines[protocol == name], reference, "cell_type", copy=True).obs
        assert agreement(obs[obs["demuxlet"] == "SNG"], column="pred") >= 0.98


def test_summary_prefers_the_informative_assay_and_explains_its_gaps(paired, tmp_path):
    atac = paired["atac"][paired["atac"].obs["cell_type"] != "type_6"].copy()
    atac.X = atac.X[np.random.default_rng(0).permutation(atac.n_obs)]
    mdata = md.MuData({"rna": paired["rna"].copy(), "atac": atac})
    mdata.uns["genes"], mdata["rna"].obs["group"] = (
        paired.uns["genes"],
        np.where(paired["rna"].obs["cell_type"] == "type_6", "rare", "main"),
    )
    mb.tl.atlas_summary(mdata, "cell_type", compartment_key="group", settings=SMALL)
    mb.io.write_h5mu(mdata, tmp_path / "atlas.h5mu")
    table = mb.get.atlas_table(mdata := mb.io.read(tmp_path / "atlas.h5mu"), "atlas_summary")
    assert table["value"].isna().equals(table["reason"] != "")
    main = table[table["compartment"] == "main"].pivot(index="score", columns="scenario", values="value")
    assert (main["rna"] > main["atac"]).all()
    assert set(table.query("scenario == 'atac' and compartment == 'rare'")["reason"]) == {"The assay lacks this type."}
    assert (
        sum(text.get_text() == "–" for ax in mb.pl.atlas_summary(mdata).axes for text in ax.texts)
        == table["value"].isna().sum()
    )
