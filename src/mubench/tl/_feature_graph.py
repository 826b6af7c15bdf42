"""Link peaks to genes by their places in the genome."""

from typing import Any, cast

import numpy as np
from mudata import MuData

from mubench._access.basis import basis_of
from mubench._access.graph import GRAPH, edge_table
from mubench._access.modality import PerModality, open_assay
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, record, writable
from mubench._access.streamed_linking import open_linking_data
from mubench.methods._linking import Graph, run_linking
from mubench.methods._registry import MethodLike, resolve


@all_or_nothing
def feature_graph(
    mdata: MuData,
    method: MethodLike = "glue",
    *,
    layer: PerModality = None,
    rna: str = "rna",
    atac: str = "atac",
    key_added: str = GRAPH,
    rng: Seed = 0,
    copy: bool = False,
) -> MuData | None:
    """Build a weighted graph between the peaks and the RNA modality's genes.

    Parameters
    ----------
    mdata
        Both modalities, with genes annotated by :func:`mubench.pp.annotate_genes`.
    method
        `"glue"`, `"scdart"`, `"coupled_nmf"` or `"decay"`, or a settings object.
    layer
        The layer with the peaks' counts.
    rna, atac
        The modalities' names.
    key_added
        The result's key in `uns`. Embeddings use the default one.
    rng
        A seed or generator, for your own methods; ours draw nothing.
    copy
        Return a changed copy, and leave `mdata` alone.

    Returns
    -------
    None, or the copy. Writes:

    `mdata.uns[key_added]`
        The parameters, and the `edges` that :func:`mubench.get.feature_graph` returns.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(100)
    >>> mb.tl.feature_graph(mdata, mb.methods.graph.GLUE(extend_range=50_000))
    >>> list(mb.get.feature_graph(mdata))
    ['peak', 'gene', 'weight']
    """
    chosen, stream = resolve(method, "graph"), open_assay(mdata, atac, layer=layer)
    graph = cast(Graph, run_linking(chosen, open_linking_data(mdata, rna, stream), np.random.default_rng(rng)))
    params: dict[str, Any] = {"method": chosen.info.name, "settings": chosen.parameters, "layer": layer}
    params |= {"rna": rna, "atac": atac, "rng": rng}
    entry = record(params, edges=edge_table(graph, stream.features), basis=basis_of(mdata, rna))
    mdata = writable(mdata, copy, key_added)
    mdata.uns[key_added] = entry
    return mdata if copy else None
