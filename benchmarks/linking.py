"""How often the genome check is right.

python benchmarks/linking.py
"""

import mudata as md
import numpy as np
from harness import CORTEX, DATA, PBMC, report

from mubench._genome.annotation import read_annotation
from mubench._genome.build import check_start_sites
from mubench._genome.chromosomes import reconcile
from mubench._genome.peaks import peak_table

WRONG_BUILD = {"hg38": "hg19", "mm10": "mm39"}
DRAWS = 50


def count_refusals(name):
    """Of random subsets of the peaks, how many are refused with the right build and with the next."""
    mdata, rng = md.read_h5mu(DATA / "rna_atac" / f"{name}.h5mu"), np.random.default_rng(0)
    for build in (mdata.uns["genome"], WRONG_BUILD[mdata.uns["genome"]]):
        annotation = read_annotation(DATA / "genes" / f"genes_{build}.tsv.gz")
        genes, peaks, _ = reconcile(annotation.genes, peak_table(mdata["atac"].var), None)
        refused = dict.fromkeys((300, 1000, 3000, 5000), 0)
        for size in np.repeat(list(refused), DRAWS):
            try:
                check_start_sites(genes, peaks.sample(size, random_state=rng))
            except ValueError:
                refused[size] += 1
        report(f"{name} on {build}, refused of {DRAWS}", **{f"{size} peaks": n for size, n in refused.items()})


if __name__ == "__main__":
    for name in (PBMC, "pbmc10k_40_allfeatures", CORTEX, "pairedtag_h3k4me3"):
        count_refusals(name)
