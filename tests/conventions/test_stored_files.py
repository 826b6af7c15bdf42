"""Results that earlier versions stored stay usable.

Each folder in `stored/` holds simulated data with every kind of result, as that version wrote it by running `calls.py`
as a script. Add a folder whenever the stored form changes, and never write an old one again.
"""

import lzma
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import mubench as mb

from .calls import COHORT, FILE_WRITERS, PAIRED, PLOTS, QUERY, READERS, STEPS, UNPAIRED

pytestmark = pytest.mark.filterwarnings("ignore:The integration is doubtful")  # tiny data

STORED = {UNPAIRED, PAIRED, COHORT}


@pytest.fixture(scope="module", params=sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda path: path.name)
def objects(request, tmp_path_factory):
    opened = {}
    for shared in STORED:
        file = tmp_path_factory.mktemp("stored") / f"{shared.value}.h5mu"
        file.write_bytes(lzma.decompress((request.param / f"{file.name}.xz").read_bytes()))
        opened[shared] = mb.io.read(file)
    return opened | {QUERY: opened[PAIRED]["atac"][:20].copy()}


def test_every_result_can_be_read_drawn_and_exported(objects, tmp_path):
    for call in READERS + PLOTS + FILE_WRITERS:
        if call.uses and set(call.uses) <= STORED:
            result = call(objects, tmp_path)
            assert call not in READERS or len(result), call
            plt.close("all")


def test_later_steps_start_from_the_stored_results(objects, tmp_path, caplog):
    for call in STEPS:
        if call.is_later:
            call(objects, tmp_path, copy=True)
    assert "is not used" not in caplog.text  # the stored activity and graph still count as fitting the data


def test_stored_results_mean_what_they_meant(objects):
    unpaired, paired = objects[UNPAIRED], objects[PAIRED]
    for name, key in ("knn", "voted"), ("ot", "cell_type"):
        again = mb.tl.transfer(unpaired, "cell_type", name, key_added="again", copy=True)["atac"].obs
        assert (again["again_best"].astype(str) == again[f"{key}_best"].astype(str)).mean() > 0.9
    predicted = mb.tl.scomm_predict(paired, paired, "cell_type", key_added="again", copy=True)["atac"].obsm
    np.testing.assert_allclose(predicted["again_proba"], predicted["cell_type_proba"], atol=1e-4)
    anew = mb.tl.gene_activity(unpaired, copy=True)
    np.testing.assert_array_equal(mb.get.activity(unpaired).to_df(), mb.get.activity(anew).to_df())
    assert not np.isnan(mb.get.ranking(paired)["score"]).all()
