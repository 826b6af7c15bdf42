import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.patches import Arc

import mubench as mb


@pytest.fixture
def linked(unpaired):
    for adata in unpaired.mod.values():
        adata.obs["cell_type"] = adata.obs["cell_type"].cat.rename_categories({"type_1": r"$\bad{ $"})
    mb.tl.link_peaks(unpaired, "cell_type")
    yield unpaired
    plt.close("all")


def test_arcs_join_the_start_site_to_each_linked_peak(linked):
    links = mb.get.peak_links(linked)
    name = links["gene"].value_counts().idxmax()
    given = plt.subplots()[1]
    ax = mb.pl.locus(linked, name, ax=given)
    ax.figure.canvas.draw()
    gene = linked["rna"].var.loc[name]
    site, direction = (gene["start"], 1) if gene["strand"] == "+" else (gene["end"] - 1, -1)
    far_ends = [2 * patch.center[0] - site for patch in ax.patches if isinstance(patch, Arc)]
    np.testing.assert_allclose(far_ends, site + direction * links.query("gene == @name")["distance"], atol=1)
    assert ax is given and len(ax.get_yticklabels()) == 6


def test_expression_bars_are_counts_per_million_of_each_type(linked):
    ax = mb.pl.locus(linked, "GENE7", max_fdr=0)
    sums = linked["rna"].to_df().groupby(linked["rna"].obs["cell_type"], observed=True).sum()
    widths = [bar.get_width() for bar in ax.child_axes[0].patches]
    np.testing.assert_allclose(widths, 1e6 * sums["GENE7"] / sums.sum(axis=1), rtol=1e-4)
    assert any("no link" in text.get_text() for text in ax.texts)


def test_metacell_links_have_one_track_unless_types_are_named(linked):
    mb.tl.unpaired_embed(linked)
    mb.tl.link_peaks(linked, genes="GENE7")
    assert [label.get_text() for label in mb.pl.locus(linked, "GENE7").get_yticklabels()] == ["all cells"]
    assert len(mb.pl.locus(linked, "GENE7", "cell_type", window=0).get_yticklabels()) == 6
    with pytest.raises(ValueError, match="No links of 'GENE8'"):
        mb.pl.locus(linked, "GENE8")
