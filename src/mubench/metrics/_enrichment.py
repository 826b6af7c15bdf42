"""Preranked gene set enrichment analysis, through decoupler."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from mubench._extras import import_extra

GeneSets = Mapping[str, Collection[str]]


def gsea(
    scores: pd.Series, sets: GeneSets, sizes: tuple[int, int], n_permutations: int, rng: np.random.Generator
) -> pd.DataFrame:
    """The enrichment of each set that has a number of the scored genes within `sizes`, and not all of them."""
    from scipy.stats import false_discovery_control

    scores = scores.sort_values(key=abs, ascending=False)
    scores = scores[~scores.index.duplicated()].sample(frac=1, random_state=rng)  # shuffled, to break ties fairly
    known = set(scores.index)
    members = {name: known.intersection(genes) for name, genes in sets.items()}
    members = {
        name: genes for name, genes in members.items() if sizes[0] <= len(genes) <= min(sizes[1], len(known) - 1)
    }
    if not members:
        return pd.DataFrame()
    decoupler = import_extra("decoupler", "bulk")
    links = [(name, gene, 1.0) for name, genes in members.items() for gene in sorted(genes)]
    names, *layout = decoupler.pp.idxmat(
        scores.index.to_numpy(), pd.DataFrame(links, columns=["source", "target", "weight"])
    )
    # Its plain call hides the raw p-values, and with the seed 0 it does not shuffle.
    seed = int(rng.integers(1, 2**31))
    nes, p = decoupler.mt.gsea.func(scores.to_numpy(np.float64)[None], *layout, times=n_permutations, seed=seed)
    same_sign = n_permutations / 2  # about; counting the set itself among them keeps a p from being 0
    p = (p[0] * same_sign + 1) / (same_sign + 1)
    table = pd.DataFrame({"gene_set": np.asarray(names, object), "size": [len(members[name]) for name in names]})
    table = table.assign(nes=nes[0], p_value=p, fdr=false_discovery_control(p))
    return table.iloc[np.lexsort((-np.abs(nes[0]), p))]
