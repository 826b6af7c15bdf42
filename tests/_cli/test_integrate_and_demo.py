import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import mudata as md
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from matplotlib.image import imread

import mubench as mb
from mubench._cli import main

INPUT = "rna.h5ad atac.h5ad --genes genes.gtf"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """`run(command)` works in an empty folder, and gives the exit status and both streams."""
    monkeypatch.chdir(tmp_path)

    def call(command):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        return stop.value.code, *capsys.readouterr()

    return call


@pytest.fixture
def files(unpaired, tmp_path):
    """The simulation as bare files; only the RNA cells have labels."""
    for name, columns in ("rna", ["cell_type", "batch"]), ("atac", ["batch"]):
        adata = unpaired[name]
        AnnData(adata.X, obs=adata.obs[columns], var=adata.var[[]]).write_h5ad(tmp_path / f"{name}.h5ad")
    mb.datasets.write_gtf(unpaired, tmp_path / "genes.gtf")
    return unpaired


def contents():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def accuracy(predicted, truth):
    return np.mean(predicted.to_numpy(str) == truth["atac"].obs["cell_type"].to_numpy(str))


def test_demo(run):
    status, out, _ = run("demo")
    assert status == 0 and sorted(map(str, contents())) == ["mubench_demo.h5mu", "mubench_demo.png"]
    mdata = md.read_h5mu("mubench_demo.h5mu")
    right = accuracy(mdata["atac"].obs["cell_type_pred"], mdata)
    assert right > 0.85 and f"{right:.1%}" in out
    assert imread("mubench_demo.png").std() > 0.05


def test_integrate_writes_three_files_and_shows_the_log(run, files):
    before = contents()
    status, out, err = run(f"integrate {INPUT} --label-key cell_type --batch-key atac=batch -o results")
    assert status == 0 and contents() == before
    assert "600 of 600 genes matched" in err and out.count("Wrote") == 3
    mdata, table = md.read_h5mu("results/integrated.h5mu"), pd.read_csv("results/integrated.csv")
    assert accuracy(mdata["atac"].obs["cell_type_pred"], files) > 0.8
    assert table["cell_type_pred"].dropna().tolist() == mdata["atac"].obs["cell_type_pred"].tolist()
    assert mdata.uns["X_joint"]["params"]["batch_key"] == {"atac": "batch"}
    assert imread("results/integrated.png").std() > 0.05


@pytest.mark.filterwarnings("ignore:Writing zarr v2", "ignore:Consolidated metadata", "ignore:.*autosharding")
def test_integrate_runs_from_zarr_and_h5ad_without_loading_the_counts(run, files, monkeypatch):
    AnnData(files["atac"].X, obs=files["atac"].obs[[]], var=files["atac"].var[[]]).write_zarr("atac.zarr")
    monkeypatch.setattr("mubench._access.modality.PROBED_ABOVE", 100)
    monkeypatch.setattr("mubench._access.stream._RUN_LENGTH", 8)
    monkeypatch.setattr(mb.tl, "unpaired_embed", partial(mb.tl.unpaired_embed, n_fitted=400))
    for loader in ("mubench._access.stream.AssayStream.load", "anndata._core.sparse_dataset._CSRDataset.to_memory"):
        monkeypatch.setattr(loader, lambda _: pytest.fail("the counts were loaded"))
    command = "integrate rna.h5ad atac.zarr --genes genes.gtf --label-key cell_type --no-figure"
    status, _, err = run(command)
    assert status == 0, err
    mdata = md.read_h5mu("integrated.h5mu", backed="r")
    assert accuracy(mdata["atac"].obs["cell_type_pred"], files) > 0.7
    assert (mdata["atac"].X[1:] != files["atac"].X[1:]).nnz == 0
    assert "would change the input atac.zarr" in run(f"{command} -o atac.zarr")[2]


def test_fragments_by_sample_and_another_transfer(run, files):
    for batch in "batch_1", "batch_2":
        atac = files["atac"][files["atac"].obs["batch"] == batch].copy()
        mb.datasets.write_fragments(md.MuData({"atac": atac}), f"{batch}.tsv")
    fragments = "--fragments batch_1=batch_1.tsv --fragments batch_2=batch_2.tsv --sample-key batch"
    status, _, err = run(f"integrate {INPUT} {fragments} --label-key cell_type --transfer knn --no-figure")
    assert status == 0, err
    mdata = md.read_h5mu("integrated.h5mu")
    assert mdata.uns["X_joint"]["params"]["linking"] == "stored activity"
    assert mdata.uns["cell_type_transfer"]["params"]["method"] == "knn"
    assert accuracy(mdata["atac"].obs["cell_type_pred"], files) > 0.8 and not Path("integrated.png").exists()


