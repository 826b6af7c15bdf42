"""A simulated cohort with three omics, after InterSIM (Chalise et al. 2016)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy.special import expit

from mubench._access.store import Seed
from mubench._log import quiet_mudata

_NOISE_RANK = 5
_MEAN_SURVIVAL, _LONGEST_FOLLOW_UP = 1000, 4000


def simulate_bulk(
    n_samples: int = 500,
    clusters: int | Sequence[float] = (0.3, 0.3, 0.4),
    *,
    effect: float = 2,
    shifted: float = 0.2,
    n_features: tuple[int, int, int] = (367, 131, 160),
    hazard_ratio: float = 4,
    rng: Seed = 0,
) -> MuData:
    """Simulate methylation, expression and protein of a cohort with known clusters, and its survival.

    As in InterSIM, a cluster raises some CpGs, the genes of those, and the proteins of those; and the omics' noise is
    independent. The means, covariances and maps are synthetic, where InterSIM estimates them from ovarian tumours.

    Parameters
    ----------
    n_samples
        The cohort's size.
    clusters
        The number of equal clusters, or their relative sizes.
    effect, shifted
        How far a cluster raises a feature, and the chance that it raises a CpG. GAUDI's benchmark has 2.5 and 0.25.
    n_features
        The numbers of CpGs, genes and proteins.
    hazard_ratio
        The hazard of the last cluster over that of the first; 1 makes survival independent of the clusters.
    rng
        A seed or generator.

    Returns
    -------
    The modalities `methylation`, `expression` and `protein`, each with `var["gene"]` and with `varm["shifted"]`
    (features x clusters); and `obs` with `cluster`, `time` and `event`.

    Examples
    --------
    >>> import mubench as mb
    >>> mb.datasets.simulate_bulk(100).obs["cluster"].value_counts(sort=False).tolist()
    [30, 30, 40]
    """
    shares = np.ones(clusters) if isinstance(clusters, int | np.integer) else np.asarray(clusters, float)
    sizes = np.rint(shares / shares.sum() * n_samples).astype(int)
    sizes[-1:] = n_samples - sizes[:-1].sum()
    if not len(sizes) or sizes.min() < 1:
        raise ValueError(f"{n_samples} samples cannot fill the clusters {clusters}. Simulate more samples.")
    if not 0 <= shifted <= 1 or hazard_ratio <= 0 or len(n_features) != 3 or min(n_features) < 1:
        raise ValueError("`shifted` must lie in 0 to 1, `hazard_ratio` be positive, and `n_features` be three sizes.")
    generator, (n_cpgs, n_genes, n_proteins) = np.random.default_rng(rng), n_features
    cluster = generator.permutation(np.repeat(np.arange(len(sizes)), sizes))
    cpg_genes, protein_genes = (_genes_of(count, n_genes, generator) for count in (n_cpgs, n_proteins))

    cpg_flags = generator.random((n_cpgs, len(sizes))) < shifted
    gene_flags = np.zeros((n_genes, len(sizes)), bool)
    np.logical_or.at(gene_flags, cpg_genes, cpg_flags)
    cpg_means, gene_means = generator.normal(-1.5, 2, n_cpgs), generator.normal(size=n_genes)
    level = np.bincount(cpg_genes, cpg_means, n_genes) / np.maximum(np.bincount(cpg_genes, minlength=n_genes), 1)
    expression_means = _mixed(level, gene_means, generator.uniform(-0.5, 0.1, n_genes))
    protein_means = _mixed(gene_means[protein_genes], generator.normal(size=n_proteins), generator.random(n_proteins))

    names, omics = pd.Index([f"patient{number + 1}" for number in range(n_samples)]), {}
    for omic, prefix, means, flags, genes in (
        ("methylation", "cg", cpg_means, cpg_flags, cpg_genes),
        ("expression", "GENE", expression_means, gene_flags, np.arange(n_genes)),
        ("protein", "PROT", protein_means, gene_flags[protein_genes], protein_genes),
    ):
        values = means + effect * flags.T[cluster] + _noise(n_samples, len(means), generator)
        features = [f"{prefix}{number + 1}" for number in range(len(means))]
        var = pd.DataFrame({"gene": [f"GENE{gene + 1}" for gene in genes]}, features)
        x = (expit(values) if omic == "methylation" else values).astype(np.float32)
        omics[omic] = AnnData(x, pd.DataFrame(index=names), var, varm={"shifted": flags})

    death = generator.exponential(_MEAN_SURVIVAL / np.geomspace(1, hazard_ratio, len(sizes))[cluster])
    last_seen = generator.uniform(0, _LONGEST_FOLLOW_UP, n_samples)
    with quiet_mudata():
        mdata = MuData(omics)
    mdata.obs["cluster"] = pd.Categorical.from_codes(cluster, [f"type{number + 1}" for number in range(len(sizes))])
    mdata.obs["time"], mdata.obs["event"] = np.ceil(np.minimum(death, last_seen)), (death <= last_seen).astype(int)
    return mdata


def _genes_of(count: int, n_genes: int, rng: np.random.Generator) -> np.ndarray:
    """A gene for each feature; every gene has one, as far as they go."""
    return np.sort(np.append(np.arange(min(count, n_genes)), rng.integers(n_genes, size=max(count - n_genes, 0))))


def _mixed(upstream: np.ndarray, own: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    return correlation * upstream + np.sqrt(1 - correlation**2) * own


def _noise(n_samples: int, n_features: int, rng: np.random.Generator) -> np.ndarray:
    """Normal noise whose covariance is of low rank plus a diagonal."""
    common = rng.standard_normal((n_samples, _NOISE_RANK)) @ rng.normal(0, 0.2, (_NOISE_RANK, n_features))
    return common + rng.standard_normal((n_samples, n_features)) * rng.uniform(0.4, 1.1, n_features)
