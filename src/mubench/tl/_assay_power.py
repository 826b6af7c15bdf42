"""Compare assays that measured the same types."""

import numpy as np

from mubench._access.atlas import Cells, LabelKey, as_genes, group_names, read_atlas
from mubench._access.atlas_tables import table_record
from mubench._access.modality import PerModality
from mubench._access.rollback import all_or_nothing
from mubench._access.store import Seed, writable
from mubench._log import logger
from mubench.methods._labelled import on_shared_genes
from mubench.methods._power import compare_assays, measure, on_detected_genes, without_outliers
from mubench.methods._pseudobulk import compare_trees, partition_variance
from mubench.methods._settings import check_counts
from mubench.metrics._checks import UndefinedMetricError


@all_or_nothing
def assay_power(
    data: Cells,
    label_key: LabelKey,
    assay_key: str | None = None,
    *,
    donor_key: str | None = None,
    min_cells: int = 10,
    tolerance: float = 0.01,
    layer: PerModality = None,
    rna: str = "rna",
    key_added: str = "assay_power",
    rng: Seed = 0,
    copy: bool = False,
) -> Cells | None:
    """Measure which assay describes each type more precisely, how well libraries agree, and what drives variance.

    It uses the shared genes that some assay detects in a tenth of some type, and drops cells more than 5 MADs from
    their assay's median depth. Peaks are compared through their gene activity.

    Parameters
    ----------
    data, label_key, assay_key
        The atlas, as in :func:`find_markers`, with raw counts of two or more assays.
    donor_key
        The `obs` column of donors. A library is one donor in one assay.
    min_cells
        A type needs this many cells in a library to be measured there.
    tolerance
        Assays within this share of the best value win together.
    layer, rna
        The layer with counts, and the modality whose genes are annotated.
    key_added
        The result's key in `uns`.
    rng
        A seed or generator.
    copy
        Return a changed copy, and leave `data` alone.

    Returns
    -------
    None, or the copy. `uns[key_added]` holds these tables, which :func:`mubench.get.atlas_table` reads:

    `statistics`
        The eight statistics by type and assay: `value`, whether it `wins`, and the `reason` for a gap.
    `genes`
        Each gene's mean, variance and detection rate by type and assay.
    `variance`
        Each gene's shares of variance. With fewer than two donors, reading it raises an error with that reason.
    `reproducibility`
        The Kolmogorov-Smirnov `distance` for each type, metric and pair of libraries.
    `entanglement`, `trees`
        For each two assays, how far their trees of types differ, and those trees.

    Examples
    --------
    >>> import mubench as mb
    >>> mdata = mb.datasets.simulate_multiome(400)
    >>> mb.tl.assay_power(mdata, "cell_type", donor_key="batch")
    >>> mb.get.atlas_table(mdata, "assay_power")["statistic"].nunique()
    8
    """
    check_counts(2, min_cells=min_cells)
    if not 0 <= tolerance < 1:
        raise ValueError(f"`tolerance` is a share from 0 to 1, not {tolerance!r}.")
    assays, classes = read_atlas(data, label_key, assay_key, layer=layer)
    if len(assays) < 2:
        raise ValueError("There is only one assay, so nothing to compare. Name the column of assays with `assay_key`.")
    assays = on_shared_genes([without_outliers(cells) for cells in as_genes(data, assays, rna, layer)])
    assays, libraries = on_detected_genes(assays, len(classes), min_cells), []
    for cells in assays:
        cells.assay.require("counts")
        donors = group_names(data, cells.modality, donor_key)[cells.rows] if donor_key else np.full(len(cells.rows), "")
        libraries += [(str(donor), cells.take_cells(np.flatnonzero(donors == donor))) for donor in np.unique(donors)]
    data = writable(data, copy, key_added)
    if not (found := measure(libraries, min_cells, np.random.default_rng(rng))):
        raise ValueError(f"No library has {min_cells} cells of one type. Lower `min_cells`, or check `donor_key`.")
    tables = compare_assays(found, assays, classes, min_cells, tolerance) | compare_trees(assays, classes, min_cells)
    try:
        tables["variance"] = partition_variance(libraries, len(classes), min_cells)
    except UndefinedMetricError as error:
        logger.warning("%s", error)
        tables["variance"] = str(error)
    params = {"label_key": label_key, "assay_key": assay_key, "donor_key": donor_key, "min_cells": min_cells}
    data.uns[key_added] = table_record(params | {"tolerance": tolerance, "layer": layer, "rng": rng}, tables)
    return data if copy else None
