"""The neural and manifold embeddings through the public call, with tiny models."""

import anndata as ad
import mudata as md
import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

import mubench as mb
from mubench.methods.unpaired import GLUE, MMDMA, SIMBA, ScDART, ScJoint, UnionCom, UniPort

LINKED = {
    "glue": GLUE(n_comps=8, n_reduced=10, width=32, learning_rate=5e-3, max_epochs=100),
    "scjoint": ScJoint(n_comps=16, max_epochs=60),
    "uniport": UniPort(n_comps=8, width=32, learning_rate=5e-3, max_epochs=40),
    "scdart": ScDART(width=32, max_epochs=40),
    "simba": SIMBA(n_comps=10, n_matching_comps=5, max_epochs=60),
}
UNLINKED = {
    "unioncom": UnionCom(n_comps=8, n_landmarks=150, matching_steps=1000, max_epochs=100),
    "mmd_ma": MMDMA(n_comps=3, n_starts=12, batch_size=64, max_epochs=40),
}


@pytest.fixture(scope="module")
def small():
    sizes = {"n_genes": 150, "n_peaks": 600, "rna_depth": 600, "atac_depth": 300}
    return mb.pp.unpair(mb.datasets.simulate_multiome(256, n_types=4, batch_effect=0.5, **sizes))


def same_batch_share(adata):
    neighbors = NearestNeighbors(n_neighbors=15).fit(adata.obsm["X_joint"]).kneighbors(return_distance=False)
    batches = adata.obs["batch"].to_numpy(str)
    return (batches[neighbors] == batches[:, None]).mean()


@pytest.mark.parametrize("name", LINKED)
def test_types_meet_repeatably_batches_mix_and_the_sign_counts(small, score, name, tmp_path):
    options = {"label_key": "cell_type", "batch_key": "batch", "copy": True}
    embedded = mb.tl.unpaired_embed(small, LINKED[name], **options)
    assert score(embedded)["foscttm"] < 0.25
    assert score(embedded)["accuracy"] > 0.7
    assert max(same_batch_share(embedded[side]) for side in ("rna", "atac")) < 0.7  # 0.5 is perfect mixing
    np.testing.assert_array_equal(
        embedded.obsm["X_joint"], mb.tl.unpaired_embed(small, LINKED[name], **options).obsm["X_joint"]
    )
    # These peaks go with their genes, so the opposite claim must misplace the cells.
    assert score(mb.tl.unpaired_embed(small, LINKED[name], repressive=True, **options))["foscttm"] > 0.35

    embedded.write_h5mu(tmp_path / "embedded.h5mu")
    saved = md.read_h5mu(tmp_path / "embedded.h5mu")
    assert len(mb.pl.training_history(saved, terms="loss").lines[0].get_xdata()) == LINKED[name].max_epochs
    if name == "glue":
        mb.tl.regulatory_inference(saved)
        assert saved.uns["regulatory_inference"]["links"]["score"].median() > 0.5


@pytest.mark.parametrize("name", UNLINKED)
def test_a_planted_asymmetric_geometry_is_recovered(score, name):
    rng, n_cells = np.random.default_rng(0), 300
    arms = rng.choice(3, n_cells, p=[0.5, 0.3, 0.2])
    tips = np.array([[3, 0, 0], [-1, 1.7, 0], [-0.5, -0.6, 0.6]])
    places, sides = rng.random((n_cells, 1)) * tips[arms], {}
    for side, n_features, unit in ("rna", 40, 1), ("atac", 25, 30):
        values = places @ np.linalg.qr(rng.normal(size=(n_features, 3)))[0].T + rng.normal(
            0, 0.03, (n_cells, n_features)
        )
        sides[side] = ad.AnnData(unit * values)
        sides[side].obs["cell_type"], sides[side].var_names = arms, [f"{side}{i}" for i in range(n_features)]
    mdata = mb.pp.unpair(md.MuData(sides))
    mb.tl.unpaired_embed(mdata, UNLINKED[name])
    assert score(mdata)["foscttm"] < 0.1
    assert score(mdata)["accuracy"] > 0.9


@pytest.mark.parametrize("name", ["glue", "scjoint", "uniport", "scdart", "simba"])
def test_scaled_values_are_refused(small, name):
    mdata = small.copy()
    mdata["rna"].X = mdata["rna"].X.toarray() - 0.5
    with pytest.raises(ValueError, match="needs raw counts"):
        mb.tl.unpaired_embed(mdata, name, label_key="cell_type")


def test_scjoint_asks_for_labels(small):
    with pytest.raises(ValueError, match="label_key"):
        mb.tl.unpaired_embed(small, "scjoint")


@pytest.mark.parametrize("method", [GLUE, ScJoint, UniPort, ScDART, SIMBA, UnionCom, MMDMA])
@pytest.mark.parametrize(("setting", "value"), [("max_epochs", 0), ("learning_rate", np.nan), ("n_comps", 2.5)])
def test_impossible_settings_are_refused(method, setting, value):
    with pytest.raises(ValueError, match=f"`{setting}` of {method.__name__} must be"):
        method(**{setting: value})
