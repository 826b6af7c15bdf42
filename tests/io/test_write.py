import csv

import mudata as md
import numpy as np
import pandas as pd
import pytest

import mubench as mb


def rows(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file))


def test_a_failed_write_leaves_the_old_file_and_nothing_else(paired, tmp_path):
    path = tmp_path / "cells.h5mu"
    mb.io.write_h5mu(paired, path)
    before = path.read_bytes()
    paired["atac"].uns["unsavable"] = object()
    with pytest.raises(Exception, match="object"):
        mb.io.write_h5mu(paired, path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_a_backed_object_is_written_whole(paired, tmp_path):
    paired["rna"].raw = paired["rna"].copy()
    mb.io.write_h5mu(paired, tmp_path / "first.h5mu")
    mb.io.write_h5mu(md.read_h5mu(tmp_path / "first.h5mu", backed="r"), tmp_path / "second.h5mu")
    again = md.read_h5mu(tmp_path / "second.h5mu")
    assert (again["atac"].X != paired["atac"].X).nnz == 0
    assert (again["rna"].raw.X != paired["rna"].X).nnz == 0


def test_writing_keeps_a_link_and_the_permissions(tmp_path):
    target, link = tmp_path / "private.csv", tmp_path / "link.csv"
    target.touch(0o600)
    link.symlink_to(target)
    mb.io.write_csv(pd.DataFrame({"a": [1]}), link)
    assert link.is_symlink() and rows(target) == [["a"], ["1"]] and target.stat().st_mode & 0o777 == 0o600


def test_impossible_destinations_are_refused(paired, tmp_path):
    with pytest.raises(ValueError, match="no folder"):
        mb.io.write_h5mu(paired, tmp_path / "absent" / "cells.h5mu")
    with pytest.raises(ValueError, match="is a folder"):
        mb.io.write_csv(paired, tmp_path)


@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_formulas_become_text_and_other_text_is_unchanged(dtype, tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-1\n"]
    plain = ["CD4+ T", "-", "+", "-1", "-0.5", 'a "b", c', "two\nlines", "<b>&$", "γδ T"]
    table = pd.DataFrame({"=head": pd.array([*formulas, *plain, None], dtype), "score": -1.5})
    mb.io.write_csv(table, tmp_path / "table.csv")
    expected = [[text, "-1.5"] for text in [*(f"'{text}" for text in formulas), *plain, ""]]
    assert rows(tmp_path / "table.csv") == [["'=head", "score"], *expected]
    assert (tmp_path / "table.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_an_index_is_written_unless_it_only_numbers_the_rows(tmp_path):
    table = pd.DataFrame({"name": ["=a", "b"], "value": [np.nan, 2.5], "ok": [True, False]})
    expected = [["name", "value", "ok"], ["'=a", "", "TRUE"], ["b", "2.5", "FALSE"]]
    for form in table, table.set_index("name"), table.set_axis([7, 3]):
        mb.io.write_csv(form, tmp_path / "table.csv")
        assert rows(tmp_path / "table.csv") == expected
    assert (tmp_path / "table.csv").read_bytes().isascii()


def test_a_mudata_gives_a_row_per_profile_with_exact_coordinates(paired, tmp_path):
    for adata in paired.mod.values():
        adata.obsm["X_joint"] = np.random.default_rng(adata.n_vars).normal(size=(adata.n_obs, 2)).astype(np.float32)
    mb.io.write_csv(paired, tmp_path / "cells.csv")
    table = pd.read_csv(tmp_path / "cells.csv", index_col="profile")
    assert table.index.is_unique
    for name, adata in paired.mod.items():
        own = table[table["modality"] == name]
        assert own["cell_name"].tolist() == adata.obs_names.tolist()
        np.testing.assert_array_equal(own[["X_joint_1", "X_joint_2"]].to_numpy(np.float32), adata.obsm["X_joint"])
