"""The README's examples run as printed."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.io import mmwrite

import mubench as mb

README = Path(__file__).parents[1] / "README.md"
SIMULATED, OWN_FILES = re.findall(r"```python\n(.*?)```", README.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_example_labels_cells_and_ranks_methods():
    names = {}
    exec(SIMULATED, names)
    obs = names["mdata"]["atac"].obs
    assert np.mean(obs["cell_type_pred"].to_numpy(str) == obs["cell_type"].to_numpy(str)) > 0.9
    assert names["cells"].obsm["X_joint"].shape[0] == 2000
    assert mb.get.ranking(names["multiome"])["embedding"].iloc[0] in ("linked_ot", "cca")


def test_the_lines_for_own_files_read_and_annotate_them(unpaired):
    rna, atac = unpaired["rna"], unpaired["atac"]
    mb.datasets.write_gtf(unpaired, "genes.gtf.gz")
    starts, rna.var = rna.var["start"].tolist(), rna.var[[]]
    rna.write_h5ad("rna.h5ad")
    folder = Path("atac_run/outs/filtered_peak_bc_matrix")
    folder.mkdir(parents=True)
    mmwrite(folder / "matrix.mtx", atac.X.T)
    (folder / "barcodes.tsv").write_text("\n".join(atac.obs_names) + "\n")
    (folder / "peaks.bed").write_text("\n".join(re.sub("[:-]", "\t", peak) for peak in atac.var_names) + "\n")

    names = {"mb": mb}
    exec(OWN_FILES, names)
    assert names["mdata"]["rna"].var["start"].tolist() == starts
    assert (names["mdata"]["atac"].X != atac.X).nnz == 0
