"""Markers of each type in each assay, and the regulatory elements that are most specific to it."""

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from mubench._access.atlas import Cells, LabelKey, promoter_links, read_atlas
from mubench._access.atlas_tables import table_record
from mubench._access.cells import single_modality
from mubench._access.genes import read_peaks
from mubench._access.modality import PerModality, feature_names
from mubench._access.rollback import all_or_nothing
from mubench._access.store import writable
from mubench._log import examples
from mubench.methods._labelled import concatenated
from mubench.methods._markers import marker_tables, top_elements
from mubench.methods._settings import check_counts


@all_or_nothing
def find_markers(
    data: Cells,
    label_key: LabelKey,
    assay_key: str | None = None,
    *,
    min_cells: int = 10,
    significant_genes: bool = True,
    layer: PerModality = None,
    rna: str = "rna",
    key_added: str = "markers",
    copy: bool = False,
) -> Cells | None:
    """Test every type against the rest, within each assay.

    Expression gets Wilcoxon's test, and a marker has a log2 fold change above 0.25 and an FDR below 0.05. Peaks get
    a likelihood-ratio test of open against closed that allows for depth, with the same limits. If genes are annotated,
    the peaks from 2,000 bases before a start site to 500 after it are combined, and the fifth of a type's genes with
    the highest score are its markers.

    Parameters
    ----------
    data
        A MuData whose modalities are the assays, or an AnnData. Peaks are recognised by their names.
    label_key
        The `obs` column of types. A dict such as `{"rna": "cell_type", "atac": "cell_type_pred"}` gives each modality
        its own, and leaves out the others.
    assay_key
        An `obs` column that divides the AnnData, or each modality that has it, into assays.
    min_cells
        A type needs this many cells in an assay to be tested there.
    significant_genes
        Genes found through their peaks must also have an FDR below 0.05 and a log2 fold change above 0.25. False gives
        the publication's rule, under which a fifth of any type's genes are markers, even for random types.
    layer, rna
        The layer with counts, and the modality whose genes are annotated.
    key_added
        The result's key in `uns`.
    copy
        Return a changed copy, and leave `data` alone.

    Returns
    -------
    None, or the copy. `uns[key_added]` holds the tables `genes` and `peaks`, which :func:`mubench.get.markers` reads,
    and `types`, with the `reason` for each type that an assay could not test.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.find_markers(mdata, "cell_type")
    >>> sorted(set(mb.get.markers(mdata)["assay"]))
    ['atac', 'rna']
    """
    check_counts(2, min_cells=min_cells)
    assays, classes = read_atlas(data, label_key, assay_key, layer=layer)
    if all((cells.reasons(len(classes), min_cells) != "").all() for cells in assays):
        raise ValueError(f"No assay has {min_cells} cells of a type and as many of others. Lower `min_cells`.")
    links = promoter_links(data, assays, rna)
    data = writable(data, copy, key_added)
    tables = marker_tables(assays, classes, links, min_cells, significant_genes)
    params = {"label_key": label_key, "assay_key": assay_key, "min_cells": min_cells, "layer": layer}
    data.uns[key_added] = table_record(params | {"significant_genes": significant_genes}, tables)
    return data if copy else None


@all_or_nothing
def specific_elements(
    data: Cells,
    label_key: str,
    *,
    n_elements: int = 3000,
    transcribed_key: str | None = None,
    transcription: AnnData | None = None,
    min_cells: int = 10,
    layer: PerModality = None,
    atac: str = "atac",
    key_added: str = "specific_elements",
    copy: bool = False,
) -> Cells | None:
    """Choose each type's most specific regulatory elements, for partitioning heritability with LDSC.

    Elements with a positive fold change are ranked by the z-score of Wilcoxon's test. A type that has fewer than
    `n_elements` of them gets no set, so that all sets are of one size.

    Parameters
    ----------
    data
        A MuData, or the AnnData of accessibility. Its elements make the set `"accessible"`.
    label_key
        The `obs` column of types.
    n_elements
        The size of each set.
    transcribed_key
        A boolean `var` column of the elements that are transcribed; by default those with counts in `transcription`.
        Ranked by accessibility, they make the set `"transcribed_accessible"`.
    transcription
        Cells x elements, with 5' counts and the column `label_key`. The transcribed elements ranked by it make the
        set `"transcribed"`.
    min_cells
        The cells that a type needs.
    layer, atac
        The layer with the accessibility's counts, and its modality.
    key_added
        The result's key in `uns`.
    copy
        Return a changed copy, and leave `data` alone.

    Returns
    -------
    None, or the copy. `uns[key_added]` holds the tables `elements` (`set`, `cell_type`, `feature`, `statistic`,
    `log2fc`, `chrom`, `start`, `end`) and `types`, with the `reason` for each set that is missing.
    :func:`mubench.io.write_element_sets` writes them as BED files.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(300)
    >>> mb.tl.specific_elements(mdata, "cell_type", n_elements=100)
    >>> len(mb.get.atlas_table(mdata, "specific_elements"))
    600
    """
    check_counts(1, n_elements=n_elements, min_cells=min_cells)
    modality = atac if isinstance(data, MuData) else None
    adata = single_modality(data, modality)[0]
    (open_cells,), classes = read_atlas(data, label_key if modality is None else {modality: label_key}, layer=layer)
    places = read_peaks(adata, feature_names(adata))
    sources, transcribed = {"accessible": (open_cells, classes, places.index)}, _flagged(adata, transcribed_key)
    if transcription is not None:
        (read_cells,), read_classes = read_atlas(transcription, label_key)
        seen = read_cells.assay.features[np.unique(read_cells.assay.values.indices)]
        if not seen.isin(places.index).any():
            raise ValueError(
                f"`transcription` ({examples(seen)}) and the accessibility ({examples(places.index)}) have no element "
                "in common. Count both in the same elements."
            )
        transcribed = seen.intersection(places.index) if transcribed is None else transcribed
        sources["transcribed"] = read_cells, read_classes, transcribed
    if transcribed is not None:
        sources["transcribed_accessible"] = open_cells, classes, transcribed
    data = writable(data, copy, key_added)
    found = [top_elements(name, *source, n_elements, min_cells) for name, source in sources.items()]
    elements, types = (concatenated(tables) for tables in zip(*found, strict=True))
    if not len(elements):
        raise ValueError(f"No type gets a set. {types['reason'].iloc[0]} Lower `n_elements` or `min_cells`.")
    params = {
        "label_key": label_key,
        "n_elements": n_elements,
        "transcribed_key": transcribed_key,
        "min_cells": min_cells,
    }
    data.uns[key_added] = table_record(params, {"elements": elements.join(places, on="feature"), "types": types})
    return data if copy else None


def _flagged(adata: AnnData, key: str | None) -> pd.Index | None:
    if key is None:
        return None
    if key not in adata.var or not pd.api.types.is_bool_dtype(adata.var[key]):
        raise ValueError(
            f"`transcribed_key` must name a boolean column of `var` ({examples(adata.var, 20)}), not {key!r}."
        )
    return feature_names(adata)[adata.var[key].to_numpy(bool, na_value=False)]
