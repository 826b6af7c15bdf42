"""Peak-gene links from unpaired cells."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from mudata import MuData
from scipy.sparse import eye_array

from mubench._access.gene_choice import choose_genes
from mubench._access.linking import read_linking_data
from mubench._access.modality import PerModality, placed_cells, read_joint
from mubench._access.peak_links import PEAK_LINKS
from mubench._access.rollback import all_or_nothing
from mubench._access.shared_types import atac_label_column, read_types
from mubench._access.store import Seed, record, writable
from mubench._access.transfer_assays import is_repressive
from mubench._access.unpaired import read_unpaired
from mubench._genome.intervals import Intervals, on_minus_strand, start_sites
from mubench._log import examples, logger
from mubench._math.neighbors import Metric, check_metric
from mubench.methods._peak_links import FEWEST_BACKGROUND, FEWEST_GROUPS, Groups, find_links, metacells

_MOST_METACELLS = 100


@all_or_nothing
def link_peaks(
    mdata: MuData,
    label_key: str | None = None,
    *,
    genes: str | Sequence[str] | None = None,
    atac_label_key: str | None = None,
    n_metacells: int | None = None,
    window: int = 250_000,
    min_cells: int = 10,
    match: str | Sequence[str] = (),
    repressive: bool | None = None,
    use_rep: str = "X_joint",
    metric: Metric = "cosine",
    layer: PerModality = None,
    rna: str = "rna",
    atac: str = "atac",
    key_added: str = PEAK_LINKS,
    rng: Seed = 0,
    copy: bool = False,
) -> MuData | None:
    """Find peaks that follow a nearby gene's expression across types or metacells, more than alike distant peaks do.

    Parameters
    ----------
    mdata
        Counts of both modalities, with annotated genes, and with an embedding or with labels on both sides.
    label_key
        The RNA cells' types, across which to correlate. By default metacells of the embedding are used.
    genes
        Store only these genes' links. All genes are tested regardless, so no figure depends on the choice.
    atac_label_key
        The ATAC cells' types. By default `"{label_key}_pred"`, or else `label_key`.
    n_metacells
        By default the square root of the smaller modality's cells, up to 100.
    window
        The largest gap between a peak and a gene's body, in bases.
    min_cells
        The cells that a type needs in each modality, and in which a gene or peak must be seen.
    match
        Numeric columns of the peaks' `var`, such as GC content, in which background peaks must be alike too.
    repressive
        Look for negative correlations instead of positive ones. By default as in the call that made `use_rep`.
    use_rep, metric
        The embedding for metacells, which may be your own, and its distance: `"cosine"` or `"euclidean"`.
    layer
        The layer with counts: one name, or a dict by modality.
    rna, atac
        The modalities' names.
    key_added
        The result's key in `uns`.
    rng
        A seed or generator.
    copy
        Return a changed copy, and leave `mdata` alone.

    Returns
    -------
    None, or the copy. Writes `mdata.uns[key_added]`: the parameters, `n_groups`, and in `links` every tested pair.
    Read it with :func:`mubench.get.peak_links`, which describes the columns.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.unpair(mb.datasets.simulate_multiome(500))
    >>> mb.tl.unpaired_embed(mdata)
    >>> mb.tl.link_peaks(mdata)
    >>> list(mb.get.peak_links(mdata).columns)
    ['peak', 'gene', 'distance', 'correlation', 'pvalue', 'fdr']
    """
    _check_options(label_key, atac_label_key, n_metacells, window, min_cells, metric)
    data, generator = read_unpaired(mdata, rna, atac, layer=layer), np.random.default_rng(rng)
    places = read_linking_data(mdata, rna, data.atac)
    annotated = places.genes[places.genes["in_rna"]]
    asked = annotated.index if genes is None else data.rna.features[choose_genes(data.rna.features, genes, rna)]
    if len(unplaced := asked.difference(annotated.index)):
        logger.warning("%d genes (%s) have no coordinates, and so no links", len(unplaced), examples(unplaced))
    traits = _read_traits(mdata[atac].var, [match] if isinstance(match, str) else list(match), atac)
    if repressive is None:
        repressive = is_repressive(mdata, use_rep)
    mdata = writable(mdata, copy, key_added)

    if label_key is None:
        groups = _metacells(mdata, rna, atac, use_rep, n_metacells, metric, generator)
    else:
        atac_label_key = atac_label_key or atac_label_column(mdata, atac, label_key)
        groups = read_types(mdata, {rna: label_key, atac: atac_label_key}, min_cells)[0]
    if (n_groups := groups.rna.shape[0]) < FEWEST_GROUPS:
        raise ValueError(
            f"A correlation needs at least {FEWEST_GROUPS} groups with cells in both modalities, and there are "
            f"{n_groups}. Use finer types, or leave `label_key` out to use metacells, and raise `n_metacells=`."
        )
    spans, peaks = Intervals.of(annotated), Intervals.of(places.peaks)
    links = find_links(
        data.rna.take_features(data.rna.features.get_indexer(annotated.index)),
        data.atac,
        groups,
        genes=spans,
        peaks=peaks,
        window=window,
        min_cells=min_cells,
        traits=traits,
        sign=-1 if repressive else 1,
        rng=generator,
    )
    if links.empty:
        raise ValueError(
            f"No pair can be tested: that takes a peak within {window:,} bases of a gene, both seen in {min_cells} "
            f"cells, and {FEWEST_BACKGROUND} such peaks far from the gene. Keep all peaks in {atac!r}, or change "
            "`window=` or `min_cells=`."
        )
    logger.info("%d of %d peak-gene pairs are linked at an FDR of 5%%", (links["fdr"] <= 0.05).sum(), len(links))

    links = links[annotated.index.isin(asked)[links["gene"]]].reset_index(drop=True)
    minus, gene = on_minus_strand(annotated), links["gene"].to_numpy()
    offsets = peaks.middle[links["peak"]] - start_sites(spans, minus)[gene]
    links.insert(2, "distance", np.where(minus[gene], -offsets, offsets))
    for column, names in ("peak", data.atac.features), ("gene", annotated.index):
        links[column] = pd.Categorical.from_codes(links[column], names).remove_unused_categories()

    params = {"label_key": label_key, "atac_label_key": atac_label_key, "genes": None if genes is None else asked}
    params |= {"window": window, "min_cells": min_cells, "match": match or None, "repressive": repressive}
    on_embedding = atac_label_key is None or atac_label_key.endswith(("_pred", "_best"))
    params |= {"n_metacells": n_metacells, "use_rep": use_rep if on_embedding else None}
    params |= {"metric": metric, "layer": layer}
    mdata.uns[key_added] = record(params | {"rna": rna, "atac": atac, "rng": rng}, n_groups=n_groups, links=links)
    return mdata if copy else None


def _check_options(
    label_key: str | None, atac_label_key: str | None, n_metacells: int | None, window: int, min_cells: int, metric: str
) -> None:
    if label_key is None and atac_label_key is not None:
        raise ValueError("`atac_label_key=` needs the RNA cells' types too. Pass `label_key=`.")
    if label_key is not None and n_metacells is not None:
        raise ValueError("Groups are either types or metacells. Leave out `label_key` or `n_metacells=`.")
    if n_metacells is not None and (not isinstance(n_metacells, int | np.integer) or n_metacells < FEWEST_GROUPS):
        raise ValueError(f"`n_metacells=` must be a whole number of at least {FEWEST_GROUPS}, not {n_metacells!r}.")
    if not 0 <= window <= 10_000_000:
        raise ValueError(f"`window=` must lie between 0 and 10,000,000 bases, not {window!r}.")
    if min_cells < 1:
        raise ValueError(f"`min_cells=` must be at least 1, not {min_cells!r}.")
    check_metric(metric)


def _read_traits(var: pd.DataFrame, columns: list[str], name: str) -> np.ndarray:
    complete = var.select_dtypes(["number", "bool"]).dropna(axis=1).columns
    if unusable := [column for column in columns if column not in complete]:
        raise ValueError(
            f"`match=` takes columns of `var` of {name!r} with a number for every peak, unlike {examples(unusable)}. "
            f"Choose from: {examples(complete, 20)}."
        )
    return var[columns].to_numpy(np.float64)


def _metacells(
    mdata: MuData, rna: str, atac: str, use_rep: str, count: int | None, metric: Metric, rng: np.random.Generator
) -> Groups:
    """Metacells of the cells that the embedding placed."""
    first, second = read_joint(mdata, (rna, atac), use_rep)
    placed = placed_cells(mdata[rna], first), placed_cells(mdata[atac], second)
    count = count or min(round(min(map(len, placed)) ** 0.5), _MOST_METACELLS)
    groups = metacells(first[placed[0]], second[placed[1]], count, metric, rng)
    everyone = (eye_array(len(side), dtype=np.float32, format="csr") for side in (first, second))
    return Groups(*(part @ cells[rows] for part, cells, rows in zip(groups, everyone, placed, strict=True)))
