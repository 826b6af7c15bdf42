"""The stored peak-gene links."""

from collections.abc import Sequence

import pandas as pd
from mudata import MuData

from mubench._access.gene_choice import choose_genes
from mubench._access.modality import feature_names
from mubench._access.peak_links import PEAK_LINKS, read_links


def peak_links(
    mdata: MuData, genes: str | Sequence[str] | None = None, *, max_fdr: float = 0.05, key: str = PEAK_LINKS
) -> pd.DataFrame:
    """Return the links that :func:`mubench.tl.link_peaks` found, among the peaks and genes that are still there.

    Parameters
    ----------
    mdata
        The object that holds them.
    genes
        Only these genes' links.
    max_fdr
        The false discovery rate to accept. 1 gives every tested pair.
    key
        The result's key in `uns`.

    Returns
    -------
    A row per link:

    `peak`, `gene`
        The names.
    `distance`
        From the gene's start site to the peak's middle, in bases; negative upstream.
    `correlation`
        Pearson's, across the groups, weighted by their cells.
    `pvalue`
        One-sided, against the matched background.
    `fdr`
        Benjamini and Hochberg's adjustment over all tested pairs, in which nearer peaks weigh more.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.unpair(mb.datasets.simulate_multiome(500))
    >>> mb.tl.unpaired_embed(mdata)
    >>> mb.tl.link_peaks(mdata)
    >>> bool((mb.get.peak_links(mdata, max_fdr=0.01)["fdr"] <= 0.01).all())
    True
    """
    links, params = read_links(mdata, key, max_fdr)
    if genes is None:
        return links
    names = feature_names(mdata[params["rna"]])
    return links[links["gene"].isin(names[choose_genes(names, genes, params["rna"])])].reset_index(drop=True)
