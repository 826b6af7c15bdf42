import anndata as ad
import pandas as pd
import pytest

import mubench as mb
from mubench._access.store import record

HISTORY = pd.DataFrame({"epoch": [1, 2, 3], "kl": [1.0, 2, 2], "loss": [9.0, 5, 4], "phase": pd.Categorical([*"aab"])})


@pytest.fixture
def trained():
    return ad.AnnData(uns={"X_joint": record({"method": "$mine"}, details={"history": HISTORY}), "X_cca": record({})})


def test_each_term_is_drawn_by_phase(trained):
    ax = mb.pl.training_history(trained)
    assert [list(line.get_ydata()) for line in ax.lines[:4]] == [[1, 2], [9, 5], [2], [4]]
    assert list(ax.lines[4].get_xdata()) == [2.5, 2.5]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["kl", "loss"]
    assert ax.get_title() == r"\$mine"


def test_a_missing_history_or_term_is_refused(trained):
    with pytest.raises(ValueError, match="no loss history"):
        mb.pl.training_history(trained, "X_cca")
    with pytest.raises(ValueError, match="'elbo'"):
        mb.pl.training_history(trained, terms="elbo")
