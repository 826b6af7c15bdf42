"""Time the main job on real data, warm and cold.

python main_job.py [real] [first_call]
"""

import os
import sys
import tempfile

from harness import CORTEX, PBMC, in_new_process, load, report, seconds

import mubench as mb


def main_job(mdata):
    mb.tl.unpaired_embed(mdata)
    mb.tl.ot_transfer(mdata, "cell_type")


def real():
    from mubench._access.linking import read_linking_data
    from mubench._access.unpaired import read_unpaired

    for name in (PBMC, CORTEX):
        mdata = mb.pp.unpair(load(name))
        main_job(mdata)
        report(
            name,
            warm_s=seconds(lambda m=mdata: main_job(m), 5),
            input_checks_s=seconds(
                lambda m=mdata: read_linking_data(m, "rna", read_unpaired(m, "rna", "atac").atac), 5
            ),
            diagnose_s=seconds(lambda m=mdata: mb.tl.diagnose(m), 2),
        )


def first_call():
    """A whole process on PBMC, imports and reading included: with no compiled kernels, then with them."""
    with tempfile.TemporaryDirectory() as cache:
        for task in ("first process after installing", "second process"):
            wall, memory = in_new_process(__file__, "--pbmc", env=os.environ | {"NUMBA_CACHE_DIR": cache})
            report(task, seconds=wall, peak_gb=memory)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--pbmc"]:
            main_job(mb.pp.unpair(load(PBMC)))
        case parts:
            for part in parts or ["real", "first_call"]:
                {"real": real, "first_call": first_call}[part]()
