"""Multiple co-inertia analysis."""

from dataclasses import dataclass

import numpy as np

from mubench._math.sparse import reciprocal
from mubench._math.svd import truncated_svd
from mubench.methods._bulk import BulkData, Factors
from mubench.methods._registry import register
from mubench.methods._settings import check_whole
from mubench.methods.bulk._blocks import non_negative, unit


@register(
    "bulk",
    "mcia",
    use_when="A quick linear summary in which every omic weighs the same. A good first choice.",
    departs="Each omic's loadings are its own; the GAUDI benchmark's code read them all from the first omic's rows.",
    citation="Meng et al. 2014, doi:10.1186/1471-2105-15-162",
)
@dataclass(frozen=True, kw_only=True)
class MCIA:
    """The axes that the omics' non-symmetric correspondence analyses have in common.

    Attributes
    ----------
    n_factors
        The number of axes. Each has a mean square of 1.
    """

    n_factors: int = 5

    def __post_init__(self) -> None:
        check_whole(self, n_factors=1)

    def __call__(self, data: BulkData, rng: np.random.Generator) -> Factors:
        tables, weights = zip(*map(_correspondence, data.omics.values()), strict=True)
        joined = np.hstack(tables)
        blocks = data.by_omic(joined.T)  # views, so that deflating them deflates the whole
        factors, axes = [], []
        for _ in range(data.most_factors(self.n_factors)):
            u, _, v = truncated_svd(joined, 1, rng)
            parts = [unit(part) for part in data.by_omic(v[:, 0]).values()]
            for block, part in zip(blocks.values(), parts, strict=True):
                block -= np.outer(part @ block, part).T
            factors.append(u[:, 0] * data.n_samples**0.5)
            axes.append(np.concatenate(parts))
        loadings = np.column_stack(axes) * reciprocal(np.concatenate(weights))[:, None]
        return Factors(np.column_stack(factors), data.by_omic(loadings))


def _correspondence(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The features' weighted profiles less the mean profile, with unit inertia; and the weights."""
    x = non_negative(x)
    totals = x.sum(axis=0, dtype=np.float64)
    weights = np.sqrt(totals / totals.sum()).astype(np.float32)
    mean_profile = (x.sum(axis=1, keepdims=True, dtype=np.float64) / totals.sum()).astype(np.float32)
    return unit((x * reciprocal(totals).astype(np.float32) - mean_profile) * weights), weights
