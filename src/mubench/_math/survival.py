"""Medians and log-rank tests from tables of counts, for thousands of shuffled cohorts at once."""

from typing import Literal, NamedTuple

import numpy as np

from mubench._log import progress
from mubench._math.blocks import row_blocks

Median = Literal["kaplan_meier", "plain"]


class LifeTables(NamedTuple):
    """The distinct `times`, and the patients `at_risk` and `deaths` at each: cohorts x groups x times."""

    times: np.ndarray
    at_risk: np.ndarray
    deaths: np.ndarray

    @classmethod
    def of(cls, time: np.ndarray, event: np.ndarray, groups: np.ndarray) -> "LifeTables":
        """Count cohorts that differ only in `groups`, which is cohorts x patients and numbered without gaps."""
        times, slot = np.unique(time, return_inverse=True)
        shape = len(groups), groups.max() + 1, len(times)
        cells = (np.arange(shape[0])[:, None] * shape[1] + groups) * shape[2] + slot
        leaving, deaths = (
            np.bincount(some.ravel(), minlength=np.prod(shape)).reshape(shape) for some in (cells, cells[:, event > 0])
        )
        return cls(times, np.cumsum(leaving[..., ::-1], axis=2)[..., ::-1], deaths)

    def curves(self) -> np.ndarray:
        """Kaplan and Meier's share of survivors after each time."""
        return np.cumprod(1 - self.deaths / np.maximum(self.at_risk, 1), axis=2)

    def medians(self, median: Median) -> np.ndarray:
        """Cohorts x groups: when the curve reaches a half, or infinity; or the plain median of the times."""
        if median == "kaplan_meier":
            return np.append(self.times, np.inf)[np.sum(self.curves() > 0.5 + 1e-12, axis=2)]
        half = self.at_risk[..., :1] / 2
        middle = [self.times[left.sum(axis=2) - 1] for left in (self.at_risk > half, self.at_risk >= half)]
        return np.mean(middle, axis=0)

    def extremes(self, median: Median) -> tuple[np.ndarray, np.ndarray]:
        """Cohorts x groups: which have the lowest median, and which the highest.

        Where all medians are equal, as when no curve reaches a half, the areas under the curves decide.
        """
        medians = self.medians(median)
        if (tied := (medians == medians[:, :1]).all(axis=1)).any():
            medians[tied] = self.curves()[tied] @ np.diff(self.times, append=self.times[-1])
        return medians == medians.min(axis=1, keepdims=True), medians == medians.max(axis=1, keepdims=True)

    def log_rank(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Each cohort's chi-square, on one degree of freedom, between two selections of its groups."""
        (n1, d1), (n2, d2) = (
            [np.einsum("...g,...gt->...t", chosen, counts) for counts in (self.at_risk, self.deaths)]
            for chosen in (first, second)
        )
        n, d = n1 + n2, d1 + d2
        share = n1 / np.maximum(n, 1)
        variance = np.sum(d * share * (1 - share) * (n - d) / np.maximum(n - 1, 1), axis=1)
        return np.sum(d1 - d * share, axis=1) ** 2 / np.where(variance > 0, variance, np.inf)


def extreme_groups_p(
    time: np.ndarray, event: np.ndarray, groups: np.ndarray, median: Median, count: int, rng: np.random.Generator
) -> float:
    """How often, in `count` shuffles of the groups, the extreme ones differ as much as they really do."""

    def statistic(cohorts: np.ndarray) -> np.ndarray:
        tables = LifeTables.of(time, event, cohorts)
        return tables.log_rank(*tables.extremes(median))

    observed, as_large = statistic(groups[None])[0], 0
    for block in progress(row_blocks(count, len(time) * (groups.max() + 1), 2**18), "Shuffling"):
        shuffled = rng.permuted(np.tile(groups, (block.stop - block.start, 1)), axis=1)
        as_large += int(np.sum(statistic(shuffled) >= observed - 1e-9))
    return (as_large + 1) / (count + 1)
