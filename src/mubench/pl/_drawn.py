"""Which of very many cells a figure shows."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

_FEWEST_SHOWN = 100


def drawn_cells(n_cells: int, most: int, colorings: Iterable[pd.Series], rng: np.random.Generator) -> np.ndarray:
    """At most `most` rows in random order. Up to a fifth of them are set aside, so that rare labels stay in view."""
    if most < 1:
        raise ValueError(f"`max_cells=` must be at least 1, not {most}.")
    order = rng.permutation(n_cells)
    if n_cells <= most:
        return order
    labelings = [pd.Series(pd.factorize(it)[0][order]) for it in colorings if not pd.api.types.is_float_dtype(it)]
    wanted = np.zeros(n_cells, bool)
    for codes in labelings:
        fewest = min(_FEWEST_SHOWN, most // (5 * len(labelings) * codes.nunique()))
        wanted |= codes.groupby(codes).cumcount().to_numpy() < fewest
    return rng.permutation(order[np.argsort(~wanted, kind="stable")[:most]])
