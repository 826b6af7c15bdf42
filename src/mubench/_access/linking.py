"""Gather what a linking method needs from a MuData, and find linkings that are already stored."""

from contextlib import suppress

import numpy as np
import pandas as pd
from mudata import MuData
from scipy.sparse import csr_array

from mubench._access.activity import ACTIVITY, read_activity
from mubench._access.basis import change_since
from mubench._access.fragments import FragmentFiles, read_samples
from mubench._access.genes import read_genes, read_peaks
from mubench._access.graph import GRAPH, read_edges
from mubench._access.modality import get_modalities, get_modality, obs_column
from mubench._access.panel import panel_linking
from mubench._genome.build import check_start_sites
from mubench._genome.chromosomes import reconcile
from mubench._genome.fragments import Fragments
from mubench._genome.samples import check_enough_peaks, check_no_blocks
from mubench._log import logger
from mubench.methods._assay import Assay
from mubench.methods._linking import Activity, Graph, LinkingData, run_linking
from mubench.methods._registry import Method


def read_linking_data(
    mdata: MuData,
    rna: str,
    atac: Assay,
    *,
    fragments: FragmentFiles | None = None,
    sample_key: str | None = None,
    barcode_key: str | None = None,
) -> LinkingData:
    """Peaks and genes on common chromosomes, checked for a wrong genome and for concatenated samples."""
    adata = get_modalities(mdata, rna, atac.name)[1]
    annotation, aliases, check_build = read_genes(mdata, rna)
    genes, peaks, chromosomes = reconcile(annotation.genes, read_peaks(adata, atac.features), aliases)
    if fragments is None:
        check_enough_peaks(atac.n_cells, peaks.index)
    check_no_blocks(atac.values, peaks)
    if check_build:
        check_start_sites(genes, peaks, atac.values)
    if fragments is None:
        return LinkingData(atac, peaks, genes, annotation.exons)
    obs = adata.obs.assign(**{key: obs_column(mdata, atac.name, key).array for key in (sample_key, barcode_key) if key})
    samples = read_samples(obs, atac, fragments, sample_key=sample_key, barcode_key=barcode_key)
    return LinkingData(atac, peaks, genes, annotation.exons, Fragments(samples, chromosomes))


def compute_linking(mdata: MuData, method: Method, rna: str, atac: Assay, rng: np.random.Generator) -> Activity | Graph:
    """Run a linking method on the peak matrix, without storing anything."""
    return run_linking(method, read_linking_data(mdata, rna, atac), rng)


def stored_linking(mdata: MuData, step: str, rna: str, atac: Assay) -> Assay | Graph | None:
    """The stored result of the step `"activity"` or `"graph"`, if there is one that still fits the data."""
    if (own := panel_linking(mdata, step, rna, atac)) is not None:
        return own
    adata = get_modality(mdata, atac.name)
    linking: Assay | Graph
    if step == "activity" and ACTIVITY in adata.obsm:
        linking = read_activity(mdata, atac.name)
        entry, covered = adata.uns.get(ACTIVITY, {}), linking.features
    elif step == "graph" and GRAPH in mdata.uns and len(edges := read_edges(mdata, rna, atac.name)):
        if not atac.features.isin(edges["peak"].cat.categories).all():
            logger.warning("The stored graph is not used, as it was built for other peaks than those of %r", atac.name)
            return None
        peaks = atac.features.get_indexer(edges["peak"])
        columns, genes = pd.factorize(edges["gene"].to_numpy(object))
        kept = peaks >= 0
        entries = edges["weight"].to_numpy(np.float32)[kept], (peaks[kept], columns[kept])
        linking = Graph(csr_array(entries, shape=(len(atac.features), len(genes))), pd.Index(genes, dtype=object))
        entry, covered = mdata.uns[GRAPH], None
    else:
        return None
    if "basis" in entry and (change := change_since(entry["basis"], mdata, rna, atac, covered)):
        logger.warning("The stored %s is not used, as %s since it was made", step, change)
        return None
    located = None
    with suppress(ValueError):  # with a stored linking, peaks need no coordinates
        located = read_peaks(adata, atac.features)
    if located is not None:
        check_no_blocks(atac.values, located)
    return linking
