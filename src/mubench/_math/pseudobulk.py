"""Sum cells by group, and normalise those sums, samples x genes."""

import numpy as np
from scipy.sparse import csr_array

from mubench._math.dense import group_sums
from mubench._math.sparse import with_data

_TRIMMED_RATIOS, _TRIMMED_LEVELS = 0.3, 0.05


def group_totals(values: csr_array, groups: np.ndarray, n_groups: int, power: int = 1) -> np.ndarray:
    """Groups x features sums of a power of the stored values, dense and in float64. The power 0 counts them."""
    powers = values if power == 1 else with_data(values, values.data**power)
    return csr_array(group_sums(powers, groups, n_groups)).toarray().astype(np.float64)


def log_cpm(counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Log2 counts per million, with voom's offsets. `sizes` has one library size for each row of genes."""
    return np.log2((counts + 0.5) / (sizes[..., None] + 1) * 1e6)


def tmm_factors(counts: np.ndarray) -> np.ndarray:
    """Robinson and Oshlack's trimmed mean of M values: what to multiply library sizes by. Their product is 1."""
    from scipy.stats import rankdata

    counts = counts[:, counts.any(axis=0)].astype(np.float64)
    sizes = counts.sum(axis=1)
    shares = counts / sizes[:, None]
    upper = np.quantile(shares, 0.75, axis=1)
    reference = np.argmin(np.abs(upper - upper.mean()))
    factors = np.zeros(len(counts))
    for sample in range(len(counts)):
        pair = [sample, reference]
        both = shares[pair][:, shares[pair].all(axis=0)]
        ratios, levels = np.log2(both[0] / both[1]), np.log2(both).mean(axis=0)
        kept = np.ones(len(ratios), bool)
        for values, trim in ((ratios, _TRIMMED_RATIOS), (levels, _TRIMMED_LEVELS)):
            ranks, cut = rankdata(values), np.floor(len(values) * trim)
            kept &= (ranks >= cut + 1) & (ranks <= len(values) - cut)
        if kept.any():
            variances = ((1 - both) / (both * sizes[pair, None])).sum(axis=0)
            factors[sample] = np.average(ratios[kept], weights=1 / np.maximum(variances[kept], 1e-300))
    return 2 ** (factors - factors.mean())
