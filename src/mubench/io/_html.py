"""Write a page that holds its own figures, and in which users' text stays text."""

import base64
from collections.abc import Callable, Mapping
from importlib.resources import files
from io import BytesIO
from typing import Any

import jinja2
import matplotlib.pyplot as plt
from matplotlib.figure import Figure

import mubench
from mubench._files import FilePath, atomic_path


def write_page(
    path: FilePath, template: str, filters: Mapping[str, Callable[[Any], str]] | None = None, **values: Any
) -> None:
    """Fill a template of this folder with the `values` and our `version`."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters.update(filters or {})
    source = files("mubench.io").joinpath(template).read_text(encoding="utf-8")
    page = environment.from_string(source).render(version=mubench.__version__, **values)
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def encoded_png(figure: Figure, **options: Any) -> str:
    """A figure as base64. It is closed."""
    buffer = BytesIO()
    figure.savefig(buffer, format="png", dpi=130, **options)
    plt.close(figure)
    return base64.b64encode(buffer.getvalue()).decode()
