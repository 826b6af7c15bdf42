"""Joint and individual variation explained."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mubench._log import progress
from mubench._math.svd import truncated_svd
from mubench.methods._bulk import BulkData, Factors
from mubench.methods._registry import register
from mubench.methods._settings import check_whole
from mubench.methods.bulk._blocks import RowSpace, unit

_TOLERANCE = 1e-4


@register(
    "bulk",
    "jive",
    use_when="Each omic has strong variation of its own, such as a batch, that must stay out of the factors.",
    departs="Ranks are given, not estimated by permutation. It works in single precision, and so stops at a change "
    "of 1e-4 and not 1e-6.",
    citation="Lock et al. 2013, doi:10.1214/12-AOAS597",
)
@dataclass(frozen=True, kw_only=True)
class JIVE:
    """A low-rank part that all omics share, and orthogonal to it a low-rank part of each.

    Attributes
    ----------
    n_factors
        The joint rank.
    n_individual
        Each omic's own rank; by default the same. It shrinks until all parts fit among the samples.
    max_iter
        The most alternations.
    """

    n_factors: int = 5
    n_individual: int | None = None
    max_iter: int = 100

    def __post_init__(self) -> None:
        check_whole(self, n_factors=1, max_iter=1, **({} if self.n_individual is None else {"n_individual": 1}))

    def __call__(self, data: BulkData, rng: np.random.Generator) -> Factors:
        spaces = [RowSpace.of(unit(x - x.mean(axis=0))) for x in data.omics.values()]
        whole = np.hstack([space.scores for space in spaces]).astype(np.float32)
        blocks = [slice(*ends) for ends in pairwise(np.cumsum([0, *(space.scores.shape[1] for space in spaces)]))]
        rank = data.most_factors(self.n_factors)
        own_rank = min(self.n_individual or rank, (data.n_samples - 1 - rank) // len(blocks))

        joint, individual = np.zeros_like(whole), np.zeros_like(whole)
        bases = [whole[:, :0]] * len(blocks)
        for _ in progress(range(self.max_iter), "JIVE"):
            u, s, v = truncated_svd(whole - individual, rank, rng)
            factors, before = u * s.astype(np.float32), (joint, individual.copy())
            joint = factors @ v.T
            for position, block in enumerate(blocks if own_rank else []):
                taken = np.linalg.qr(np.hstack([u, *bases[:position], *bases[position + 1 :]]))[0]
                rest = whole[:, block] - taken @ (taken.T @ whole[:, block])
                bases[position] = basis = truncated_svd(rest, min(own_rank, rest.shape[1]), rng)[0]
                individual[:, block] = basis @ (basis.T @ rest)
            change = max(np.linalg.norm(joint - before[0]), np.linalg.norm(individual - before[1]))
            if change <= _TOLERANCE * len(blocks) ** 0.5:
                break

        named = dict(zip(data.omics, zip(spaces, blocks, strict=True), strict=True))
        details = {
            f"{part}_variance": {name: float(np.sum(fit[:, block] ** 2)) for name, (_, block) in named.items()}
            for part, fit in (("joint", joint), ("individual", individual))
        }
        loadings = {name: space.to_features(v[block]) for name, (space, block) in named.items()}
        return Factors(factors, loadings, details=details)
