"""The bulk task: factors and clusters of a cohort, judged by known classes, survival and annotations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from mubench import metrics
from mubench._benchmark.choosing import Methods, distinct_methods
from mubench._benchmark.execute import Runner
from mubench._benchmark.fingerprint import fingerprint
from mubench._benchmark.jobs import OK, Arrays, Job, Shared
from mubench._benchmark.table import RANDOM, Choice, Pipeline, Trial, applicable, compute_scores, jobs_of, tabulate
from mubench._math.consensus import elbow, kmeans_consensus
from mubench.methods._bulk import NOISE, BulkData, run_bulk
from mubench.methods._registry import Method, registered
from mubench.methods.bulk.gaudi import GAUDI
from mubench.metrics._outcomes import BINS, SIGNIFICANT, all_groups_p, association_table, cox_table, links_of

TASK = "bulk"
METRICS = (
    *("cluster_ari", "purity", "composite", "jaccard", "c_index"),
    *("log_rank", "cox", "cox_factors", "selectivity", "n_associated"),
)

_RANDOM_FACTORS = 5


@dataclass(frozen=True)
class BulkTruth:
    """What only the scores see. Each table is indexed by the samples' positions, and has one row a patient.

    Attributes
    ----------
    labels
        Known classes.
    outcome
        `time` and `event`.
    annotations
        Clinical columns.
    """

    labels: pd.DataFrame
    outcome: pd.DataFrame
    annotations: pd.DataFrame

    def known(self) -> set[str]:
        """The needs of metrics that it meets."""
        tables = {"classes": self.labels, "survival": self.outcome, "annotations": self.annotations}
        return {need for need, table in tables.items() if not table.empty}


def chosen_methods(embeddings: Methods) -> list[Method]:
    """The checked methods, each once; by default all of ours. No score reads GAUDI's importances."""
    ours = [info.name for info in registered(TASK) if info.is_ours]
    return distinct_methods(TASK, embeddings, ours)


def run_trial(
    data: BulkData,
    truth: BulkTruth,
    methods: Sequence[Method],
    n_clusters: int | None,
    trial: Trial,
    wanted: Sequence[str],
    runner: Runner,
    keep: bool,
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """The table of one trial and, if `keep`, each method's factors in the order of the samples."""
    # Names are often sorted by class. A method cannot replay this shuffle, as it lacks the matrices in that order.
    rows = np.random.default_rng(int(fingerprint(trial.seed, data), 16)).permutation(data.n_samples)
    shuffled, names, back = Shared(data.take_samples(rows)), applicable(wanted, truth.known()), np.argsort(rows)
    jobs = {Choice.of(it): Job(it.info.name, factorize, (it, shuffled, n_clusters, trial.seed)) for it in methods}
    control = jobs[Choice(RANDOM)] = Job(RANDOM, random_factors, (len(rows), n_clusters, trial.seed), limited=False)
    pipelines = [
        Pipeline(Choice(), choice, Choice(), [job], {scoring: names}, control=job is control)
        for choice, job in jobs.items()
        for scoring in [Job("scoring", score, (names, job, Shared(back), Shared(truth)), limited=False)]
    ]
    everything, read = jobs_of(pipelines)
    kept = {choice.label: job for choice, job in jobs.items() if keep}
    outcomes = runner.run(everything, [*read, *kept.values()])
    factors = {name: outcomes[job].value["factors"][back] for name, job in kept.items() if outcomes[job].status == OK}
    return tabulate(pipelines, outcomes, trial), factors


def factorize(method: Method, data: BulkData, n_clusters: int | None, seed: int) -> Arrays:
    """A method's factors and clusters. GAUDI keeps its own clusters, and skips its importances."""
    if isinstance(method.settings, GAUDI):
        method, n_clusters = Method(method.info, replace(method.settings, importance=None)), None
    result = run_bulk(method, data, np.random.default_rng(seed), n_clusters)
    return {"factors": result.factors, "clusters": result.clusters}


def random_factors(n_samples: int, n_clusters: int | None, seed: int) -> Arrays:
    """The control that knows nothing."""
    rng = np.random.default_rng(seed)
    factors = rng.standard_normal((n_samples, _RANDOM_FACTORS), np.float32)
    return {"factors": factors, "clusters": kmeans_consensus(factors, n_clusters or elbow(factors, rng), rng)[0] + 1}


def score(names: Sequence[str], result: Arrays, back: np.ndarray, truth: BulkTruth) -> Arrays:
    """The scores of a result. Noise counts as a cluster against known classes, and is left out of survival."""
    factors, clusters = pd.DataFrame(result["factors"][back].astype(float)), result["clusters"][back]
    labels, outcome, annotations = truth.labels, truth.outcome, truth.annotations

    @cache
    def cox() -> pd.Series:
        table = cox_table(factors.loc[outcome.index], outcome["time"].to_numpy(), outcome["event"].to_numpy())
        return table["bonferroni"].fillna(1)

    @cache
    def links() -> dict[str, float]:
        table = association_table(factors, annotations, dict.fromkeys(annotations, BINS))
        return links_of(table, "annotation", "p_value")

    def log_rank() -> float:
        kept = outcome[clusters[outcome.index] != NOISE]
        return all_groups_p(kept["time"].to_numpy(), kept["event"].to_numpy(), clusters[kept.index])

    classes, found = labels.to_numpy().ravel(), clusters[labels.index]
    scores = {
        "cluster_ari": lambda: metrics.ari(classes, found),
        "purity": lambda: metrics.purity(classes, found),
        "composite": lambda: metrics.composite(classes, found),
        "jaccard": lambda: metrics.jaccard(classes, found).mean(),
        "c_index": lambda: metrics.c_index(factors.iloc[labels.index, :2], classes),
        "log_rank": lambda: _evidence(log_rank()),
        "cox": lambda: _evidence(cox().min()),
        "cox_factors": lambda: (cox() < SIGNIFICANT).sum(),
        "selectivity": lambda: links()["selectivity"],
        "n_associated": lambda: links()["n_associated"],
    }
    return compute_scores(names, lambda name: scores[name]())


def _evidence(p: float) -> float:
    return float(abs(np.log10(max(p, 1e-300))))
