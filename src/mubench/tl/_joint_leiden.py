"""Cluster both modalities' cells together."""

from dataclasses import asdict

import numpy as np
import pandas as pd
from mudata import MuData

from mubench._access.modality import placed_cells, read_joint
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, record, store_obs, writable
from mubench._math.landmarks import n_landmarks
from mubench._math.neighbors import Metric
from mubench.methods.transfer.leiden import Leiden


@all_or_nothing
def joint_leiden(
    mdata: MuData,
    resolution: float = Leiden.resolution,
    *,
    n_neighbors: int = Leiden.n_neighbors,
    metric: Metric = Leiden.metric,
    use_rep: str = "X_joint",
    rna: str = "rna",
    atac: str = "atac",
    key_added: str = "joint_leiden",
    rng: Seed = 0,
    copy: bool = False,
) -> MuData | None:
    """Find Leiden clusters among the pooled cells of a joint embedding. This needs no labels.

    Of more than 100,000 cells that many are clustered, and the others join the majority of their nearest.

    Parameters
    ----------
    mdata
        Both modalities, with an embedding.
    resolution, n_neighbors, metric
        The settings of :class:`mubench.methods.transfer.Leiden`.
    use_rep
        The embedding's key in `obsm`. It may be your own.
    rna, atac
        The modalities' names.
    key_added
        The result's key in `obs` and `uns`.
    rng
        A seed or generator.
    copy
        Return a changed copy, and leave `mdata` alone.

    Returns
    -------
    None, or the copy. Writes:

    `mdata[rna].obs[key_added]`, `mdata[atac].obs[key_added]`
        The clusters, `"0"` being the largest; a name means the same in both. Cells without counts have none. The
        columns are pulled into `mdata.obs`.
    `mdata.uns[key_added]`
        The parameters, and the number of cells that were clustered, `n_fitted`.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.pp.unpair(mb.datasets.simulate_multiome(500))
    >>> mb.tl.unpaired_embed(mdata)
    >>> mb.tl.joint_leiden(mdata)
    >>> "joint_leiden" in mdata["atac"].obs
    True
    """
    settings = Leiden(resolution=resolution, n_neighbors=n_neighbors, metric=metric)
    first, second = read_joint(mdata, (rna, atac), use_rep)
    placed = np.concatenate([placed_cells(mdata[rna], first), len(first) + placed_cells(mdata[atac], second)])
    mdata = writable(mdata, copy, key_added)

    codes = np.full(len(first) + len(second), -1)
    codes[placed] = settings.clusters(np.vstack([first, second])[placed], np.random.default_rng(rng))
    clusters = pd.Categorical.from_codes(codes, [str(number) for number in range(codes.max() + 1)])

    params = asdict(settings) | {"use_rep": use_rep, "rna": rna, "atac": atac, "rng": rng}
    entry = record(params, n_fitted=n_landmarks(len(placed)))
    store_obs(mdata, {rna: {key_added: clusters[: len(first)]}, atac: {key_added: clusters[len(first) :]}})
    mdata.uns[key_added] = entry
    return mdata if copy else None
