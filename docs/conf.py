"""Sphinx settings."""

import os
import shutil
import sys
import warnings
from pathlib import Path

import mubench

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS / "_ext"))
shutil.rmtree(DOCS / "tutorials", ignore_errors=True)
shutil.copytree(DOCS.parent / "tutorials", DOCS / "tutorials")  # Sphinx reads nothing outside its folder

# The plots' examples run in this process, and would bury the build's own messages.
os.environ["TQDM_DISABLE"] = "1"
warnings.filterwarnings("ignore", "From 0.4 .update", FutureWarning)

project = "mubench"
author = "the mubench developers"
copyright = f"2027, {author}"
release = mubench.__version__

extensions = [
    "matplotlib.sphinxext.plot_directive",
    "myst_nb",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
    "api_pages",
    "doi_links",
    "registry_pages",
]
exclude_patterns = ["_build", "jupyter_execute", "**.ipynb_checkpoints"]
default_role = "literal"
myst_heading_anchors = 3

autosummary_generate = False  # api_pages writes the pages
autodoc_member_order = "bysource"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented"
python_use_unqualified_type_names = True
napoleon_custom_sections = ["Returns"]  # ours are prose, without a type
toc_object_entries = False

nb_execution_mode = "force"
nb_execution_timeout = 240
nb_execution_raise_on_error = True
nb_merge_streams = True
plot_formats = [("png", 100)]
plot_rcparams = {"savefig.bbox": "tight"}
plot_apply_rcparams = True
plot_include_source = True
plot_html_show_formats = False
plot_html_show_source_link = False

copybutton_prompt_text = r">>> |\.\.\. |\$ "
copybutton_prompt_is_regexp = True
html_theme = "sphinx_book_theme"
html_title = project
html_theme_options = {"max_navbar_depth": 2, "navbar_persistent": [], "use_download_button": False}
html_static_path = ["_static"]
html_css_files = ["site.css"]
