"""The four summary scores of each way of combining assays."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import vstack

from mubench._log import progress
from mubench._math.harmony import harmonise
from mubench._math.ranksum import rank_sum_scores
from mubench._math.sampling import stratified_split
from mubench.methods._assay import Assay
from mubench.methods._labelled import Labelled, concatenated
from mubench.methods.transfer.scomm import Fitted, ScOMM
from mubench.methods.unpaired._reductions import atac_lsi, rna_pca
from mubench.metrics._classifier import class_auc
from mubench.metrics._markers import marker_detection_rate
from mubench.metrics._separation import type_separation

SCORES = {
    "auc": "Identification, supervised",
    "separation": "Identification, unsupervised",
    "marker_detection": "Markers, supervised",
    "composite_detection": "Markers, unsupervised",
}
MEAN = "Mean"
_DIMENSIONS = 30
_KNOWN_MARKERS = 20


@dataclass(frozen=True)
class Summary:
    """What all scenarios share.

    Attributes
    ----------
    native, genes
        Each assay on its own features, and on the genes that all share.
    coordinates
        Each assay's cells in the user's joint embedding, if there is one.
    trained
        Masks of each assay's cells that may be trained on. The others are every model's test sets.
    composite
        The composite detection scores.
    markers
        The markers that a model should rely on, by type.
    """

    native: Mapping[str, Labelled]
    genes: Mapping[str, Labelled]
    coordinates: Mapping[str, np.ndarray] | None
    trained: Mapping[str, np.ndarray]
    classes: np.ndarray
    composite: pd.DataFrame
    markers: Mapping[str, Collection[str]]
    settings: ScOMM
    top: int | None
    k: int
    min_cells: int

    def tables(self, scenarios: Mapping[str, Sequence[str]], rng: np.random.Generator) -> dict[str, pd.DataFrame]:
        """`types`, a row per scenario, score and type; and `auc`, a row per scenario, test set and type."""
        rows, areas = [], []
        for title, names in progress(scenarios.items(), "Scoring scenarios"):
            everyone = _pooled([self.genes[name] for name in names])
            reasons = pd.Series(everyone.reasons(len(self.classes), self.min_cells), self.classes)
            found = {"composite_detection": self._composite(names)}
            if (reasons == "").any():
                fitted = self._fit(everyone, names, rng)
                areas.append(self._areas(fitted, names, reasons).assign(scenario=title))
                mean_area = areas[-1].groupby("cell_type")["auc"].mean()
                found["auc"] = _scores(mean_area, "No test set has enough cells of it.")
                found["separation"] = self._separation(everyone, names, rng)
                found["marker_detection"] = self._detection(fitted, rng)
            for score in SCORES:
                table = found.get(score, _scores(pd.Series(dtype=float), "")).reindex(self.classes)
                value, reason = table["value"].mask(reasons != ""), reasons.where(reasons != "", table["reason"])
                reason = reason.fillna("None of its cells was held out.").where(value.isna(), "")
                columns = {"cell_type": self.classes, "value": value.to_numpy(float), "reason": reason.to_numpy()}
                rows.append(pd.DataFrame({"scenario": title, "score": score} | columns))
        if not areas:
            raise ValueError(
                f"No scenario has {self.min_cells} cells of a type and as many of others. Lower `min_cells`."
            )
        return {"types": concatenated(rows), "auc": concatenated(areas)}

    def _fit(self, everyone: Labelled, names: Sequence[str], rng: np.random.Generator) -> Fitted:
        """Each of n assays gives an nth of its training cells, so that pooling does not win by numbers."""
        masks = []
        for name in names:
            masks.append(mask := self.trained[name].copy())
            mask[mask] = stratified_split(self.genes[name].types[mask], 1 / len(names), rng)
        trained = np.concatenate(masks)
        cells = np.flatnonzero(trained | ~np.concatenate([self.trained[name] for name in names]))
        some = everyone.take_cells(cells)
        return self.settings.fit([some.assay], some.types, len(self.classes), rng, trained[cells])

    def _areas(self, fitted: Fitted, names: Sequence[str], reasons: pd.Series) -> pd.DataFrame:
        tables, known = [], (reasons == "").to_numpy()
        for name, cells in self.genes.items():
            held = ~self.trained[name]
            gaps = pd.Series(cells.reasons(len(self.classes), self.min_cells), self.classes).where(known, reasons)
            table = pd.DataFrame({"reason": gaps})
            if held.any():
                proba = fitted.model.predict([cells.assay], "reference" if name in names else self.settings.scaling)
                table = class_auc(self.classes[cells.types[held]], proba[held], list(self.classes))
                table.loc[gaps != "", ["auc", "partial_auc", "partial_auc_standardized"]] = np.nan
                table["reason"] = gaps.where(gaps != "", table["reason"])
            tables.append(table.rename_axis("cell_type").reset_index().assign(tested_on=name))
        return concatenated(tables)

    def _separation(self, everyone: Labelled, names: Sequence[str], rng: np.random.Generator) -> pd.DataFrame:
        if len(names) == 1:
            own = self.native[names[0]]
            points = (atac_lsi if own.is_peaks else rna_pca)(own.assay, _DIMENSIONS, rng)
        elif self.coordinates is not None:
            points = np.vstack([self.coordinates[name] for name in names])
        else:
            assays = np.repeat(np.arange(len(names)), [len(self.genes[name].types) for name in names])
            points = harmonise(rna_pca(everyone.assay, _DIMENSIONS, rng), [assays], rng)
        return type_separation(points, self.classes[everyone.types], k=self.k).rename(
            columns={"identification": "value"}
        )

    def _detection(self, fitted: Fitted, rng: np.random.Generator) -> pd.DataFrame:
        importance, tables = fitted.importance(rng), []
        for code in np.unique(fitted.held_labels):
            own = {self.classes[code]: self.markers.get(self.classes[code], ())}
            if self.top is None:
                tables.append(marker_detection_rate(own, pd.Series(importance["accuracy"], fitted.model.features)))
            else:
                rise = pd.Series(importance["class_loss"][:, code], fitted.model.features).nlargest(self.top)
                tables.append(marker_detection_rate(own, rise[rise > 0], threshold=0))
        return pd.concat(tables)

    def _composite(self, names: Sequence[str]) -> pd.DataFrame:
        if len(names) > 1:
            return _scores(pd.Series(np.nan, self.classes), "It compares single assays.")
        return self.composite[self.composite["assay"] == names[0]].set_index("cell_type")


def shared_markers(assays: Sequence[Labelled], classes: np.ndarray) -> dict[str, list[str]]:
    """Each type's genes with the highest Wilcoxon z-score summed over the assays."""
    scores = np.sum(
        [rank_sum_scores(cells.assay.log_normalised(), cells.types, len(classes)) for cells in assays], axis=0
    )
    best = [pd.Series(row, assays[0].assay.features).nlargest(_KNOWN_MARKERS) for row in scores]
    return {name: list(genes.index[genes > 0]) for name, genes in zip(classes, best, strict=True)}


