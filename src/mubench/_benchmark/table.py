"""Pipelines, and the long table of their scores."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mubench._benchmark.fingerprint import fingerprint
from mubench._benchmark.jobs import FAILED, OK, TIMEOUT, UNDEFINED, Arrays, Job, Outcome
from mubench._log import examples, logger
from mubench.methods._registry import Method
from mubench.metrics._catalogue import CATALOGUE, NEEDS
from mubench.metrics._checks import UndefinedMetricError
from mubench.metrics._sampling import keeping_errors, sampling_of

NONE = "none"
"""In the table, a step that a pipeline lacks, and the scenario in which the data is as given."""

RANDOM = "random"
"""The name of the control that holds no information."""

UNINTEGRATED = "unintegrated"
"""The name of the control that keeps the structure, and aligns nothing."""

STEPS = ("linking", "embedding", "transfer")


@dataclass(frozen=True)
class Choice:
    """What fills one step of a pipeline: a bare name, and the settings that are not the method's defaults."""

    name: str = NONE
    settings: str = ""
    supervised: bool = False

    @classmethod
    def of(cls, method: Method) -> "Choice":
        """Describe a method."""
        settings: Any = method.settings
        changed = [
            f"{field.name}={_shown(value)}"
            for field in (dataclasses.fields(settings) if dataclasses.is_dataclass(settings) else ())
            if fingerprint(value := getattr(settings, field.name)) != fingerprint(_default(field))
        ]
        return cls(method.info.name, ", ".join(changed), method.info.supervised)

    @property
    def label(self) -> str:
        """As in `cca(n_comps=15)`."""
        return f"{self.name}({self.settings})" if self.settings else self.name


@dataclass(frozen=True)
class Pipeline:
    """One entry of a table.

    Attributes
    ----------
    linking, embedding, transfer
        What it consists of.
    work
        Its methods' jobs. Their times add up to the pipeline's, and if one fails, so does the pipeline.
    scores
        Jobs that return the result of `compute_scores`, each with the names of its metrics.
    control
        Whether it is there for comparison only.
    """

    linking: Choice
    embedding: Choice
    transfer: Choice
    work: Sequence[Job]
    scores: Mapping[Job, Sequence[str]]
    control: bool = False


@dataclass(frozen=True)
class Trial:
    """One version of the data, on which the whole grid runs."""

    task: str
    seed: int
    scenario: str = NONE
    level: float = float("nan")


def seeds_from(rng: int | np.random.Generator | None, n_seeds: int) -> range:
    """The seeds of the repeats. The first is `rng` itself, if that is a number."""
    if not isinstance(n_seeds, int | np.integer) or n_seeds < 1:
        raise ValueError(f"`n_seeds=` must be a whole number from 1, not {n_seeds!r}.")
    drawn = np.random.default_rng(rng).integers(2**31)
    first = int(rng if isinstance(rng, int | np.integer) else drawn)
    return range(first, first + n_seeds)


def chosen_metrics(asked: Sequence[str] | None, offered: Sequence[str]) -> Sequence[str]:
    """The metrics that the user named, checked against those of the task; by default all of those."""
    if asked is None:
        return offered
    names = [asked] if isinstance(asked, str) else list(asked)
    if not names or not set(names) <= set(offered):
        raise ValueError(f"`metrics=` takes some of {list(offered)}; got {names}.")
    return names


def applicable(names: Sequence[str], known: set[str]) -> tuple[str, ...]:
    """Those metrics whose needs are among the things known."""
    if not (usable := tuple(name for name in names if known.issuperset(CATALOGUE[name].needs))):
        raise ValueError(f"None of the metrics can be computed: {left_out(names, known)}")
    return usable


def left_out(names: Iterable[str], known: set[str]) -> dict[str, str]:
    """The other metrics, each with its reason."""
    lacking = {name: [NEEDS[need] for need in CATALOGUE[name].needs if need not in known] for name in names}
    return {name: f"It needs {' and '.join(needs)}." for name, needs in lacking.items() if needs}


