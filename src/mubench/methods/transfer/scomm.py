"""scOMM: a small network on the z-scores of marker features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack

from mubench._math.pseudobulk import group_totals
from mubench._math.ranksum import rank_sum_scores
from mubench._math.sampling import draw_from_each, stratified_split
from mubench._math.sparse import reciprocal
from mubench.methods._assay import Assay
from mubench.methods._registry import register
from mubench.methods._settings import check_between, check_whole
from mubench.methods._transferring import Transfer, TransferData
from mubench.methods.transfer._scomm_model import Classifier, Scaling

FEWEST_CELLS = 10
_SIGNIFICANT = 1.96
_ALWAYS_KEPT = 5
_MOST_CELLS_OF_A_CLASS = 200  # for importance, whose cost is features x cells


class Fitted(NamedTuple):
    """A classifier, its loss history, and the inputs and classes of the reference cells that it has not seen."""

    model: Classifier
    history: pd.DataFrame
    held_values: csr_array
    held_labels: np.ndarray

    def importance(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """:meth:`Classifier.importance` on the held-out cells; on a stratified sample of them if they are many."""
        if not len(self.held_labels):
            raise ValueError("Importance is measured on held-out cells, and there are none. Lower `train_share`.")
        sizes = np.bincount(self.held_labels)
        share = min(1, _MOST_CELLS_OF_A_CLASS * len(sizes) / sizes.sum())
        cells = np.flatnonzero(draw_from_each(self.held_labels, np.maximum(share * sizes, 20), rng))
        return self.model.importance(self.held_values[cells], self.held_labels[cells])


@register(
    "transfer",
    "scomm",
    needs=["activity"],
    use_when="A classifier that reads marker genes and not the embedding, so it is a second opinion on any embedding.",
    departs=(
        "Markers are ranked on the training cells alone, and types may share them. A query measured like the "
        "reference is scaled for its own composition. Importance zeroes the right column and keeps its sign."
    ),
    citation="Acera-Mateos et al. 2025, doi:10.1101/2025.03.06.637075",
)
@dataclass(frozen=True, kw_only=True)
class ScOMM:
    """Train a network on the reference's markers, and apply it to the query's z-scores of the same features.

    Attributes
    ----------
    n_markers
        The most markers of a type.
    exclusive
        Drop features that rank high for several types, as for the published atlas. Related types share most of their
        markers, so this needs thousands of features to choose from.
    hidden, dropout
        The hidden layers' widths, and their dropout rate.
    batch_size, learning_rate, l1, l2
        Of Adam, and the penalties on the hidden layers' weights.
    max_epochs
        By default 30, and more for a reference of under 1,000 cells.
    patience
        Stop after so many epochs without a lower validation loss.
    decay_after
        Multiply the learning rate by `exp(-0.1)` in every epoch after this one.
    train_share
        The share of each type to train on. The others set `"auto"` thresholds and measure importance.
    threshold
        A cell is `"unknown"` if no class reaches this probability. `"auto"` takes, for each class, the point of the
        held-out ROC curve nearest to its corner; None labels every cell.
    scaling
        `"separate"` z-scores the query on its own, as published, which distorts a query with other proportions of
        types. `"matched"` estimates those proportions and corrects for them if the query's mean profile resembles
        the reference's, and is otherwise the same. `"reference"` uses the reference's means and deviations.
    """

    n_markers: int = 200
    exclusive: bool = False
    hidden: Sequence[int] = (256, 128)
    dropout: float = 0.2
    batch_size: int = 32
    learning_rate: float = 1e-3
    l1: float = 0
    l2: float = 0
    max_epochs: int | None = None
    patience: int = 2
    decay_after: int | None = None
    train_share: float = 0.75
    threshold: float | Literal["auto"] | None = 0.5
    scaling: Scaling = "matched"

    def __post_init__(self) -> None:
        optional = {name: 1 for name in ("max_epochs", "decay_after") if getattr(self, name) is not None}
        check_whole(self, n_markers=1, batch_size=2, patience=1, **optional)
        check_between(self, dropout=(0, 0.95), learning_rate=(1e-9, 1), l1=(0, 1), l2=(0, 1), train_share=(0.05, 1))
        widths = self.hidden if isinstance(self.hidden, Sequence) else ()
        if not widths or not all(isinstance(width, Integral) and width > 0 for width in widths):
            raise ValueError(f"`hidden` takes the layers' widths, such as (256, 128), not {self.hidden!r}.")
        is_number = isinstance(self.threshold, Real) and 0 <= float(self.threshold) <= 1
        if not is_number and self.threshold not in ("auto", None):
            raise ValueError(f"`threshold` must be a probability, 'auto' or None, not {self.threshold!r}.")
        if self.scaling not in get_args(Scaling):
            raise ValueError(f"`scaling` must be one of {get_args(Scaling)}, not {self.scaling!r}.")

    def __call__(self, data: TransferData, rng: np.random.Generator) -> Transfer:
        if data.assays is None:
            raise ValueError("'scomm' reads expression and gene activity, not an embedding. Pass `assays`.")
        expression, activity = data.assays.shared_genes()
        model = self.fit([expression], data.labels, data.n_classes, rng).model
        proba = model.predict([activity], self.scaling, sign=data.assays.sign)
        return Transfer(proba, model.decide(proba) != proba.argmax(axis=1))

    def fit(
        self,
        assays: Sequence[Assay],
        labels: np.ndarray,
        n_classes: int,
        rng: np.random.Generator,
        trained: np.ndarray | None = None,
    ) -> Fitted:
        """Learn from blocks of features of the same labelled cells; `trained` masks those to train on."""
        from mubench.methods.transfer._scomm_network import train

        if len(labels) < FEWEST_CELLS and n_classes > 1:
            raise ValueError(f"scOMM needs {FEWEST_CELLS} labelled cells with counts; there are {len(labels)}.")
        trained = stratified_split(labels, self.train_share, rng) if trained is None else trained
        known, parts, names = labels[trained], [], []
        for assay in assays:
            values = assay.log_normalised()
            markers = self.select_markers(rank_sum_scores(values[trained], known, n_classes))
            parts.append(values[:, markers])
            names.append(np.asarray(assay.features[markers], dtype=object))
        everyone = hstack(parts, format="csr")
        values, sizes = everyone[trained], np.bincount(known, minlength=n_classes)
        means, squares = (
            group_totals(values, known, n_classes, power) * reciprocal(sizes)[:, None] for power in (1, 2)
        )
        model = Classifier(
            np.concatenate(names),
            np.repeat(np.arange(len(names)), [len(block) for block in names]),
            [np.zeros((values.shape[1], n_classes), np.float32)],
            [np.zeros(n_classes, np.float32)],
            sizes / sizes.sum(),
            means,
            squares,
            np.full(n_classes, 0.5 if self.threshold == "auto" else self.threshold or 0.0),
        )
        history = pd.DataFrame({"epoch": [0], "loss": [0.0]})
        if n_classes > 1:
            layers, history = train(self, values, *model.z_scoring(), known, n_classes, rng)
            model = replace(model, weights=[layer[0] for layer in layers], biases=[layer[1] for layer in layers])
        held_values, held_labels = everyone[~trained], labels[~trained]
        if self.threshold == "auto" and len(held_labels):
            proba = model.probabilities(held_values, "reference")
            model = replace(model, thresholds=corner_thresholds(proba, held_labels))
        return Fitted(model, history, held_values, held_labels)

    def select_markers(self, scores: np.ndarray) -> np.ndarray:
        """The features to use, in the order of their rank, from classes x features z-scores."""
        n_classes, n_features = scores.shape
        most = min(self.n_markers, max(n_features // n_classes, _ALWAYS_KEPT)) if self.exclusive else self.n_markers
        longest = most + min(100, most // 5)
        ranked = np.argsort(-scores, axis=1, kind="stable")[:, :longest]
        lists = [row[of_class[row] > _SIGNIFICANT] for row, of_class in zip(ranked, scores, strict=True)]
        listed = np.bincount(np.concatenate(lists), minlength=n_features)
        kept = [(row[listed[row] == 1] if self.exclusive else row)[:most] for row in lists]
        # A type whose markers are all shared, or that is too rare for any to be significant, must still be told apart.
        rescued = [row[: min(_ALWAYS_KEPT, most)] for row, own in zip(ranked, kept, strict=True) if not len(own)]
        return pd.unique(np.concatenate([*kept, *rescued]))


def corner_thresholds(proba: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each class, the threshold whose ROC point is nearest to the corner; 0.5 where there is no curve."""
    from sklearn.metrics import roc_curve

    thresholds = np.full(proba.shape[1], 0.5)
    for code in np.flatnonzero(np.isin(np.arange(proba.shape[1]), labels) & (len(np.unique(labels)) > 1)):
        false, true, cuts = (
            values[1:] for values in roc_curve(labels == code, proba[:, code], drop_intermediate=False)
        )
        best = np.argmin(false**2 + (1 - true) ** 2)
        thresholds[code] = cuts[best : best + 2].mean()  # midway to the next lower score, as pROC reports it
    return thresholds
