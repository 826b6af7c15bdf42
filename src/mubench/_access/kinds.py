"""Tell what a modality measures."""

import re
from typing import Any

from anndata import AnnData

from mubench._genome.peaks import are_peak_names
from mubench._log import logger
from mubench.methods._profiles import KINDS, Kind

_KIND_BY_WORD: dict[str, Kind] = {
    "atac|peak|bins?$|tiles?$|chromatin|h3k|histone": "atac",
    "adt|prot(ein|$)|antibod|^cite$": "protein",
}


def kind_of(adata: AnnData, name: str, given: Any = None) -> Kind:
    """What a modality measures: as given, or else by its name, its `var["feature_types"]` or its features' names."""
    if given is not None:
        if given not in KINDS:
            raise ValueError(f"The kind of {name!r} must be one of {list(KINDS)}, not {given!r}.")
        return given
    words = [name, *(adata.var["feature_types"].astype(str).mode()[:1] if "feature_types" in adata.var else ())]
    named = [kind for word in words for pattern, kind in _KIND_BY_WORD.items() if re.search(pattern, word.lower())]
    kind = named[0] if named else "atac" if are_peak_names(adata.var_names) else "rna"
    logger.info("%r is read as %s", name, kind)
    return kind
