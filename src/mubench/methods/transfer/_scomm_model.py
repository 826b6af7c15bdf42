"""A fitted scOMM classifier: arrays alone, and what they say about new cells and about their own features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array, hstack

from mubench._log import examples, logger, progress
from mubench._math.blocks import map_blocks, n_threads, row_blocks
from mubench._math.dense import group_sums, softmax_rows, unit_rows
from mubench._math.sparse import column_moments, matmul, reciprocal
from mubench.methods._assay import Assay

Scaling = Literal["matched", "separate", "reference"]

FEWEST_TO_SCALE = 10  # fewer cells have no usable mean and variance of their own
_COMPARABLE = 0.6  # the correlation of mean profiles from which a query is measured like the reference
_MOST_ABSENT_SHARE = 0.5


@dataclass(frozen=True)
class Classifier:
    """A network on the z-scores of named features.

    Attributes
    ----------
    features, blocks
        Each input's name, and the position of the assay that it comes from.
    weights, biases
        The affine maps, with a ReLU between each two.
    shares, means, squares
        Each class's share of the training cells, and its mean value and mean squared value of every feature.
    thresholds
        The least probability at which each class is assigned.
    """

    features: np.ndarray
    blocks: np.ndarray
    weights: Sequence[np.ndarray]
    biases: Sequence[np.ndarray]
    shares: np.ndarray
    means: np.ndarray
    squares: np.ndarray
    thresholds: np.ndarray

    def to_arrays(self) -> dict[str, Any]:
        """Everything, as `uns` can hold it."""
        layers = {name: {str(n): array for n, array in enumerate(vars(self)[name])} for name in ("weights", "biases")}
        return vars(self) | layers

    @classmethod
    def from_arrays(cls, stored: Mapping[str, Any]) -> "Classifier":
        """The reverse of :meth:`to_arrays`."""
        layers: dict[str, Any] = {
            name: [stored[name][str(n)] for n in range(len(stored[name]))] for name in ("weights", "biases")
        }
        return cls(**{field.name: stored[field.name] for field in fields(cls)} | layers)

    def predict(
        self, assays: Sequence[Assay], scaling: Scaling, *, sign: int = 1, scaled_by: np.ndarray | None = None
    ) -> np.ndarray:
        """:meth:`probabilities` of cells given as an assay per block. An absent feature's z-score is 0."""
        parts, present = [], np.zeros(len(self.features), bool)
        for block, assay in enumerate(assays):
            names = self.features[self.blocks == block]
            columns = assay.features.get_indexer(names)
            present[self.blocks == block] = columns >= 0
            if (n_absent := (columns < 0).sum()) > _MOST_ABSENT_SHARE * len(names):
                raise ValueError(
                    f"{assay.name!r} lacks {n_absent} of the model's {len(names)} features "
                    f"({examples(names[columns < 0])}); it has {examples(assay.features)}. Use the same names, or "
                    "train on the features that both have with `mb.tl.scomm(reference, label_key, query)`."
                )
            if n_absent:
                logger.warning("%r lacks %d of the model's %d features", assay.name, n_absent, len(names))
            parts.append(assay.take_features(columns[columns >= 0]).log_normalised())
        reduced = replace(
            self,
            blocks=self.blocks[present],
            weights=[self.weights[0][present], *self.weights[1:]],
            means=self.means[:, present],
            squares=self.squares[:, present],
        )
        return reduced.probabilities(hstack(parts, format="csr"), scaling, sign=sign, scaled_by=scaled_by)

    def moments(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The features' means and deviations in a reference whose classes had these shares."""
        mean = shares @ self.means
        variance = shares @ self.squares - mean**2
        return mean, np.sqrt(np.where(variance > 1e-6 * mean**2, variance, 0))

    def z_scoring(self) -> tuple[np.ndarray, np.ndarray]:
        """The gain and shift that make z-scores of the training cells."""
        mean, deviation = self.moments(self.shares)
        return reciprocal(deviation).astype(np.float32), (-mean * reciprocal(deviation)).astype(np.float32)

    def probabilities(
        self, values: csr_array, scaling: Scaling, *, sign: int = 1, scaled_by: np.ndarray | None = None
    ) -> np.ndarray:
        """Cells x classes, from log-normalised features. The query is z-scored by its rows `scaled_by`, or by all."""
        gain, shift = self.z_scoring()
        sample = values if scaled_by is None else values[scaled_by]
        if scaling == "reference" or sample.shape[0] < FEWEST_TO_SCALE:
            return self._forward(values, sign * gain, sign * shift)
        mean, deviation = column_moments(sample)

        def like(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """Give each feature the moments that it would have in a reference of this composition."""
            wanted_mean, wanted_deviation = self.moments(shares)
            factor = sign * wanted_deviation * reciprocal(deviation)
            return factor * gain, (wanted_mean - factor * mean) * gain + shift

        shares = self.shares
        if scaling == "matched" and sign > 0 and self._resembles(mean):
            affine = gain, shift
            for _ in range(2):
                shares = np.bincount(self._forward(sample, *affine).argmax(axis=1), minlength=len(shares))
                affine = like(shares := shares / shares.sum())
        return self._forward(values, *like(shares))

    def decide(self, proba: np.ndarray) -> np.ndarray:
        """The most probable class among those that reach their threshold; -1 if there is none."""
        reached = proba >= self.thresholds
        return np.where(reached.any(axis=1), np.where(reached, proba, -1).argmax(axis=1), -1)

    def choose(self, proba: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's class as :meth:`decide` has it, or else its most probable; and which cells were undecided."""
        decided = self.decide(proba)
        return np.where(decided < 0, proba.argmax(axis=1), decided), decided < 0

    def importance(self, values: csr_array, labels: np.ndarray) -> dict[str, np.ndarray]:
        """What setting each z-score to 0 costs on these reference cells, in per cent of the intact model's figure.

        Gives the fall in `accuracy` and the rise in `loss` by feature, and the fall in `class_recall` and the rise in
        `class_loss` by feature and class. They are NaN where the intact figure is 0 or there is no cell.
        """
        gain, shift = self.z_scoring()
        z_scores, n_classes = values.toarray() * gain + shift, len(self.shares)
        first, rows = z_scores @ self.weights[0] + self.biases[0], np.arange(len(labels))

        def totals(pre_activation: np.ndarray) -> np.ndarray:
            logits = self._logits(pre_activation).astype(np.float64)
            gaps = logits - logits[rows, labels, None]
            gaps[rows, labels] = -np.inf
            losses = np.logaddexp(0, np.logaddexp.reduce(gaps, axis=1))  # exact even where it is tiny
            outcomes = np.column_stack([logits.argmax(axis=1) == labels, losses <= np.log(2), losses])
            return group_sums(outcomes, labels, n_classes)

        def without(part: slice) -> list[np.ndarray]:
            return [totals(first - z_scores[:, [j]] * self.weights[0][j]) for j in range(part.start, part.stop)]

        blocks = row_blocks(len(self.features), 1, 16)
        rounds = progress(row_blocks(len(blocks), 1, 4 * n_threads()), "Feature importance")
        intact = totals(first)
        change = (
            np.array([each for some in rounds for part in map_blocks(without, blocks[some]) for each in part]) - intact
        )
        overall, by_class = _per_cent(change.sum(axis=1), intact.sum(axis=0)), _per_cent(change, intact)
        return {
            "accuracy": 0 - overall[:, 0],
            "loss": overall[:, 2],
            "class_recall": 0 - by_class[:, :, 1],
            "class_loss": by_class[:, :, 2],
        }

    def _resembles(self, mean: np.ndarray) -> bool:
        """Whether a query's mean profile is like the reference's or one of its classes', in every block."""
        profiles = np.vstack([self.shares @ self.means, self.means])
        for block in np.unique(self.blocks):
            columns = (self.blocks == block) & (mean > 0)
            if columns.sum() < 3:
                return False
            stacked = np.vstack([mean, profiles])[:, columns]
            directions = unit_rows(stacked - stacked.mean(axis=1, keepdims=True))
            if (directions[1:] @ directions[0]).max() < _COMPARABLE:
                return False
        return True

    def _forward(self, values: csr_array, gain: np.ndarray, shift: np.ndarray) -> np.ndarray:
        weight, bias = self.weights[0] * gain[:, None], (shift @ self.weights[0] + self.biases[0]).astype(np.float32)
        blocks = row_blocks(values.shape[0], len(bias), 2**22)
        return np.vstack([softmax_rows(self._logits(matmul(values[rows], weight) + bias)) for rows in blocks])

    def _logits(self, x: np.ndarray) -> np.ndarray:
        for weight, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            x = np.maximum(x, 0) @ weight + bias
        return x


def _per_cent(change: np.ndarray, base: np.ndarray) -> np.ndarray:
    return (100 * change / np.where(base > 0, base, np.nan)).astype(np.float32)
