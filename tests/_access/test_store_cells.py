import numpy as np
from scipy.sparse import csr_matrix, diags

import mubench as mb


def test_a_paired_embedding_keeps_the_marks_of_an_unpaired_one():
    mdata = mb.datasets.simulate_multiome(300)
    for name, n_empty in {"rna": 1, "atac": 10}.items():
        mdata[name].X = csr_matrix(diags(np.arange(300) >= n_empty, dtype=np.float32) @ mdata[name].X)
    mb.tl.unpaired_embed(mdata)
    mb.tl.paired_embed(mdata)  # it leaves out only the first cell
    mb.tl.ot_transfer(mdata, "cell_type")
    assert np.flatnonzero(mdata["atac"].obs["no_counts"]).tolist() == list(range(10))
    assert (mdata["atac"].obs["cell_type_pred"].iloc[:10] == "unknown").all()
