"""The genes that a user asks for by name."""

from collections.abc import Iterable
from difflib import get_close_matches

import numpy as np
import pandas as pd

from mubench._log import examples


def choose_genes(features: pd.Index, genes: str | Iterable[str], name: str) -> np.ndarray:
    """The positions of the named genes, each once and in the order given."""
    wanted = pd.Index([genes] if isinstance(genes, str) else list(genes), dtype=object).unique()
    if not len(wanted):
        raise ValueError("No gene is named. Name at least one.")
    positions = features.get_indexer(wanted)
    if len(missing := wanted[positions < 0]):
        spelt = dict(zip(features.str.upper(), features, strict=True))
        close = [spelt[match] for match in get_close_matches(str(missing[0]).upper(), list(spelt))]
        raise ValueError(
            f"{name!r} lacks {len(missing)} of the genes named ({examples(missing)}). "
            f"Use its `var_names`, such as {examples(close or features)}."
        )
    return positions
