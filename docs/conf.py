"""Sphinx settings."""

import shutil
import sys
from pathlib import Path

import mubench

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS / "_ext"))
shutil.rmtree(DOCS / "tutorials", ignore_errors=True)
shutil.copytree(DOCS.parent / "tutorials", DOCS / "tutorials")  # Sphinx reads nothing outside its folder

project = "mubench"
author = "the mubench developers"
copyright = f"2027, {author}"
release = mubench.__version__

extensions = ["myst_nb", "sphinx.ext.autosummary", "sphinx.ext.napoleon", "sphinx_copybutton", "registry_pages"]
exclude_patterns = ["_build", "**.ipynb_checkpoints"]
default_role = "literal"
autodoc_typehints = "none"
napoleon_use_ivar = True
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "force"
nb_execution_timeout = 240
nb_execution_raise_on_error = True
nb_merge_streams = True

html_theme = "sphinx_book_theme"
html_title = project
