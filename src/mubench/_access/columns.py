"""All that is known of a modality's cells, wherever in the MuData it is kept."""

import pandas as pd
from mudata import MuData

from mubench._access.modality import get_modality, global_rows


def obs_columns(mdata: MuData, name: str) -> dict[str, pd.Series]:
    """A modality's `obs` columns, and those of `mdata.obs` that it lacks and that say anything of its cells."""
    own = dict(get_modality(mdata, name).obs.items())
    prefixes = tuple(f"{other}:" for other in mdata.mod)
    prefixed = {key: key.removeprefix(f"{name}:") for key in mdata.obs if str(key).startswith(f"{name}:")}
    names = {key: key for key in mdata.obs if not str(key).startswith(prefixes)} | prefixed
    keys = [key for key, plain in names.items() if plain not in own]
    if not keys:
        return own
    shared = mdata.obs[keys].iloc[global_rows(mdata, name)].set_axis(mdata.mod[name].obs_names)
    return own | {names[key]: column for key, column in shared.items() if column.notna().any()}
