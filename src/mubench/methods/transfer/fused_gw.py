"""Fused Gromov-Wasserstein transport, as the published benchmark ran it through moscot."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mubench._extras import import_extra
from mubench._math.dense import vote
from mubench._math.gromov import fused_gromov_wasserstein
from mubench.methods._registry import register
from mubench.methods._settings import check_between, check_whole
from mubench.methods._transferring import Transfer, TransferData

_MOST_CELLS_FOR_MOSCOT = 10_000  # it holds several cells x cells arrays


@register(
    "transfer",
    "fused_gw",
    max_cells=50_000,
    use_when="The best transfer of the published benchmark, where both sides hold the same types in the same shares. "
    "Otherwise lower `tau`, or use `ot`.",
    departs="Our own solver, in memory linear in cells; moscot is an option. `tau` relaxes the reference's side only.",
    citation="Klein et al. 2023, doi:10.1101/2023.05.11.540374",
)
@dataclass(frozen=True, kw_only=True)
class FusedGW:
    """Transport that keeps the distances within each modality; a cell's most strongly coupled cells then vote.

    Attributes
    ----------
    alpha
        The weight of the distances within modalities, against those between them; above 0 and below 1.
    epsilon
        The entropic blur, in units of the mean squared distance.
    tau
        1 gives every reference cell equal mass, and so imposes the reference's proportions on the query. Less, such
        as 0.8, is unbalanced transport. This is moscot's `tau_a`.
    k
        The number of voters.
    backend
        `"mubench"`, or `"moscot"`, which needs the extra of that name and takes at most 10,000 cells per modality.
    """

    alpha: float = 0.7
    epsilon: float = 0.005
    tau: float = 1
    k: int = 5
    backend: Literal["mubench", "moscot"] = "mubench"

    def __post_init__(self) -> None:
        check_whole(self, k=1)
        check_between(self, alpha=(0.001, 0.999), epsilon=(1e-4, 100), tau=(0.001, 1))
        if self.backend not in ("mubench", "moscot"):
            raise ValueError(f"`backend` must be 'mubench' or 'moscot', not {self.backend!r}.")

    def __call__(self, data: TransferData, rng: np.random.Generator) -> Transfer:
        if self.backend == "moscot":
            voters = self._by_moscot(data)
        else:
            settings = {"alpha": self.alpha, "epsilon": self.epsilon, "tau": self.tau}
            voters = fused_gromov_wasserstein(data.query, data.reference, rng, **settings).largest(self.k)
        return Transfer(vote(data.labels[voters], data.n_classes))

    def _by_moscot(self, data: TransferData) -> np.ndarray:
        from anndata import AnnData

        if (n_cells := max(len(data.reference), len(data.query))) > _MOST_CELLS_FOR_MOSCOT:
            raise ValueError(
                f"moscot's memory grows with the square of the cells, so it gets at most {_MOST_CELLS_FOR_MOSCOT:,} "
                f"per modality; there are {n_cells:,}. Use `backend='mubench'`, or the transfer 'ot'."
            )
        problems = import_extra("moscot.problems.cross_modality", "moscot")
        sides = (AnnData(cells, obsm={"joint": cells}) for cells in (data.reference, data.query))
        problem = problems.TranslationProblem(*sides).prepare(src_attr="joint", tgt_attr="joint", joint_attr="joint")
        (solution,) = problem.solve(alpha=self.alpha, epsilon=self.epsilon, tau_a=self.tau).solutions.values()
        k = min(self.k, len(data.reference))
        return np.argpartition(np.asarray(solution.transport_matrix).T, -k)[:, -k:]
