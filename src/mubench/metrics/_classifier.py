"""How well a classifier finds each class."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mubench._log import examples
from mubench.metrics._checks import UndefinedMetricError, as_codes, as_points

_UNKNOWN = "unknown"


def class_auc(truth: ArrayLike, proba: ArrayLike, classes: Sequence[str], *, max_fpr: float = 0.1) -> pd.DataFrame:
    """The areas under each class's one-against-rest ROC curve. A higher probability always speaks for the class.

    Parameters
    ----------
    truth
        Each cell's true class. Cells with None, NaN or `"unknown"` take no part.
    proba, classes
        Cells x classes, and the names of its columns.
    max_fpr
        The partial areas cover specificities from `1 - max_fpr` to 1.

    Returns
    -------
    A row per class: `n_cells`; `auc`; `partial_auc`, at most `max_fpr`, as pROC gives it; `partial_auc_standardized`,
    McClish's form with 0.5 for chance, as scikit-learn gives it; and the `reason` where they are missing.

    Examples
    --------
    >>> import mubench as mb
    >>> table = mb.metrics.class_auc(["a", "a", "b"], [[0.9, 0.1], [0.4, 0.6], [0.4, 0.6]], ["a", "b"])
    >>> table["auc"].tolist()
    [0.75, 0.75]
    """
    from sklearn.metrics import roc_curve

    scores, columns = as_points(proba, "proba"), [str(name) for name in classes]
    if scores.shape[1] != len(columns) or len(set(columns)) < len(columns):
        raise ValueError(f"`classes` ({examples(columns)}) must name each of the {scores.shape[1]} columns once.")
    if not 0 < max_fpr <= 1:
        raise ValueError(f"`max_fpr` must be above 0 and at most 1, not {max_fpr!r}.")
    names, labelled = labelled_names(truth, len(scores))
    rows, chance = {}, max_fpr**2 / 2
    for name in sorted({*names, *columns}):
        positive = names == name
        row = {"n_cells": positive.sum(), "auc": np.nan, "partial_auc": np.nan, "partial_auc_standardized": np.nan}
        if name not in columns:
            rows[name] = row | {"reason": "The model lacks this class."}
        elif positive.all() or not positive.any():
            rows[name] = row | {"reason": f"{'Every' if positive.any() else 'No'} cell is of this class."}
        else:
            fpr, tpr, _ = roc_curve(positive, scores[labelled, columns.index(name)])
            whole, raw = _area(fpr, tpr, 1), _area(fpr, tpr, max_fpr)
            part = (1 + (raw - chance) / (max_fpr - chance)) / 2
            rows[name] = row | {"auc": whole, "partial_auc": raw, "partial_auc_standardized": part, "reason": ""}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("cell_type")


def class_scores(truth: ArrayLike, predicted: ArrayLike) -> pd.DataFrame:
    """Five scores of each true class, for predictions that may be `"unknown"` or missing.

    Parameters
    ----------
    truth, predicted
        Each cell's true and predicted class. Cells without a true class take no part.

    Returns
    -------
    A row per class: `n_cells`; `sensitivity`; `specificity`; `accuracy`, their mean; `classification_rate`, the share
    of its cells that got a label; `error_rate`, the share of those whose label is wrong; and the `reason` for a gap.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.metrics.class_scores(["a", "a", "b"], ["a", "unknown", "a"])["classification_rate"].tolist()
    [0.5, 1.0]
    """
    names, labelled = labelled_names(truth)
    guesses = _as_names(predicted, len(labelled), "predicted")[labelled]
    rows = {}
    for name in np.unique(names):
        own, others = guesses[names == name], guesses[names != name]
        given = own[own != _UNKNOWN]
        sensitivity, specificity = np.mean(own == name), np.mean(others != name) if len(others) else np.nan
        reasons = {"Every cell is of this class.": not len(others), "None of its cells got a label.": not len(given)}
        rows[name] = {
            "n_cells": len(own),
            "sensitivity": sensitivity,
            "specificity": specificity,
            "accuracy": (sensitivity + specificity) / 2,
            "classification_rate": len(given) / len(own),
            "error_rate": np.mean(given != name) if len(given) else np.nan,
            "reason": " ".join(reason for reason, holds in reasons.items() if holds),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("cell_type")


def class_report(truth: np.ndarray, proba: np.ndarray, classes: np.ndarray, decided: np.ndarray) -> pd.DataFrame:
    """:func:`class_auc` and :func:`class_scores` in one table; `decided` holds positions in `classes`, or -1."""
    areas = class_auc(truth, proba, list(classes))
    scores = class_scores(truth, np.append(classes, _UNKNOWN)[decided]).reindex(areas.index)
    reason = areas.pop("reason").where(lambda text: text != "", scores.pop("reason"))
    return areas.join(scores.drop(columns="n_cells")).assign(reason=reason).reset_index()


def labelled_names(labels: ArrayLike, n_cells: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The labels, as text, of the cells that have one, and the mask of those cells."""
    names = _as_names(labels, n_cells, "labels")
    if not (labelled := names != _UNKNOWN).any():
        raise UndefinedMetricError("No cell has a label.")
    return names[labelled], labelled


def _as_names(labels: ArrayLike, n_cells: int | None, argument: str) -> np.ndarray:
    codes = as_codes(labels, n_cells, argument)
    values = pd.unique(np.asarray(labels, dtype=object)[codes >= 0])
    # Integer labels turn into floats as soon as one is missing.
    names = [str(int(value) if isinstance(value, float) and value.is_integer() else value) for value in values]
    return np.array([*names, _UNKNOWN])[codes]


def _area(fpr: np.ndarray, tpr: np.ndarray, max_fpr: float) -> float:
    """The area under a ROC curve up to a false positive rate."""
    stop = np.searchsorted(fpr, max_fpr, "right")
    last = np.interp(max_fpr, fpr[stop - 1 : stop + 1], tpr[stop - 1 : stop + 1])
    return float(np.trapezoid(np.append(tpr[:stop], last), np.append(fpr[:stop], max_fpr)))
