"""Hide most of the pairing of a multiome."""

import numpy as np
import pandas as pd
from mudata import MuData

from mubench._access.cells import cell_names, modality_names
from mubench._access.labels import PAIR_ID
from mubench._access.store import Seed
from mubench._log import quiet_mudata
from mubench.pp._unpair import unpair


def partly_unpair(mdata: MuData, paired_share: float = 0.2, *, rng: Seed = 0) -> MuData:
    """Make a mosaic of paired cells, so that :func:`mubench.tl.mosaic_embed` can be checked against the truth.

    Parameters
    ----------
    mdata
        Modalities in which equal names are the same cell. It is not changed.
    paired_share
        The share of the cells, chosen at random, that stay paired.
    rng
        A seed or generator.

    Returns
    -------
    The result of :func:`unpair`, except that the chosen cells have one name, `paired_{number}`, in all modalities.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.pp.partly_unpair(mb.datasets.simulate_multiome(100), 0.2).n_obs
    180
    """
    if not 0 < paired_share < 1:
        raise ValueError(f"`paired_share` must lie between 0 and 1, not {paired_share!r}.")
    generator = np.random.default_rng(rng)
    cell_names(mdata, modality_names(mdata, None))
    hidden = unpair(mdata, rng=generator)
    ids = [pd.Index(adata.obs[PAIR_ID].astype(object)) for adata in hidden.mod.values()]
    shared = ids[0][np.all([ids[0].isin(other) for other in ids[1:]], axis=0)]
    kept = shared[generator.permutation(len(shared))[: round(paired_share * len(shared))]]
    for adata, own in zip(hidden.mod.values(), ids, strict=True):
        numbers = kept.get_indexer(own)
        adata.obs_names = np.where(numbers >= 0, np.char.add("paired_", numbers.astype(str)), adata.obs_names)
    with quiet_mudata():
        mosaic = MuData(dict(hidden.mod))
    mosaic.uns = hidden.uns
    return mosaic
