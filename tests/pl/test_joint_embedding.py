import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex

import mubench as mb
from mubench.pl._style import GREY, colors


@pytest.fixture
def laid_out(unpaired):
    """Each type lies at x = its number, RNA at y = 0 and ATAC at y = 1."""
    for y, adata in enumerate(unpaired.mod.values()):
        codes = adata.obs["cell_type"].cat.codes.to_numpy()
        adata.obsm["X_joint_umap"] = np.column_stack([codes, np.full(len(codes), y)])
    unpaired["atac"].obs["cell_type_pred"] = unpaired["atac"].obs["cell_type"].astype(str)
    yield unpaired
    plt.close("all")


def places(ax):
    """Where the dots of each legend entry's colour lie."""
    dots, legend = ax.collections[-1], ax.get_legend()
    shades = np.array([to_hex(shade) for shade in dots.get_facecolors()])
    return {
        text.get_text(): {tuple(point) for point in dots.get_offsets()[shades == to_hex(handle.get_color())].tolist()}
        for text, handle in zip(legend.get_texts(), legend.legend_handles, strict=True)
    }


def test_the_default_shows_modality_and_label_in_the_legends_colours(laid_out):
    by_modality, by_label = mb.pl.joint_embedding(laid_out).axes
    assert places(by_modality) == {name: {(x, y) for x in range(6)} for y, name in enumerate(["rna", "atac"])}
    assert places(by_label) == {f"type_{x + 1}": {(x, 0), (x, 1)} for x in range(6)}
    assert 0.3 < by_modality.collections[-1].get_offsets()[-200:, 1].mean() < 0.7  # neither is drawn on top


def test_unknown_is_grey_and_last(laid_out):
    laid_out["atac"].obs["cell_type_pred"] = "unknown"
    legend = mb.pl.joint_embedding(laid_out, "cell_type_joint").get_legend()
    assert (legend.get_texts()[-1].get_text(), legend.legend_handles[-1].get_color()) == ("unknown", GREY)


def test_labels_are_never_read_as_formulas_or_hidden(laid_out):
    laid_out["rna"].obs["$a^$"] = np.resize(["$\\frac$", "_hidden", "<b>"], laid_out["rna"].n_obs)
    ax = mb.pl.joint_embedding(laid_out, "$a^$")
    ax.figure.canvas.draw()  # a formula that does not parse raises here
    assert set(places(ax)) == {r"\$\frac\$", "_hidden", "<b>"}


def test_numbers_get_a_colour_bar_on_the_given_axes_and_a_sample_is_declared(laid_out):
    laid_out["atac"].obs["confidence"] = np.linspace(0, 1, laid_out["atac"].n_obs)
    figure, ax = plt.subplots()
    assert mb.pl.joint_embedding(laid_out, "confidence", max_cells=100, ax=ax) is ax
    assert len(figure.axes) == 2 and "100 of 1,200 cells" in ax.get_xlabel()
    assert sum(len(dots.get_offsets()) for dots in ax.collections) == 100


def test_bad_requests_are_refused_before_a_figure_opens(laid_out, paired):
    before = plt.get_fignums()
    with pytest.raises(ValueError, match="mb.tl.joint_umap"):
        mb.pl.joint_embedding(paired)
    with pytest.raises(ValueError, match="'celltype'.*'cell_type'"):
        mb.pl.joint_embedding(laid_out, "celltype")
    assert plt.get_fignums() == before


@pytest.mark.parametrize("count", [1, 8, 9, 23, 38, 39, 100])
def test_colours_are_distinct_and_not_the_grey_of_unknown(count):
    assert len(set(colors(count)) - {GREY}) == count
