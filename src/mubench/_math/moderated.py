"""The moderated t-test of Smyth (2004), for two groups."""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, polygamma, stdtr


class Moderated(NamedTuple):
    """Each feature's difference of means, statistic and two-sided p; and the prior of the variances."""

    difference: np.ndarray
    t: np.ndarray
    p_value: np.ndarray
    prior_df: float
    prior_variance: float


def moderated_t(first: np.ndarray, second: np.ndarray) -> Moderated:
    """Compare the columns of two arrays, with each pooled variance drawn towards that of all columns."""
    df = len(first) + len(second) - 2
    means = [x.mean(axis=0, dtype=np.float64) for x in (first, second)]
    variance = sum(np.einsum("ij,ij->j", gaps, gaps) for gaps in (first - means[0], second - means[1])) / df
    prior_df, prior_variance = _prior(np.asarray(variance), df)
    weight = df / (prior_df + df)
    shrunk = (1 - weight) * prior_variance + weight * variance
    difference = means[0] - means[1]
    t = difference / np.sqrt(shrunk * (1 / len(first) + 1 / len(second)))
    total_df = min(df + prior_df, df * len(t))  # no more than all features have together
    return Moderated(difference, t, 2 * stdtr(total_df, -np.abs(t)), prior_df, prior_variance)


def _prior(variance: np.ndarray, df: int) -> tuple[float, float]:
    """Match the moments of the log variances to those of a scaled F distribution."""
    from scipy.optimize import brentq

    if not (variance > 0).any():
        raise ValueError("No feature varies within the groups, so none can be tested.")
    logs = np.log(variance[variance > 0]) - digamma(df / 2) + np.log(df / 2)
    excess = logs.var(ddof=1) - polygamma(1, df / 2) if len(logs) > 1 else 0
    if excess <= 1e-8:
        return np.inf, float(np.exp(logs.mean()))
    half = brentq(lambda x: polygamma(1, x) - excess, 1e-6, 1e9)
    return 2 * half, float(np.exp(logs.mean() + digamma(half) - np.log(half)))
