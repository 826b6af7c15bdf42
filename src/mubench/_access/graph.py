"""Store and read peak-gene graphs, as tables of named edges."""

import numpy as np
import pandas as pd
from mudata import MuData

from mubench._access.modality import feature_names, get_modalities
from mubench._access.store import read_record
from mubench.methods._linking import Graph

GRAPH = "feature_graph"


def edge_table(graph: Graph, peaks: pd.Index) -> pd.DataFrame:
    """A graph as rows of `peak`, `gene` and `weight`. The categories of `peak` are all that the graph has seen."""
    edges = graph.weights.tocoo()
    peak, gene = pd.Categorical.from_codes(edges.row, peaks), pd.Categorical.from_codes(edges.col, graph.genes)
    return pd.DataFrame({"peak": peak, "gene": gene, "weight": edges.data.astype(np.float32)})


def read_edges(mdata: MuData, rna: str, atac: str, key: str = GRAPH) -> pd.DataFrame:
    """The stored edges whose peak and gene are both still there."""
    edges = read_record(mdata.uns, key, "mb.tl.feature_graph")["edges"]
    genes, peaks = map(feature_names, get_modalities(mdata, rna, atac))
    return edges[edges["peak"].isin(peaks) & edges["gene"].isin(genes)].reset_index(drop=True)
