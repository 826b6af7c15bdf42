"""A gene's promoter peaks, together with the distal peaks that open with them."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from mubench._genome.intervals import Intervals, overlaps
from mubench._genome.transcripts import transcripts_of
from mubench._log import logger
from mubench._math.lsi import lsi, tfidf
from mubench._math.neighbors import nearest
from mubench._math.sparse import column_counts, reciprocal, row_sums, scale, with_data
from mubench.methods._linking import Activity, LinkingData, weight_matrix
from mubench.methods._registry import register
from mubench.methods.activity._coaccessibility import Windows, choose_penalty, coaccessibility

_MOST_CENTRES = 5000
_LEAST_SIZE_FACTOR = 0.1  # the fitted logarithm can reach 0 in very shallow cells


@register(
    "activity",
    "cicero",
    use_when="To count only those distal peaks that open together with a promoter. It needs peaks at start sites.",
    departs="Cells are grouped in LSI space, not in a UMAP. A peak is in a window if its midpoint is. "
    "Cells without activity stay, as zeros.",
    citation="Pliner et al. 2018, doi:10.1016/j.molcel.2018.06.044",
)
@dataclass(frozen=True, kw_only=True)
class Cicero:
    """Open promoter peaks, plus the weighted mean of the peaks that a graphical lasso finds co-accessible with each.

    Attributes
    ----------
    group_size
        How many similar cells are summed before covariances are taken; at most a tenth of all. With 1, single cells
        are used, as in the benchmark of Naqing, Yuan and Duren.
    penalty
        The factor of the distance penalty. By default it is chosen from the data.
    cutoff
        The least co-accessibility of a distal peak.
    normalise
        Correct for depth as Cicero does, so that each cell sums to 1.
    """

    group_size: int = 50
    penalty: float | None = None
    cutoff: float = 0.25
    normalise: bool = True

    def __post_init__(self) -> None:
        if self.group_size < 1 or not 0 < self.cutoff <= 1 or not (self.penalty or 0) >= 0:
            raise ValueError(f"Cicero needs `group_size` >= 1, `penalty` >= 0 and 0 < `cutoff` <= 1; got {self}.")

    def __call__(self, data: LinkingData, rng: np.random.Generator) -> Activity:
        data.atac.require("counts", "linear", "log")
        peaks = Intervals.of(data.peaks)
        order = np.argsort(peaks.middle, kind="stable")
        order = order[column_counts(data.atac.values)[order] > 0]
        values, peaks = data.atac.take_features(order).values, peaks.take(order)
        opened = with_data(values, np.ones(values.nnz, np.float32))

        transcripts = transcripts_of(data.genes, data.exons)
        promoter, transcript = overlaps(peaks, Intervals.at(transcripts.start_sites))
        if not len(promoter):
            raise ValueError("No open peak overlaps a start site, and `cicero` builds on those. Use `signac`.")
        genes, column = np.unique(transcripts.gene[transcript], return_inverse=True)
        own = weight_matrix(1, promoter, column, (len(order), len(genes))).sign()

        windows = Windows(peaks.middle, opened, _groups(opened, self.group_size, rng))
        penalty = choose_penalty(windows, rng) if self.penalty is None else self.penalty
        links = coaccessibility(windows, penalty, np.diff(own.indptr) > 0)
        links = links[links["score"] >= self.cutoff]
        logger.info("Cicero links %d distal peaks to promoters, with a penalty of %.3g", len(links), penalty)
        share = links["score"] / links.groupby("anchor")["score"].transform("sum")
        distal = weight_matrix(share, links["peak"].to_numpy(), links["anchor"].to_numpy(), (len(order),) * 2)
        activity = opened @ (own + distal @ own)
        return Activity(
            _normalised(activity, row_sums(opened)) if self.normalise else activity, data.genes.index[genes]
        )


def _groups(opened: csr_array, size: int, rng: np.random.Generator) -> csr_array:
    """Cells x groups of similar cells, no two of which share 90% of them, divided by each group's size factor."""
    depth = row_sums(opened)
    cells = np.flatnonzero(depth)
    size = min(size, len(cells) // 10)
    if size <= 1:
        return weight_matrix(1, cells, np.arange(len(cells)), (len(depth), len(cells)))
    coordinates = lsi(tfidf(opened), 30, rng, drop_first=True).cells[cells]
    centres = rng.permutation(len(cells))[:_MOST_CENTRES]
    members = cells[nearest(coordinates[centres], coordinates, k=size, metric="cosine").indices]
    groups = weight_matrix(1, np.arange(members.size) // size, members.ravel(), (len(centres), len(depth)))
    too_alike = (groups @ groups.T) >= 0.9 * size
    accepted = np.zeros(len(centres), bool)
    for group, rivals in enumerate(np.split(too_alike.indices, too_alike.indptr[1:-1])):
        accepted[group] = not accepted[rivals].any()
    groups = groups[accepted]
    totals = groups @ depth
    return scale(groups, rows=np.exp(np.log(totals).mean()) / totals).T.tocsr()


def _normalised(activity: csr_array, n_open: np.ndarray) -> csr_array:
    totals = row_sums(activity)
    active = totals > 0
    design = np.column_stack([np.ones(active.sum()), np.log(n_open[active])])
    fitted = design @ np.linalg.lstsq(design, np.log(totals[active]))[0]
    size = np.ones(len(totals))
    if fitted.mean() > 0:
        size[active] = np.maximum(fitted / fitted.mean(), _LEAST_SIZE_FACTOR)
    spread = with_data(activity, np.expm1(np.minimum(scale(activity, rows=1 / size).data, np.log1p(1e9))))
    return scale(spread, rows=reciprocal(row_sums(spread)))