def compute_scores(names: Sequence[str], compute: Callable[[str], float]) -> Arrays:
    """A scoring job's result: each metric's value and how it was sampled, or NaN and the reason that it has none."""
    values, reasons = np.full(len(names), np.nan), [""] * len(names)
    sampling = np.zeros((len(names), 2))
    for position, name in enumerate(names):
        try:
            with keeping_errors():
                score = compute(name)
            values[position], sampling[position] = score, sampling_of(score)
        except UndefinedMetricError as error:
            reasons[position] = str(error)
    return {"values": values, "sampling": sampling, "reasons": np.array(reasons, dtype=str)}


def jobs_of(pipelines: Sequence[Pipeline]) -> tuple[list[Job], list[Job]]:
    """All jobs, a pipeline at a time, and those whose values the table reads: the arguments of `Runner.run`."""
    if not any(pipeline.scores for pipeline in pipelines):
        raise ValueError("None of the `metrics=` judges a step of these pipelines. Add metrics, or the step.")
    # The controls go first, so that they bear the time of loading the kernels that all methods share.
    ordered = sorted(pipelines, key=lambda pipeline: not pipeline.control)
    everything = [job for pipeline in ordered for job in (*pipeline.work, *pipeline.scores)]
    return everything, [job for pipeline in pipelines for job in pipeline.scores]


def tabulate(pipelines: Sequence[Pipeline], outcomes: Mapping[Job, Outcome], trial: Trial) -> pd.DataFrame:
    """A row for each pipeline and metric."""
    rows = []
    for pipeline in pipelines:
        choices = {step: getattr(pipeline, step) for step in STEPS}
        work = [outcomes[job] for job in dict.fromkeys(pipeline.work)]
        broken = next((outcome for outcome in work if outcome.status != OK), None)
        common = {
            "seconds": float(sum(outcome.seconds for outcome in work)) if work else np.nan,
            "memory_mb": max((outcome.memory_mb for outcome in work), default=np.nan),
            "pipeline": join_labels(choice.label for choice in choices.values()),
            **{f"{step}_settings": choice.settings for step, choice in choices.items()},
            "supervised": pipeline.embedding.supervised,
            "control": pipeline.control,
            **vars(trial),
        }
        for job, names in pipeline.scores.items():
            for name, result in zip(names, _results(broken or outcomes[job], len(names)), strict=True):
                about = {"group": CATALOGUE[name].group, "higher_is_better": CATALOGUE[name].higher_is_better}
                rows.append({step: c.name for step, c in choices.items()} | {"metric": name} | result | about | common)
    return pd.DataFrame(rows)


def report_failures(table: pd.DataFrame) -> None:
    """Log the pipelines that gave no result."""
    broken = table[table["status"].isin([FAILED, TIMEOUT])]
    for reason, pipelines in broken.groupby("reason", sort=False)["pipeline"].unique().items():
        logger.warning("No result for %s. %s", examples(pipelines), reason)


def join_labels(labels: Iterable[str]) -> str:
    """The name of a pipeline, or of its first steps."""
    return " + ".join(label for label in labels if label != NONE) or NONE


def _results(outcome: Outcome, n_metrics: int) -> list[dict[str, Any]]:
    if outcome.status != OK:
        return [{"value": np.nan, "status": outcome.status, "reason": outcome.reason} | _sampled(0, 0)] * n_metrics
    return [
        {"value": float(value), "status": UNDEFINED if reason else OK, "reason": str(reason)} | _sampled(*sampling)
        for value, reason, sampling in zip(
            *(outcome.value[key] for key in ("values", "reasons", "sampling")), strict=True
        )
    ]


def _sampled(error: float, n_cells: float) -> dict[str, Any]:
    return {"n_sampled": int(n_cells), "standard_error": float(error) if n_cells else np.nan}


def _default(field: dataclasses.Field) -> Any:
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()


def _shown(value: Any) -> str:
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= 40 and not hasattr(value, "__array__") else f"#{fingerprint(value)[:6]}"
