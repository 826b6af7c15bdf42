"""Regularised generalised canonical correlation analysis."""

from dataclasses import dataclass

import numpy as np

from mubench._math.svd import truncated_svd
from mubench.methods._bulk import BulkData, Factors
from mubench.methods._registry import register
from mubench.methods._settings import check_whole
from mubench.methods.bulk._blocks import RowSpace, unit

_TOLERANCE = 1e-8


@register(
    "bulk",
    "rgcca",
    use_when="You want what covaries between the omics, whatever the features' units.",
    departs="As in Cantini et al. 2021, the factors are the first omic's components, so the omics' order matters. "
    "`average=True` takes the mean over all omics.",
    citation="Tenenhaus and Tenenhaus 2011, doi:10.1007/s11336-011-9206-8",
)
@dataclass(frozen=True, kw_only=True)
class RGCCA:
    """One component of each standardised omic at a time, with the largest sum of absolute covariances.

    Attributes
    ----------
    n_factors
        The number of components; at most the features of the smallest omic.
    average
        Take the mean of all omics' components as the factors, and not those of the first.
    max_iter
        The most cycles for one component.
    """

    n_factors: int = 5
    average: bool = False
    max_iter: int = 1000

    def __post_init__(self) -> None:
        check_whole(self, n_factors=1, max_iter=1)

    def __call__(self, data: BulkData, rng: np.random.Generator) -> Factors:
        spaces = [RowSpace.of(_standardised(x)) for x in data.omics.values()]
        blocks, factors, weights = [space.scores for space in spaces], [], []
        for _ in range(data.most_factors(min(self.n_factors, *(block.shape[1] for block in blocks)))):
            directions, components = self._component(blocks, rng)
            blocks = [x - np.outer(unit(y), unit(y) @ x) for x, y in zip(blocks, components, strict=True)]
            factors.append(components.mean(axis=0) if self.average else components[0])
            weights.append(directions)
        loadings = [
            space.to_features(np.column_stack(directions))
            for space, directions in zip(spaces, zip(*weights, strict=True), strict=True)
        ]
        return Factors(np.column_stack(factors), dict(zip(data.omics, loadings, strict=True)))

    def _component(self, blocks: list[np.ndarray], rng: np.random.Generator) -> tuple[list[np.ndarray], np.ndarray]:
        """Each block's direction and its component, all turned to agree with the first."""
        directions = [truncated_svd(x, 1, rng)[2][:, 0] for x in blocks]
        components, before = np.array([x @ a for x, a in zip(blocks, directions, strict=True)]), 0.0
        for _ in range(self.max_iter):
            for block, x in enumerate(blocks):
                signs = np.where(components @ components[block] < 0, -1, 1) * (np.arange(len(blocks)) != block)
                directions[block] = unit((signs @ components) @ x)
                components[block] = x @ directions[block]
            criterion = np.abs(np.triu(components @ components.T, 1)).sum()
            if abs(criterion - before) <= _TOLERANCE * criterion:
                break
            before = criterion
        turns = np.where(components @ components[0] < 0, -1, 1)
        return [turn * a for turn, a in zip(turns, directions, strict=True)], turns[:, None] * components


def _standardised(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(axis=0)) / (x.std(axis=0) * x.shape[1] ** 0.5)
