"""Subtypes: a further classifier inside each type."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mubench._log import logger
from mubench.methods._assay import Assay
from mubench.methods.transfer._scomm_model import Classifier, Scaling
from mubench.methods.transfer.scomm import FEWEST_CELLS, ScOMM


@dataclass(frozen=True)
class Subtypes:
    """Each subtype's parent and share of it, and a classifier for each parent that has several and enough cells."""

    parents: np.ndarray
    shares: np.ndarray
    models: Mapping[int, Classifier]

    @classmethod
    def fit(
        cls, settings: ScOMM, assays: Sequence[Assay], labels: np.ndarray, parents: np.ndarray, rng: np.random.Generator
    ) -> "Subtypes":
        """Markers and z-scores are found anew within each parent. `labels` are subtypes, or -1."""
        models, shares = {}, np.zeros(len(parents))
        for parent in np.unique(parents):
            children = np.flatnonzero(parents == parent)
            cells = np.flatnonzero(np.isin(labels, children))
            codes = np.searchsorted(children, labels[cells])
            shares[children] = (np.bincount(codes, minlength=len(children)) + 1) / (len(codes) + len(children))
            if len(children) > 1 and len(cells) >= FEWEST_CELLS:
                some = [assay.take_cells(cells) for assay in assays]
                models[int(parent)] = settings.fit(some, codes, len(children), rng).model
            elif len(children) > 1:
                logger.warning("A type of %d cells is too small to learn its subtypes, which stay unknown", len(cells))
        return cls(parents, shares, models)

    def predict(
        self, assays: Sequence[Assay], proba: np.ndarray, best: np.ndarray, scaling: Scaling, sign: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """P(type) x P(subtype | type); each cell's best subtype within its `best` type; and whether that is unsure."""
        joint = proba[:, self.parents] * self.shares.astype(np.float32)
        guess, doubtful = np.full(len(best), -1), np.zeros(len(best), bool)
        for parent in np.unique(self.parents):
            children, cells = np.flatnonzero(self.parents == parent), np.flatnonzero(best == parent)
            if (model := self.models.get(int(parent))) is None:
                guess[cells] = children[self.shares[children].argmax()]
                doubtful[cells] = len(children) > 1
                continue
            within = model.predict(assays, scaling, sign=sign, scaled_by=cells)
            joint[:, children] = proba[:, [parent]] * within
            chosen, doubtful[cells] = model.choose(within[cells])
            guess[cells] = children[chosen]
        # A type without any subtype leaves some probability unspent.
        return joint / joint.sum(axis=1, keepdims=True), guess, doubtful

    def to_arrays(self) -> dict[str, Any]:
        """Everything, as `uns` can hold it."""
        return vars(self) | {"models": {str(parent): model.to_arrays() for parent, model in self.models.items()}}

    @classmethod
    def from_arrays(cls, stored: Mapping[str, Any]) -> "Subtypes":
        """The reverse of :meth:`to_arrays`."""
        models = {int(parent): Classifier.from_arrays(arrays) for parent, arrays in stored["models"].items()}
        return cls(stored["parents"], stored["shares"], models)
