"""Which features explain each axis of a layout."""

import numpy as np
import pandas as pd

from mubench._extras import import_extra
from mubench._math.blocks import n_threads, row_blocks
from mubench.methods._bulk import BulkData

_GAIN_SHARE = 0.003  # the published gain of 50 is about this share of an axis's sum of squares at 500 samples
_BOOSTING = {"eta": 0.5, "lambda": 0, "max_depth": 10, "subsample": 0.95, "max_bin": 16}
_ROUNDS = 10


def shap_importances(x: np.ndarray, factors: np.ndarray, gamma: float | None, rng: np.random.Generator) -> np.ndarray:
    """Features x factors: the mean absolute TreeSHAP value in a boosted regression of each factor."""
    xgboost = import_extra("xgboost", "bulk")
    binned = xgboost.QuantileDMatrix(x, max_bin=_BOOSTING["max_bin"], nthread=n_threads())
    models = []
    for factor in factors.T:
        binned.set_label(factor)
        gain = _GAIN_SHARE * float(factor.var()) * len(factor) if gamma is None else gamma
        settings = _BOOSTING | {"gamma": gain, "seed": int(rng.integers(2**31)), "nthread": n_threads()}
        models.append(model := xgboost.Booster(settings, [binned]))
        for round_ in range(_ROUNDS):
            model.update(binned, round_)
            if not model[round_ : round_ + 1].get_score():  # no split was worth its gain, nor would be in later rounds
                break
    totals = np.zeros((x.shape[1], len(models)))
    for rows in row_blocks(len(x), x.shape[1], 2**23):
        samples = xgboost.DMatrix(x[rows], nthread=n_threads())
        for column, model in enumerate(models):
            totals[:, column] += np.abs(model.predict(samples, pred_contribs=True)[:, :-1]).sum(axis=0)
    return totals / len(x)


def forest_importances(x: np.ndarray, factors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Features x factors: the share of a random forest's drop in impurity."""
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(max_features="sqrt", random_state=int(rng.integers(2**31)), n_jobs=n_threads())
    return np.column_stack([forest.fit(x, factor).feature_importances_ for factor in factors.T])


def levelled(data: BulkData) -> np.ndarray:
    """All features side by side, after ComBat has given each sample a like location and scale in every omic."""
    import scanpy as sc
    from anndata import AnnData

    omic = np.repeat(np.arange(len(data.omics)), [x.shape[1] for x in data.omics.values()])
    obs = pd.DataFrame({"omic": pd.Categorical(omic)}, index=np.arange(len(omic)).astype(str))
    features = AnnData(np.hstack(list(data.omics.values())).T, obs)
    sc.pp.combat(features, "omic")
    return np.ascontiguousarray(features.X.T, np.float32)