def by_compartment(types: pd.DataFrame, compartments: Mapping[str, str]) -> pd.DataFrame:
    """The mean over each compartment's types, and over the compartments, with the number of types behind it."""
    rows = []
    for (scenario, score), own in types.groupby(["scenario", "score"], sort=False):
        groups = own.groupby(own["cell_type"].map(compartments))
        parts = groups.agg(value=("value", "mean"), n_types=("value", "count"), reason=("reason", "first"))
        overall = MEAN, parts["value"].mean(), parts["n_types"].sum(), parts["reason"].iloc[0]
        rows += [(scenario, score, *part) for part in [*parts.itertuples(), overall]]
    table = pd.DataFrame(rows, columns=["scenario", "score", "compartment", "value", "n_types", "reason"])
    return table.assign(reason=table["reason"].where(table["value"].isna(), ""))


def _pooled(assays: Sequence[Labelled]) -> Labelled:
    values = vstack([cells.assay.log_normalised() for cells in assays], format="csr")
    types = np.concatenate([cells.types for cells in assays])
    return Labelled(Assay.of("pooled", values, assays[0].assay.features, "log"), types, None, np.arange(len(types)))


def _scores(values: pd.Series, reason: str) -> pd.DataFrame:
    return pd.DataFrame({"value": values, "reason": reason})