def test_an_annotated_h5mu_with_its_own_names_needs_no_genes_or_labels(run, unpaired):
    mdata = md.MuData({"gex": unpaired["rna"], "peaks": unpaired["atac"]})
    mdata.uns = unpaired.uns
    mb.io.write_h5mu(mdata, "cells.h5mu")
    assert "--rna-modality" in run("integrate cells.h5mu")[2]
    assert run("integrate cells.h5mu --rna-modality gex --atac-modality peaks --no-figure")[0] == 0
    assert "X_joint" in md.read_h5mu("integrated.h5mu")["peaks"].obsm


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "nothing to read"),
        ("rna.h5ad absent.h5ad", "no file or folder absent.h5ad"),
        ("rna.h5ad genes.gtf", "Cannot read genes.gtf"),
        ("rna.h5ad", "no modality 'atac'"),
        ("--rna atac.h5ad --atac rna.h5ad", "swapped"),
        ("rna.h5ad atac.h5ad", "--genes"),
        ("rna.h5ad atac.h5ad --genes absent.gtf", "absent.gtf"),
        (f"{INPUT} --fragments absent.tsv", "absent.tsv"),
        (f"{INPUT} --fragments a.tsv --fragments b.tsv", "NAME=VALUE"),
        (f"{INPUT} --label-key celltype", "'celltype'"),
        (f"{INPUT} --batch-key donor", "'donor'"),
        (f"{INPUT} --layer raw", "Correct --layer"),
        (f"{INPUT} --method magic", "linked_ot"),
        (f"{INPUT} --linking magic", "signac"),
        (f"{INPUT} --transfer magic", "knn"),
        (f"{INPUT} -o absent/out.h5mu", "no folder"),
        (f"{INPUT} -o rna.h5ad", "end in .h5mu"),
        (f"{INPUT} -o notes.h5mu", "notes.csv exists already"),
        ("rna.h5ad atac.h5ad --genes notes.csv -o notes.h5mu --overwrite", "is an input"),
        ("rna.h5ad atac.h5ad -o link.h5mu --overwrite", "is an input"),
    ],
)
def test_bad_input_is_one_line_before_any_long_work(arguments, message, run, files, monkeypatch):
    monkeypatch.setattr(sys.modules[mb.tl.unpaired_embed.__module__], "run_embedding", lambda *_: pytest.fail("ran"))
    Path("notes.csv").write_text("mine")
    Path("link.h5mu").symlink_to("rna.h5ad")
    before = contents()
    status, out, err = run(f"integrate {arguments}")
    last = err.splitlines()[-1]
    assert (status, out, contents()) == (1, "", before)
    assert last.startswith("error: ") and message in last


def test_warnings_and_unforeseen_errors_are_plain_lines(run, monkeypatch):
    def fail(*_, **__):
        warnings.warn("doubtful\nresult", stacklevel=1)
        raise KeyError("odd")

    monkeypatch.setattr(mb.datasets, "simulate_multiome", fail)
    status, _, err = run("demo")
    assert status == 1
    assert err.splitlines() == ["warning: doubtful result", "error: KeyError: 'odd' (MUBENCH_DEBUG=1 shows where)"]
    monkeypatch.setenv("MUBENCH_DEBUG", "1")
    with pytest.raises(KeyError):
        main(["demo"])


def test_an_interrupted_write_leaves_no_file(run, monkeypatch):
    def interrupt(path, *_, **__):
        path.write_bytes(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(md, "write_h5mu", interrupt)
    assert run("demo")[0] == 130 and not contents()


def test_methods_and_version(run):
    listed = [line.split()[0] for line in run("methods transfer")[1].splitlines() if line[2] != " "]
    assert listed == ["transfer", *mb.methods.available("transfer")["name"]]
    assert run("--version")[:2] == (0, f"mubench {mb.__version__}\n")


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-c", "from mubench._cli import main; main()", "integrate", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "--label-key" in result.stdout and "typer" in imported
    assert not imported & {"numpy", "pandas", "anndata", "matplotlib"}
