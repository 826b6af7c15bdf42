"""Read stored peak-gene links."""

import pandas as pd
from mudata import MuData

from mubench._access.modality import feature_names, get_modalities
from mubench._access.store import read_record

PEAK_LINKS = "peak_links"


def read_links(mdata: MuData, key: str, max_fdr: float) -> tuple[pd.DataFrame, dict]:
    """The stored links up to this FDR whose peak and gene are both still there, and the call's parameters."""
    if not 0 <= max_fdr <= 1:
        raise ValueError(f"`max_fdr=` must lie between 0 and 1, not {max_fdr!r}.")
    entry = read_record(mdata.uns, key, "mb.tl.link_peaks")
    links, params = entry["links"], dict(entry["params"])
    genes, peaks = map(feature_names, get_modalities(mdata, params["rna"], params["atac"]))
    kept = links[links["peak"].isin(peaks) & links["gene"].isin(genes) & (links["fdr"] <= max_fdr)]
    return kept.astype({"peak": str, "gene": str}).reset_index(drop=True), params
