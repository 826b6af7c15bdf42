"""Hide the pairing of a multiome."""

from copy import deepcopy

import numpy as np
import pandas as pd
from mudata import MuData

from mubench._access.columns import obs_columns
from mubench._access.labels import PAIR_ID
from mubench._access.store import Seed, writable
from mubench._log import examples, quiet_mudata


def unpair(mdata: MuData, *, rng: Seed = 0) -> MuData:
    """Make paired cells look unpaired, so that an integration can be checked against the truth.

    Parameters
    ----------
    mdata
        Modalities in which equal names are the same cell. It is not changed.
    rng
        A seed or generator.

    Returns
    -------
    A new MuData in which each modality's cells are shuffled and named `{modality}_{number}`. Partners have an equal
    `obs["pair_id"]`, the former name. Everything else is kept; what `mdata.obs` held moves to the modalities.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.pp.unpair(mb.datasets.simulate_multiome(100)).n_obs
    200
    """
    if not isinstance(mdata, MuData):
        raise TypeError(f"Expected a MuData, got {type(mdata).__name__}.")
    generator = np.random.default_rng(rng)
    source = writable(mdata, copy=mdata.isbacked)
    shuffled = {}
    for name, adata in source.mod.items():
        if PAIR_ID not in adata.obs and not adata.obs_names.is_unique:
            raise ValueError(
                f"Cell names repeat in {name!r} ({examples(adata.obs_names[adata.obs_names.duplicated()])}), so "
                "pairs are ambiguous. Make them unique in the same way in every modality."
            )
        order = generator.permutation(adata.n_obs)
        copy = adata[order].copy()
        for key, column in obs_columns(source, name).items():
            copy.obs[key] = column.iloc[order].set_axis(copy.obs_names)
        if PAIR_ID not in copy.obs:
            copy.obs[PAIR_ID] = np.asarray(copy.obs_names, dtype=object)
        copy.obs_names = pd.Index([f"{name}_{number}" for number in range(copy.n_obs)])
        shuffled[name] = copy
    with quiet_mudata():
        unpaired = MuData(shuffled)
    unpaired.uns = deepcopy(dict(source.uns))
    return unpaired
