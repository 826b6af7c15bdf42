"""The gene sets behind factors, and behind a difference between clusters."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from mudata import MuData

from mubench._access.omics import chosen_omics, read_weights
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, read_record, record, writable
from mubench._files import FilePath
from mubench._log import examples, progress
from mubench.io._gmt import read_gmt
from mubench.metrics._enrichment import GeneSets, gsea
from mubench.metrics._outcomes import links_of


@all_or_nothing
def enrichment(
    mdata: MuData,
    gene_sets: FilePath | GeneSets,
    key: str = "gaudi",
    *,
    omic: str | None = None,
    symbol_key: str | None = None,
    combined: bool = False,
    sizes: tuple[int, int] | None = None,
    n_permutations: int = 1000,
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> MuData | None:
    """Run preranked GSEA on each factor's loadings or importances, or on the differences between two clusters.

    Parameters
    ----------
    mdata
        The cohort.
    gene_sets
        A GMT file, or the genes of each set by its name.
    key
        The name of a result of :func:`gaudi` or :func:`factorize`, of which only non-zero values are ranked; or of
        :func:`differential_expression`, such as `"gaudi_de"`.
    omic
        Whose features to rank; by default those of the omic that has most of the sets' genes.
    symbol_key
        The `var` column of the names that the sets use. By default `var_names`, or `"symbol"` if more of those match.
        Of features with one name, that with the largest value counts.
    combined
        Rank GAUDI's combined importances.
    sizes
        The fewest and the most ranked genes that a set may have: by default 10 and 500, or for importances 2 and 200.
    n_permutations
        The number of random sets for each p. A set that hardly any of them match gets more, until its FDR is settled.
    key_added
        The result's key in `uns`; by default `f"{key}_enrichment"`.
    rng, copy
        As in :func:`factorize`.

    Returns
    -------
    None, or the copy. Writes `mdata.uns[key_added]`: a `table` of `factor` (0 for a difference), `gene_set`, `size`,
    `nes`, `p_value` and `fdr` (within the factor); and of the sets with an `fdr` below 0.05, `n_associated` and the
    :func:`~mubench.metrics.selectivity`, which is NaN without any.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_bulk(100)
    >>> genes = mdata["expression"]
    >>> mb.tl.differential_expression(mdata, "expression", "cluster", group="type1")
    >>> mb.tl.enrichment(mdata, {"raised": genes.var_names[genes.varm["shifted"][:, 0]]}, "cluster_de")
    >>> mdata.uns["cluster_de_enrichment"]["n_associated"]
    1
    """
    if n_permutations < 10:
        raise ValueError(f"`n_permutations=` must be at least 10, not {n_permutations}.")
    sets = gene_sets if isinstance(gene_sets, Mapping) else read_gmt(gene_sets)
    params, key_added = read_record(mdata.uns, key, "mb.tl.gaudi")["params"], key_added or f"{key}_enrichment"
    is_difference = "omic" in params
    omic, symbols = gene_names(mdata, params["omic"] if is_difference else omic or params["omics"], sets, symbol_key)
    if is_difference:
        table, signed = mdata.uns[key]["table"], True
        named = symbols[~symbols.index.duplicated()].reindex(table["feature"].to_numpy())
        rankings = {0: table["difference"].set_axis(named)}
    else:
        weights, signed = read_weights(mdata, key, omic, combined=combined)
        rankings = {factor: values[values != 0] for factor, values in weights.set_axis(symbols).items()}
    sizes = sizes or ((10, 500) if signed else (2, 200))
    mdata, generator = writable(mdata, copy, key_added), np.random.default_rng(rng)
    tables = {
        factor: gsea(scores[scores.index.notna()], sets, sizes, n_permutations, generator)
        for factor, scores in progress(rankings.items(), "Enrichment")
    }
    if not (tables := {factor: table for factor, table in tables.items() if len(table)}):
        raise ValueError(
            f"No gene set has from {sizes[0]} to {sizes[1]} of the {max(map(len, rankings.values()))} ranked features "
            f"of {omic!r}. Widen `sizes=`, or rank all genes with `mb.tl.differential_expression`."
        )
    table = pd.concat(tables, names=["factor", None]).reset_index(level=0).reset_index(drop=True)
    links = links_of(table, "gene_set", "fdr")
    params = {"key": key, "omic": omic, "symbol_key": symbol_key, "sizes": sizes, "n_permutations": n_permutations}
    mdata.uns[key_added] = record(
        params | {"rng": rng}, table=table, **links | {"selectivity": links["selectivity"] or np.nan}
    )
    return mdata if copy else None


def gene_names(
    mdata: MuData, omics: str | list[str] | None, sets: GeneSets, symbol_key: str | None
) -> tuple[str, pd.Series]:
    """The omic that has most of the sets' genes, and its features' names as the sets spell them."""
    genes, candidates = set().union(*sets.values()), []
    for name, adata in chosen_omics(mdata, omics).items():
        columns = [adata.var[column] for column in [symbol_key or "symbol"] if column in adata.var]
        candidates += [(name, names) for names in ([] if symbol_key else [adata.var_names.to_series()]) + columns]
    if not candidates:
        raise ValueError(f"There is no `var` column {symbol_key!r}. Correct `symbol_key=`.")
    omic, names = max(candidates, key=lambda candidate: len(genes.intersection(candidate[1])))
    if not genes.intersection(names):
        raise ValueError(
            f"No feature ({examples(names)}) is in a gene set ({examples(sorted(genes))}). Use sets for your species, "
            "and name the `var` column of gene symbols with `symbol_key=`."
        )
    return omic, names.astype(object)
