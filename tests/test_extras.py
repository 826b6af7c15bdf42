import pytest

from mubench._extras import import_extra


def test_a_missing_extra_gives_the_install_command():
    with pytest.raises(ImportError, match=r'pip install "\.\[bulk\]"'):
        import_extra("not_installed.statistics", "bulk")


def test_an_installed_extra_that_cannot_load_is_not_called_missing(tmp_path, monkeypatch):
    (tmp_path / "broken_extra.py").write_text("import its_own_dependency")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ModuleNotFoundError, match="its_own_dependency"):
        import_extra("broken_extra", "bulk")
