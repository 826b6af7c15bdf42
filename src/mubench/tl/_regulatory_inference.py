"""Peak-gene links from GLUE's feature embeddings."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from mudata import MuData

from mubench._access.modality import feature_names, get_modalities
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, read_record, record, writable
from mubench._log import examples, logger
from mubench._math.dense import unit_rows

Alternative = Literal["two-sided", "greater", "less"]

_NULL_SIZE = 200_000
_MOST_PERMUTATIONS = 1000


@all_or_nothing
def regulatory_inference(
    mdata: MuData,
    use_rep: str | Sequence[str] = "X_joint",
    *,
    candidates: pd.DataFrame | None = None,
    alternative: Alternative = "two-sided",
    rna: str = "rna",
    atac: str = "atac",
    key_added: str = "regulatory_inference",
    rng: Seed = 0,
    copy: bool = False,
) -> MuData | None:
    """Score peak-gene pairs by the cosine of their GLUE embeddings, against pairs of shuffled embeddings.

    Training pulls the two ends of every edge together, so an edge's score mixes the graph's prior with the data's
    evidence. :func:`mubench.tl.link_peaks` tests correlation alone.

    Parameters
    ----------
    mdata
        After `mb.tl.unpaired_embed(mdata, "glue")`.
    use_rep
        That embedding's key, or the keys of several runs, whose scores are averaged.
    candidates
        A table with the columns `peak` and `gene`. By default, the edges that the first run was trained on. Pairs
        with an end that was not modelled, or has been removed since, are left out and counted in the log.
    alternative
        `"two-sided"`, `"greater"` for activating links only, or `"less"` for repressive ones.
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
    None, or the copy. Writes `mdata.uns[key_added]`: the parameters, and in `links` a row per pair with `peak`,
    `gene`, `score`, `pvalue` and `fdr` (Benjamini and Hochberg's).

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.unpair(mb.datasets.simulate_multiome(200, n_genes=100, n_peaks=400))
    >>> mb.tl.unpaired_embed(mdata, mb.methods.unpaired.GLUE(max_epochs=20))
    >>> mb.tl.regulatory_inference(mdata)
    >>> list(mdata.uns["regulatory_inference"]["links"].columns)
    ['peak', 'gene', 'score', 'pvalue', 'fdr']
    """
    from scipy.stats import false_discovery_control

    keys = [use_rep] if isinstance(use_rep, str) else list(use_rep)
    if not keys:
        raise ValueError("`use_rep` names no embedding. Pass the key of at least one GLUE run.")
    if alternative not in get_args(Alternative):
        raise ValueError(f"`alternative=` must be one of {get_args(Alternative)}, not {alternative!r}.")
    genes, peaks = map(feature_names, get_modalities(mdata, rna, atac))
    models = [_read_model(mdata, key) for key in keys]
    links = _embedded_pairs(models[0]["edges"] if candidates is None else candidates, models, peaks, genes)
    mdata = writable(mdata, copy, key_added)

    scores, null = _scores_and_null(links, models, np.random.default_rng(rng))
    less = (1 + np.searchsorted(null, scores, "right")) / (1 + len(null))
    greater = (1 + len(null) - np.searchsorted(null, scores, "left")) / (1 + len(null))
    pvalue = {"less": less, "greater": greater, "two-sided": np.minimum(2 * np.minimum(less, greater), 1)}[alternative]
    links = links.astype("category").assign(score=scores, pvalue=pvalue, fdr=false_discovery_control(pvalue))
    logger.info("%d of %d peak-gene pairs are linked at an FDR of 5%%", (links["fdr"] <= 0.05).sum(), len(links))
    params = {"use_rep": keys, "alternative": alternative, "rna": rna, "atac": atac, "rng": rng}
    mdata.uns[key_added] = record(params | {"candidates": "trained" if candidates is None else "given"}, links=links)
    return mdata if copy else None


def _read_model(mdata: MuData, key: str) -> Mapping[str, Any]:
    call = 'mb.tl.unpaired_embed(mdata, "glue")'
    details = read_record(mdata.uns, key, call).get("details", {})
    if not {"genes", "peaks", "edges"} <= set(details):
        raise ValueError(f"The method that made {key!r} gives no feature embeddings. Run `{call}`.")
    return details


def _embedded_pairs(
    candidates: pd.DataFrame, models: list[Mapping[str, Any]], peaks: pd.Index, genes: pd.Index
) -> pd.DataFrame:
    """The distinct pairs whose ends are in the object and in every model."""
    if not isinstance(candidates, pd.DataFrame) or not {"peak", "gene"} <= set(candidates.columns):
        raise ValueError("`candidates=` must be a DataFrame with the columns 'peak' and 'gene'.")
    pairs = candidates[["peak", "gene"]].astype(object).drop_duplicates()
    kept = pairs["peak"].isin(peaks) & pairs["gene"].isin(genes)
    for model in models:
        kept &= pairs["peak"].isin(model["peaks"].index) & pairs["gene"].isin(model["genes"].index)
    if not kept.any():
        raise ValueError(
            f"None of the {len(pairs)} pairs (peaks {examples(pairs['peak'])}; genes {examples(pairs['gene'])}) has "
            "embeddings at both ends. GLUE models only variable genes and the peaks linked to them: check the names, "
            "or train on a wider graph."
        )
    if not kept.all():
        logger.warning("%d of %d pairs are left out: an end was not modelled or is gone", (~kept).sum(), len(kept))
    return pairs[kept].reset_index(drop=True)


def _scores_and_null(
    links: pd.DataFrame, models: list[Mapping[str, Any]], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs' mean cosines, and the sorted ones of the same graph with peaks and genes each shuffled."""
    (peak, peak_names), (gene, gene_names) = pd.factorize(links["peak"]), pd.factorize(links["gene"])
    peaks, genes = (
        np.hstack([unit_rows(model[kind].loc[names].to_numpy()) for model in models])
        for kind, names in (("peaks", peak_names), ("genes", gene_names))
    )

    def cosines(peaks: np.ndarray, genes: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", peaks[peak], genes[gene]) / len(models)

    n_permutations = min(-(-_NULL_SIZE // len(links)), _MOST_PERMUTATIONS)
    null = [cosines(rng.permutation(peaks), rng.permutation(genes)) for _ in range(n_permutations)]
    return cosines(peaks, genes), np.sort(np.concatenate(null))
