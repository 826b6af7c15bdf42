"""The simulated genome: where genes and peaks lie. It depends on their numbers alone, never on the seed."""

import numpy as np
import pandas as pd

_BIN = 1_000  # every peak lies within one bin of its own, so no two overlap
_BINS_PER_GENE = 120
_MOST_CHROMOSOMES = 20
_GENES_PER_CHROMOSOME = 150
_FARTHEST_ENHANCER = 40  # bins upstream of the start site


def make_landscape(n_genes: int, n_peaks: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Genes and peaks in genome order, 0-based half-open.

    A peak's `owner` is the row of the gene that it may regulate, or -1, and `promoter` says whether it covers that
    gene's start site.
    """
    rng = np.random.default_rng(0)
    territory = max(_BINS_PER_GENE, 4 * -(-n_peaks // n_genes))
    n_chromosomes = min(-(-n_genes // _GENES_PER_CHROMOSOME), _MOST_CHROMOSOMES)
    chromosome_bins = -(-n_genes // n_chromosomes) * territory

    length = np.clip(rng.lognormal(np.log(20), 0.7, n_genes), 3, 60).astype(np.int64)
    direction = rng.choice([1, -1], n_genes)
    lead = rng.integers(_FARTHEST_ENHANCER, territory - length)
    start_bin = np.arange(n_genes) * territory + np.where(direction > 0, lead, territory - 1 - lead)
    site = start_bin % chromosome_bins * _BIN + _BIN // 2
    far_end = site + direction * length * _BIN
    genes = pd.DataFrame(
        {
            "gene_id": [f"SIMG{number:011d}" for number in range(1, n_genes + 1)],
            "chrom": _chromosome_names(start_bin // chromosome_bins),
            "start": np.minimum(site, far_end),
            "end": np.maximum(site, far_end),
            "strand": np.where(direction > 0, "+", "-"),
        },
        index=[f"GENE{number}" for number in range(1, n_genes + 1)],
    )

    promoted = rng.permutation(n_genes)[: min(round(0.85 * n_genes), -(-n_peaks // 4))]
    hosts = rng.integers(n_genes, size=n_peaks // 2)
    in_body = rng.random(len(hosts)) < 0.6
    offset = np.where(in_body, rng.integers(length[hosts]), -rng.integers(1, _FARTHEST_ENHANCER, len(hosts)))
    anywhere = rng.choice(n_genes * territory, n_peaks, replace=False)
    candidates = np.concatenate([start_bin[promoted], start_bin[hosts] + direction[hosts] * offset, anywhere])
    owners = np.concatenate([promoted, hosts, np.full(n_peaks, -1)])
    chosen = np.flatnonzero(~pd.Index(candidates).duplicated())[:n_peaks]
    chosen = chosen[np.argsort(candidates[chosen])]
    centre = candidates[chosen] % chromosome_bins * _BIN + _BIN // 2
    peaks = pd.DataFrame(
        {
            "chrom": _chromosome_names(candidates[chosen] // chromosome_bins),
            "start": centre - rng.integers(150, 450, n_peaks),
            "end": centre + rng.integers(150, 450, n_peaks),
            "owner": owners[chosen],
            "promoter": chosen < len(promoted),
        }
    )
    peaks.index = pd.Index(peaks["chrom"] + ":" + peaks["start"].astype(str) + "-" + peaks["end"].astype(str))
    return genes, peaks


def _chromosome_names(numbers: np.ndarray) -> np.ndarray:
    return np.array([f"chr{number + 1}" for number in range(numbers.max() + 1)], dtype=object)[numbers]
