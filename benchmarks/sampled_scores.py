"""Do the standard errors of sampled scores cover the exact values? On cortex, with sampling forced, for 20 seeds."""

from unittest.mock import patch

import numpy as np
from harness import CORTEX, load, report

import mubench as mb
from mubench.metrics import _sampling

N_SEEDS = 20


def main():
    mdata = load(CORTEX)
    mb.tl.unpaired_embed(mdata)
    x, y, types = mdata["rna"].obsm["X_joint"], mdata["atac"].obsm["X_joint"], mdata["rna"].obs["cell_type"].cat.codes
    pooled, both, sides = np.vstack([x, y]), np.tile(types, 2), np.repeat([0, 1], len(x))
    arguments = dict.fromkeys(["foscttm", "mnn_share", "contrastive_similarity", "neighborhood_overlap"], (x, y))
    arguments |= dict.fromkeys(["pooled_silhouette", "type_silhouette", "mean_average_precision"], (pooled, both))
    arguments |= {"alignment_score": (pooled, sides), "modality_silhouette": (pooled, both, sides)}
    covered = []
    for name, given in arguments.items():
        metric = getattr(mb.metrics, name)
        exact = metric(*given, exact=True)
        with patch.object(_sampling, "MOST_EXACT", 0), _sampling.keeping_errors():
            scores = [metric(*given, rng=seed) for seed in range(N_SEEDS)]
        covered += [abs(score - exact) <= 2 * score.error for score in scores]
        error = float(np.mean([score.error for score in scores]))
        report(name, exact=exact, error=error, scatter=float(np.std(scores)), covered=sum(covered[-N_SEEDS:]))
    report("within two standard errors", share=float(np.mean(covered)), runs=len(covered))


if __name__ == "__main__":
    main()
